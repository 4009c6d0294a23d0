"""The control that shows whether the bridge's shape matters."""

from dataclasses import dataclass

from torch import Tensor

from elliptic_loss.bridge.paths import add_noise, straight_line
from elliptic_loss.methods.base import State
from elliptic_loss.methods.elliptic import Elliptic


@dataclass(frozen=True)
class NoisyMixup(Elliptic):
    """Mixup with elliptic's partners and times, and noise of the bridge's mean variance σ²/6 throughout."""

    name = "noisy-mixup"

    tunes: bool = False

    def points(self, x: Tensor, partner: Tensor, s: Tensor, state: State, copies: int = 1) -> Tensor:
        deviation = state["sigma"][:, None, None] / 6**0.5 * (s > 0)
        return add_noise(straight_line(x, partner, s), deviation, copies)
