"""Elliptic + IW: bridges, weighted towards high loss."""

from dataclasses import dataclass
from itertools import chain, cycle

from elliptic_loss.methods.base import Hyperparameters, Problem
from elliptic_loss.methods.elliptic import Elliptic

DRIFTS = (0.3, 3.0)


@dataclass(frozen=True)
class EllipticIW(Elliptic):
    """Elliptic training with importance weights. By default ξ is chosen with σ, in as many candidates."""

    name = "elliptic-iw"

    tunes: bool = False

    def candidates(self, problem: Problem) -> list[Hyperparameters]:
        plain = super().candidates(problem)
        if self.drift is not None:
            return plain
        if self.sigma is not None:
            return [plain[0] | {"drift": drift} for drift in DRIFTS]
        drifts = chain([0.0], cycle(DRIFTS))  # The first candidate has no bridge to weight.
        return [settings | {"drift": drift} for settings, drift in zip(plain, drifts, strict=False)]
