"""A model's inputs and outputs, which may be tensors, or dicts and tuples of them."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from elliptic_loss.bridge.partners import take
from elliptic_loss.bridge.paths import aligned, straight_line
from elliptic_loss.errors import InputError

# A tensor, or a dict, tuple or list of inputs. Anything else in them is passed on as it is.
Inputs = Any
# In torch's transformers these are (T, T) for the whole batch, even where T happens to be its size.
_SHARED_MASKS = ("attn_mask", "src_mask", "tgt_mask", "memory_mask")


def map_tensors(function: Callable[[str, Tensor], Any], x: Inputs, name: str = "") -> Inputs:
    """Apply a function of (name, tensor) to each tensor in x. The name is its key in the nearest dict."""
    if isinstance(x, Tensor):
        return function(name, x)
    if isinstance(x, Mapping):
        return {key: map_tensors(function, value, str(key)) for key, value in x.items()}
    if isinstance(x, tuple | list):
        items = [map_tensors(function, value, name) for value in x]
        return type(x)(*items) if hasattr(x, "_fields") else type(x)(items)
    return x


def map_rows(function: Callable[[str, Tensor], Any], x: Inputs, size: int) -> Inputs:
    """Apply the function to those tensors that have one entry for each of `size` rows."""

    def on_rows(name: str, tensor: Tensor) -> Any:
        shared = tensor.shape[:1] != (size,) or (name in _SHARED_MASKS and tensor.shape == (size, size))
        return tensor if shared else function(name, tensor)

    return map_tensors(on_rows, x)


def row_tensors(x: Inputs, size: int) -> list[tuple[str, Tensor]]:
    if isinstance(x, Tensor):
        return [("", x)] if x.shape[:1] == (size,) else []
    found: list[tuple[str, Tensor]] = []
    map_rows(lambda name, tensor: found.append((name, tensor)), x, size)
    return found


def take_rows(x: Inputs, rows: Tensor | slice, size: int) -> Inputs:
    return map_rows(lambda _, tensor: tensor[rows], x, size)


def first_tensor(x: Any) -> Tensor:
    found: list[Tensor] = []
    map_tensors(lambda _, tensor: found.append(tensor), x)
    if not found:
        raise InputError(f"Expected a tensor, or a dict or tuple of tensors, but found {type(x).__name__}.")
    return found[0]


def is_mask(name: str, tensor: Tensor) -> bool:
    return tensor.dtype == torch.bool or "mask" in name.lower()


def is_continuous(name: str, tensor: Tensor) -> bool:
    return tensor.is_floating_point() and not is_mask(name, tensor)


def nearer_end(z: Tensor, partner: Tensor, s: Tensor) -> Tensor:
    """Return zᵢ before the middle of each bridge and zⱼ after it, of shape (1, steps, B, ...)."""
    end = take(z, partner)[:, None]
    return torch.where(aligned(s, end) > 0.5, end, z[:, None, : partner.shape[1]])


def mixed(name: str, z: Tensor, partner: Tensor, s: Tensor) -> Tensor:
    """Move z of shape (1, rows, ...) along the bridges, with no noise, as suits its kind.

    >>> partner, s = torch.tensor([[1, 0]]), torch.tensor([[[0.25, 0.75]]])
    >>> for z in [0.0, 8.0], [3, 5], [True, False]:
    ...     print(mixed("", torch.tensor([z]), partner, s).flatten())
    tensor([2., 2.])
    tensor([3, 3])
    tensor([True, True])
    """
    if is_continuous(name, z):
        return straight_line(z, partner, s)
    # torch's key padding masks are True where there is no token. Others named for padding go either way.
    inverted = "key_padding" in name and z.dtype == torch.bool
    if not is_mask(name, z) or ("pad" in name and "key_padding" not in name):
        return nearer_end(z, partner, s)
    start, end = z[:, None, : partner.shape[1]], take(z, partner)[:, None]
    return torch.where(aligned(s, end) > 0, start.minimum(end) if inverted else start.maximum(end), start)


def call(model: Callable[..., Any], x: Inputs) -> Any:
    if isinstance(x, Mapping):
        return model(**x)
    return model(*x) if isinstance(x, tuple | list) else model(x)


def call_on_copies(model: Callable[..., Any], x: Inputs) -> Any:
    """Call a model on inputs that are needed again, as it may change them in place."""
    return call(model, map_tensors(lambda _, tensor: tensor.clone(), x))


def logits_of(output: Any, y: Tensor) -> Any:
    """Return an output's `logits` if it has them, with any classes on axis 1, and else the output."""
    if isinstance(output, Tensor):
        return output
    logits = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", None)
    if logits is None:
        return output
    # Hugging Face's token classifiers give (B, T, classes).
    per_token = (
        logits.ndim == 3 and y.ndim == 2 and not y.is_floating_point() and logits.shape[1] == y.shape[1]
    )
    return logits.mT if per_token else logits


def split_batch(batch: Any) -> tuple[Inputs, Tensor]:
    """Return a loader's batch as (x, y). It may also be (x₁, x₂, ..., y), or a dict with `labels`."""
    if isinstance(batch, Mapping) and "labels" in batch:
        return {key: value for key, value in batch.items() if key != "labels"}, batch["labels"]
    if not isinstance(batch, tuple | list) or len(batch) < 2 or not isinstance(batch[-1], Tensor):
        raise InputError(
            f'A batch must be (x, y) with a tensor y, or a dict with "labels", but is {type(batch).__name__}.'
        )
    return batch[0] if len(batch) == 2 else tuple(batch[:-1]), batch[-1]
