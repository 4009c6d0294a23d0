"""The maximum principle as a measurement on any torch model."""

import math
from dataclasses import dataclass
from typing import Any

from elliptic_loss.bridge.models import Model
from elliptic_loss.errors import InputError
from elliptic_loss.landscape.torch_models import AnyLoss, losses_of


@dataclass(frozen=True)
class MaximumPrinciple:
    """A model's losses at its training rows, and at held-out rows, which lie between them.

    Attributes:
        largest_at_data: The largest loss at a training row.
        largest_between: The largest loss at a held-out row.
        mean_at_data: The mean loss at the training rows.
        mean_between: The mean loss at the held-out rows.
        share_above: The share of held-out rows whose loss exceeds `largest_at_data`.
        ratio: `largest_between` over `largest_at_data`.
        held: Whether the principle held, which is a ratio of at most 1.
    """

    largest_at_data: float
    largest_between: float
    mean_at_data: float
    mean_between: float
    share_above: float
    ratio: float
    held: bool


def maximum_principle(model: Model, train: Any, held_out: Any, loss: AnyLoss) -> MaximumPrinciple:
    """Compare a model's largest loss between the data with its largest loss at the data (Hasan et al. 2025).

    A model that memorises has a small loss at every training row and a large one between them. An untrained
    model has the same loss everywhere, and so passes: read `mean_between` beside `ratio`. The model is
    called in `eval()`, a batch at a time, and is left as it was.

    Args:
        model: A module or function, as for `EllipticLoss`.
        train: The rows that it was trained on, as a `DataLoader` or a pair (x, y).
        held_out: Other rows from the same source, in the same form.
        loss: A loss's name or function, or an `EllipticLoss`, whose bridge may name an `ignore_index`.

    Returns:
        The largest and mean losses on both sides, and whether the principle held.

    Examples:
        >>> import torch
        >>> x, y = torch.tensor([0.0, 1.0, 2.0]), torch.zeros(3)
        >>> found = maximum_principle(torch.nn.Identity(), (x[:2], y[:2]), (x[2:], y[2:]), "mse")
        >>> found.ratio, found.held, found.mean_at_data
        (4.0, False, 0.5)
    """
    at_data, mean_at_data, _ = _summary(model, "train", train, loss, math.inf)
    between, mean_between, above = _summary(model, "held_out", held_out, loss, at_data)
    ratio = between / at_data if at_data > 0 else math.inf if between > at_data else 1.0
    return MaximumPrinciple(at_data, between, mean_at_data, mean_between, above, ratio, between <= at_data)


def _summary(model: Model, name: str, data: Any, loss: AnyLoss, limit: float) -> tuple[float, float, float]:
    """Return the largest loss, the mean loss, and the share of rows above the limit."""
    largest, total, above, rows = -math.inf, 0.0, 0, 0
    for losses in losses_of(model, name, data, loss):
        values = losses.cpu().double()
        largest = max(largest, float(values.max())) if len(values) else largest
        total, above, rows = (
            total + float(values.sum()),
            above + int((values > limit).sum()),
            rows + len(values),
        )
    if not rows:
        raise InputError(f"{name} has no labelled rows.")
    if math.isnan(total):
        raise InputError(f"The loss is not a number on some rows of {name}.")
    return largest, total / rows, above / rows
