"""The tuner of `EllipticLoss`, for the members of a table's network.

The folds pool their measurements, as the ranks of a distributed run do, and so share one strength. All that
the tuner remembers is in the members' state, which checkpoints hold.
"""

import math

import torch
from torch import Tensor

from elliptic_loss.bridge.drift import log_probabilities
from elliptic_loss.bridge.probes import TYPICAL_NOISE, label_sums, loss_sums, moved_probability
from elliptic_loss.bridge.tuning import PLAIN, SIGMAS, Tuner
from elliptic_loss.methods.elliptic import TUNED_SETTINGS
from elliptic_loss.networks.devices import mixed_precision, seed_generators
from elliptic_loss.training.loop import Trainer

# Over all folds, so many training rows and as many held-out ones are measured at a time.
_ROWS = 512
# Keeps the probes' random numbers apart from those of the steps.
_PROBES = 3
_REMEMBERED = ("level", "sigma", "wrongness", "held_out_loss")


@torch.no_grad()
def tune(trainer: Trainer) -> None:
    """Set the strength of the next steps, for the members of the last candidate."""
    job, state, members = trainer.job, trainer.state, len(trainer.network)
    tuner = Tuner(of_logits=job.problem.classes > 0)
    if trainer.step == 0:
        state["class_means"] = torch.zeros(members, 2, job.problem.classes, device=job.device)
    else:
        for name, value in zip(_REMEMBERED, state["tuner"][-1].tolist(), strict=True):
            setattr(tuner, name, None if math.isnan(value) else value)
        tuner.respond(*_probe(trainer, tuner.sigma))
    remembered = [math.nan if (value := getattr(tuner, name)) is None else value for name in _REMEMBERED]
    state["tuner"], state["tuned"] = torch.tensor([remembered] * members), state["tuned"].cpu()
    # Values are not mixed, so at the least σ their bridges would only cost time.
    strength = tuner.strength(bridging=True) if tuner.of_logits or tuner.sigma > 1.001 * SIGMAS[0] else PLAIN
    state |= {name: getattr(strength, name) * state["tuned"] for name in TUNED_SETTINGS}


def _probe(trainer: Trainer, sigma: float) -> tuple[Tensor, Tensor, float]:
    """Measure the averaged weights, which are those that will predict. Every rank measures the same rows."""
    job = trainer.job
    held = (job.fold == torch.arange(job.folds)[:, None]) * (1.0 if job.weight is None else job.weight)
    seed_generators(job.device, job.seed, _PROBES, trainer.step)
    cumulative = torch.cat([trainer.state["draw"][-job.folds :].cpu(), held]).double().cumsum(1)
    levels = (1 - torch.rand(len(cumulative), max(_ROWS // job.folds, 8))) * cumulative[:, -1:]
    known, unseen = torch.searchsorted(cumulative, levels).chunk(2)
    x = trainer.inputs.take(torch.cat([known, unseen, unseen], 1), job.device)
    noisy = x[:, -unseen.shape[1] :]
    noisy.add_(torch.randn_like(noisy[0]), alpha=sigma * TYPICAL_NOISE)
    with mixed_precision(job.device):
        every = trainer.average(x.repeat(len(trainer.network) // job.folds, 1, 1))
    outputs = [each.flatten(0, 1) for each in every[-job.folds :].cpu().chunk(3, 1)]
    y, truth = (
        each.flatten(0, 1).cpu()
        for each in (trainer.targets(known.to(job.device)), job.scoring.targets(unseen))
    )
    if job.problem.classes:
        trained, held_out, harmed = map(log_probabilities, outputs)
        return (
            label_sums(trained, y),
            label_sums(held_out, truth),
            float(moved_probability(held_out, harmed, truth)),
        )
    losses = map(job.problem.loss.per_row, outputs, (y, truth, truth))
    trained, held_out, harmed = (loss_sums(each, torch.ones_like(each)) for each in losses)
    return trained, held_out, float(harmed[1] - held_out[1])
