"""The mean loss: on rows as they come, drawn evenly from the cells, or with some of them repeated."""

import warnings

import torch
from torch import Tensor

from elliptic_loss.errors import TrainingWarning
from elliptic_loss.methods.base import FirstStage, Hyperparameters, Method, Problem, State

# A cell with fewer rows says too little to be given a share of its own.
TINY_CELL = 20


def balanced_draw(problem: Problem, draw: Tensor) -> Tensor:
    """Give each cell of each member the same share of the draws. Tiny cells share one at most."""
    cells = problem.of_members(problem.cells, torch.arange(draw.shape[1]).expand_as(draw))
    empty = draw.new_zeros(len(draw), problem.cell_count)
    sizes, totals = empty.scatter_add(1, cells, (draw > 0).float()), empty.scatter_add(1, cells, draw)
    tiny = sizes < TINY_CELL
    pooled = (sizes * tiny).sum(1, keepdim=True).clamp_min(TINY_CELL)
    share = torch.where(tiny, sizes / pooled, 1.0)
    return draw * (share / totals.clamp_min(1e-30)).gather(1, cells)


class ERM(Method):
    """Empirical risk minimisation: the plain mean loss."""

    name = "erm"


class Balanced(Method):
    """ERM on batches that are resampled to hold every label × group cell equally often."""

    name = "balanced"
    balances_groups = True

    def objection(self, problem: Problem) -> str | None:
        return "it needs classes or groups" if not problem.classes and problem.groups is None else None

    def start(self, problem: Problem, state: State, first_stage: FirstStage) -> State:
        return {"draw": balanced_draw(problem, state["draw"])}


class JTT(Method):
    """Just Train Twice (Liu et al. 2021): a second training, with K more `copies` of the first's errors.

    `stage` is how far through the first training the errors are taken.
    """

    name = "jtt"

    def objection(self, problem: Problem) -> str | None:
        return None if problem.classes else "it is for classification"

    def candidates(self, problem: Problem) -> list[Hyperparameters]:
        grid = problem.grid((1.0, 1.0), (0.2, 5.0), (1.0, 20.0), (0.2, 20.0), (1.0, 5.0))
        return [{"stage": stage, "copies": copies} for stage, copies in grid]

    def start(self, problem: Problem, state: State, first_stage: FirstStage) -> State:
        wrong, draw = first_stage(), state["draw"]
        time = ((state["stage"] * wrong.shape[1]).round().long() - 1).clamp_min(0)
        wrong = wrong[torch.arange(len(wrong)), time] & (draw > 0)
        if not wrong.any():
            message = "JTT's first stage left no errors, so its second stage is plain ERM."
            warnings.warn(message, TrainingWarning, stacklevel=2)
        return {"draw": draw * (1 + state["copies"][:, None] * wrong)}
