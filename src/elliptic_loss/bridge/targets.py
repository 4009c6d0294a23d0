"""What a target is, and how it travels along a bridge."""

import torch
from torch import Tensor

from elliptic_loss.bridge.checks import check_values
from elliptic_loss.bridge.partners import take
from elliptic_loss.bridge.paths import PerMember, add_bridge_noise, is_zero, straight_line
from elliptic_loss.errors import InputError

TARGETS = ("class", "multilabel", "value")


def checked_target(y: Tensor, kind: str, num_classes: int | None, positions: bool = False) -> Tensor:
    """Return class indices as int64 of shape (B, ...), and any other target as floats.

    Integers of shape (B, classes) are one-hot rows, or with `positions` a label for each position.
    """
    floats = y.to(torch.promote_types(y.dtype, torch.float32)) if y.is_floating_point() else None
    if kind == "multilabel":
        check_values((y >= 0) & (y <= 1), "Multi-label targets must be from 0 to 1, with none ignored.")
    if kind != "class":
        return y.float() if floats is None else floats
    if floats is not None:
        if y.ndim < 2 or y.shape[1] < 2 or num_classes not in (None, y.shape[1]):
            raise InputError(
                f"Float class targets must be probabilities of shape (B, {num_classes or 'classes'}, ...), "
                f"but y has shape {tuple(y.shape)}. For class indices, pass y.long()."
            )
        return floats
    if y.ndim == 2 and y.shape[1] == 1:
        return y[:, 0].long()
    if y.ndim == 2 and y.shape[1] == num_classes and not positions:
        check_values(
            _is_one_hot(y),
            'Integer y is not one-hot, yet has one column per class. Pass target="multilabel", or a label '
            "per position as float one-hot of shape (B, classes, T).",
        )
        return y.float()
    return y.long()


def labels_a_sequence(x: Tensor, y: Tensor, num_classes: int | None) -> bool:
    """Tell whether integers of shape (B, classes) are labels for the positions of x, and no one-hot rows.

    Only where x is a sequence of that very length are the values read, which waits for a GPU.
    """
    if y.ndim != 2 or y.shape[1] != num_classes or y.is_floating_point():
        return False
    may_be = x.ndim == 3 and num_classes in x.shape[1:] and not torch.compiler.is_compiling()
    return may_be and not _is_one_hot(y).all()


def _is_one_hot(y: Tensor) -> Tensor:
    return (y >= 0).all(1) & (y.sum(1) == 1)


def one_hot(y: Tensor, num_classes: int, ignore_index: int) -> Tensor:
    """Turn indices (B, ...) into float32 (B, classes, ...), with no mass where they are ignored.

    >>> one_hot(torch.tensor([1, -100]), 2, ignore_index=-100)
    tensor([[0., 1.],
            [0., 0.]])
    """
    index = y[:, None]
    kept = index != ignore_index
    empty = torch.zeros((len(y), num_classes, *y.shape[1:]), device=y.device, dtype=torch.float32)
    return empty.scatter_(1, index * kept, kept.float())


def bridge_targets(
    y: Tensor, kind: str, partner: Tensor, s: Tensor, sigma: PerMember = 0.0, smoothing: float = 0.0
) -> Tensor:
    """Return the targets (M, steps, B, ...) at times s, for float targets y of shape (M, B, ...).

    Classes go back to the simplex by |y| / Σ|y|, and only the end points' classes get noise.
    Multi-label targets are clipped to [0, 1]. Values are left as they are.
    """
    line = straight_line(y, partner, s)
    if kind == "value":
        return add_bridge_noise(line, s, sigma)
    if kind == "multilabel":
        return add_bridge_noise(line, s, sigma).clamp(0, 1) * (1 - smoothing) + smoothing / 2
    if is_zero(sigma) and not smoothing:
        return line
    mass = line.sum(3, keepdim=True)
    if not is_zero(sigma):
        line = (
            add_bridge_noise(line, s, sigma).abs()
            * (y[:, : partner.shape[1]] + take(y, partner) > 0)[:, None]
        )
        line = line * mass / line.sum(3, keepdim=True).clamp_min(1e-30)
    return line * (1 - smoothing) + mass * (smoothing / line.shape[3])
