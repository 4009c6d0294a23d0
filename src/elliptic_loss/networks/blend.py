"""Networks of different shapes as one ensemble."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from elliptic_loss.networks.folded import Layers
from elliptic_loss.networks.linear import LinearConfig
from elliptic_loss.networks.members import Members, Mix
from elliptic_loss.networks.mlp import MLPConfig
from elliptic_loss.stored import Record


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
