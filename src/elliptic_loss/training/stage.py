"""One stage of training: the search, the blend of its best candidates, and the readout."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.errors import InputError
from elliptic_loss.limits import MAX_HELD_OUT_OUTPUTS
from elliptic_loss.networks.members import Members
from elliptic_loss.training.job import Job
from elliptic_loss.training.judge import Judge, rows_by_fold
from elliptic_loss.training.loop import member_outputs
from elliptic_loss.training.readout import Readout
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
    """

    network: Members
    readout: Readout
    trials: tuple[Trial, ...]
    rows: np.ndarray
    out_of_fold: Prediction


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
    found = search(job, judge, saved, after_step)
    # Outputs are kept for the held-out rows only, at these places.
    place = (job.fold >= 0).cumsum(0) - 1
    padded, real = rows_by_fold(job.fold, job.folds)
    stacked = member_outputs(job, found.best, padded.repeat(len(found.alive), 1))
    if job.folds_differ:
        stacked -= _fold_offsets(job, found.best)
    outputs = torch.zeros(len(found.alive), len(rows), job.problem.outputs)
    outputs[:, place[padded[real]]] = stacked.unflatten(0, (-1, job.folds))[:, real]
    *fold_blends, blend = _best_blends(found, outputs[:, place[judge.rows]], judge, job.recipe.blend)

    parts, owners = [], [fold[rows] == f for f in range(job.folds)]
    for own, chosen in zip(owners, fold_blends, strict=True):
        # Calibrated on unlike folds alone, a fold would take on their class rates.
        others = ~own if job.folds > 1 and not job.folds_differ else np.ones_like(own)
        blended = outputs[chosen].mean(0).double().numpy()
        parts.append(fit_readout(blended[others], rows[others])(blended[own]))
    out_of_fold = Prediction.gathered(parts, [rows[own] for own in owners])

    members = (torch.tensor(blend)[:, None] * job.folds + torch.arange(job.folds)).flatten()
    readout = fit_readout(outputs[blend].mean(0).double().numpy(), rows)
    network = found.best.take(members).cpu().eval()
    return Stage(network, readout, _trials(job, found, blend), rows, out_of_fold)


def _fold_offsets(job: Job, network: Members) -> Tensor:
    """Return each member's mean output less its candidate's, on the same rows: (M, 1, outputs).

    Such an offset says only which units the member lacked, and so ranks those units backwards.
    """
    rows = torch.arange(0, len(job.fold), len(job.fold) // _OFFSET_ROWS + 1).expand(len(network), -1)
    means = member_outputs(job, network, rows).mean(1, keepdim=True).unflatten(0, (-1, job.folds))
    return (means - means.mean(1, keepdim=True)).flatten(0, 1)


def _best_blends(found: Search, outputs: Tensor, judge: Judge, most: int) -> list[list[int]]:
    """Return the best equal-weight blend by each of the judge's losses, as positions in `found.alive`."""
    eligible = found.eligible[found.alive]
    blends = [list(blend) for size in range(1, most + 1) for blend in combinations(range(len(outputs)), size)]
    blends = [blend for blend in blends if eligible[blend].all(0).any()]
    losses = [judge(outputs[b].mean(0)).where(eligible[b].all(0), torch.inf) for b in blends]
    return [blends[best] for best in torch.stack(losses).argmin(0)]


def _trials(job: Job, found: Search, blend: list[int]) -> tuple[Trial, ...]:
    alive, chosen = found.alive.tolist(), found.alive[blend].tolist()
    return tuple(
        Trial(settings, loss if np.isfinite(loss) else None, (c in chosen) / len(chosen), c not in alive)
        for c, (settings, loss) in enumerate(zip(job.candidates, found.losses[:, -1].tolist(), strict=True))
    )
