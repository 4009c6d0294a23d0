"""The batch transform, a drop-in replacement for MixUp."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from elliptic_loss.bridge.checks import per_row
from elliptic_loss.bridge.partners import PAIRINGS, draw_partners
from elliptic_loss.bridge.paths import bridge_points, draw_times
from elliptic_loss.bridge.targets import TARGETS, bridge_targets, checked_target, labels_a_sequence, one_hot
from elliptic_loss.errors import InputError, check_choice, check_count, check_number


class Bridges(NamedTuple):
    """Drawn bridges: partners (1, B), times (1, steps, B) and points (1, steps, B, ...)."""

    partner: Tensor
    s: Tensor
    x: Tensor


class BrownianBridge(nn.Module):
    """A batch transform that moves each row to a random point on a Brownian bridge to another row.

    X_s ~ N((1 − s)·xᵢ + s·xⱼ, σ²·s(1 − s)), and y_s likewise, with s uniform (Hasan et al. 2025).

    In `eval()` it mixes nothing, and returns the same form of labels.

    Args:
        sigma: The bridge's noise, in the units of x.
        num_classes: Needed to turn class indices into probabilities.
        target: `"class"`, `"multilabel"` or `"value"`. By default `num_classes` means classes, and
            float targets without it mean values.
        pairing: `"distance"` (probability ∝ 1 / distance), `"nearest"`, `"uniform"`, `"target"` (close
            in y), `"group"` (the same label in another group), or a function of (x, y) that returns
            each row's partner index.
        sigma_y: The noise on the targets.
        steps: Times per bridge. The result has steps × B rows, one step after another.
        label_smoothing: The share of each label that is spread over all classes.
        prob: The chance that a row is bridged at all.
        ignore_index: The class index that carries no mass.

    Examples:
        >>> bridge = BrownianBridge(sigma=0.5, num_classes=10)
        >>> x, y = bridge(torch.randn(32, 3, 8, 8), torch.randint(10, (32,)))
        >>> x.shape, y.shape
        (torch.Size([32, 3, 8, 8]), torch.Size([32, 10]))
    """

    def __init__(
        self,
        sigma: float,
        num_classes: int | None = None,
        *,
        target: str | None = None,
        pairing: str | Callable[[Tensor, Tensor], Tensor] = "distance",
        sigma_y: float = 0.0,
        steps: int = 1,
        label_smoothing: float = 0.0,
        prob: float = 1.0,
        ignore_index: int = -100,
    ) -> None:
        super().__init__()
        self.sigma = check_number("sigma", sigma)
        self.sigma_y = check_number("sigma_y", sigma_y)
        self.label_smoothing = check_number("label_smoothing", label_smoothing, most=1)
        self.prob = check_number("prob", prob, most=1)
        self.steps = check_count("steps", steps)
        self.num_classes = None if num_classes is None else check_count("num_classes", num_classes)
        self.pairing = pairing if callable(pairing) else check_choice("pairing", pairing, PAIRINGS)
        self.target = None if target is None else check_choice("target", target, TARGETS)
        self.ignore_index = ignore_index
        self.check_kind(target)

    def forward(self, x: Tensor, y: Tensor, groups: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Draw a partner for each row, and `steps` points on the bridge to it.

        Args:
            x: Float inputs of shape (B, ...).
            y: Class indices, class probabilities, multi-label targets or values, of shape (B, ...).
            groups: Each row's group code, of shape (B,). Only `pairing="group"` reads it.

        Returns:
            The points, of shape (steps × B, ...), in the dtype and memory format of x.
            Their float targets. Class indices become probabilities, with the classes on axis 1.

        Examples:
            >>> bridge = BrownianBridge(sigma=0.5, num_classes=3, steps=2)
            >>> x, y = bridge(torch.randn(4, 5), torch.tensor([0, 1, 2, 0]))
            >>> x.shape, y.shape
            (torch.Size([8, 5]), torch.Size([8, 3]))
        """
        kind, y = self.read_batch(x, y)
        dense = self.dense(y, self.num_classes)
        if not self.training:
            return x, dense
        bridges = self.draw(x, y, kind, groups)
        return bridges.x.flatten(0, 2), self.targets(dense, kind, bridges)

    def check_kind(self, kind: str | None) -> None:
        """Refuse a kind of target that is at odds with the other settings."""
        if kind is not None and self.target not in (None, kind):
            raise InputError(f"The loss takes {kind} targets, but the bridge has target={self.target!r}.")
        if kind == "value" and (self.num_classes or self.label_smoothing):
            raise InputError("num_classes and label_smoothing do not apply to value targets.")

    def read_batch(
        self, x: Tensor, y: Tensor, kind: str | None = None, defer: bool = False
    ) -> tuple[str, Tensor]:
        """Return the kind of target, and y as class indices or floats.

        With `defer`, integers that may be one-hot rows stay integers, for the model's output to settle.
        """
        if not isinstance(x, Tensor) or not isinstance(y, Tensor):
            raise InputError(f"x and y must be tensors, but are {type(x).__name__} and {type(y).__name__}.")
        if x.ndim == 0 or y.ndim == 0 or len(x) != len(y) or len(x) == 0:
            raise InputError(
                f"x and y must have the same rows, at least one; found {tuple(x.shape)} and {tuple(y.shape)}."
            )
        kind = kind or self.target or ("class" if self.num_classes else None)
        if kind is None and not y.is_floating_point():
            raise InputError(
                f'y is {y.dtype}, which is ambiguous. Pass num_classes, or target="value" or "multilabel".'
            )
        kind = kind or "value"
        self.check_kind(kind)
        # These pairings need one class per row, and need it before the model is called.
        by_class = self.pairing in ("target", "group")
        positions = (defer and not by_class) or labels_a_sequence(x, y, self.num_classes)
        return kind, checked_target(y, kind, self.num_classes, positions)

    def dense(self, y: Tensor, num_classes: int | None) -> Tensor:
        """Turn class indices into probabilities."""
        if y.is_floating_point():
            return y
        if num_classes is None or num_classes < 2:
            raise InputError(f"Class indices need num_classes of at least 2, but it is {num_classes}.")
        return one_hot(y, num_classes, self.ignore_index)

    def draw(
        self,
        x: Tensor,
        y: Tensor,
        kind: str,
        groups: Tensor | None,
        weight: Tensor | None = None,
        from_start: bool = False,
    ) -> Bridges:
        """Draw the partners, the times and the points."""
        if not x.is_floating_point():
            raise InputError(
                f"x is {x.dtype}, and a bridge runs between real numbers. Convert images with x.float(); "
                "for token ids, bridge after the embedding."
            )
        # With the channels moved last such a tensor is contiguous, so it is neither copied nor reformatted.
        channels_last = x.ndim > 3 and not x.is_contiguous() and x.movedim(1, -1).is_contiguous()
        rows = (x.movedim(1, -1) if channels_last else x)[None]
        if callable(self.pairing):
            partner = _checked_partners(self.pairing(x, y), x)
        else:
            key = _pairing_key(y, kind) if self.pairing in ("target", "group") else None
            codes = per_row("groups", groups, x) if self.pairing == "group" else None
            partner = draw_partners(self.pairing, rows, key, codes, weight)
        s = draw_times(partner, self.steps, self.prob, from_start)
        points = bridge_points(rows, partner, s, self.sigma)
        return Bridges(partner, s, points.movedim(-1, 3) if channels_last else points)

    def targets(self, y: Tensor, kind: str, bridges: Bridges) -> Tensor:
        """Return the float targets of the drawn points, one row each."""
        moved = bridge_targets(y[None], kind, bridges.partner, bridges.s, self.sigma_y, self.label_smoothing)
        return moved.flatten(0, 2)

    def extra_repr(self) -> str:
        return f"sigma={self.sigma}, pairing={self.pairing!r}, steps={self.steps}"


def _checked_partners(partner: Tensor, x: Tensor) -> Tensor:
    partner = per_row("The result of pairing", partner, x)
    if partner.is_floating_point() or partner.dtype == torch.bool:
        raise InputError(f"pairing must return row indices, but returned {partner.dtype}.")
    return partner.long()


def _pairing_key(y: Tensor, kind: str) -> Tensor:
    if kind != "class":
        return y[None]
    labels = y.argmax(1) if y.is_floating_point() else y
    if labels.ndim > 1:
        raise InputError('pairing="target" and "group" need one class per row, not one per position.')
    return labels[None]
