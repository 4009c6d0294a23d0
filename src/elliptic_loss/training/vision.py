"""Images on the training loop: their inputs, their members, and a frozen backbone's features."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.networks.backbones import Backbone
from elliptic_loss.networks.members import Members, Mix
from elliptic_loss.training.devices import mixed_precision, rank_and_world, summed_over_ranks


@dataclass(frozen=True)
class ImageInputs:
    """Decodes each batch as it is needed, channels last. Training images are `shift`ed and `flip`ped."""

    pictures: Pictures
    backbone: Backbone
    shift: bool = False
    flip: bool = False

    def take(self, rows: Tensor, device: torch.device, training: bool = False) -> Tensor:
        # Members often share their rows, which are then decoded once.
        distinct, position = rows.unique(return_inverse=True)
        pixels = torch.from_numpy(self.pictures.read(distinct.numpy(), self.backbone.size))
        if training and (self.shift or self.flip):
            pixels = self._moved(pixels)
        pixels = pixels.index_select(0, position.flatten()).unflatten(0, rows.shape)
        return self.backbone.normalised(pixels.to(device, non_blocking=True))

    def _moved(self, pixels: Tensor) -> Tensor:
        count, size = pixels.shape[:2]
        reach = size // 12 if self.shift else 0
        lines = (torch.arange(size) + torch.randint(-reach, reach + 1, (2, count, 1))).clamp(0, size - 1)
        if self.flip:
            lines[1] = torch.where(torch.rand(count, 1) < 0.5, lines[1].flip(1), lines[1])
        source = (torch.arange(count)[:, None, None] * size + lines[0, :, :, None]) * size + lines[1, :, None]
        return pixels.view(-1, 3).index_select(0, source.flatten()).view(pixels.shape)

    def identity(self) -> np.ndarray:
        settings = repr((self.backbone, self.shift, self.flip)).encode()
        return np.frombuffer(self.pictures.digests().tobytes() + settings, np.uint8)


class ImageNetwork(Members):
    """Copies of one body, whose weights are stacked along the member axis, each under a linear head."""

    def __init__(self, body: nn.Module, weight: Tensor, bias: Tensor, pretrained: bool = False) -> None:
        super().__init__()
        self.body, self._pretrained = body, pretrained
        self.weight, self.bias = nn.Parameter(weight), nn.Parameter(bias)
        for tensor in body.state_dict(keep_vars=True).values():
            tensor.data = tensor.data.expand(len(weight), *tensor.shape).clone()

    @classmethod
    def of(cls, backbone: Backbone, outputs: int, members: int, pretrained: bool) -> "ImageNetwork":
        body = backbone.build(pretrained).eval()
        with torch.no_grad():
            width = body(torch.zeros(1, 3, backbone.size, backbone.size)).shape[1]
        weight = 0.01 * torch.randn(members, width, outputs)
        return cls(body, weight, torch.zeros(members, 1, outputs), pretrained)

    def rates(self, name: str) -> tuple[float, float]:
        is_new_head = self._pretrained and not name.startswith("body.")
        return 10.0 if is_new_head else 1.0, float(name != "bias" and self.get_parameter(name).ndim > 2)

    def features(self, x: Tensor) -> Tensor:
        """From images (M, B, H, W, 3) to features (M, B, width)."""
        stacked = self.body.state_dict(keep_vars=True)
        # BatchNorm updates its buffers in place, which the views of unbind would not allow.
        split = {
            name: t.unbind() if t.requires_grad else [t[m] for m in range(len(t))]
            for name, t in stacked.items()
        }
        return torch.stack(
            [
                functional_call(
                    self.body, {name: parts[m] for name, parts in split.items()}, images.movedim(-1, 1)
                )
                for m, images in enumerate(x.unbind())
            ]
        )

    def head(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return torch.baddbmm(self.bias, features.to(self.weight.dtype), self.weight)

    def forward(self, x: Tensor, mix: Mix | None = None) -> Tensor:
        features = self.features(x)
        return self.head(features if mix is None else mix(features))


@torch.no_grad()
def image_features(
    body: Callable[[Tensor], Tensor],
    inputs: ImageInputs,
    device: torch.device,
    training: bool = False,
    progress: Callable[[float], None] | None = None,
) -> np.ndarray:
    """Return float32 features of all the pictures, given a function from (B, H, W, 3) to (B, width).

    For `training`, ranks share the work. Predictions use float32, so that they do not vary by machine.
    """
    rank, world = rank_and_world() if training else (0, 1)
    batches = torch.arange(len(inputs.pictures)).split(max(2**19 // inputs.backbone.size**2, 1))
    with mixed_precision(device) if training else nullcontext():
        width = body(inputs.take(batches[0][:1], device)).shape[1]
        features = torch.zeros(len(inputs.pictures), width, device=device)
        for done in range(rank, len(batches), world):
            features[batches[done]] = body(inputs.take(batches[done], device)).float()
            if progress:
                progress((done + 1) / len(batches))
    return (summed_over_ranks(features) if training else features).cpu().numpy()
