"""The network for images that is trained whole."""

import torch
from torch import Tensor, nn
from torch.func import functional_call

from elliptic_loss.networks.backbone import Backbone
from elliptic_loss.networks.bodies import new_body, restored_body
from elliptic_loss.networks.members import Mix, distinct_tensors
from elliptic_loss.networks.mlp import Linear
from elliptic_loss.stored import Record


class ImageNetworkConfig(Record, tag="image", tag_field="network"):
    """The configuration of an `ImageNetwork`. `head_rate` is the head's factor on the learning rate."""

    backbone: Backbone
    outputs: int
    pretrained: bool
    head_rate: float

    def build(self, members: int) -> "ImageNetwork":
        body = new_body(self.backbone, self.pretrained).eval()
        with torch.no_grad():
            width = body(torch.zeros(1, 3, self.backbone.size, self.backbone.size)).shape[1]
        weight = 0.01 * torch.randn(members, width, self.outputs)
        return ImageNetwork(self, body, weight, torch.zeros(members, 1, self.outputs))

    def restore(self, tensors: dict[str, Tensor]) -> "ImageNetwork":
        body = restored_body(self.backbone, first_body(tensors))
        return ImageNetwork(self, body, tensors["weight"], tensors["bias"]).holding(tensors)


class ImageNetwork(Linear):
    """Copies of one body, whose weights are stacked along the member axis, each under a linear head."""

    def __init__(self, config: ImageNetworkConfig, body: nn.Module, weight: Tensor, bias: Tensor) -> None:
        super().__init__(weight, bias)
        self.config, self.body = config, body
        for tensor in distinct_tensors(body):
            tensor.data = tensor.data.expand(len(weight), *tensor.shape).clone()
        # On a CPU, torch 2.14 corrupts its heap in the backward pass of such a layer on channels-last pixels.
        convolutions = (layer for layer in body.modules() if isinstance(layer, nn.Conv2d))
        self._channels_first = any(c.in_channels == 3 and c.kernel_size == (1, 1) for c in convolutions)
        # A module that is reached by several names must have its weights swapped once.
        once = dict(body.named_modules())
        self._slots = [name for name in body.state_dict() if name.rpartition(".")[0] in once]

    def rates(self, name: str) -> tuple[float, float]:
        rate = 1.0 if name.startswith("body.") else self.config.head_rate
        return rate, float(name != "bias" and self.get_parameter(name).ndim > 2)

    def forward(self, x: Tensor, mix: Mix | None = None) -> Tensor:
        """Map images (M, B, H, W, 3) to outputs (M, B, outputs)."""
        stacked, features = self.body.state_dict(keep_vars=True), []
        # BatchNorm updates its buffers in place, which the views of unbind would not allow.
        weights = {
            name: t.unbind() if (t := stacked[name]).requires_grad else [t[m] for m in range(len(t))]
            for name in self._slots
        }
        for m, images in enumerate(x.movedim(-1, 2).unbind()):
            if not self.training:
                # In eval(), timm's models may cache what follows from their weights, until the next train().
                self.body.train().eval()
            images = images.contiguous() if self._channels_first else images
            own = {name: t[m] for name, t in weights.items()}
            features.append(functional_call(self.body, own, images, tie_weights=False))
        return super().forward(torch.stack(features), mix)


def first_body(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the weights of the first member's body, from those of an `ImageNetwork`."""
    return {name.removeprefix("body."): t[0] for name, t in tensors.items() if name.startswith("body.")}
