"""The networks for tables: an MLP, a linear head, and a blend of both."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, NamedTuple, Self

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn.functional import gelu

from elliptic_loss.networks.folded import Embedding, Layers
from elliptic_loss.networks.members import Members, Mix, check_shapes
from elliptic_loss.privacy import microaggregated
from elliptic_loss.stored import Record

# The narrower network does as well on a table within the sizes below.
_HIDDEN, _NARROW = (128, 128, 128), (96, 64, 64)
_FEW_ROWS, _FEW_OUTPUTS, _FEW_DIMENSIONS = 20_000, 16, 128
# The most bins for one number, and for all numbers together. With fewer than the least, it gets none.
_BINS, _ALL_BINS, _LEAST_BINS = 64, 160, 8
_FREQUENCIES, _ALL_FREQUENCIES = 4, 96
_BIN_HEIGHT = 0.4


class Bin(NamedTuple):
    """One piece of a piecewise-linear embedding: slope·x[column] + shift, clipped to its height."""

    column: int
    slope: float
    shift: float


class MLPConfig(Record, tag="mlp", tag_field="network"):
    """The configuration of an `MLP`.

    Attributes:
        inputs: How many features there are.
        numbers: How many of them, from the first, get a periodic embedding.
        frequencies: The size of that embedding.
        bins: The pieces of the piecewise-linear embeddings.
        widths: Of each layer, the outputs last.
        rates: Factors on the learning rate, by the name of a parameter.
    """

    inputs: Annotated[int, Meta(ge=1)]
    numbers: int
    frequencies: int
    bins: tuple[Bin, ...]
    widths: tuple[Annotated[int, Meta(ge=1)], ...]
    rates: dict[str, float]

    @classmethod
    def for_table(cls, x: np.ndarray, numbers: int, outputs: int, dimensions: int = 0) -> Self:
        """Suit the network to features x (rows, inputs), of which the first `numbers` are quantities.

        So many `dimensions` are quantities or belong to vectors.
        """
        frequencies = min(_FREQUENCIES, _ALL_FREQUENCIES // max(numbers, 1))
        rates = {"scale": 12.0, "frequency": 25.0}
        narrow = len(x) <= _FEW_ROWS and outputs <= _FEW_OUTPUTS and dimensions <= _FEW_DIMENSIONS
        widths = (*(_NARROW if narrow else _HIDDEN), outputs)
        return cls(x.shape[1], numbers, frequencies, _bins(x[:, :numbers]), widths, rates)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of each parameter of one member."""
        periodic = (1, self.frequencies, self.numbers)
        shapes = {"scale": (1, self.inputs), "frequency": periodic, "phase": periodic}
        shapes["weight_bins"] = (len(self.bins), self.widths[0])
        for layer, size in enumerate(pairwise((self.inputs + math.prod(periodic), *self.widths))):
            shapes |= {f"weight_{layer}": size, f"bias_{layer}": (1, size[1])}
        return shapes

    def build(self, members: int) -> "MLP":
        shapes = {name: (members, *shape) for name, shape in self.shapes().items()}
        first_inputs = shapes["weight_0"][1] + len(self.bins)
        tensors = {
            "scale": torch.ones(shapes["scale"]),
            "frequency": 0.3 * torch.randn(shapes["frequency"]),
            "phase": 2 * math.pi * torch.rand(shapes["phase"]),
            "weight_bins": torch.randn(shapes["weight_bins"]) / first_inputs**0.5,
        }
        for layer, inputs in enumerate((first_inputs, *self.widths[:-1])):
            gain = (0.1 if layer == len(self.widths) - 1 else 1.0) / inputs**0.5
            tensors[f"weight_{layer}"] = gain * torch.randn(shapes[f"weight_{layer}"])
            tensors[f"bias_{layer}"] = torch.zeros(shapes[f"bias_{layer}"])
        return self.restore(tensors)

    def restore(self, tensors: dict[str, Tensor]) -> "MLP":
        check_shapes(tensors, self.shapes())
        return MLP(self, {name: tensors[name] for name in self.shapes()})


