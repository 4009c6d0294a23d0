"""Reading rows that a model does not train on, from a loader or a pair of tensors."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from typing import Any

import torch
from torch import Tensor

from elliptic_loss.bridge.inputs import Inputs, map_rows, map_tensors, row_tensors, split_batch, take_rows
from elliptic_loss.bridge.models import borrowed_generators
from elliptic_loss.errors import InputError

Batch = tuple[Inputs, Tensor]
# A stream may have no end.
_MOST_BATCHES = 10_000
_MOST_PROBED, _LEAST_PROBED = 512, 64


def is_pair(data: Any) -> bool:
    return isinstance(data, tuple | list) and len(data) > 1 and isinstance(data[-1], Tensor)


def check_rows(name: str, data: Any) -> Any:
    is_loader = isinstance(data, Iterable) and not isinstance(data, Tensor | str | Mapping)
    if not (is_loader or (isinstance(data, Mapping) and "labels" in data)):
        raise InputError(f"{name} must be a DataLoader or a pair (x, y), but is {type(data).__name__}.")
    return data


def rows_of(batch: Batch, rows: Tensor | slice) -> Batch:
    return take_rows(batch, rows, len(batch[1]))


def moved(x: Inputs, device: torch.device) -> Inputs:
    """Copy the tensors to a device. A model may change its inputs in place."""
    return map_tensors(lambda _, tensor: tensor.to(device, copy=True), x)


def batches(name: str, data: Any, size: int) -> Iterator[Batch]:
    """Yield (x, y) from a loader, or from a pair in batches of `size` rows."""
    whole = is_pair(check_rows(name, data)) or isinstance(data, Mapping)
    for batch in [data] if whole else data:
        x, y = split_batch(batch)
        if y.ndim == 0 or not row_tensors(x, len(y)):
            raise InputError(f"{name} must give batches in which x and y have the same rows.")
        for start in range(0, len(y), size):
            yield rows_of((x, y), slice(start, start + size))


def sample_rows(name: str, data: Any, most: int, size: int) -> list[Batch]:
    """Return at most `most` rows on the CPU, in batches of at most `size`, after one pass over the data.

    The sample is uniform, since a validation set is often sorted by class, and the same in every run.
    """
    generator, kept, count = torch.Generator().manual_seed(0), [], 0
    for batch in islice(batches(name, data, most), _MOST_BATCHES):
        kept.append((torch.rand(len(batch[1]), generator=generator), moved(batch, torch.device("cpu"))))
        if (count := count + len(batch[1])) > 2 * most:
            kept, count = _lowest_keys(kept, most), most
    if not kept:
        raise InputError(f"{name} has no rows.")
    found = []
    for _, group in groupby(sorted(_lowest_keys(kept, most), key=_shapes), _shapes):
        keys, parts = zip(*group, strict=True)
        joined = _joined(parts)
        order = torch.cat(keys).argsort()
        found += [rows_of(joined, rows) for rows in order.tensor_split(-(-len(order) // size))]
    return [found[index] for index in torch.randperm(len(found), generator=generator)]


def _lowest_keys(kept: list[tuple[Tensor, Batch]], most: int) -> list[tuple[Tensor, Batch]]:
    limit = torch.cat([keys for keys, _ in kept]).sort().values[:most][-1]
    return [
        (keys[keys <= limit], rows_of(batch, keys <= limit)) for keys, batch in kept if keys.min() <= limit
    ]


def _shapes(keyed: tuple[Tensor, Batch]) -> list[tuple[int, ...]]:
    keys, batch = keyed
    return [tuple(tensor.shape[1:]) for _, tensor in row_tensors(batch, len(keys))]


def _joined(parts: tuple[Batch, ...]) -> Batch:
    tensors = ([tensor for _, tensor in row_tensors(part, len(part[1]))] for part in parts)
    joined = map(torch.cat, zip(*tensors, strict=True))
    return map_rows(lambda *_: next(joined), parts[0], len(parts[0][1]))


class HeldOutRows:
    """A sample of held-out rows, which is read once and then gone through in turns."""

    def __init__(self, data: Any) -> None:
        self.data = check_rows("held_out", data)
        self._batches: list[Batch] = []

    def read(self, training_rows: int) -> bool:
        """Read the sample, and tell whether this was the first time."""
        if self._batches:
            return False
        with borrowed_generators(torch.device("cpu")):
            torch.default_generator.manual_seed(0)
            # Without gradients, twice the training batch fits in memory.
            self._batches = sample_rows("held_out", self.data, _MOST_PROBED, max(2 * training_rows, 8))
        return True

    def turn(self, number: int, rows: int) -> list[Batch]:
        """Return the batches that make up about so many `rows` for the given turn."""
        count, total = len(self._batches), sum(len(y) for _, y in self._batches)
        taken = min(max(round(max(rows, _LEAST_PROBED) * count / total), 1), count)
        return [self._batches[(number * taken + index) % count] for index in range(taken)]
