"""One stage of training: the search, the blend of its best candidates, and the readout."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.errors import InputError
from elliptic_loss.limits import MAX_HELD_OUT_OUTPUTS
from elliptic_loss.networks.members import Members
from elliptic_loss.networks.mlp import Blend
from elliptic_loss.training.job import Job
from elliptic_loss.training.judge import Judge, rows_by_fold
from elliptic_loss.training.loop import member_outputs
from elliptic_loss.training.readout import Readout
from elliptic_loss.training.recipe import linear_recipe
from elliptic_loss.training.search import AfterStep, Search, search
from elliptic_loss.training.trial import Trial

_OFFSET_ROWS = 2_000


@dataclass(frozen=True)
class Stage:
    """A trained ensemble, with the record of how it was chosen.

    Attributes:
        network: The members of the blend, candidate by candidate and fold by fold.
        readout: From their mean output to a prediction.
        trials: One for each candidate.
        rows: The numbers of the held-out rows.
        out_of_fold: The prediction for each of `rows` by its own fold's members, blended and calibrated on
            the other folds. A single validation set has to serve for those choices too, and folds that
            differ are calibrated together.
        by_fold: Gives each fold's prediction for any rows, whether its members trained on them or not.
    """

    network: Members
    readout: Readout
    trials: tuple[Trial, ...]
    rows: np.ndarray
    out_of_fold: Prediction
    by_fold: Callable[[np.ndarray], list[Prediction]]


def train_stage(
    job: Job,
    fit_readout: Callable[[np.ndarray, np.ndarray], Readout],
    saved: dict[str, Tensor] | None = None,
    after_step: AfterStep | None = None,
) -> Stage:
    """Train every candidate on every fold, and blend those that do best together on held-out rows.

    Args:
        job: What to train.
        fit_readout: Fits a readout to outputs (n, outputs) on the rows with the given numbers (n,).
        saved: A state to resume from, as `after_step` was once offered it.
        after_step: Is called after each step of the optimiser.
    """
    fold = job.fold.numpy()
    rows = np.flatnonzero(fold >= 0)
    if len(rows) * job.problem.outputs > MAX_HELD_OUT_OUTPUTS:
        raise InputError(
            f"{len(rows):,} held-out rows × {job.problem.outputs:,} classes or outputs is past the limit of "
            f"{MAX_HELD_OUT_OUTPUTS:,}. Use fewer rows, or merge classes."
        )
    judge = Judge(job)
    searches = [(job, search(job, judge, saved, after_step))]
    if job.linear_head is not None:
        # It is quick, so a resumed run does it again.
        linear = replace(job, network=job.linear_head.build, recipe=linear_recipe(job.recipe))
        searches.append((linear, search(linear, judge)))
    # Outputs are kept for the held-out rows only, at these places.
    place = (job.fold >= 0).cumsum(0) - 1
    padded, real = rows_by_fold(job.fold, job.folds)
    stacked = torch.cat([_outputs(job, found.best, padded) for _, found in searches])
    outputs = torch.zeros(len(stacked), len(rows), job.problem.outputs)
    outputs[:, place[padded[real]]] = stacked[:, real]
    eligible = torch.cat([found.eligible[found.alive] for _, found in searches])
    *fold_blends, blend = _best_blends(eligible, outputs[:, place[judge.rows]], judge, job.recipe.blend)

    parts, readouts, owners = [], [], [fold[rows] == f for f in range(job.folds)]
    for own, chosen in zip(owners, fold_blends, strict=True):
        # Calibrated on unlike folds alone, a fold would take on their class rates.
        others = ~own if job.folds > 1 and not job.folds_differ else np.ones_like(own)
        blended = outputs[chosen].mean(0).double().numpy()
        readouts.append(fit_readout(blended[others], rows[others]))
        parts.append(readouts[-1](blended[own]))
    out_of_fold = Prediction.gathered(parts, [rows[own] for own in owners])

    def by_fold(asked: np.ndarray) -> list[Prediction]:
        padded = torch.tensor(asked).expand(job.folds, -1)
        every = torch.cat([_outputs(job, found.best, padded) for _, found in searches]).double().numpy()
        return [readouts[f](every[chosen, f].mean(0)) for f, chosen in enumerate(fold_blends)]

    networks, trials, first = [], list[Trial](), 0
    for own_job, found in searches:
        kept = [each - first for each in blend if 0 <= each - first < len(found.alive)]
        members = (
            torch.tensor(kept, dtype=torch.long)[:, None] * job.folds + torch.arange(job.folds)
        ).flatten()
        networks += [found.best.take(members).cpu().eval()] if kept else []
        trials += _trials(job, found, kept, 1 / len(blend), linear=own_job is not job)
        first += len(found.alive)
    readout = fit_readout(outputs[blend].mean(0).double().numpy(), rows)
    network = networks[0] if len(networks) == 1 else Blend(networks).eval()
    return Stage(network, readout, tuple(trials), rows, out_of_fold, by_fold)


def _outputs(job: Job, network: Members, rows: Tensor) -> Tensor:
    """Return each candidate's outputs (candidates, F, n, outputs) on each fold's rows (F, n)."""
    outputs = member_outputs(job, network, rows.repeat(len(network) // job.folds, 1))
    if job.folds_differ:
        outputs -= _fold_offsets(job, network)
    return outputs.unflatten(0, (-1, job.folds))


def _fold_offsets(job: Job, network: Members) -> Tensor:
    """Return each member's mean output less its candidate's, on the same rows: (M, 1, outputs).

    Such an offset says only which units the member lacked, and so ranks those units backwards.
    """
    rows = torch.arange(0, len(job.fold), len(job.fold) // _OFFSET_ROWS + 1).expand(len(network), -1)
    means = member_outputs(job, network, rows).mean(1, keepdim=True).unflatten(0, (-1, job.folds))
    return (means - means.mean(1, keepdim=True)).flatten(0, 1)


def _best_blends(eligible: Tensor, outputs: Tensor, judge: Judge, most: int) -> list[list[int]]:
    """Return the best equal-weight blend by each of the judge's losses, as positions among the candidates."""
    blends = [list(blend) for size in range(1, most + 1) for blend in combinations(range(len(outputs)), size)]
    blends = [blend for blend in blends if eligible[blend].all(0).any()]
    losses = [judge(outputs[b].mean(0)).where(eligible[b].all(0), torch.inf) for b in blends]
    return [blends[best] for best in torch.stack(losses).argmin(0)]


def _trials(job: Job, found: Search, blend: list[int], share: float, linear: bool) -> list[Trial]:
    alive, chosen = found.alive.tolist(), found.alive[blend].tolist()
    used = list(job.candidates)
    for place, c in enumerate(alive):
        if used[c].get("tuned"):
            used[c] = {name: float(f"{found.state[name][place * job.folds]:.2g}") for name in used[c]}
    return [
        Trial(settings, loss if np.isfinite(loss) else None, share * (c in chosen), c not in alive, linear)
        for c, (settings, loss) in enumerate(zip(used, found.losses[:, -1].tolist(), strict=True))
    ]
