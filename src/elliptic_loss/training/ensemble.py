"""From a search to a model: which candidates to blend, and how to read their outputs."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from elliptic_loss.errors import InputError
from elliptic_loss.limits import MAX_HELD_OUT_OUTPUTS
from elliptic_loss.methods.base import Hyperparameters
from elliptic_loss.networks.members import Members
from elliptic_loss.training.job import Job
from elliptic_loss.training.judge import Judge, rows_by_fold
from elliptic_loss.training.loop import member_outputs
from elliptic_loss.training.readout import Answers, Reader, Readout
from elliptic_loss.training.search import Search, search


@dataclass(frozen=True)
class Trial:
    """One candidate's held-out loss (None if it diverged), and its weight in the model."""

    settings: Hyperparameters
    loss: float | None
    weight: float
    dropped: bool


@dataclass(frozen=True)
class Ensemble:
    """`held_out` answers each of `rows` by its own fold's members, blended and calibrated on the other folds.

    With a single validation set, that set has to serve for those choices too.
    """

    network: Members
    readout: Readout
    trials: list[Trial]
    rows: np.ndarray
    held_out: Answers


def fit_ensemble(job: Job, reader: Reader) -> Ensemble:
    """Search, then blend the candidates that do best together on held-out rows."""
    fold = job.fold.numpy()
    rows = np.flatnonzero(fold >= 0)
    if len(rows) * job.problem.outputs > MAX_HELD_OUT_OUTPUTS:
        raise InputError(
            f"{len(rows):,} held-out rows × {job.problem.outputs:,} classes or outputs is past the limit of "
            f"{MAX_HELD_OUT_OUTPUTS:,}. Use fewer rows, or merge classes."
        )
    judge = Judge(job)
    found = search(job, judge)
    # Outputs are kept for the held-out rows only, at these places.
    place = (job.fold >= 0).cumsum(0) - 1
    padded, real = rows_by_fold(job.fold, job.folds)
    stacked = member_outputs(job, found.best, padded.repeat(len(found.alive), 1))
    outputs = torch.zeros(len(found.alive), len(rows), job.problem.outputs)
    outputs[:, place[padded[real]]] = stacked.unflatten(0, (-1, job.folds))[:, real]
    *fold_blends, blend = _best_blends(found, outputs[:, place[judge.rows]], judge, job.recipe.blend)

    answers, owners = [], [fold[rows] == f for f in range(job.folds)]
    for own, chosen in zip(owners, fold_blends, strict=True):
        blended, others = outputs[chosen].mean(0).double().numpy(), ~own if job.folds > 1 else own
        answers.append(reader(blended[others], rows[others])(blended[own]))
    held_out = Answers.gathered(answers, [rows[own] for own in owners])

    members = (torch.tensor(blend)[:, None] * job.folds + torch.arange(job.folds)).flatten()
    readout = reader(outputs[blend].mean(0).double().numpy(), rows)
    return Ensemble(found.best.take(members).cpu().eval(), readout, _trials(found, blend), rows, held_out)


def _best_blends(found: Search, outputs: Tensor, judge: Judge, most: int) -> list[list[int]]:
    """Return the best equal-weight blend by each of the judge's losses, as positions in `found.alive`."""
    eligible = found.eligible[found.alive]
    blends = [list(blend) for size in range(1, most + 1) for blend in combinations(range(len(outputs)), size)]
    blends = [blend for blend in blends if eligible[blend].all(0).any()]
    losses = [judge(outputs[b].mean(0)).where(eligible[b].all(0), torch.inf) for b in blends]
    return [blends[best] for best in torch.stack(losses).argmin(0)]


def _trials(found: Search, blend: list[int]) -> list[Trial]:
    alive, chosen = found.alive.tolist(), found.alive[blend].tolist()
    return [
        Trial(settings, loss if np.isfinite(loss) else None, (c in chosen) / len(chosen), c not in alive)
        for c, (settings, loss) in enumerate(zip(found.candidates, found.losses[:, -1].tolist(), strict=True))
    ]
