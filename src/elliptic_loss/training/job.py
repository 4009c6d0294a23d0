"""Everything that one training run is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from elliptic_loss.methods.base import Method, Problem
from elliptic_loss.networks.members import Members
from elliptic_loss.training.recipe import Recipe


class Inputs(Protocol):
    def take(self, rows: Tensor, device: torch.device, training: bool = False) -> Tensor:
        """Return float inputs of shape (*rows.shape, ...), for row numbers on the CPU."""

    def identity(self) -> np.ndarray:
        """Return an array that changes whenever the inputs do."""


@dataclass(frozen=True)
class TableInputs:
    x: Tensor

    def take(self, rows: Tensor, device: torch.device, training: bool = False) -> Tensor:
        return self.x.index_select(0, rows.flatten()).unflatten(0, rows.shape).to(device, non_blocking=True)

    def identity(self) -> np.ndarray:
        return self.x.numpy()


@dataclass(frozen=True)
class Watch:
    """Whom a run tells the share that is done, and where it saves its state every so many seconds."""

    progress: Callable[[float], None] | None = None
    checkpoint: Path | None = None
    seconds: float = 30.0


@dataclass(frozen=True)
class Job:
    """Members are candidates × folds. The members of fold f never train on the rows with `fold` f.

    A `fold` of -1 is never held out. `problem` is what training may know, and `scoring` what the
    choice of settings may: they differ when groups are known for validation only.
    """

    inputs: Inputs
    problem: Problem
    scoring: Problem
    fold: Tensor
    method: Method
    network: Callable[[int], Members]
    recipe: Recipe
    seed: int
    weight: Tensor | None = None
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    watch: Watch = field(default_factory=Watch)

    @property
    def folds(self) -> int:
        return int(self.fold.max()) + 1
