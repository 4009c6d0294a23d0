"""One pass through a model, with the bridges at its inputs or at one of its layers."""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from elliptic_loss.bridge.draws import Bridges, DrawOptions
from elliptic_loss.bridge.inputs import Inputs, call, call_on_copies, is_mask, map_rows, mixed, row_tensors
from elliptic_loss.bridge.models import (
    Model,
    evaluating,
    find_layer,
    named_inputs,
    never_compiled,
    replacing_output,
    unwrapped,
)
from elliptic_loss.bridge.transform import MICRO_BATCH, BrownianBridge
from elliptic_loss.errors import InputError

_KEEPS_POSITIONS: WeakKeyDictionary[nn.Module, bool] = WeakKeyDictionary()


def bridged_pass(
    model: Model,
    at: str | None,
    bridge: BrownianBridge,
    x: Inputs,
    y: Tensor,
    groups: Tensor | None,
    options: DrawOptions,
) -> tuple[Any, Bridges]:
    """Call the model once, and return its output and the bridges that it ran on."""
    x, restore = named_inputs(model, x)
    drawn: list[Bridges] = []

    def draw(inputs: Inputs, options: DrawOptions) -> Inputs:
        bridges = (bridge.draw_by_calling if bridge.is_customised else bridge.draw)(
            inputs, y, groups, options
        )
        if options.from_start:
            if not isinstance(bridges.x, Tensor) or bridges.s.shape[1] < 2:
                raise InputError(
                    'weighting="girsanov" needs one tensor of inputs, on the bridge\'s own paths.'
                )
            # The weights need the gradient at the points, in the shape of the paths.
            paths = bridges.x.unflatten(0, bridges.s.shape)
            bridges = replace(bridges, x=paths if paths.requires_grad else paths.detach().requires_grad_())
        drawn.append(bridges)
        return bridges.x.flatten(0, 2) if options.from_start else bridges.x

    if not at:
        return call(model, restore(draw(x, options))), drawn[0]

    if isinstance(find_layer(model, at), nn.RNNBase):
        raise InputError(
            f"The layer {at!r} also returns its state, which has no bridge. Name the one before it."
        )
    size, options = len(y), replace(options, at_layer=True)
    copies = bridge.steps + options.from_start
    has_masks = size > MICRO_BATCH and any(is_mask(*named) for named in row_tensors(x, size))
    if has_masks and _keeps_positions(model, at, restore(x), y):
        options = replace(options, ends=bridge.draw_ends(x, y, groups, options))

    def repeated(name: str, tensor: Tensor) -> Tensor:
        if options.ends is not None and is_mask(name, tensor):
            return mixed(name, tensor[None], *options.ends).flatten(0, 2)
        return tensor if copies == 1 else torch.cat([tensor] * copies)

    def change(output: Tensor) -> Tensor:
        if output.shape[:1] != (copies * size,):
            raise InputError(f"The layer {at!r} must give one entry per row, but gave {tuple(output.shape)}.")
        # A reentrant checkpoint, unlike no_grad, turns both off. It would run the layer again with no bridge.
        if not torch.is_grad_enabled() and not torch._C._is_fwd_grad_enabled():  # noqa: SLF001
            raise InputError(f"The layer {at!r} is inside a gradient checkpoint. Name one outside it.")
        return draw(output[:size], options)

    with replacing_output(model, at, change):
        output = call(model, restore(map_rows(repeated, x, size)))
    return output, drawn[0]


@never_compiled
def _keeps_positions(model: Model, at: str, x: Inputs, y: Tensor) -> bool:
    """Tell whether a layer's output has an axis for masks to apply to. It takes one pass for each layer."""
    if (layer := find_layer(model, at)) not in _KEEPS_POSITIONS:

        def note(output: Tensor) -> Tensor:
            _KEEPS_POSITIONS[layer] = output.ndim > 2
            return output

        with evaluating(model, y.device), replacing_output(model, at, note):
            call_on_copies(unwrapped(model), x)
    return _KEEPS_POSITIONS[layer]
