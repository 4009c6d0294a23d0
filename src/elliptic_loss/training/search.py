"""Training all candidates × folds together, keeping each member's best weights."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace

import torch
from msgspec import structs
from torch import Tensor

from elliptic_loss.archive import filed, under
from elliptic_loss.bridge.tuning import PROBE_STEPS
from elliptic_loss.errors import TrainingError
from elliptic_loss.methods.base import State
from elliptic_loss.methods.erm import ERM
from elliptic_loss.networks.devices import borrowed_generators, keep_freed_memory, seed_generators
from elliptic_loss.networks.members import Members
from elliptic_loss.training.job import Job
from elliptic_loss.training.judge import Judge
from elliptic_loss.training.loop import Trainer
from elliptic_loss.training.tuning import tune

_FIRST_STAGE_CHECKS = 5
# Is told after each step the share that is done, and given a function for the state to resume from.
AfterStep = Callable[[float, Callable[[], dict[str, Tensor]]], None]


@dataclass
class Search:
    """The state of a search: the members of the `alive` candidates in turn, each at its best check.

    `losses` and `eligible` are (candidates, F + 1), with one column for each of the judge's losses.
    """

    alive: Tensor
    best: Members
    losses: Tensor
    eligible: Tensor
    state: State = field(default_factory=dict)

    def tensors(self) -> dict[str, Tensor]:
        best = filed("best", self.best.state_dict())
        return best | {"alive": self.alive, "losses": self.losses, "eligible": self.eligible}


def search(
    job: Job, judge: Judge, saved: dict[str, Tensor] | None = None, after_step: AfterStep | None = None
) -> Search:
    """Train every candidate on every fold, from the start or from a `saved` state."""
    keep_freed_memory()
    recipe = job.recipe
    checks = {-(-recipe.steps * check // recipe.checks): check for check in range(1, recipe.checks + 1)}
    with borrowed_generators(job.device), torch.enable_grad():
        trainer, found = _begin(job) if saved is None else _resume(job, saved)
        while trainer.step < recipe.steps:
            if job.candidates[-1].get("tuned") and trainer.step % PROBE_STEPS == 0:
                tune(trainer)
            trainer.advance()
            if trainer.step in checks:
                _check(trainer, judge, found)
                _drop_weak(trainer, found, checks[trainer.step])
            if after_step:
                after_step(trainer.step / recipe.steps, lambda: trainer.tensors() | found.tensors())
    if not (found.losses.isfinite() & found.eligible).any(0).all():
        raise TrainingError("Training diverged: no candidate gave finite outputs on the held-out rows.")
    return replace(found, state=trainer.state)


def _fresh(job: Job, copies: int) -> tuple[Members, State]:
    """Candidates share each fold's first weights and batches, so only their settings set them apart."""
    seed_generators(job.device, job.seed)
    fold = torch.arange(job.folds).repeat(copies)
    draw = (job.fold != fold[:, None]).float()
    factors = job.weight, None if job.fold_draws is None else job.fold_draws[fold]
    for factor in (factor for factor in factors if factor is not None):
        weighted = draw * factor
        # With all the weight in its own fold, a member still has to draw something.
        draw = torch.where(weighted.sum(1, keepdim=True) > 0, weighted, draw)
    return job.network(job.folds).take(fold), {"draw": draw}


def _begin(job: Job) -> tuple[Trainer, Search]:
    candidates = job.candidates
    network, state = _fresh(job, len(candidates))
    for name in candidates[0]:
        state[name] = torch.tensor([float(c[name]) for c in candidates]).repeat_interleave(job.folds)
    state |= job.method.start(job.problem, state, lambda: _first_stage(job).repeat(len(candidates), 1, 1))
    trainer = Trainer(job, network, state)
    losses = torch.full((len(candidates), job.folds + 1), torch.inf)
    best = deepcopy(trainer.average)
    return trainer, Search(torch.arange(len(candidates)), best, losses, losses > 0)


def _resume(job: Job, saved: dict[str, Tensor]) -> tuple[Trainer, Search]:
    trainer = Trainer(job, *_fresh(job, 1))
    trainer.restore(saved)
    best = trainer.average.holding(under("best", saved))
    return trainer, Search(saved["alive"], best, saved["losses"], saved["eligible"])


def _first_stage(job: Job) -> Tensor:
    (start, end), rate = job.recipe.first_stage, job.recipe.first_stage_rate or job.recipe.learning_rate
    recipe = structs.replace(job.recipe, learning_rate=rate)
    trainer = Trainer(replace(job, method=ERM(), neighbours=None, recipe=recipe), *_fresh(job, 1))
    rows = torch.arange(len(job.fold)).expand(job.folds, -1)
    wrong, between = [], max(int(recipe.steps * (end - start) / _FIRST_STAGE_CHECKS), 1)
    for check in range(1, _FIRST_STAGE_CHECKS + 1):
        while trainer.step < int(recipe.steps * start) + check * between:
            trainer.advance()
        wrong.append(trainer.outputs(rows).argmax(-1) != job.problem.y)
    return torch.stack(wrong, 1)


def _check(trainer: Trainer, judge: Judge, found: Search) -> None:
    outputs = trainer.outputs(judge.rows.repeat(len(found.alive), 1))
    losses = torch.stack([judge(candidate) for candidate in outputs.split(len(judge.rows))])
    earlier = found.losses[found.alive]
    found.best.adopt(trainer.average, (losses < earlier)[:, :-1].flatten())
    found.losses[found.alive] = torch.minimum(losses, earlier)


def _drop_weak(trainer: Trainer, found: Search, check: int) -> None:
    """Each of the judge's losses names its own survivors, so that no fold votes on what it will score."""
    recipe, losses = trainer.job.recipe, found.losses[1:].where(found.eligible[1:], torch.inf)
    if check == recipe.drop_after:
        found.eligible[1:] &= losses.argsort(dim=0, stable=True).argsort(0) < recipe.survivors
    elif recipe.hopeless and check < (recipe.drop_after or 0) and len(losses):
        found.eligible[1:] &= losses <= (1 + recipe.hopeless / check) * losses.amin(0)
    if not (kept := found.eligible[found.alive].any(1)).all():
        members = kept.repeat_interleave(trainer.job.folds).nonzero()[:, 0]
        found.alive, found.best = found.alive[kept], found.best.take(members)
        trainer.keep(members)
