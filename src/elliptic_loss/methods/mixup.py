"""Mixup (Zhang et al. 2018): straight lines to random partners."""

import torch
from torch import Tensor

from elliptic_loss.bridge.partners import draw_partners
from elliptic_loss.bridge.paths import straight_line
from elliptic_loss.methods.base import Batch, Hyperparameters, Method, Network, Problem, State


def beta_times(alpha: Tensor, rows: Tensor) -> Tensor:
    """Draw a time from Beta(α, α) for each row, as (M, 1, B). A member with α = 0 stays at s = 0."""
    shape = alpha.clamp_min(1e-2)[:, None, None].expand(-1, 1, rows.shape[1])
    return torch.distributions.Beta(shape, shape, validate_args=False).sample() * (alpha > 0)[:, None, None]


class Mixup(Method):
    """Training on (1 − s)·zᵢ + s·zⱼ for inputs and targets alike, with s ~ Beta(α, α)."""

    name = "mixup"

    def candidates(self, problem: Problem) -> list[Hyperparameters]:
        return [{"alpha": alpha} for alpha in problem.grid(0.0, 1.0, 8.0, 0.1, 0.4)]

    def loss(self, network: Network, batch: Batch, state: State) -> Tensor:
        partner, s = draw_partners("uniform", batch.x), beta_times(state["alpha"], batch.rows)
        x, y = (straight_line(z, partner, s)[:, 0] for z in (batch.x, batch.y))
        return batch.losses(network(x), y).mean(1)
