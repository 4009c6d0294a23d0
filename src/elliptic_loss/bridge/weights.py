"""Importance weights that lean the bridges towards high loss."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from elliptic_loss.bridge.paths import PerMember, scaled

WEIGHTINGS = ("kl", "girsanov")


@dataclass(frozen=True)
class Tilt:
    """The drift ξ, the form of its weights, and the σ of the paths that it reweights."""

    drift: PerMember
    weighting: str
    sigma: PerMember
    sigma_y: PerMember = 0.0

    @property
    def from_start(self) -> bool:
        """Whether the weights need Z₀ in front of each path."""
        return self.weighting == "girsanov"


def girsanov_log_weights(
    paths: Sequence[tuple[Tensor, Tensor, PerMember]], s: Tensor, drift: PerMember
) -> Tensor:
    """Return the log of Girsanov's (1960) density at every time but the first, as a float32 Itô sum.

    log w(s) = ξ ∫₀ˢ ∇ℓ·dZ − ½ ξ² ∫₀ˢ σ²|∇ℓ|² dt

    `paths` holds (Z, ∇ℓ(Z), σ) for each part of z, with Z of shape (M, steps + 1, B, ...).

    >>> z, s = torch.tensor([[[0.0], [2.0]]]), torch.tensor([[[0.0], [1.0]]])
    >>> girsanov_log_weights([(z, torch.ones_like(z), 1.0)], s, drift=1.0)
    tensor([[[1.5000]]])
    """
    dt = s.diff(dim=1)
    total = torch.zeros_like(dt)
    for z, gradient, sigma in paths:
        dz = z.detach().float().diff(dim=1).reshape(*dt.shape, -1)
        push = scaled(drift, gradient[:, :-1].float()).reshape(dz.shape)
        total += (push * dz).sum(-1) - scaled(sigma, push).square().sum(-1) * dt / 2
    return total.cumsum(1)


def normalised(log_weights: Tensor) -> Tensor:
    """Return detached float32 weights that sum to one for each member, however large their logs."""
    finite = log_weights.detach().float().nan_to_num(-1e30).clamp(-1e30, 1e30)
    return finite.flatten(1).softmax(1).view(log_weights.shape)
