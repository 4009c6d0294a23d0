"""The mean loss, on rows as they come or drawn evenly from the cells."""

import torch
from torch import Tensor

from elliptic_loss.methods.base import FirstStage, Method, Problem, State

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
