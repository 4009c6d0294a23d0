"""Elliptic + IW: bridges, weighted towards high loss."""

from elliptic_loss.methods.base import Problem, Settings
from elliptic_loss.methods.elliptic import Elliptic

DRIFTS = (0.1, 0.5)


class EllipticIW(Elliptic):
    """Unless `drift` is given, ξ is chosen along with σ, among as many candidates as elliptic has."""

    name = "elliptic-iw"

    def candidates(self, problem: Problem) -> list[Settings]:
        plain = super().candidates(problem)
        if self.drift is not None:
            return plain
        if self.sigma is not None:
            return [plain[0] | {"drift": drift} for drift in DRIFTS]
        return [settings | {"drift": DRIFTS[index % 2]} for index, settings in enumerate(plain)]
