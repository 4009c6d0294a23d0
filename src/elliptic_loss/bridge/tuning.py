"""Choosing the strength of the bridges and of the drift while a model trains.

Three measurements steer it, in the manner of adaptive augmentation (Karras et al. 2020):

- The *error among the surest predictions* tells whether labels are wrong. It turns the drift on and off, and
  needs no held-out rows. Under clean labels a drift only gives up hard rows.
- The *gap* between the held-out and the training loss tells whether the model memorises. It raises and lowers
  a level from 0 to 1, which sets the share of bridged rows and deepens the drift.
- The *harm* that noise does to the held-out predictions bounds σ. A wider gap allows more of it.

For classes the loss is 1 − p(label), which a few wrong labels cannot dominate. The constants were chosen on
the development splits of `elliptic bench loops`.
"""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, distributed

from elliptic_loss.bridge.drift import running_mean
from elliptic_loss.bridge.settings import Check, ModuleWithSettings, unchecked

# Probes are so many steps and rows apart at least, and each takes this share of the rows trained on since.
PROBE_STEPS, _PROBE_ROWS, _PROBED_SHARE = 25, 800, 1 / 12
_OBSERVE_EVERY = 4
# From this error among the surest predictions to that, labels go from clean to wrong.
_CLEAN, _WRONG = 0.03, 0.2
# At level 0 and at level 1: the relative gap that is borne, and under wrong labels the share bridged and -ξ.
_GAP, _SHARE, _DRIFT = (0.05, 0.15), (0.5, 0.7), (0.8, 1.4)
_RELABELLING = 0.5
# The harm that noise may do, with no gap and for each unit of it. Values bear far less than classes.
_HARM_TO_CLASSES, _HARM_TO_VALUES = (0.15, 0.2), (0.0, 0.05)
_START_SIGMA, _PRETRAINED_SIGMA, SIGMAS = 1.0, 0.25, (0.01, 2.0)
# With no held-out rows: the share bridged, -ξ under wrong labels, and the part of σ left under clean ones.
_UNPROBED_SHARE, _UNPROBED_DRIFT, _CLEAN_SIGMA = 0.6, 1.3, 0.3


class Strength(NamedTuple):
    """A relative σ, ξ, and the shares of rows bridged, of bridges mixed, and of lost weight relabelled."""

    sigma: float | Tensor
    prob: float | Tensor
    drift: float | Tensor
    mixing: float | Tensor = 0.0
    relabelling: float | Tensor = 0.0


PLAIN = Strength(0.0, 0.0, 0.0)


def _clip(value: float, least: float, most: float) -> float:
    return min(max(value, least), most)


def _between(ends: tuple[float, float], share: float) -> float:
    return ends[0] + (ends[1] - ends[0]) * share


def _wrongness(sums: Tensor) -> Tensor:
    """Return how far the labels look wrong, from 0 to 1, by `probes.label_sums`. With no evidence it is 1."""
    return ((sums[3:4] + 1e-9) / (sums[2:3] + 1e-9) - _CLEAN).div_(_WRONG - _CLEAN).clamp_(0, 1)


