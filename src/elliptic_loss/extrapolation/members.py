"""Training networks that each lack a period or a region."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from msgspec import structs
from torch import Tensor

from elliptic_loss.methods.base import Batch, FirstStage, Hyperparameters, Method, Network, Problem, State
from elliptic_loss.networks.members import Members
from elliptic_loss.networks.mlp import MLPConfig
from elliptic_loss.training.job import Job
from elliptic_loss.training.judge import Judge
from elliptic_loss.training.search import search

# A row is drawn half as often as one that is later by this share of a member's rows.
_HALF_LIFE = 0.2
# The shares of the model's steps that its stand-ins get, and that the experts get.
_STAND_IN_STEPS, _EXPERT_STEPS = 0.5, 0.2
_MOST_STEPS, _CHECKS = 1_500, 4


def recency(moments: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return weights (N,) that favour the latest of the `known` rows. A row with no time counts as old.

    >>> recency(np.arange(5.0), np.arange(5))
    array([0.0625, 0.125 , 0.25  , 0.5   , 1.    ])
    """
    times = np.nan_to_num(moments, nan=-np.inf)
    later = 1 - np.searchsorted(np.sort(times[known]), times, side="right") / len(known)
    return 0.5 ** (later / _HALF_LIFE)


@dataclass(frozen=True)
class FavouringRecent(Method):
    """A method whose candidates with the setting `recent` draw each fold's rows by `weights` (F, N)."""

    inner: Method
    weights: Tensor

    def start(self, problem: Problem, state: State, first_stage: FirstStage) -> State:
        weights = self.weights.repeat(len(state["draw"]) // len(self.weights), 1)
        drawn = {"draw": state["draw"] * weights ** state["recent"][:, None]}
        return drawn | self.inner.start(problem, state | drawn, first_stage)

    def loss(self, network: Network, batch: Batch, state: State) -> Tensor:
        return self.inner.loss(network, batch, state)


def train_stand_ins(
    job: Job,
    best: Hyperparameters,
    known: list[np.ndarray],
    inside: np.ndarray,
    progress: Callable[[float], None],
) -> Members:
    """Return a member for each set of `known` rows, like the model's `best` but trained for less long."""
    return _train(_shortened(job, _STAND_IN_STEPS), known, inside, [best], None, progress)


def train_experts(
    job: Job,
    config: MLPConfig,
    candidates: list[Hyperparameters],
    known: list[np.ndarray],
    inside: np.ndarray,
    moments: np.ndarray | None,
    progress: Callable[[float], None],
) -> Members:
    """Return small members, candidate by candidate. With `moments`, all but the first favour recent rows."""
    if moments is not None:
        candidates = [settings | {"recent": float(place > 0)} for place, settings in enumerate(candidates)]
    job = replace(_shortened(job, _EXPERT_STEPS), network=config.smooth().build)
    return _train(job, known, inside, candidates, moments, progress)


def _shortened(job: Job, share: float) -> Job:
    steps = min(int(np.ceil(share * job.recipe.steps)), _MOST_STEPS)
    return replace(job, recipe=structs.replace(job.recipe, steps=steps, checks=_CHECKS, drop_after=None))


def _train(
    job: Job,
    known: list[np.ndarray],
    inside: np.ndarray,
    candidates: list[Hyperparameters],
    moments: np.ndarray | None,
    progress: Callable[[float], None],
) -> Members:
    """Return a member for each candidate and each set of `known` rows, candidate by candidate.

    Args:
        job: Gives the inputs, the method, the network and the recipe.
        known: The rows that the members of each cut may learn from.
        inside: (N,), the cut whose members leave a known row out to choose their stopping point, or -1.
        candidates: None is dropped.
        moments: (N,), the rows' times, if some candidates favour recent rows.
        progress: Is told the share that is done.
    """
    draws = torch.zeros(len(known), len(inside))
    for cut, rows in enumerate(known):
        draws[cut, rows] = 1
    method = job.method
    if moments is not None:
        weights = np.array([recency(moments, rows) for rows in known], np.float32)
        method = FavouringRecent(method, torch.from_numpy(weights))
    fold = torch.tensor(np.where(inside < len(known), inside, -1))
    job = replace(job, fold=fold, fold_draws=draws, method=method, candidates=candidates, folds_differ=False)
    return search(job, Judge(job), after_step=lambda done, _: progress(done)).best.cpu().eval()
