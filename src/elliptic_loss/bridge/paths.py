"""Times on a Brownian bridge, and its points at those times."""

import torch
from torch import Tensor

from elliptic_loss.bridge.partners import take

# One number for all members, or one each.
PerMember = float | Tensor
# On a CPU, noise is drawn in pieces of so many numbers, since new memory for all of it costs as much again.
_IN_CACHE = 2**19


def aligned(value: Tensor, like: Tensor) -> Tensor:
    """Add trailing axes to `value`, so that it broadcasts along the leading axes of `like`."""
    return value.reshape(*value.shape, *[1] * (like.ndim - value.ndim))


def scaled(factor: PerMember, values: Tensor) -> Tensor:
    """Multiply each member's values by its factor."""
    return values * (aligned(factor, values) if isinstance(factor, Tensor) else factor)


def is_zero(value: PerMember) -> bool:
    """Tell whether work can be skipped, without waiting for a device."""
    return not isinstance(value, Tensor) and value == 0


def draw_times(
    partner: Tensor, steps: int = 1, prob: PerMember = 1.0, from_start: bool = False, copies: int = 1
) -> Tensor:
    """Draw times of shape (M, steps, B), one uniformly from each of `steps` equal parts of [0, 1).

    A row is bridged with probability `prob`, and else stays at s = 0. `from_start` adds s = 0 in front.
    The members may be several `copies` of one set, which then share their random numbers.
    """
    members, size = partner.shape

    def uniform(count: int) -> Tensor:
        drawn = torch.rand(members // copies, count, size, device=partner.device, dtype=torch.float32)
        return drawn.repeat(copies, 1, 1) if copies > 1 else drawn

    s = uniform(steps)
    if steps > 1:
        s = ((s + torch.arange(steps, device=s.device)[:, None]) / steps).clamp_max(1 - 1e-6)
    if isinstance(prob, Tensor) or prob < 1:
        s = s * (uniform(1) < (aligned(prob, s) if isinstance(prob, Tensor) else prob))
    return torch.nn.functional.pad(s, (0, 0, 1, 0)) if from_start else s


def straight_line(z: Tensor, partner: Tensor, s: Tensor) -> Tensor:
    """Return (1 − s)·zᵢ + s·zⱼ, of shape (M, steps, B, ...). Rows of z after the first B are only ends."""
    start, end = z[:, None, : partner.shape[1]], take(z, partner).unsqueeze(1)
    share = aligned(1 - s, end).to(z.dtype)
    return end.lerp_(start, share) if s.shape[1] == 1 else end.lerp(start, share)


def add_noise(line: Tensor, deviation: Tensor, copies: int = 1, unit: Tensor | None = None) -> Tensor:
    """Add normal noise in place, with a deviation (M, steps, B) for each point, times any `unit`."""
    deviation = aligned(deviation, line).to(line.dtype)
    if unit is not None:
        return line.addcmul_(torch.randn_like(line).mul_(unit), deviation)
    if copies > 1:
        by_copy = line.unflatten(0, (copies, -1))
        by_copy.addcmul_(torch.randn_like(by_copy[0]), deviation.unflatten(0, (copies, -1)))
        return line
    if line.numel() <= _IN_CACHE or not line.is_cpu or line.requires_grad or torch.compiler.is_compiling():
        return line.addcmul_(torch.randn_like(line), deviation)
    rows = max(_IN_CACHE * line.shape[2] // line.numel(), 1)
    noise = line.new_empty(line[:, :, :rows].shape)
    for piece, own in zip(line.split(rows, 2), deviation.split(rows, 2), strict=True):
        piece.addcmul_(noise[:, :, : piece.shape[2]].normal_(), own)
    return line


def add_bridge_noise(
    line: Tensor, s: Tensor, sigma: PerMember, copies: int = 1, unit: Tensor | None = None
) -> Tensor:
    """Add, in place, one path per row with mean 0 and covariance σ²·s(1 − t) for times s ≤ t.

    The path is σ(1 − s)·W(s / (1 − s)) for a Brownian motion W, which takes one draw per point.
    """
    if is_zero(sigma):
        return line
    if s.shape[1] == 1:
        return add_noise(line, scaled(sigma, (s * (1 - s)).sqrt_()), copies, unit)
    clock = s / (1 - s)
    ticks = clock.diff(dim=1, prepend=torch.zeros_like(s[:, :1])).clamp_min(0)
    motion = torch.randn_like(line, dtype=torch.float32).mul_(aligned(ticks.sqrt(), line)).cumsum(1)
    motion = motion if unit is None else motion.mul_(unit)
    return line.add_(motion.mul_(aligned(scaled(sigma, 1 - s), line)).to(line.dtype))


def bridge_points(z: Tensor, partner: Tensor, s: Tensor, sigma: PerMember, copies: int = 1) -> Tensor:
    """Return the points at times s of the Brownian bridges from each row to its partner.

    Z_s ~ N((1 − s)·zᵢ + s·zⱼ, σ²·s(1 − s))

    >>> z, partner = torch.tensor([[0.0, 8.0]]), torch.tensor([[1, 0]])
    >>> bridge_points(z, partner, torch.full((1, 1, 2), 0.25), sigma=0.0)
    tensor([[[2., 6.]]])
    """
    return add_bridge_noise(straight_line(z, partner, s), s, sigma, copies)
