"""Setting a model's output beside its targets, in the form that the loss takes."""

import math
from typing import Any

from torch import Tensor

from elliptic_loss.bridge.draws import Bridges, Dense
from elliptic_loss.bridge.hard_labels import for_soft_labels
from elliptic_loss.bridge.inputs import first_tensor, logits_of
from elliptic_loss.bridge.losses import NAMED_LOSSES, Loss, PerRow, row_means, same_but_for_ones
from elliptic_loss.bridge.objective import point_losses
from elliptic_loss.bridge.targets import checked_target
from elliptic_loss.bridge.transform import BrownianBridge
from elliptic_loss.errors import InputError, check_choice


def loss_of(loss: str | PerRow, ignore_index: int = -100) -> Loss:
    if callable(loss):
        return for_soft_labels(loss, ignore_index)
    return NAMED_LOSSES[check_choice("loss", loss, NAMED_LOSSES)]


def dense_for(bridge: BrownianBridge, logits: Any, kind: str) -> Dense:
    """Return the function from labels to float targets, with the classes counted from a model's output."""

    def dense(y: Tensor) -> Tensor:
        if y.is_floating_point():
            return y
        shape = first_tensor(logits).shape[1:]
        classes = bridge.num_classes or (shape[0] if shape else 1)
        # Only the output tells integer one-hot rows from a label per position.
        one_hot = y.ndim == 2 and math.prod(shape) == classes
        return bridge.dense(checked_target(y, kind, classes) if one_hot else y, classes)

    return dense


def with_targets(
    loss: Loss, bridge: BrownianBridge, output: Any, y: Tensor, kind: str, bridges: Bridges | None = None
) -> tuple[Any, Tensor]:
    """Return the output and the float targets of the rows, or else of the points of their `bridges`."""
    logits = logits_of(output, y)
    if loss.takes_tensor and not isinstance(output := logits, Tensor):
        raise InputError(
            "The model must return a tensor, or an output with logits, but returned "
            f"{type(output).__name__}. A loss function of your own takes any output."
        )
    dense = dense_for(bridge, logits, kind)
    targets = dense(y) if bridges is None else bridges.targets(dense)
    # A user's loss would broadcast (B, 1) against (B,).
    if isinstance(output, Tensor) and output.shape != targets.shape and same_but_for_ones(output, targets):
        output = output.reshape(targets.shape)
    return output, targets


def plain_losses(loss: Loss, bridge: BrownianBridge, output: Any, y: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's loss over its labelled positions, and whether it has any."""
    kind, y = bridge.read_batch(y, y, loss.target, defer=True)
    output, targets = with_targets(loss, bridge, output, y, kind)
    losses = point_losses(loss, output, targets, len(y), kind == "class").float()
    mass = row_means(targets.sum(1)) if kind == "class" else losses.new_ones(len(y))
    return losses / mass.clamp_min(1e-12), mass > 0
