"""Training networks that each lack a period or a region."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from msgspec import structs
from torch import Tensor

from elliptic_loss.extrapolation.experts import HALF_LIFE
from elliptic_loss.methods.base import Batch, FirstStage, Hyperparameters, Method, Network, Problem, State
from elliptic_loss.methods.erm import ERM
from elliptic_loss.networks.members import Members
from elliptic_loss.networks.mlp import MLPConfig
from elliptic_loss.training.inputs import TableInputs
from elliptic_loss.training.job import Job
from elliptic_loss.training.judge import Judge
from elliptic_loss.training.search import search

# The shares of the model's steps that its stand-ins get, and that the experts get.
_STAND_IN_STEPS, _EXPERT_STEPS = 0.5, 0.2
_MOST_STEPS, _CHECKS = 1_500, 4


def recency(moments: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return weights (N,) that favour the latest of the `known` rows. A row with no time counts as old.

    >>> recency(np.arange(10.0), np.arange(10))[-3:].round(2)
    array([0.25, 0.5 , 1.  ])
    """
    times = np.nan_to_num(moments, nan=-np.inf)
    later = 1 - np.searchsorted(np.sort(times[known]), times, side="right") / len(known)
    return 0.5 ** (later / HALF_LIFE)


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


@dataclass(frozen=True)
class CutTraining:
    """Trains members that each learn from one set of `known` rows.

    Attributes:
        job: The first stage's, which gives the method and the recipe. Any targets of its folds are the sets'.
        inputs: Those of all the sets.
        config: Of the model's network.
        known: The rows that each set's members may learn from.
        inside: (N,), the set whose members leave a known row out to choose their stopping point, or -1.
        progress: Is told the share of both trainings that is done.
    """

    job: Job
    inputs: TableInputs
    config: MLPConfig
    known: list[np.ndarray]
    inside: np.ndarray
    progress: Callable[[float], None]

    def stand_ins(self, best: Hyperparameters, count: int) -> list[Members]:
        """Return a member for each of the first sets, like the model's `best` but trained for less long."""
        job = replace(self._job(count, _STAND_IN_STEPS), network=self.config.build, candidates=[best])
        if best.get("prob") == 0 and not job.problem.worst:  # No bridge is drawn only to be left unused.
            job = replace(job, method=ERM())
        network = self._train(job, done_before=0.0)
        return [network.take(torch.tensor([part])) for part in range(count)]

    def experts(
        self, candidates: list[Hyperparameters], moments: np.ndarray | None, weights: np.ndarray | None
    ) -> Members:
        """Return a small member for each candidate and set, candidate by candidate.

        With `moments`, all but the first favour recent rows. They take the rows' `weights` but no class's,
        since their outputs are mixed with calibrated ones.
        """
        job = replace(self._job(len(self.known), _EXPERT_STEPS), network=self.config.smooth().build)
        if moments is not None:
            recent = torch.tensor(
                np.array([recency(moments, rows) for rows in self.known]), dtype=torch.float32
            )
            job = replace(job, method=FavouringRecent(job.method, recent))
            candidates = [
                settings | {"recent": float(place > 0)} for place, settings in enumerate(candidates)
            ]
        weight = None if weights is None else torch.tensor(weights / weights.max(), dtype=torch.float32)
        return self._train(replace(job, candidates=candidates, weight=weight), done_before=0.5)

    def _job(self, count: int, share: float) -> Job:
        draws = torch.zeros(count, len(self.inside))
        for part, rows in enumerate(self.known[:count]):
            draws[part, rows] = 1
        steps = min(math.ceil(share * self.job.recipe.steps), _MOST_STEPS)
        recipe = structs.replace(self.job.recipe, steps=steps, checks=_CHECKS, drop_after=None)
        fold = torch.tensor(np.where(self.inside < count, self.inside, -1))
        targets = None if self.job.fold_targets is None else self.job.fold_targets[:count]
        job = replace(self.job, inputs=self.inputs.first(count), fold_draws=draws, fold_targets=targets)
        if (groups := job.problem.groups) is not None and job.problem.attributes is not None:
            job = replace(job, problem=job.problem.with_found(groups[:count], job.problem.attributes[:count]))
        return replace(job, fold=fold, folds_differ=False, recipe=recipe)

    def _train(self, job: Job, done_before: float) -> Members:
        found = search(job, Judge(job), after_step=lambda done, _: self.progress(done_before + done / 2))
        return found.best.cpu().eval()
