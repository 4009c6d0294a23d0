"""The integral of the loss along the bridges, for each member."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from elliptic_loss.bridge.hard_labels import refuse_if_written_for_indices
from elliptic_loss.bridge.losses import Loss, row_means
from elliptic_loss.bridge.paths import is_zero, scaled
from elliptic_loss.bridge.weights import Tilt, girsanov_log_weights, normalised
from elliptic_loss.errors import InputError

# A class probability that moves by less than this moves by rounding error.
_STILL = 1e-6


def bridge_integral(
    loss: Loss,
    forward: Callable[[Tensor], tuple[Tensor, Tensor]],
    x: Tensor,
    s: Tensor,
    tilt: Tilt | None = None,
) -> Tensor:
    """Estimate ∫₀¹ ℓ(f(X_s), y_s) ds from points x of shape (M, steps, B, ...), giving shape (M,).

    `forward` is called once, and gives the outputs and the targets with one row per point.
    """
    if tilt is not None and tilt.from_start and not x.requires_grad:
        x = x.detach().requires_grad_()
    return mean_over_points(loss, *forward(x), x, s, tilt)


def mean_over_points(
    loss: Loss,
    output: Any,
    y: Tensor,
    x: Tensor,
    s: Tensor,
    tilt: Tilt | None = None,
    weight: Tensor | None = None,
    partly_labelled: bool = False,
    drifted: Tensor | None = None,
) -> Tensor:
    """Return `bridge_integral` for a model that has already given its `output` on the points x.

    `weight` (M, B) belongs to the bridges' starts. With `partly_labelled`, a class target's missing mass
    also leaves the denominator. `drifted` class targets are scored in place of y, over y's denominator.
    """
    if tilt is not None and tilt.from_start and not y.requires_grad:
        y = y.detach().requires_grad_()
    scored = y if drifted is None else drifted
    losses = point_losses(loss, output, scored, s.numel(), partly_labelled).view(s.shape)
    if tilt is None and weight is None and not partly_labelled:
        return losses.mean((1, 2))
    counted = loss.counted(y.detach()) if loss.counted else y.detach()
    mass = row_means(counted.sum(1)).view(s.shape) if partly_labelled else torch.ones_like(s)
    if tilt is not None:
        log_weights = _log_weights(tilt, loss, losses, x, y, s, partly_labelled)
        steps = log_weights.shape[1]
        losses, mass = losses[:, -steps:], mass[:, -steps:]
        if partly_labelled:
            log_weights = log_weights.masked_fill(mass == 0, -torch.inf)
        if weight is None:
            share = normalised(log_weights)
        else:
            share = normalised(log_weights + weight.log()[:, None]) * (weight > 0)[:, None]
        losses, mass = losses * share, mass * share
    elif weight is not None:
        losses, mass = losses * weight[:, None], mass * weight[:, None]
    return losses.sum((1, 2)) / mass.sum((1, 2)).clamp_min(1e-12)


def point_losses(loss: Loss, output: Any, y: Tensor, points: int, classes: bool) -> Tensor:
    """Return one loss for each point, or say what is wrong with a user's function."""
    try:
        values = loss.per_row(output, y)
    except (RuntimeError, IndexError, ValueError) as error:
        if classes and isinstance(output, Tensor):
            refuse_if_written_for_indices(loss.per_row, output, y, error)
        raise
    if values.ndim == 0 or len(values) != points:
        raise InputError(
            f"The loss must give one value per row, but gave shape {tuple(values.shape)} for {points} "
            'rows. Use reduction="none".'
        )
    return row_means(values)


def _log_weights(
    tilt: Tilt, loss: Loss, losses: Tensor, x: Tensor, y: Tensor, s: Tensor, classes: bool
) -> Tensor:
    if tilt.weighting == "kl":
        excess = losses.detach() - (loss.floor(y.detach()).view(s.shape) if loss.floor else 0)
        return scaled(tilt.drift, excess)
    along_x, along_y = torch.autograd.grad(losses.sum(), (x, y), retain_graph=True, materialize_grads=True)
    y, along_y = y.detach().reshape(*s.shape, -1), along_y.reshape(*s.shape, -1)
    if classes and not is_zero(tilt.sigma_y):
        # Only the two ends' classes diffuse. The others stand still, and add nothing to the density.
        along_y = along_y * ((y - y[:, :1]).abs().amax(1, keepdim=True) > _STILL)
    return girsanov_log_weights([(x, along_x, tilt.sigma), (y, along_y, tilt.sigma_y)], s, tilt.drift)
