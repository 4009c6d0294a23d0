"""What the tuner measures: how a model does on its training rows, on held-out rows, and under noise."""

from typing import Any

import torch
from torch import Tensor

from elliptic_loss.bridge.draws import column_mask, deviations
from elliptic_loss.bridge.drift import as_two_classes, class_rows, log_probabilities
from elliptic_loss.bridge.held_out import Batch, moved
from elliptic_loss.bridge.inputs import Inputs, call, call_on_copies, map_rows
from elliptic_loss.bridge.losses import Loss
from elliptic_loss.bridge.models import Model, evaluating, named_inputs, replacing_output, unwrapped
from elliptic_loss.bridge.scoring import plain_losses, with_targets
from elliptic_loss.bridge.transform import BrownianBridge
from elliptic_loss.errors import InputError

# The root mean square of √(s(1 − s)) over a bridge.
TYPICAL_NOISE = 6**-0.5


def label_sums(log_p: Tensor, y: Tensor, counted: Tensor | None = None) -> Tensor:
    """Sum over the labelled rows: 1, then 1 − p(label), the squared margin, and that where the label loses.

    The last two give the error among the surest predictions. With clean labels it is near zero as soon as a
    model has learnt anything, and else it is near the share of wrong labels.

    >>> p = torch.tensor([[0.9, 0.1], [0.9, 0.1], [0.5, 0.5]])
    >>> rows, loss, margin, wrong = label_sums(p.log(), torch.eye(2)[[0, 1, 1]])
    >>> loss / rows, wrong / margin
    (tensor(0.5000), tensor(0.5000))
    """
    mass, label = y.max(1, keepdim=True)
    top, at_label = log_p.topk(2).values, log_p.gather(1, label)
    margin = top.diff().square_().clamp_max_(1e4)
    each = torch.cat(
        [torch.ones_like(margin), 1 - at_label.exp(), margin, margin * (at_label < top[:, :1])], 1
    )
    return (each * (mass > 0 if counted is None else (mass > 0) & counted)).sum(0)


def loss_sums(losses: Tensor, counted: Tensor) -> Tensor:
    """Return what `label_sums` does, for a loss that is not known to be of logits."""
    return torch.nn.functional.pad(torch.stack([counted.sum(), (losses * counted).sum()]), (0, 2))


def moved_probability(log_p: Tensor, other: Tensor, y: Tensor) -> Tensor:
    """Sum the total variation distance between two predictions over the labelled rows."""
    return ((log_p.exp() - other.exp()).abs().sum(1) * y.sum(1)).sum() / 2


def probe(
    model: Model,
    loss: Loss,
    bridge: BrownianBridge,
    at: str | None,
    sigma: float,
    of_logits: bool,
    device: torch.device,
    batches: list[Batch],
) -> Tensor:
    """Return the sums over held-out rows, followed by that of the harm that a bridge's noise does to them.

    For classes, the harm is the probability that the noise moves to other classes, which needs no labels.
    For other targets it is the rise in the loss.
    """
    model, total = unwrapped(model), torch.zeros(5, device=device)
    with evaluating(model, device):
        for batch in batches:
            x, y = moved(batch, device)
            try:
                outputs = [call_on_copies(model, x)]
            except (TypeError, RuntimeError) as error:
                if isinstance(error, torch.OutOfMemoryError):
                    raise
                raise InputError(
                    f"The inputs of held_out must be as the criterion's own x is: {error}"
                ) from error
            if sigma:
                outputs.append(_under_noise(model, at, bridge, x, len(y), sigma))
            if of_logits:
                kind, y = bridge.read_batch(x, y, loss.target, defer=True)
                pairs = [with_targets(loss, bridge, output, y, kind) for output in outputs]
                pairs = [as_two_classes(*pair) for pair in pairs] if kind == "multilabel" else pairs
                log_p, labels = [log_probabilities(logits) for logits, _ in pairs], class_rows(pairs[0][1])
                total[:4] += label_sums(log_p[0], labels)
                total[4] += moved_probability(log_p[0], log_p[-1], labels)
            else:
                sums = [loss_sums(*plain_losses(loss, bridge, output, y)) for output in outputs]
                total[:4] += sums[0]
                total[4] += sums[-1][1] - sums[0][1]
    return total


def _under_noise(
    model: Model, at: str | None, bridge: BrownianBridge, x: Inputs, size: int, sigma: float
) -> Any:
    def noisy(name: str, tensor: Tensor) -> Tensor:
        if not bridge.moves(name, tensor):
            return tensor
        unit = deviations(tensor)
        unit = unit * ~column_mask(tensor, bridge.columns) if bridge.columns else unit
        return tensor.addcmul(torch.randn_like(tensor), unit.to(tensor.dtype), value=sigma * TYPICAL_NOISE)

    if not at:
        x, restore = named_inputs(model, x)
        return call(model, restore(map_rows(noisy, x, size)))
    with replacing_output(model, at, lambda output: noisy("", output)):
        return call(model, x)
