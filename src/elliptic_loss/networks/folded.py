"""A trained network in the form that predicts fastest, and that an export can follow.

Its scales are multiplied into its weights, and what all members share is computed once.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, singledispatch
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from elliptic_loss.networks.devices import keep_freed_memory, torch_defaults

_FEW_ROWS, _ROWS_AT_ONCE, _NUMBERS_AT_ONCE = 256, 4_096, 2_000_000


class Embedding(NamedTuple):
    """Functions of slope·x[column] + shift. Those that members share have no member axis."""

    column: Any
    slope: Any
    shift: Any

    def lines(self, values: Any) -> Any:
        if isinstance(values, Tensor):
            return torch.addcmul(self.shift, values, self.slope)
        return values * self.slope + self.shift


class Layers(NamedTuple):
    """Each layer's `weights` (M, in, out) and `biases` (M, 1, out), with a GELU between any two.

    The first takes the features and their `bins`, each clipped to ±`reach`. It also takes the sines of the
    `periodic` lines, by weights of their own. The arrays are NumPy's or, for a single member, torch's.
    """

    weights: tuple[Any, ...]
    biases: tuple[Any, ...]
    bins: Embedding | None = None
    reach: float = 0.0
    periodic: Embedding | None = None
    periodic_weights: Any = None

    def shared(self, x: Any) -> tuple[Any, Any]:
        """Return what all members take: the first layer's inputs, and the values for their periodic lines."""
        values = None if self.periodic is None else _columns(x, self.periodic.column)
        if self.bins is None:
            return x, values
        pieces = self.bins.lines(_columns(x, self.bins.column)).clip(-self.reach, self.reach)
        return _library(x).concatenate([x, pieces], axis=1), values

    def outputs(self, inputs: Any, values: Any) -> Any:
        h = affine(inputs, self.weights[0], self.biases[0])
        if self.periodic is not None:
            h += affine(_library(values).sin(self.periodic.lines(values)), self.periodic_weights, None)
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            h = affine(gelu(h), weight, bias)
        return h

    def converted(self, dtype: type, member: int | None = None) -> "Layers":
        """Return all members as NumPy's arrays, or one as torch's."""

        def own(array: np.ndarray) -> Any:
            array = array.astype(dtype) if array.dtype.kind == "f" else array
            if member is None:
                return array
            # With each output's weights side by side, as a convolution takes them.
            return torch.tensor(array[member].T).contiguous().T if array.ndim == 3 else torch.tensor(array)

        bins, periodic = (each and Embedding(*map(own, each)) for each in (self.bins, self.periodic))
        weights, biases = (tuple(map(own, each)) for each in (self.weights, self.biases))
        return Layers(weights, biases, bins, self.reach, periodic, periodic and own(self.periodic_weights))


def _library(array: Any) -> ModuleType:
    return torch if isinstance(array, Tensor) else np


def _columns(x: Any, places: Any) -> Any:
    return x.gather(1, places.expand(len(x), -1)) if isinstance(x, Tensor) else x[:, places]


@singledispatch
def gelu(h: Any) -> Any:
    return functional.gelu(h) if isinstance(h, Tensor) else functional.gelu(torch.from_numpy(h)).numpy()


def affine(h: Any, weight: Any, bias: Any) -> Any:
    if not isinstance(h, Tensor) or len(h) < _ROWS_AT_ONCE // 4 or weight.shape[1] < 16:
        return h @ weight if bias is None else h @ weight + bias
    # As a 1 × 1 convolution the product goes to oneDNN, which uses AVX-512 where torch's BLAS does not.
    image = h.reshape(math.gcd(len(h), 16), -1, 1, h.shape[1]).permute(0, 3, 1, 2)
    product = functional.conv2d(image, weight.T[:, :, None, None], None if bias is None else bias[0])
    return product.permute(0, 2, 3, 1).reshape(len(h), -1)


@dataclass(frozen=True, eq=False)
class Folded:
    """An ensemble of one or more `parts`, in float32."""

    parts: tuple[Layers, ...]

    @cached_property
    def exact(self) -> list[Layers]:
        return [part.converted(np.float64) for part in self.parts]

    @cached_property
    def members(self) -> list[list[Layers]]:
        return [[part.converted(np.float32, m) for m in range(len(part.weights[0]))] for part in self.parts]


@singledispatch
def outputs_in_batches(features: np.ndarray, network: Folded) -> Iterator[np.ndarray]:
    """Yield the members' float64 outputs (M, rows, outputs).

    A few rows can afford float64, in which their batch cannot show in their answers.
    """
    if len(features) <= _FEW_ROWS:
        x = features.astype(np.float64)
        yield np.concatenate([part.outputs(*part.shared(x)) for part in network.exact])
        return
    keep_freed_memory()
    widest = max(features.shape[1], sum(map(len, network.members)) * network.parts[0].biases[-1].shape[-1])
    rows = int(np.clip(_NUMBERS_AT_ONCE // widest // 16 * 16, _FEW_ROWS, _ROWS_AT_ONCE))
    for start in range(0, len(features), rows):
        yield _by_member(features[start : start + rows], network)


@torch_defaults()
def _by_member(features: np.ndarray, network: Folded) -> np.ndarray:
    x, outputs = torch.tensor(features, dtype=torch.float32), []
    for members in network.members:
        shared = members[0].shared(x)
        outputs += [member.outputs(*shared) for member in members]
    return torch.stack(outputs).double().numpy()
