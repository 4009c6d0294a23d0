"""Checks on a batch that never wait for a device."""

import torch
from torch import Tensor

from elliptic_loss.errors import InputError


def check_values(holds: Tensor, message: str) -> None:
    """Refuse a batch unless `holds` is true everywhere.

    Reading the answer would stall a GPU and split a compiled graph, so there the check is an assertion
    on the device, as torch's own check of class indices is. Only CPU and CUDA are known to have one.
    """
    if holds.is_cpu and not torch.compiler.is_compiling():
        if not holds.all():
            raise InputError(message)
    elif holds.is_cpu or holds.is_cuda:
        torch._assert_async(holds.all(), message)  # noqa: SLF001 - torch has no public one


def per_row(name: str, values: Tensor | None, x: Tensor) -> Tensor:
    """Return one value for each row of x, on its device, with a member axis."""
    if not isinstance(values, Tensor) or values.shape != x.shape[:1]:
        found = tuple(values.shape) if isinstance(values, Tensor) else type(values).__name__
        raise InputError(f"{name} must be a tensor of shape ({len(x)},), but is {found}.")
    return values.to(x.device)[None]
