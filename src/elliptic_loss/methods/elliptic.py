"""Training on Brownian bridges, with or without importance weights, and its control with constant noise."""

from dataclasses import dataclass
from itertools import chain, cycle

import torch
from torch import Tensor

from elliptic_loss.bridge.drift import class_scales, lost_weight, running_mean, weighted_labels
from elliptic_loss.bridge.objective import bridge_integral
from elliptic_loss.bridge.partners import draw_partners
from elliptic_loss.bridge.paths import add_bridge_noise, add_noise, bridge_points, draw_times, straight_line
from elliptic_loss.bridge.weights import Tilt
from elliptic_loss.errors import setting
from elliptic_loss.methods.adjustment import attributes_of, class_log_priors, offsets_of
from elliptic_loss.methods.base import Batch, FirstStage, Hyperparameters, Method, Network, Problem, State
from elliptic_loss.methods.erm import balanced_draw

NO_BRIDGE: Hyperparameters = {"sigma": 0.0, "prob": 0.0}
# `training.tuning` sets these while the members train. They stay on the CPU, so no step waits for a GPU.
# Only the last candidate can be tuned.
TUNED_SETTINGS = ("sigma", "prob", "drift", "relabelling")
TUNED: Hyperparameters = NO_BRIDGE | {"drift": 0.0, "tuned": 1.0}
# (σ, the share of rows that are bridged). The mildest leaves half of them as they are.
TABLE_BRIDGES = ((0.2, 0.5), (0.6, 1.0), (1.5, 1.0), (3.0, 1.0))
_FEW_DIMENSIONS = 96
IMAGE_BRIDGES = ((0.5, 0.5), (2.0, 1.0))
DRIFTS = (0.3, 3.0)


