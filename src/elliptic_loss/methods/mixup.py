"""Training on straight lines between rows: mixup and its variants."""

from dataclasses import dataclass

import torch
from torch import Tensor

from elliptic_loss.bridge.partners import draw_index, draw_partners, take
from elliptic_loss.bridge.paths import aligned, straight_line
from elliptic_loss.methods.base import Batch, FirstStage, Hyperparameters, Method, Network, Problem, State

_POOL = 256


def beta_times(alpha: Tensor, rows: Tensor) -> Tensor:
    """Draw a time from Beta(α, α) for each row, as (M, 1, B). A member with α = 0 stays at s = 0."""
    shape = alpha.clamp_min(1e-2)[:, None, None].expand(-1, 1, rows.shape[1])
    return torch.distributions.Beta(shape, shape, validate_args=False).sample() * (alpha > 0)[:, None, None]


class Mixup(Method):
    """Mixup (Zhang et al. 2018): (1 − s)·zᵢ + s·zⱼ for inputs and targets alike, with s ~ Beta(α, α)."""

    name = "mixup"

    def candidates(self, problem: Problem) -> list[Hyperparameters]:
        return [{"alpha": alpha} for alpha in problem.grid(0.0, 1.0, 8.0, 0.1, 0.4)]

    def loss(self, network: Network, batch: Batch, state: State) -> Tensor:
        partner, s = draw_partners("uniform", batch.x), beta_times(state["alpha"], batch.rows)
        x, y = (straight_line(z, partner, s)[:, 0] for z in (batch.x, batch.y))
        return batch.losses(network(x), y).mean(1)


def similar_rows(y: Tensor, rows: Tensor, cumulative: Tensor, bandwidth: Tensor) -> Tensor:
    """Draw a partner for each of `rows` (M, B) with P ∝ exp(−|yᵢ − yⱼ|² / 2h²).

    It is drawn from a fresh pool of rows, evenly spaced along the `cumulative` draw weights (M, N), so
    no N × N matrix is built; the law is exact in the limit of a large pool.
    """
    offsets = 1 - torch.rand(len(rows), _POOL, device=y.device, dtype=cumulative.dtype)
    levels = (torch.arange(_POOL, device=y.device) + offsets) / _POOL
    pool = torch.searchsorted(cumulative, levels * cumulative[:, -1:])
    squared = (y[rows][:, :, None] - y[pool][:, None]).square_().sum(-1)
    return pool.gather(1, draw_index((squared / (-2 * bandwidth[:, None, None] ** 2)).softmax(-1)))


@dataclass(frozen=True)
class CMixup(Method):
    """C-Mixup (Yao et al. 2022): like targets, from all rows. `hidden` mixes the first layer."""

    name = "c-mixup"

    hidden: bool = False

    def objection(self, problem: Problem) -> str | None:
        return "it is for regression" if problem.classes else None

    def candidates(self, problem: Problem) -> list[Hyperparameters]:
        grid = problem.grid((0.0, 1.0), (2.0, 0.1), (2.0, 1.0), (0.2, 0.1), (0.2, 1.0))
        return [{"alpha": alpha, "bandwidth": bandwidth} for alpha, bandwidth in grid]

    def start(self, problem: Problem, state: State, first_stage: FirstStage) -> State:
        return {"cumulative": state["draw"].double().cumsum(1)}

    def loss(self, network: Network, batch: Batch, state: State) -> Tensor:
        partners = similar_rows(batch.problem.y, batch.rows, state["cumulative"], state["bandwidth"])
        s = beta_times(state["alpha"], batch.rows)[:, 0]

        def mix(both: Tensor) -> Tensor:
            start, end = both.chunk(2, 1)
            return start.lerp(end, aligned(s, start).to(start.dtype))

        x = torch.cat([batch.x, batch.fetch(partners)], 1)
        y = mix(torch.cat([batch.y, batch.fetch_targets(partners)], 1))
        return batch.losses(network(x, mix) if self.hidden else network(mix(x)), y).mean(1)


class UMIX(Method):
    """UMIX (Han et al. 2022): weights 1 + η·(a first model's error rate), and mixup with chance `prob`."""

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
