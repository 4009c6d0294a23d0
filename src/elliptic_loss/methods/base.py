"""The interface that every method implements. Tensors have a leading member axis M."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import torch
from torch import Tensor

from elliptic_loss.bridge.losses import NAMED_LOSSES, Loss

T = TypeVar("T")
Hyperparameters = dict[str, float]
# Each setting and anything else that a member keeps between steps. "draw" (M, N) is how often each
# row starts a batch, and is zero on the rows that the member must not see.
State = dict[str, Tensor]
Network = Callable[..., Tensor]
# Trains plain ERM briefly, and tells which rows each member got wrong at a few times: (M, times, N).
FirstStage = Callable[[], Tensor]


def of_own_fold(values: Tensor, rows: Tensor) -> Tensor:
    """Look up each member's rows (M, B) in its own fold's values (F, N, ...). Members take turns by fold."""
    return values[torch.arange(len(rows), device=rows.device)[:, None] % len(values), rows]


@dataclass(frozen=True)
class Problem:
    """The rows' targets: class indices (N,), or standardised values (N, outputs) with no `classes`.

    `groups` are (N,), or (F, N) where each of F folds has inferred its own. Those only mark each class's
    minority, so they come with the `attributes` (F, N) that make the shortcut.
    `dimensions` is how many continuous features a table has. If it is `embedded`, near rows are alike.
    `spreads` (d,) are the units in which the bridges' noise is to be measured, if those are not 1.
    """

    y: Tensor
    classes: int = 0
    groups: Tensor | None = None
    worst: bool = False
    images: bool = False
    dimensions: int = 0
    embedded: bool = False
    attributes: Tensor | None = None
    spreads: Tensor | None = None

    @property
    def outputs(self) -> int:
        return self.classes or self.y.shape[1]

    @property
    def loss(self) -> Loss:
        return NAMED_LOSSES["cross_entropy" if self.classes else "mse"]

    @cached_property
    def cells(self) -> Tensor:
        """Each row's label × group cell, numbered without gaps. In regression, its group."""
        codes = self.y if self.classes else self.y.new_zeros(len(self.y), dtype=torch.long)
        if self.groups is not None:
            codes = codes + self.groups * max(self.classes, 1)
        return codes.unique(return_inverse=True)[1]

    @cached_property
    def cell_count(self) -> int:
        return int(self.cells.max()) + 1

    def with_found(self, groups: Tensor, attributes: Tensor) -> Self:
        return replace(self, groups=groups, attributes=attributes)

    def to(self, device: torch.device) -> Self:
        moved: dict[str, Any] = {
            n: t.to(device)
            for n in ("y", "groups", "attributes", "spreads")
            if (t := getattr(self, n)) is not None
        }
        return replace(self, **moved)

    @staticmethod
    def of_members(values: Tensor, rows: Tensor) -> Tensor:
        """Look up each member's rows (M, B) in the `groups` or the `cells`."""
        return values[rows] if values.ndim == 1 else of_own_fold(values, rows)

    def grid(self, *values: T) -> tuple[T, ...]:
        """Give every method the same budget: five candidates for a table, the first three for images."""
        return values[: 3 if self.images else 5]

    def targets(self, rows: Tensor) -> Tensor:
        """Return float targets of shape (*rows.shape, outputs)."""
        y = self.y[rows]
        if not self.classes:
            return y
        return torch.zeros(*y.shape, self.classes, device=y.device).scatter_(-1, y[..., None], 1.0)


@dataclass(frozen=True)
class Batch:
    """Each member's rows (M, B), their inputs and float targets, and ways to fetch those of other rows.

    Where the members are several `copies` of one set with the same rows, they may share their random draws.
    """

    problem: Problem
    rows: Tensor
    x: Tensor
    y: Tensor
    fetch: Callable[[Tensor], Tensor]
    fetch_targets: Callable[[Tensor], Tensor]
    copies: int = 1

    def losses(self, output: Tensor, y: Tensor | None = None) -> Tensor:
        """Return each row's loss, of shape (M, B)."""
        y = self.y if y is None else y
        return self.problem.loss.per_row(output.flatten(0, 1), y.flatten(0, 1)).view(output.shape[:2])


class Method:
    """A way to train. Methods hold no state of their own, so that members can be dropped and saved."""

    name: ClassVar[str]
    # Whether it balances the classes within groups, and whether it infers those where none are known.
    balances_groups: ClassVar[bool] = False
    seeks_groups: ClassVar[bool] = False

    def objection(self, problem: Problem) -> str | None:
        """Say why the method does not apply to this problem, if it does not."""
        return None

    def candidates(self, problem: Problem) -> list[Hyperparameters]:
        """List the settings to choose among. The first is the mildest, and is never dropped early."""
        return [{}]

    def start(self, problem: Problem, state: State, first_stage: FirstStage) -> State:
        """Return additions to the members' state, before training."""
        return {}

    def loss(self, network: Network, batch: Batch, state: State) -> Tensor:
        """Return each member's loss, of shape (M,), calling the network once."""
        return batch.losses(network(batch.x)).mean(1)
