"""One model's draw of bridges: what is asked for, what comes back, and how each input is moved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from elliptic_loss.bridge.inputs import Inputs, mixed, nearer_end
from elliptic_loss.bridge.paths import PerMember, add_bridge_noise, straight_line
from elliptic_loss.errors import InputError

# Turns checked labels into float targets.
Dense = Callable[[Tensor], Tensor]
_RECENT_ROWS = 16


@dataclass(frozen=True)
class DrawOptions:
    """What a criterion adds to a bridge's own settings, for one draw.

    `strength` is a tuned (σ, share of bridged rows, mixing). At a layer, bridges go only halfway, so that
    whatever goes around the layer belongs to the nearer end. `ends` are partners and times drawn before.
    """

    kind: str
    weight: Tensor | None = None
    from_start: bool = False
    dense: Dense | None = None
    at_layer: bool = False
    strength: tuple[PerMember, PerMember, PerMember] | None = None
    ends: tuple[Tensor, Tensor] | None = None


@dataclass(frozen=True)
class BridgeSample:
    """One draw of bridges, with one entry for each point.

    Attributes:
        x: The points, in the form of the inputs.
        y: Their float targets.
        partner: The row at which each point's bridge ends.
        s: Each point's time, from 0 at its own row to 1 at the partner.

    Examples:
        >>> from elliptic_loss import BrownianBridge
        >>> drawn = BrownianBridge(sigma=0.0).sample(x := torch.randn(8, 3), torch.randn(8))
        >>> torch.allclose(drawn.x, x.lerp(x[drawn.partner], drawn.s[:, None]), atol=1e-6)
        True
    """

    x: Inputs
    y: Tensor
    partner: Tensor
    s: Tensor
    _rows: int

    def mix(self, tensor: Tensor, name: str = "") -> Tensor:
        """Move another tensor of the same rows along the same bridges, with no noise.

        Args:
            tensor: Floats are interpolated, integers come from the nearer end, and booleans are united.
            name: With "mask" in it, the tensor is united whatever its dtype.

        Returns:
            A tensor with one entry for each point.

        Examples:
            >>> from elliptic_loss import BrownianBridge
            >>> drawn = BrownianBridge(sigma=0.5).sample(torch.randn(2, 3), torch.randn(2))
            >>> drawn.mix(torch.tensor([[1, 0, 0], [1, 1, 0]]), "attention_mask").tolist()
            [[1, 1, 0], [1, 1, 0]]
        """
        if not isinstance(tensor, Tensor) or tensor.shape[:1] != (self._rows,):
            raise InputError(f"mix needs a tensor with the {self._rows} rows of the batch.")
        partner, s = self.partner[None, : self._rows], self.s.view(1, -1, self._rows)
        return mixed(name, tensor[None], partner.to(tensor.device), s.to(tensor.device)).flatten(0, 2)


@dataclass(frozen=True)
class Bridges:
    """Drawn points, and their times (1, steps, B). Their targets wait until the classes are counted."""

    x: Inputs
    s: Tensor
    targets: Callable[[Dense], Tensor]


class RecentRows:
    """The latest rows of batches that are too small to hold partners. They carry no gradient."""

    def __init__(self) -> None:
        self.tensors: list[Tensor] = []

    def after(self, batch: list[Tensor], stretch: bool) -> list[Tensor]:
        """Return each tensor of a batch followed by its recent rows, unless those are of another form.

        With `stretch`, the first is a layer's output, and recent sequences are cut or padded to its length.
        """
        recent = self.tensors
        if stretch and recent and recent[0].ndim == batch[0].ndim == 3:
            recent[0] = functional.pad(recent[0], (0, 0, 0, batch[0].shape[1] - recent[0].shape[1]))
        old, new = ([(t.shape[1:], t.dtype, t.device) for t in tensors] for tensors in (recent, batch))
        pool = [torch.cat(pair) for pair in zip(batch, recent, strict=True)] if old == new else batch
        self.tensors = [tensor[:_RECENT_ROWS].detach().clone() for tensor in pool]
        return pool


def deviations(x: Tensor) -> Tensor:
    """Return each coordinate's standard deviation over the rows, of shape (1, ...)."""
    # Several times as fast as torch's std along the first axis.
    x = x.detach() if x.element_size() > 2 else x.detach().float()
    return (x - x.mean(0, keepdim=True)).square_().mean(0, keepdim=True).sqrt_().nan_to_num_(0.0)


def column_mask(x: Tensor, columns: Sequence[int]) -> Tensor:
    width = x.shape[-1] if x.ndim > 1 else 0
    if not all(-width <= column < width for column in columns):
        raise InputError(f"exclude names the columns {list(columns)}, but x has shape {tuple(x.shape)}.")
    mask = torch.zeros(width, dtype=torch.bool)
    mask[list(columns)] = True
    return mask.to(x.device, non_blocking=True)


def noisy_points(
    x: Tensor, partner: Tensor, s: Tensor, sigma: PerMember, unit: Tensor | None, excluded: Tensor | None
) -> Tensor:
    """Return the points of one float input, a row each, with σ in a `unit` for each coordinate."""
    # With the channels moved last such a tensor is contiguous, so it is neither copied nor reformatted.
    channels_last = x.ndim > 3 and not x.is_contiguous() and x.movedim(1, -1).is_contiguous()
    rows = (x.movedim(1, -1) if channels_last else x)[None]
    unit = unit.movedim(1, -1) if channels_last and unit is not None else unit
    points = add_bridge_noise(straight_line(rows, partner, s), s, sigma, unit=unit)
    points = points.movedim(-1, 3) if channels_last else points
    if excluded is not None:
        points = torch.where(excluded, nearer_end(x[None], partner, s), points)
    return points.flatten(0, 2)
