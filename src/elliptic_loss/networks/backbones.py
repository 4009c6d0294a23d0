"""Networks that turn an image into a vector of features: our small CNN, or any of timm's."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from elliptic_loss.errors import InputError, check_count, require
from elliptic_loss.limits import MAX_IMAGE_SIZE

SMALL_CNN = "small-cnn"
_WIDTHS = (24, 48, 96, 96)


def _small_cnn() -> nn.Module:
    layers: list[nn.Module] = []
    for depth, (inputs, outputs) in enumerate(zip((3, *_WIDTHS), _WIDTHS, strict=False)):
        # Strides cost a quarter of what pooling after a full-size layer would.
        stride = 2 if depth in (1, 2) else 1
        layers += [
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(True),
        ]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


@dataclass(frozen=True)
class Backbone:
    """A network's name, the side of the square that it sees, and how its pixels are normalised."""

    name: str
    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __post_init__(self) -> None:
        if check_count("size", self.size, least=8) > MAX_IMAGE_SIZE:
            raise InputError(f"size must be at most {MAX_IMAGE_SIZE:,}, but is {self.size:,}.")

    @classmethod
    def small(cls, sample: np.ndarray) -> Self:
        """The small CNN, for pixels like those of `sample`."""
        pixels = sample.reshape(-1, 3) / 255
        return cls(
            SMALL_CNN,
            sample.shape[1],
            tuple(pixels.mean(0).tolist()),
            tuple(pixels.std(0).clip(0.01).tolist()),
        )

    @classmethod
    def of_timm(cls, name: str, size: int | None) -> Self:
        with torch.device("meta"):
            config: Any = _timm_model(name, pretrained=False).pretrained_cfg
        native = config["input_size"][-1]
        if config.get("fixed_input_size") and size not in (None, native):
            raise InputError(f"{name} takes images of {native} pixels only, but size is {size}.")
        return cls(name, size or native, tuple(map(float, config["mean"])), tuple(map(float, config["std"])))

    def build(self, pretrained: bool = False) -> nn.Module:
        """Only `pretrained` downloads anything."""
        return _small_cnn() if self.name == SMALL_CNN else _timm_model(self.name, pretrained)

    def holding(self, tensors: dict[str, Tensor]) -> nn.Module:
        """Rebuild a saved network, allocating nothing until the file has shown that it holds all of it."""
        with torch.device("meta"):
            expected = {name: tensor.shape for name, tensor in self.build().state_dict().items()}
        if expected != {name: tensor.shape for name, tensor in tensors.items()}:
            raise ValueError(f"the weights are not those of {self.name}")
        with torch.random.fork_rng([]):
            body = self.build()
        body.load_state_dict(tensors)
        return body.eval()

    def normalised(self, pixels: Tensor) -> Tensor:
        """From uint8 (..., H, W, 3) to float32 in the same layout."""
        scale = torch.tensor([1 / (255 * std) for std in self.std])
        shift = -255 * torch.tensor(self.mean) * scale
        # Whole lines of pixels vectorise, where three channels at a time would not.
        scale, shift = (
            t.repeat(pixels.shape[-2]).to(pixels.device, non_blocking=True) for t in (scale, shift)
        )
        return torch.addcmul(shift, pixels.flatten(-2).float(), scale).view(pixels.shape)


def _timm_model(name: str, pretrained: bool) -> nn.Module:
    timm = require("timm", "vision")
    # A prefix such as hf-hub: would make timm fetch or read whatever the name points to.
    if ":" in name or "/" in name or not timm.is_model(name):
        raise InputError(f"The backbone must be {SMALL_CNN} or a name that timm lists, but is {name!r}.")
    try:
        return timm.create_model(name, pretrained=pretrained, num_classes=0)
    except (RuntimeError, OSError) as error:
        raise InputError(f"The backbone {name} could not be had: {str(error).splitlines()[0]}") from error
