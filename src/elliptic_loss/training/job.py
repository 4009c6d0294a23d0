"""Everything that one stage of training is given."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from elliptic_loss.methods.base import Hyperparameters, Method, Problem
from elliptic_loss.networks.members import Members
from elliptic_loss.networks.mlp import LinearConfig
from elliptic_loss.training.inputs import ImageInputs, TableInputs
from elliptic_loss.training.recipe import Recipe


@dataclass(frozen=True)
class Job:
    """One stage of training. Its members are candidates × F folds, on N rows.

    Attributes:
        inputs: The rows' features or images.
        problem: What training may know.
        scoring: What the choice among candidates may know, which can include groups that training lacks.
        fold: (N,). The members of fold f never train on the rows with fold f, and -1 is never held out.
        method: The loss of a batch.
        candidates: The method's hyperparameters to choose among, the mildest first.
        network: Gives a network of so many members.
        recipe: How long and how fast to train.
        seed: Of the first weights, and of all that the steps draw.
        weight: (N,), how much each row counts, in training and in the choices.
        fold_draws: (F, N), a further factor on how often each fold's members draw each row.
        fold_targets: (F, N, outputs), the float targets that each fold's members learn, in place of the
            problem's. A later stage must build fold f's draws and targets without the labels of fold f.
        folds_differ: Whether the folds' class rates differ by more than chance, as a few large units' do.
        device: Where to train.
        linear_head: With a configuration, every candidate is also tried with such a linear network.
        neighbours: (F, N, k), rows of each fold's own. A candidate's setting "neighbours" is the share of
            their mean target in a row's.
    """

    inputs: TableInputs | ImageInputs
    problem: Problem
    scoring: Problem
    fold: Tensor
    method: Method
    candidates: list[Hyperparameters]
    network: Callable[[int], Members]
    recipe: Recipe
    seed: int
    weight: Tensor | None = None
    fold_draws: Tensor | None = None
    fold_targets: Tensor | None = None
    folds_differ: bool = False
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    linear_head: LinearConfig | None = None
    neighbours: Tensor | None = None

    @property
    def folds(self) -> int:
        return int(self.fold.max()) + 1 if self.fold_draws is None else len(self.fold_draws)
