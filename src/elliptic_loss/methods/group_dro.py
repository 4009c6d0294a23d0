"""Group DRO (Sagawa et al. 2020): weight grows on the cells that do worst."""

import torch
from torch import Tensor

from elliptic_loss.methods.base import Batch, FirstStage, Hyperparameters, Method, Network, Problem, State
from elliptic_loss.methods.erm import balanced_draw


class GroupDRO(Method):
    """Online group DRO: the loss is Σ q·cell loss, and each step sets q ∝ q·exp(η·cell loss)."""

    name = "group-dro"
    balances_groups = True

    def objection(self, problem: Problem) -> str | None:
        return "it needs groups in training" if problem.groups is None else None

    def candidates(self, problem: Problem) -> list[Hyperparameters]:
        return [{"eta": eta} for eta in problem.grid(0.001, 0.01, 0.1, 0.003, 0.03)]

    def start(self, problem: Problem, state: State, first_stage: FirstStage) -> State:
        draw = state["draw"]
        return {"draw": balanced_draw(problem, draw), "log_q": draw.new_zeros(len(draw), problem.cell_count)}

    def loss(self, network: Network, batch: Batch, state: State) -> Tensor:
        losses, cells = batch.losses(network(batch.x)), batch.problem.cells[batch.rows]
        empty = torch.zeros_like(state["log_q"])
        sizes = empty.scatter_add(1, cells, torch.ones_like(losses))
        cell_losses = empty.scatter_add(1, cells, losses) / sizes.clamp_min(1)
        state["log_q"] = (state["log_q"] + state["eta"][:, None] * cell_losses.detach()).log_softmax(1)
        return (state["log_q"].masked_fill(sizes == 0, -torch.inf).softmax(1) * cell_losses).sum(1)
