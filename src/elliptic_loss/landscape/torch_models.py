"""A torch model's losses and hidden features, a batch at a time."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from elliptic_loss.bridge.criterion import EllipticLoss
from elliptic_loss.bridge.held_out import batches, moved
from elliptic_loss.bridge.inputs import Inputs, call, first_tensor, row_tensors, take_rows
from elliptic_loss.bridge.losses import PerRow
from elliptic_loss.bridge.models import Model, evaluating, module_of, replacing_output, unwrapped
from elliptic_loss.bridge.scoring import plain_losses
from elliptic_loss.errors import InputError

AnyLoss = str | PerRow | EllipticLoss
_BATCH = 256
_HEADS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


def device_of(model: Model) -> torch.device | None:
    module = module_of(model)
    return None if module is None else next((parameter.device for parameter in module.parameters()), None)


def _scorer(loss: AnyLoss) -> Callable[[Any, Tensor], tuple[Tensor, Tensor]]:
    criterion = loss if isinstance(loss, EllipticLoss) else EllipticLoss(loss)
    return partial(plain_losses, criterion.loss, criterion.bridge)


def losses_of(model: Model, name: str, data: Any, loss: AnyLoss) -> Iterator[Tensor]:
    """Yield the losses of each batch's labelled rows."""
    model, score = unwrapped(model), _scorer(loss)
    for batch in batches(name, data, _BATCH):
        x, y = moved(batch, device := device_of(model) or batch[1].device)
        with evaluating(model, device):
            losses, labelled = score(call(model, x), y)
        yield losses[labelled]


class HiddenFeatures:
    """Gives one vector for each row: the output of the layer `at`, or else the input of the model's head.

    The head is the last linear or convolutional layer to run. Tokens and pixels are averaged.
    """

    def __init__(self, model: Model, at: str | None) -> None:
        self.model, self.at = unwrapped(model), at
        # The number of inputs in a tuple, and the first one's dtype, as the held-out rows have them.
        self.inputs, self.dtype = 0, torch.float32

    def with_losses(self, data: Any, loss: AnyLoss) -> tuple[np.ndarray, np.ndarray]:
        score, features, losses = _scorer(loss), [], []
        for x, y in batches("held_out", data, _BATCH):
            self.inputs, self.dtype = len(x) if isinstance(x, tuple | list) else 0, first_tensor(x).dtype
            hidden, output = self._run(x, len(y))
            with torch.no_grad():
                values, labelled = score(output, y.to(hidden.device))
            features.append(hidden[labelled].cpu())
            losses.append(values[labelled].cpu())
        if not features:
            raise InputError("held_out has no rows.")
        return torch.cat(features).numpy(), torch.cat(losses).numpy()

    def batches(self, data: Any) -> Iterator[np.ndarray]:
        """Yield the features of inputs, or of a loader of them, whose batches may also hold targets."""
        if isinstance(data, np.ndarray):
            data = torch.as_tensor(data, dtype=self.dtype)
        for batch in [data] if isinstance(data, Tensor | Mapping | tuple) else data:
            x = self._without_targets(batch)
            size = len(first_tensor(x))
            for start in range(0, size, _BATCH):
                part = take_rows(x, slice(start, start + _BATCH), size)
                yield self._run(part, min(_BATCH, size - start))[0].cpu().numpy()

    def _without_targets(self, batch: Any) -> Inputs:
        if isinstance(batch, Mapping):
            return {key: value for key, value in batch.items() if key != "labels"}
        if not isinstance(batch, tuple | list):
            return batch
        return tuple(batch[: self.inputs]) if self.inputs and isinstance(batch[0], Tensor) else batch[0]

    def _run(self, x: Inputs, size: int) -> tuple[Tensor, Any]:
        x = moved(x, device := device_of(self.model) or first_tensor(x).device)
        seen: dict[str, Any] = {}

        def before(module: nn.Module, arguments: tuple[Any, ...]) -> None:
            if isinstance(module, _HEADS) and arguments:
                seen["latest"] = getattr(module, "out_channels", None)
                if self.at is None:
                    seen["hidden"], seen["channels"] = arguments[0], getattr(module, "in_channels", None)

        def keep(tensor: Tensor) -> Tensor:
            seen["hidden"], seen["channels"] = tensor, seen.get("latest")
            # A later layer may work in place.
            return tensor.clone()

        with ExitStack() as stack:
            stack.enter_context(evaluating(self.model, device))
            stack.enter_context(nn.modules.module.register_module_forward_pre_hook(before))
            if self.at is not None:
                stack.enter_context(replacing_output(self.model, self.at, keep))
            output = call(self.model, x)
        if "hidden" not in seen or seen["hidden"].shape[:1] != (size,):
            raise InputError("No last layer with one entry per row was found. Name a layer with at=.")
        return _pooled(seen["hidden"].float(), x, seen["channels"]), output


def _pooled(hidden: Tensor, x: Inputs, channels: int | None) -> Tensor:
    """Average over positions. Features are on the last axis, unless axis 1 has a convolution's `channels`."""
    if hidden.ndim < 3:
        return hidden.reshape(len(hidden), -1)
    for name, mask in row_tensors(x, len(hidden)):
        if name == "attention_mask" and mask.shape == hidden.shape[:-1]:
            return (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp_min(1)
    return hidden.flatten(2).mean(2) if hidden.shape[1] == channels else hidden.flatten(1, -2).mean(1)