class Tuner(ModuleWithSettings):
    """The tuned state. `spares_inputs`, set at the first step, tells whether to leave the inputs alone."""

    checks: ClassVar[dict[str, Check]] = {
        **dict.fromkeys(("of_logits", "spares_inputs", "level", "sigma", "wrongness"), unchecked),
        **dict.fromkeys(("training_sums", "train_loss", "held_out_loss"), unchecked),
        **dict.fromkeys(("probes", "steps", "rows", "wait"), unchecked),
    }

    def __init__(self, of_logits: bool) -> None:
        super().__init__()
        self.level = 0.5
        self.start(of_logits, pretrained=False, has_floats=True)
        self.spares_inputs: bool | None = None
        self.training_sums = torch.zeros(4, device="cpu")
        self.train_loss: float | None = None
        self.held_out_loss: float | None = None
        # Steps and rows count from the latest probe.
        self.probes, self.steps, self.rows, self.wait = 0, 0, 0, PROBE_STEPS

    def start(self, of_logits: bool, pretrained: bool, has_floats: bool) -> None:
        self.of_logits, self.wrongness = of_logits, float(of_logits)
        self.sigma = SIGMAS[0] if not of_logits else _PRETRAINED_SIGMA if pretrained else _START_SIGMA
        self.spares_inputs = pretrained or not has_floats
        self._unprobed: tuple[Tensor | None, Strength] = None, PLAIN

    def strength(self, bridging: bool) -> Strength:
        """Return the strength that the probes have led to."""
        if not bridging:
            return Strength(0.0, 0.0, 0.0 - self.wrongness)
        share = _between((_SHARE[0] * self.wrongness, _SHARE[1]), self.level)
        drift = 0.0 - self.wrongness * _between(_DRIFT, self.level)
        relabelling = self.wrongness * _RELABELLING * max(2 * self.level - 1, 0)
        # Between two rows, the mean of their values is seldom the true one, so only classes are mixed.
        return Strength(self.sigma if share else 0.0, share, drift, float(self.of_logits), relabelling)

    def unprobed_strength(self, bridging: bool) -> Strength:
        """Return the strength with no held-out rows, as tensors, so that no step waits for a GPU."""
        if not self.of_logits:
            return PLAIN
        sums, compiling = self.training_sums, torch.compiler.is_compiling()
        if sums is not self._unprobed[0] or compiling:
            wrong = _wrongness(sums)
            sigma = self.sigma * (_CLEAN_SIGMA + (1 - _CLEAN_SIGMA) * wrong)
            self._unprobed = sums, Strength(sigma, _UNPROBED_SHARE, 0.0 - _UNPROBED_DRIFT * wrong, wrong)
        strength = self._unprobed[1]
        # Alone, the drift goes from 0 to -1 as the mixing does from 0 to 1.
        return strength if bridging else Strength(0.0, 0.0, 0.0 - strength.mixing)

    def follow(self, device: torch.device) -> None:
        """Move the sums to the batch's device. As a buffer, they would follow a model to half precision."""
        if self.training_sums.device != device:
            self.training_sums = self.training_sums.to(device)

    def count(self, rows: int) -> None:
        self.steps, self.rows = self.steps + 1, self.rows + rows

    @property
    def observes(self) -> bool:
        """Whether this step's rows are measured. A few steps are enough, and the others cost less."""
        return self.steps % _OBSERVE_EVERY == 1

    def observe(self, sums: Tensor, rows: int) -> None:
        self.training_sums = running_mean(self.training_sums, sums, 2 * rows)

    @property
    def probe_rows(self) -> int:
        return round(self.rows * _PROBED_SHARE)

    def update(self, probed: Tensor) -> None:
        """Take the result of `probes.probe`. All ranks steer alike, by the sums over all their rows."""
        sums = torch.cat([self.training_sums.to(probed), probed, probed.new_tensor([self.rows, self.steps])])
        if distributed.is_available() and distributed.is_initialized():
            distributed.all_reduce(sums)
        training, held_out, (harm, rows, steps) = (sums := sums.cpu())[:4], sums[4:8], sums[8:].tolist()
        self.probes, self.steps, self.rows = self.probes + 1, 0, 0
        self.wait = max(PROBE_STEPS, round(_PROBE_ROWS * steps / rows))
        self.respond(training, held_out, harm)

    def respond(self, training: Tensor, held_out: Tensor, harm: float) -> None:
        """Steer by the sums over some training rows and some held-out ones, and that of the harm to those."""
        if not (training[0] and held_out[0] and (training.sum() + held_out.sum() + harm).isfinite()):
            return
        if self.of_logits:
            # Held-out labels still show as wrong when the training ones have been memorised.
            wrongness = (self.wrongness + float(_wrongness(training).maximum(_wrongness(held_out)))) / 2
            self.wrongness = wrongness if wrongness > 0.02 else 0.0
        earlier, self.held_out_loss = self.held_out_loss, float(held_out[1] / held_out[0])
        self.train_loss = float(training[1] / training[0])
        # The training loss is a mean over the steps since the earlier probe, and so lags.
        held_out_loss = self.held_out_loss if earlier is None else (earlier + self.held_out_loss) / 2
        scale = max(1 - self.train_loss if self.of_logits else abs(held_out_loss), 1e-12)
        self._steer(
            (held_out_loss - self.train_loss) / scale,
            harm / float(held_out[0]) / (1 if self.of_logits else scale),
        )

    def _steer(self, gap: float, harm: float) -> None:
        # What is memorised is not unlearnt, so the level rises fast and falls slowly.
        self.level = _clip(self.level + 2 * _clip(gap - _between(_GAP, self.level), -0.02, 0.1), 0, 1)
        excess = max(gap - _GAP[0], 0)
        # Harm grows as σ². An untrained model shows none, so σ rises only once there is a gap.
        free, per_gap = _HARM_TO_CLASSES if self.of_logits else _HARM_TO_VALUES
        allowed = free + per_gap * excess
        factor = _clip((allowed / max(harm, 1e-9)) ** 0.5, 0.7, 1.4 if excess else 1.0)
        self.sigma = _clip(self.sigma * factor, *SIGMAS)