@dataclass(frozen=True)
class Elliptic(Method):
    """Elliptic training (Hasan et al. 2025).

    By default a table's bridges tune themselves. Where they do not, `sigma` is chosen from a grid in which no
    bridge is a candidate.

    For the worst cell of a table, some candidates draw evenly from the cells and bridge across the groups.
    The others are "adjusted": they have their logits adjusted by group, and bridge within it.
    """

    name = "elliptic"
    balances_groups = seeks_groups = True

    sigma: float | None = None
    drift: float | None = None
    pairing: str | None = None
    weighting: str = "kl"
    steps: int = 1
    tunes: bool = True

    def objection(self, problem: Problem) -> str | None:
        if self.pairing == "group" and problem.groups is None:
            return f"{setting('pairing', 'group')} needs groups in training"
        return None

    def candidates(self, problem: Problem) -> list[Hyperparameters]:
        drift = {"drift": self.drift} if self.drift else {}
        if self.sigma is not None:
            return [{"sigma": self.sigma, "prob": 1.0} | drift]
        if self._is_tuned(problem):
            # The drift cannot tell wrong labels from uncertain ones, whose lesser classes it would give up.
            return [TUNED | {"tuned": 0.0}, TUNED] if problem.classes > 2 else [TUNED]
        grid = IMAGE_BRIDGES if problem.images else TABLE_BRIDGES
        # Noise averages out over many features, so it takes more of it to smooth as much.
        growth = max(problem.dimensions / _FEW_DIMENSIONS, 1) ** 0.25
        bridges = [{"sigma": round(growth * sigma, 1), "prob": prob} | drift for sigma, prob in grid]
        plain = NO_BRIDGE | dict.fromkeys(drift, 0.0)
        if problem.embedded and problem.classes and not problem.worst:
            # A batch holds few near rows, so bridges do not let those outvote a wrong label.
            unsmoothed = [each | {"neighbours": 0.0} for each in (plain, *bridges[1:])]
            return [*unsmoothed, bridges[-1] | {"neighbours": 0.5}]
        # Adjusted logits learn from few rows of each batch, which is too slow for the few steps of images.
        if (
            problem.worst
            and problem.classes
            and problem.groups is not None
            and not (self.pairing or problem.images)
        ):
            within, across = [plain, *bridges[::2]], bridges[1::2]
            return [c | {"adjusted": 1.0} for c in within] + [c | {"adjusted": 0.0} for c in across]
        return [plain, *bridges]

    def _is_tuned(self, problem: Problem) -> bool:
        """The tuner aims at the mean loss, and its noise is too faint for classes in many dimensions."""
        wide = problem.classes and (problem.embedded or problem.dimensions > _FEW_DIMENSIONS)
        at_defaults = self.tunes and self.steps == 1 and not (self.drift or self.pairing)
        return at_defaults and not (problem.images or problem.worst or wide)

    def start(self, problem: Problem, state: State, first_stage: FirstStage) -> State:
        if not problem.worst:
            return {}
        draw = balanced_draw(problem, state["draw"])
        if "adjusted" not in state or problem.groups is None:
            return {"draw": draw}
        adjusted = state["adjusted"][:, None]
        log_priors = adjusted[..., None] * class_log_priors(problem, state["draw"])
        return {"draw": torch.where(adjusted > 0, state["draw"], draw), "log_priors": log_priors}

    def loss(self, network: Network, batch: Batch, state: State) -> Tensor:
        if "tuned" in state:
            return self._tuned_loss(network, batch, state)
        tilt = Tilt(state["drift"], self.weighting, state["sigma"]) if "drift" in state else None
        partner = self.partners(batch, state)
        s = draw_times(partner, self.steps, state["prob"], tilt is not None and tilt.from_start, batch.copies)
        y = bridge_points(batch.y, partner, s, 0.0).flatten(0, 2)

        def forward(x: Tensor) -> tuple[Tensor, Tensor]:
            output = network(x.flatten(1, 2)).flatten(0, 1)
            if "log_priors" in state and batch.problem.groups is not None:
                offsets = offsets_of(batch.problem, batch.rows, state["log_priors"])
                output = output + straight_line(offsets, partner, s).flatten(0, 2)
            return output, y

        if (spreads := batch.problem.spreads) is None or self.weighting == "girsanov":
            x = self.points(batch.x, partner, s, state, batch.copies)
        else:
            x = self.points(batch.x / spreads, partner, s, state, batch.copies).mul_(spreads)
        return bridge_integral(batch.problem.loss, forward, x, s, tilt)

    def _tuned_loss(self, network: Network, batch: Batch, state: State) -> Tensor:
        """As in `EllipticLoss`, only classes are mixed, and the drift moves their targets."""
        sigma, prob, drift, relabelling = (float(state[name][-1]) for name in TUNED_SETTINGS)
        members = int(state["tuned"].sum())
        x, y = batch.x[-members:], batch.y[-members:]
        # A batch is in random order, so its first rows can be the bridged ones, and the others cost nothing.
        if (count := round(prob * x.shape[1])) > 1:
            s = draw_times(batch.rows[-members:, :count], copies=members)
            if batch.problem.classes:
                partner = draw_partners("distance", x[:, :count])
                for each in x[:, :count], y[:, :count]:
                    each.copy_(straight_line(each, partner, s)[:, 0])
            add_bridge_noise(x[:, None, :count], s, sigma, copies=members)
        output = network(batch.x)
        if drift:
            log_p, means = output[-members:].detach().log_softmax(-1), state["class_means"][-members:]
            weighted = weighted_labels(log_p, y, drift)
            lost = lost_weight(log_p, y, weighted, relabelling)
            means.copy_(running_mean(means, torch.stack([y.mean(1), weighted.mean(1)], 1), y.shape[1]))
            y.copy_(weighted.mul_(class_scales(means.movedim(1, 0))[:, None]).addcmul_(*lost))
        return batch.losses(output).mean(1)

    def partners(self, batch: Batch, state: State) -> Tensor:
        problem, copies = batch.problem, 1 if "adjusted" in state else batch.copies
        rows, x = (part[: len(part) // copies] for part in (batch.rows, batch.x))
        pairing, y = self.pairing or ("group" if problem.worst else "distance"), problem.y[rows]
        if problem.groups is None:
            return draw_partners("distance" if pairing == "group" else pairing, x, y).repeat(copies, 1)
        groups = problem.of_members(problem.groups, rows)
        if "adjusted" in state:
            # An offset holds only within its group, so such a bridge may end at any other row of that.
            adjusted = state["adjusted"][:, None] > 0
            y = torch.where(adjusted, attributes_of(problem, rows), y)
            groups = torch.where(adjusted, torch.arange(y.shape[1], device=y.device), groups)
        return draw_partners(pairing, x, y, groups).repeat(copies, 1)

    def points(self, x: Tensor, partner: Tensor, s: Tensor, state: State, copies: int = 1) -> Tensor:
        return bridge_points(x, partner, s, state["sigma"], copies)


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


@dataclass(frozen=True)
class NoisyMixup(Elliptic):
    """Mixup with elliptic's partners and times, and noise of the bridge's mean variance σ²/6 throughout."""

    name = "noisy-mixup"

    tunes: bool = False

    def points(self, x: Tensor, partner: Tensor, s: Tensor, state: State, copies: int = 1) -> Tensor:
        deviation = state["sigma"][:, None, None] / 6**0.5 * (s > 0)
        return add_noise(straight_line(x, partner, s), deviation, copies)
