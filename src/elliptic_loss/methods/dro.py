"""Distributionally robust losses (Levy et al. 2020), and their forms without outliers (Zhai et al. 2021)."""

from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor

from elliptic_loss.methods.base import Batch, FirstStage, Hyperparameters, Method, Network, Problem, State
from elliptic_loss.methods.erm import balanced_draw


def _ranked(losses: Tensor, alpha: float | Tensor, outliers: float | Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the losses from the largest, each one's rank after the outliers, and α with a last axis."""
    size = losses.shape[-1]
    share, skipped = (torch.as_tensor(value, device=losses.device)[..., None] for value in (alpha, outliers))
    rank = torch.arange(size, device=losses.device) - _floor(skipped * size).clamp_max(size - 1)
    return losses.sort(descending=True).values, rank, share


def _floor(count: Tensor) -> Tensor:
    # In floating point 0.29 × 100 is just under 29.
    return (count + 1e-4).floor()


def cvar(losses: Tensor, alpha: float | Tensor, outliers: float | Tensor = 0.0) -> Tensor:
    """Return the conditional value at risk (Rockafellar and Uryasev 2000): the mean of the largest losses.

    Args:
        losses: Each row's loss, of shape (..., B).
        alpha: The share of the losses to average, rounded down to at least one: a number, or of shape (...).
        outliers: The share of the largest losses to drop first, in the same form.

    Returns:
        The risk, of shape (...).

    Examples:
        >>> losses = torch.tensor([1.0, 2.0, 3.0, 5.0])
        >>> cvar(losses, alpha=0.5), cvar(losses, alpha=0.5, outliers=0.25)
        (tensor(4.), tensor(3.))
    """
    losses, rank, share = _ranked(losses, alpha, outliers)
    count = _floor(share * (rank[..., -1:] + 1)).clamp_min(1)
    return (losses * ((rank >= 0) & (rank < count)) / count).sum(-1)


def chi_square(losses: Tensor, alpha: float | Tensor, outliers: float | Tensor = 0.0) -> Tensor:
    """Return the worst mean loss over a χ² ball of reweightings of the rows (Duchi and Namkoong 2021).

    That is the minimum over η of C·sqrt(mean(max(ℓ − η, 0)²)) + η, with C² = 1 + (1/α − 1)². It is computed
    as Σ q·ℓ under the worst-case weights q ∝ max(ℓ − η, 0), held constant, which are also its gradient.

    Args:
        losses: Each row's loss, of shape (..., B).
        alpha: Sets the ball's radius: a number, or of shape (...). At 1 the risk is the mean loss, and
            towards 0 it is the largest.
        outliers: The share of the largest losses to drop first, in the same form.

    Returns:
        The risk, of shape (...).

    Examples:
        >>> losses = torch.tensor([1.0, 2.0, 3.0, 5.0])
        >>> chi_square(losses, alpha=1.0), chi_square(losses, alpha=0.1)
        (tensor(2.7500), tensor(5.))
    """
    losses, rank, share = _ranked(losses, alpha, outliers)
    kept = (rank >= 0).expand_as(losses)
    values = losses.detach().double()
    values = (values - values.masked_fill(~kept, -torch.inf).amax(-1, keepdim=True)) * kept
    size, k = rank[..., -1:] + 1, (rank + 1).clamp_min(1).double()
    mean = values.cumsum(-1) / k
    variance = (values.square().cumsum(-1) / k - mean.square()).clamp_min(0)
    # With the k largest losses above it, the best η has a closed form; the first k that fits is right.
    room = (1 + (1 / share.double() - 1) ** 2) * k / size - 1
    eta = mean - (variance / room.clamp_min(1e-24)).sqrt()
    following = torch.nn.functional.pad(values[..., 1:], (0, 1), value=-torch.inf)
    fits = kept & (room >= 0) & (eta >= following)
    last = fits.byte().argmax(-1, keepdim=True)
    active = kept & (torch.arange(losses.shape[-1], device=losses.device) <= last)
    q = (values - eta.gather(-1, last)).clamp_min(1e-30) * active
    return (losses * (q / q.sum(-1, keepdim=True)).to(losses.dtype)).sum(-1)


class _Robust(Method):
    """A method that trains on a `risk` of the batch's losses in place of their mean."""

    risk: ClassVar[Callable[..., Tensor]]
    drops_outliers: ClassVar[bool] = False

    def candidates(self, problem: Problem) -> list[Hyperparameters]:
        if self.drops_outliers:
            grid = problem.grid((0.9, 0.005), (0.2, 0.01), (0.5, 0.1), (0.5, 0.01), (0.8, 0.3))
            return [{"alpha": alpha, "outliers": outliers} for alpha, outliers in grid]
        return [{"alpha": alpha} for alpha in problem.grid(0.9, 0.5, 0.2, 0.7, 0.1)]

    def loss(self, network: Network, batch: Batch, state: State) -> Tensor:
        return type(self).risk(
            batch.losses(network(batch.x)),
            state["alpha"],
            state.get("outliers", torch.zeros_like(state["alpha"])),
        )


class CVaRDRO(_Robust):
    """Training on the mean of the largest losses in each batch."""

    name, risk = "cvar-dro", cvar


class ChiSquareDRO(_Robust):
    """Training on the worst reweighting of each batch within a χ² ball."""

    name, risk = "chi2-dro", chi_square


class CVaRDORO(CVaRDRO):
    """CVaR-DRO that first drops the very largest losses as outliers."""

    name, drops_outliers = "cvar-doro", True


class ChiSquareDORO(ChiSquareDRO):
    """χ²-DRO that first drops the very largest losses as outliers."""

    name, drops_outliers = "chi2-doro", True


class GroupDRO(Method):
    """Group DRO (Sagawa et al. 2020): Σ q·cell loss, where each step sets q ∝ q·exp(η·cell loss)."""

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
