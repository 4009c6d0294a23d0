"""Which row of the batch each bridge ends at. Every tensor has a leading member axis M."""

from contextlib import nullcontext

import torch
from torch import Tensor

PAIRINGS = ("distance", "nearest", "uniform", "target", "group")

# Below this share of the rows' squared norms, a float32 squared distance is rounding error.
_SAME_POINT = 1e-6
# Mass that decides only for a row with no other.
_LAST_RESORT = 1e-25
# Less again: a row is its own partner only where no other row has weight.
_ITSELF = 1e-37
# On a CPU, wide rows are centred in pieces that stay in the cache.
_PIECE = 4096


def squared_distances(x: Tensor) -> Tensor:
    """Return |xᵢ − xⱼ|² for x of shape (M, B, ...), in float32, with exact zeros between copies.

    >>> squared_distances(torch.tensor([[[0.0, 0.0], [3.0, 4.0]]])).round()
    tensor([[[ 0., 25.],
             [25.,  0.]]])
    """
    return _less_rounding(x).clamp_min_(0)


def _less_rounding(x: Tensor) -> Tensor:
    """Return the squared distances less their rounding error, so that those of copies are at most 0."""
    x = x.detach().reshape(*x.shape[:2], -1)
    casts = not x.is_meta and torch.is_autocast_enabled(x.device.type)
    with torch.autocast(x.device.type, enabled=False) if casts else nullcontext():
        gram = None
        for piece in x.split(_PIECE, -1) if x.is_cpu and x.shape[2] > _PIECE else (x,):
            piece = piece if x.dtype == torch.float64 else piece.float()
            piece = (piece - piece.mean(1, keepdim=True)).float()
            gram = torch.bmm(piece, piece.mT) if gram is None else gram.baddbmm_(piece, piece.mT)
    assert gram is not None
    norms = gram.diagonal(dim1=1, dim2=2)[:, None] * (1 - _SAME_POINT)
    return torch.add(norms, gram, alpha=-2, out=gram).add_(norms.mT)


def inverse_distances(x: Tensor) -> Tensor:
    """Return 1 / distance, and next to no mass at distance zero: a row paired with its copy has no bridge."""
    return _less_rounding(x).rsqrt_().nan_to_num_(_LAST_RESORT, _LAST_RESORT)


def target_closeness(y: Tensor, allowed: Tensor) -> Tensor:
    """Return the mass of `allowed` pairs: equal class indices, or a Gaussian kernel on float targets.

    The kernel's width is a quarter of the batch's standard deviation.
    """
    if not y.is_floating_point():
        return ((y[:, :, None] == y[:, None, :]) & allowed).float()
    squared = squared_distances(y)
    variance = squared.mean((1, 2), keepdim=True).clamp_min(1e-30) / 2
    return (-8 * squared / variance).masked_fill(~allowed, -torch.inf).softmax(-1).nan_to_num(0.0)


def draw_partners(
    pairing: str,
    x: Tensor,
    y: Tensor | None = None,
    groups: Tensor | None = None,
    weight: Tensor | None = None,
) -> Tensor:
    """Draw a partner j ≠ i for each row i, as indices of shape (M, B).

    `y` holds class indices (M, B) or float targets (M, B, ...). A row of `weight` w counts as w
    copies of itself. A row that the pairing leaves with no partner draws uniformly, and one that is
    alone in its batch stays with itself.

    >>> draw_partners("nearest", torch.tensor([[[0.0], [1.0], [5.0]]]))
    tensor([[1, 0, 1]])
    """
    members, size = x.shape[:2]
    if pairing == "uniform":
        mass = x.new_ones((members, size, size), dtype=torch.float32)
    elif pairing in ("distance", "nearest"):
        mass = inverse_distances(x)
    else:
        assert y is not None
        keys = torch.arange(size, device=x.device)[None] if pairing == "target" else groups
        assert keys is not None
        allowed = keys[:, :, None] != keys[:, None, :]
        mass = target_closeness(y, allowed if weight is None else allowed & (weight > 0)[:, None, :])
        mass = torch.where(mass.sum(-1, keepdim=True) > 0, mass.clamp_min(_LAST_RESORT), inverse_distances(x))
    if pairing == "nearest":
        if weight is not None:
            mass *= (weight > 0)[:, None, :]
        mass.diagonal(dim1=1, dim2=2).zero_()
        mass *= mass == mass.amax(-1, keepdim=True)
    if weight is not None:
        mass *= weight.detach()[:, None, :]
    mass.diagonal(dim1=1, dim2=2).fill_(_ITSELF)
    return draw_index(mass)


def draw_index(mass: Tensor) -> Tensor:
    """Draw one index of the last axis with probability ∝ mass, which is overwritten."""
    cumulative = mass.cumsum_(-1)
    total = cumulative[..., -1:]
    level = (1 - torch.rand_like(total)) * total
    return torch.searchsorted(cumulative, level).squeeze(-1).clamp_max_(mass.shape[-1] - 1)


def take(z: Tensor, partner: Tensor) -> Tensor:
    """Return z[m, partner[m, i]] as a new tensor."""
    members, size = z.shape[:2]
    if members > 1:
        partner = partner + torch.arange(0, members * size, size, device=z.device)[:, None]
    return z.flatten(0, 1).index_select(0, partner.flatten()).view(*partner.shape, *z.shape[2:])