class MLP(Members):
    """A GELU network on the features, each with a learnt scale, and on embeddings of the numbers.

    Periodic embeddings give it smooth functions of one column, and piecewise-linear ones sharp functions
    (Gorishniy et al. 2022). The scale is RealMLP's (Holzmüller et al. 2024). The embeddings are computed
    here, after the bridge, so that a bridge stays a path in the data.
    """

    scale: Tensor
    frequency: Tensor
    phase: Tensor
    weight_bins: Tensor
    bin_column: Tensor
    bin_slope: Tensor
    bin_shift: Tensor

    def __init__(self, config: MLPConfig, tensors: dict[str, Tensor]) -> None:
        super().__init__()
        self.config = config
        for name, tensor in tensors.items():
            self.register_parameter(name, nn.Parameter(tensor))
        column, slope, shift = torch.tensor(config.bins, dtype=torch.float32).reshape(-1, 3).T.contiguous()
        for name, values in ("column", column.long()), ("slope", slope), ("shift", shift):
            self.register_buffer(f"bin_{name}", values, persistent=False)

    def rates(self, name: str) -> tuple[float, float]:
        return self.config.rates.get(name, 1.0), float(name.startswith("weight_"))

    def is_hidden_weight(self, name: str) -> bool:
        return name in (f"weight_{layer}" for layer in range(len(self.config.widths) - 1))

    def forward(self, x: Tensor, mix: Mix | None = None) -> Tensor:
        (weight, bias), *hidden, (last_weight, last_bias) = (
            (getattr(self, f"weight_{layer}"), getattr(self, f"bias_{layer}"))
            for layer in range(len(self.config.widths))
        )
        h = gelu(torch.baddbmm(bias, self._with_periodic(x), weight).add_(self._from_bins(x)))
        h = h if mix is None else mix(h)
        for weight, bias in hidden:
            h = gelu(torch.baddbmm(bias, h, weight))
        return torch.bmm(h, last_weight).to(x.dtype) + last_bias

    def layers(self) -> list[Layers]:
        config, own = self.config, {name: t.numpy() for name, t in self.state_dict().items()}
        (first, *weights), biases = (
            [own[f"{kind}_{layer}"] for layer in range(len(config.widths))] for kind in ("weight", "bias")
        )
        bins = Embedding(self.bin_column.numpy(), self.bin_slope.numpy(), self.bin_shift.numpy())
        lines = (own[name].reshape(len(first), 1, -1) for name in ("frequency", "phase"))
        periodic = Embedding(np.tile(np.arange(config.numbers), config.frequencies), *lines)
        scale, plain = own["scale"].swapaxes(1, 2), first[:, : config.inputs]
        shared = np.concatenate([plain * scale, own["weight_bins"] * scale[:, bins.column]], 1)
        layers = Layers((shared, *weights), tuple(biases), bins if config.bins else None, _BIN_HEIGHT / 2)
        if len(periodic.column):
            waves = first[:, config.inputs :] * scale[:, periodic.column]
            layers = layers._replace(periodic=periodic, periodic_weights=waves)
        return [layers]

    def _with_periodic(self, x: Tensor) -> Tensor:
        # Under autocast the product rounds its inputs anyway, and rounding first halves what is moved.
        device, numbers = x.device.type, self.config.numbers
        casts = not x.is_meta and torch.is_autocast_enabled(device)
        dtype = torch.get_autocast_dtype(device) if casts else x.dtype
        scaled = x.to(dtype) * self.scale.to(dtype)
        if self.frequency.numel() == 0:
            return scaled
        periodic = torch.addcmul(self.phase, x[:, :, None, :numbers], self.frequency).sin()
        return torch.cat([scaled, (periodic * self.scale[:, :, None, :numbers]).flatten(2).to(dtype)], 2)

    def _from_bins(self, x: Tensor) -> Tensor:
        """With the scale on the weights, and a product of their own, the bins need no gradient."""
        columns = x.gather(2, self.bin_column.expand(*x.shape[:2], -1))
        weight = self.weight_bins * self.scale.gather(2, self.bin_column.expand(len(x), 1, -1)).mT
        pieces = torch.addcmul(self.bin_shift, columns, self.bin_slope)
        return torch.bmm(pieces.clamp_(-_BIN_HEIGHT / 2, _BIN_HEIGHT / 2), weight)


