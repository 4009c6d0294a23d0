"""UMIX (Han et al. 2022): mixup, weighted by how often a first model got each row wrong."""

import torch
from torch import Tensor

from elliptic_loss.bridge.partners import draw_partners, take
from elliptic_loss.bridge.paths import straight_line
from elliptic_loss.methods.base import Batch, FirstStage, Hyperparameters, Method, Network, Problem, State
from elliptic_loss.methods.mixup import beta_times


class UMIX(Method):
    """Mixup with weights wᵢ = 1 + η·(row i's error rate). A batch is mixed with probability `prob`."""

    name = "umix"

    def objection(self, problem: Problem) -> str | None:
        return None if problem.classes else "it is for classification"

    def candidates(self, problem: Problem) -> list[Hyperparameters]:
        return [{"eta": eta, "alpha": 0.5, "prob": 0.5} for eta in problem.grid(1.0, 10.0, 80.0, 3.0, 30.0)]

    def start(self, problem: Problem, state: State, first_stage: FirstStage) -> State:
        weight, draw = 1 + state["eta"][:, None] * first_stage().float().mean(1), state["draw"]
        # A mean of one keeps η from acting as a learning rate.
        return {"weight": weight * draw.sum(1, keepdim=True) / (weight * draw).sum(1, keepdim=True)}

    def loss(self, network: Network, batch: Batch, state: State) -> Tensor:
        mixed = torch.rand_like(state["prob"]) < state["prob"]
        partner, s = draw_partners("uniform", batch.x), beta_times(state["alpha"] * mixed, batch.rows)
        output = network(straight_line(batch.x, partner, s)[:, 0])
        weight = state["weight"].gather(1, batch.rows)
        own = weight * batch.losses(output)
        theirs = take(weight, partner) * batch.losses(output, take(batch.y, partner))
        return own.lerp(theirs, s[:, 0]).mean(1)
