"""A linear map from features to outputs."""

import torch
from torch import Tensor, nn

from elliptic_loss.networks.folded import Layers
from elliptic_loss.networks.members import Members, Mix, check_shapes
from elliptic_loss.stored import Record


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