def _bins(numbers: np.ndarray) -> tuple[Bin, ...]:
    """Cut at quantiles of the distinct values, so that a column of mostly zeros still gets many bins."""
    count = min(_BINS, _ALL_BINS // max(numbers.shape[1], 1), len(numbers) // 10)
    edges = []
    for column in range(numbers.shape[1] if count >= _LEAST_BINS else 0):
        distinct = microaggregated(numbers[:, column].round(4))[0]
        if len(distinct) > 2:
            knots = np.quantile(distinct, np.linspace(0, 1, min(count, len(distinct) - 1) + 1))
            edges += [(column, low, high) for low, high in pairwise(knots)]
    columns, low, high = torch.tensor(edges, dtype=torch.float32).reshape(-1, 3).T
    slope = _BIN_HEIGHT / (high - low)
    return tuple(map(Bin, columns.long().tolist(), slope.tolist(), (-slope * (low + high) / 2).tolist()))


class LinearConfig(Record, tag="linear", tag_field="network"):
    """The configuration of a `Linear`."""

    inputs: int
    outputs: int

    def build(self, members: int) -> "Linear":
        return Linear(torch.zeros(members, self.inputs, self.outputs), torch.zeros(members, 1, self.outputs))

    def restore(self, tensors: dict[str, Tensor]) -> "Linear":
        check_shapes(tensors, {"weight": (self.inputs, self.outputs), "bias": (1, self.outputs)})
        return Linear(tensors["weight"], tensors["bias"])


class Linear(Members):
    """A linear head for each member, with `weight` (M, inputs, outputs) and `bias` (M, 1, outputs)."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.config = LinearConfig(weight.shape[1], weight.shape[2])
        self.weight, self.bias = nn.Parameter(weight), nn.Parameter(bias)

    def forward(self, x: Tensor, mix: Mix | None = None) -> Tensor:
        x = x if mix is None else mix(x)
        with torch.autocast(x.device.type, enabled=False):
            return torch.baddbmm(self.bias, x.to(self.weight.dtype), self.weight)

    def layers(self) -> list[Layers]:
        return [Layers((self.weight.detach().numpy(),), (self.bias.detach().numpy(),))]


class BlendConfig(Record, tag="blend", tag_field="network"):
    """The configuration of a `Blend`."""

    parts: tuple[MLPConfig, LinearConfig]

    @property
    def inputs(self) -> int:
        return self.parts[0].inputs

    def restore(self, tensors: dict[str, Tensor]) -> "Blend":
        def own(start: str) -> dict[str, Tensor]:
            return {name.removeprefix(start): t for name, t in tensors.items() if name.startswith(start)}

        return Blend([self.parts[0].restore(own("parts.0.")), self.parts[1].restore(own("parts.1."))])


class Blend(Members):
    """The members of an `MLP`, and then those of a `Linear`. It only predicts."""

    def __init__(self, parts: Sequence[Members]) -> None:
        super().__init__()
        self.parts, self._sizes = nn.ModuleList(parts), [len(part) for part in parts]
        self.config = BlendConfig((parts[0].config, parts[1].config))

    def __len__(self) -> int:
        return sum(self._sizes)

    def forward(self, x: Tensor, mix: Mix | None = None) -> Tensor:
        return torch.cat([part(own) for part, own in zip(self.parts, x.split(self._sizes), strict=True)])

    def layers(self) -> list[Layers]:
        return [layers for part in self.parts if isinstance(part, Members) for layers in part.layers()]
