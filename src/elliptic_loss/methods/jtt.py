"""Just Train Twice (Liu et al. 2021): copies of the rows that a first model got wrong."""

import warnings

import torch

from elliptic_loss.errors import TrainingWarning
from elliptic_loss.methods.base import FirstStage, Hyperparameters, Method, Problem, State


class JTT(Method):
    """A second training, with K more `copies` of each row that the first got wrong.

    `stage` is how far through the first training the errors are taken.
    """

    name = "jtt"

    def objection(self, problem: Problem) -> str | None:
        return None if problem.classes else "it is for classification"

    def candidates(self, problem: Problem) -> list[Hyperparameters]:
        grid = problem.grid((1.0, 1.0), (0.2, 5.0), (1.0, 20.0), (0.2, 20.0), (1.0, 5.0))
        return [{"stage": stage, "copies": copies} for stage, copies in grid]

    def start(self, problem: Problem, state: State, first_stage: FirstStage) -> State:
        wrong, draw = first_stage(), state["draw"]
        time = ((state["stage"] * wrong.shape[1]).round().long() - 1).clamp_min(0)
        wrong = wrong[torch.arange(len(wrong)), time] & (draw > 0)
        if not wrong.any():
            message = "JTT's first stage left no errors, so its second stage is plain ERM."
            warnings.warn(message, TrainingWarning, stacklevel=2)
        return {"draw": draw * (1 + state["copies"][:, None] * wrong)}
