"""Losses on soft targets, one value per row. The caller reduces."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from elliptic_loss.errors import InputError

PerRow = Callable[[Tensor, Tensor], Tensor]


def row_means(values: Tensor) -> Tensor:
    return values if values.ndim == 1 else values.flatten(1).mean(1)


def same_but_for_ones(a: Tensor, b: Tensor) -> bool:
    """Tell whether two shapes differ at most in axes of length one."""
    return [n for n in a.shape if n != 1] == [n for n in b.shape if n != 1]


def _shaped_like(y: Tensor, output: Tensor) -> Tensor:
    """Drop or add axes of length one, so that (B,) against (B, 1) never broadcasts to (B, B)."""
    if output.shape == y.shape and output.dtype == y.dtype:
        return output
    if not same_but_for_ones(output, y):
        raise InputError(
            f"The model's output has shape {tuple(output.shape)}, but the targets have {tuple(y.shape)}."
        )
    return output.reshape(y.shape).to(torch.promote_types(output.dtype, y.dtype))


def cross_entropy(logits: Tensor, y: Tensor) -> Tensor:
    """Return −Σ y·log softmax(logits), with classes on axis 1.

    >>> cross_entropy(torch.zeros(1, 2), torch.tensor([[0.5, 0.5]]))
    tensor([0.6931])
    """
    return _surprise(_shaped_like(y, logits).log_softmax(1), y)


def negative_log_likelihood(log_p: Tensor, y: Tensor) -> Tensor:
    return _surprise(_shaped_like(y, log_p), y)


def _surprise(log_p: Tensor, y: Tensor) -> Tensor:
    # A masked class has logit −∞, and 0·∞ must count as 0.
    return row_means((-y * log_p.clamp_min(-1e30)).sum(1))


def binary_cross_entropy(logits: Tensor, y: Tensor) -> Tensor:
    logits = _shaped_like(y, logits)
    return row_means(functional.binary_cross_entropy_with_logits(logits, y.to(logits), reduction="none"))


def squared_error(output: Tensor, y: Tensor) -> Tensor:
    return row_means((_shaped_like(y, output) - y).square())


@dataclass(frozen=True)
class Loss:
    """A loss, the kind of target that it takes, and the least that it can be at a given target.

    `counted` scales class targets to what they add to the denominator of the mean. A user's own function
    need not take a tensor: it gets the model's output as it is.
    """

    per_row: PerRow
    target: str | None = None
    floor: Callable[[Tensor], Tensor] | None = None
    counted: Callable[[Tensor], Tensor] | None = None
    takes_tensor: bool = True


def _entropy(y: Tensor) -> Tensor:
    # Part of a label may be ignored. Of mass m, it costs at least m times the entropy of y / m.
    return row_means(torch.special.entr(y).sum(1) - torch.special.entr(y.sum(1)))


def _entropies(y: Tensor) -> Tensor:
    return torch.special.entr(y) + torch.special.entr(1 - y)


def _binary_entropy(y: Tensor) -> Tensor:
    return row_means(_entropies(y))


NAMED_LOSSES = {
    "cross_entropy": Loss(cross_entropy, "class", _entropy),
    "bce": Loss(binary_cross_entropy, "multilabel", _binary_entropy),
    "mse": Loss(squared_error, "value"),
}


def class_weighted(loss: Loss, weight: Tensor, from_indices: bool) -> Loss:
    """Weight the classes of cross-entropy, or the labels of binary cross-entropy, as torch does.

    There, the mean over class indices is weighted too, while that over class probabilities is not.
    """

    def scaled(y: Tensor) -> Tensor:
        axis = 1 if loss.target == "class" else y.ndim - 1
        if (found := y.shape[axis] if y.ndim > 1 else 1) != len(weight):
            raise InputError(f"weight has {len(weight)} entries, but the targets have {found} classes.")
        return y * weight.to(y, non_blocking=weight.is_cpu).view(-1, *[1] * (y.ndim - 1 - axis))

    def binary(logits: Tensor, y: Tensor) -> Tensor:
        logits = _shaped_like(y, logits)
        losses = functional.binary_cross_entropy_with_logits(logits, y.to(logits), reduction="none")
        return row_means(scaled(losses))

    if loss.target != "class":
        return Loss(binary, loss.target, lambda y: row_means(scaled(_entropies(y))))
    return Loss(
        lambda logits, y: cross_entropy(logits, scaled(y)),
        loss.target,
        lambda y: _entropy(scaled(y)),
        scaled if from_indices else None,
    )
