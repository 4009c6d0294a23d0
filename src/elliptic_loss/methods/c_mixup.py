"""C-Mixup (Yao et al. 2022): mixup with partners of a similar target, from the whole training set."""

from dataclasses import dataclass

import torch
from torch import Tensor

from elliptic_loss.bridge.partners import draw_index
from elliptic_loss.bridge.paths import aligned
from elliptic_loss.methods.base import Batch, FirstStage, Hyperparameters, Method, Network, Problem, State
from elliptic_loss.methods.mixup import beta_times

_POOL = 256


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
    """`hidden` mixes the first hidden layer rather than the inputs."""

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
