"""Networks that hold many members at once: every parameter and buffer has a leading member axis."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from elliptic_loss.networks.folded import Folded, Layers, outputs_in_batches

Mix = Callable[[Tensor], Tensor]
_FOLDED: "WeakKeyDictionary[Members, Folded]" = WeakKeyDictionary()


def check_shapes(tensors: dict[str, Tensor], shapes: dict[str, tuple[int, ...]]) -> None:
    """Refuse stored tensors unless they have these shapes, after a member axis that they all share."""
    members = max(len(next(iter(tensors.values()), ())), 1)
    if {name: t.shape for name, t in tensors.items()} != {n: (members, *s) for n, s in shapes.items()}:
        raise ValueError("the tensors are not those of the network")


def distinct_tensors(module: nn.Module) -> list[Tensor]:
    """Return those of its state_dict, and a tied one only once."""
    return list({id(tensor): tensor for tensor in module.state_dict(keep_vars=True).values()}.values())


class Members(nn.Module):
    """An ensemble, from inputs (M, B, ...) to float outputs (M, B, outputs). No member affects another."""

    config: Any  # The record that restores it from its state_dict.

    def __len__(self) -> int:
        return len(next(self.parameters()))

    def forward(self, x: Tensor, mix: Mix | None = None) -> Tensor:
        """`mix` combines rows, at the first hidden layer where the network has one to offer."""
        raise NotImplementedError

    def layers(self) -> list[Layers]:
        """Return the same function of features, as `folded` computes it."""
        raise NotImplementedError

    def rates(self, name: str) -> tuple[float, float]:
        """Return a parameter's factors on the learning rate and on the weight decay."""
        return 1.0, 1.0

    def is_hidden_weight(self, name: str) -> bool:
        """Whether a parameter is each member's matrix of a hidden layer."""
        return False

    def holding(self, tensors: dict[str, Tensor]) -> Self:
        """Return a copy with these weights, of any number of members."""
        copy = deepcopy(self)
        for name, tensor in copy.state_dict(keep_vars=True).items():
            tensor.data = tensors[name].to(tensor.device, copy=True)
        return copy

    def take(self, members: Tensor) -> Self:
        """Return a copy with the given members, in that order."""
        return self.holding({name: tensor[members] for name, tensor in self.state_dict().items()})

    def adopt(self, source: "Members", members: Tensor) -> None:
        """Copy the given members' weights from a network of the same shape."""
        for mine, theirs in zip(self.state_dict().values(), source.state_dict().values(), strict=True):
            mine[members] = theirs[members]

    @torch.no_grad()
    def move_towards(self, source: "Members", share: float) -> None:
        for mine, theirs in zip(distinct_tensors(self), distinct_tensors(source), strict=True):
            mine.lerp_(theirs, share) if mine.is_floating_point() and share < 1 else mine.copy_(theirs)


def member_outputs_in_batches(network: Members, features: np.ndarray) -> Iterator[np.ndarray]:
    """Yield float64 outputs (M, rows, outputs) of a network that has finished training."""
    if (folded := _FOLDED.get(network)) is None:
        folded = _FOLDED[network] = Folded(tuple(network.layers()))
    return outputs_in_batches(features, folded)


def ensemble_outputs(network: Members, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the members' mean output (rows, outputs), and their variance about it (rows,)."""
    means, variances = [], []
    for outputs in member_outputs_in_batches(network, features):
        means.append(mean := outputs.sum(0) / outputs.shape[0])
        variances.append(np.square(outputs - mean).sum((0, 2)) / (outputs.shape[0] * outputs.shape[2]))
    return np.concatenate(means), np.concatenate(variances)
