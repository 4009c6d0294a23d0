"""The criterion for a PyTorch loop."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from elliptic_loss.bridge.checks import check_values, per_row
from elliptic_loss.bridge.draws import Bridges, Dense, DrawOptions
from elliptic_loss.bridge.drift import LabelDrift, as_two_classes, class_rows, log_probabilities
from elliptic_loss.bridge.held_out import HeldOutRows
from elliptic_loss.bridge.inputs import Inputs, call, call_on_copies, first_tensor, logits_of, row_tensors
from elliptic_loss.bridge.losses import NAMED_LOSSES, PerRow, class_weighted
from elliptic_loss.bridge.models import (
    Model,
    evaluating,
    is_pretrained,
    is_training,
    module_of,
    never_compiled,
    unwrapped,
)
from elliptic_loss.bridge.objective import mean_over_points, point_losses
from elliptic_loss.bridge.passes import bridged_pass
from elliptic_loss.bridge.paths import is_zero
from elliptic_loss.bridge.probes import label_sums, loss_sums, probe
from elliptic_loss.bridge.scoring import dense_for, loss_of, with_targets
from elliptic_loss.bridge.settings import Check, ModuleWithSettings, optional
from elliptic_loss.bridge.transform import BrownianBridge
from elliptic_loss.bridge.tuning import PLAIN, Strength, Tuner
from elliptic_loss.bridge.weights import WEIGHTINGS, Tilt
from elliptic_loss.errors import InputError, TrainingWarning, check_choice, check_number, check_type

# A point this near the start of its bridge counts as the row itself.
_AT_THE_ROW = 0.05
_NOTHING_TO_TUNE = (
    "No bridge is safe for every such loss, so this is the plain loss. Give held_out= to tune one, or a "
    "BrownianBridge with a sigma."
)


class EllipticLoss(ModuleWithSettings):
    """The mean loss of a model along Brownian bridges between the rows of a batch.

    L = E ∫₀¹ w(s)·ℓ(f(X_s), y_s) ds (Hasan et al. 2025)

    Whatever is not given is tuned: σ and the share of bridged rows, and for classes a drift away from high
    loss. A pretrained network gets that drift alone, unless `at` or a σ is given.

    The model is called once a step. Without gradients, or if it, the bridge or this criterion is in `eval()`,
    the result is the plain loss on the rows as they are.

    Args:
        loss: `"cross_entropy"`, `"bce"` (both on logits), `"mse"`, `nn.NLLLoss(reduction="none")`, or a
            function of (output, float targets) that returns one value per row.
        bridge: The bridges to draw. One with a `sigma` is drawn as it is.
        drift: ξ, how strongly the weights w lean towards high loss, or below 0 away from it. At 0 all weights
            are equal. By default it is tuned, except beside a bridge with a `sigma` and no `held_out`.
        held_out: Rows to tune on, as a `DataLoader` or a pair (x, y). They are never trained on, and their
            labels may be as wrong as the others.
        at: The name of a submodule whose output is bridged in place of the inputs, or `""` for the inputs.
        weighting: For a `drift` that is given, `"kl"` for w = exp(ξ·KL(y_s ‖ f(X_s))), which costs nothing
            extra, or `"girsanov"` for the paper's density, which needs ∇ℓ and several `steps`.
        weight: A weight for each class of `"cross_entropy"` or each label of `"bce"`, as in torch's losses.

    Examples:
        >>> model, x, y = nn.Linear(4, 3), torch.randn(24, 4), torch.randint(3, (24,))
        >>> criterion = EllipticLoss("cross_entropy", held_out=(x[16:], y[16:]))
        >>> criterion(model, x[:16], y[:16]).backward()
        >>> model.weight.grad.shape
        torch.Size([3, 4])
    """

    weight: Tensor | None
    checks: ClassVar[dict[str, Check]] = {
        "drift": optional(partial(check_number, signed=True)),
        "weighting": partial(check_choice, choices=WEIGHTINGS),
        "at": optional(partial(check_type, kind=str)),
    }

    def __init__(
        self,
        loss: str | PerRow,
        bridge: BrownianBridge | None = None,
        drift: float | None = None,
        *,
        held_out: Any = None,
        at: str | None = None,
        weighting: str = "kl",
        weight: Tensor | Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        # In many dimensions, partners drawn by distance are almost uniform, and cost more.
        bridge = BrownianBridge(pairing="uniform") if bridge is None else bridge
        self.bridge = check_type("bridge", bridge, BrownianBridge)
        self.loss = loss_of(loss, self.bridge.ignore_index)
        # Registered, so that a loss module's own buffers follow .to(device).
        self.loss_module = loss if isinstance(loss, nn.Module) else None
        self.drift, self.weighting, self.at, self.held_out = drift, weighting, at, held_out
        self.bridge.check_kind(self.loss.target)
        self.register_buffer("weight", None if weight is None else _checked_weight(weight, loss))
        self.tuner, self.label_drift = Tuner(self.loss.target == "class"), LabelDrift()
        self._no_logits: Tensor | None = None

    @property
    def held_out(self) -> Any:
        return self._held_out and self._held_out.data

    @held_out.setter
    def held_out(self, data: Any) -> None:
        self._held_out = None if data is None else HeldOutRows(data)

    @property
    def stats(self) -> dict[str, float]:
        """What the criterion does now, to log: `sigma`, `prob`, `mixing` and `drift`.

        After a probe it also has `train_loss` and `held_out_loss`, which for classes are 1 − p(label).
        With no held-out rows, reading it waits for a GPU.
        """
        strength = self._strength()
        found = {
            "sigma": strength.sigma,
            "prob": strength.prob * self.bridge.prob,
            "mixing": strength.mixing * self.bridge.mixing,
            "drift": strength.drift,
            "train_loss": self.tuner.train_loss,
            "held_out_loss": self.tuner.held_out_loss,
        }
        return {name: float(value) for name, value in found.items() if value is not None}

    def forward(
        self,
        model: Model,
        x: Inputs,
        y: Tensor,
        groups: Tensor | None = None,
        sample_weight: Tensor | None = None,
    ) -> Tensor:
        """Draw the bridges of a batch, call the model on their points, and return its mean loss.

        Args:
            model: A module or function that returns logits or values, or an output with `logits`.
            x: Inputs of shape (B, ...). A dict is passed as `model(**x)`, and a tuple as `model(*x)`.
            y: Class indices, class probabilities, multi-label targets or values, of shape (B, ...).
            groups: Each row's group code, of shape (B,). Only `pairing="group"` reads it.
            sample_weight: Weights of shape (B,). A row of weight w counts as w copies of itself.

        Returns:
            The loss, as a scalar tensor.

        Examples:
            >>> criterion = EllipticLoss("mse", BrownianBridge(sigma=0.5)).eval()
            >>> x, y = torch.tensor([[1.0], [3.0]]), torch.zeros(2)
            >>> criterion(nn.Identity(), x, y, sample_weight=torch.tensor([3.0, 1.0]))
            tensor(3.)
        """
        bridge, loss = self.bridge, self.loss
        if self.weight is not None and isinstance(y, Tensor):
            loss = class_weighted(loss, self.weight, not y.is_floating_point())
        kind, y = bridge.read_batch(x, y, self.loss.target, defer=True)
        weight = tilt = drifted = None
        if sample_weight is not None:
            weight = per_row("sample_weight", sample_weight, y).float()
            check_values((weight >= 0) & (weight < torch.inf), "sample_weight must be finite and at least 0.")
        if self.training and bridge.training and torch.is_grad_enabled() and is_training(model):
            strength = self._tuned(model, x, y)
            if self.drift:
                tilt = Tilt(self.drift, self.weighting, bridge.sigma or 0.0, bridge.sigma_y)
            from_start = tilt is not None and tilt.from_start
            options = DrawOptions(kind, None if weight is None else weight[0], from_start)
            output, bridges = self._bridged(model, x, y, groups, options, strength)
            scored, points, s = with_targets(loss, bridge, output, y, kind, bridges), bridges.x, bridges.s
            if self._tunes and self.tuner.of_logits and kind == "multilabel":
                scored, loss = as_two_classes(*scored), NAMED_LOSSES["cross_entropy"]
            drifted = self._observed(*scored, s, strength) if self._tunes else None
        else:
            scored = with_targets(loss, bridge, call(model, x), y, kind)
            points = s = torch.zeros(1, 1, len(y), device=y.device)
        return mean_over_points(loss, *scored, points, s, tilt, weight, kind == "class", drifted)[0]

    @property
    def _tunes(self) -> bool:
        return self.bridge.sigma is None or self._held_out is not None

    @property
    def _bridging(self) -> bool:
        # At its inputs, noise and mixing harm a pretrained network, so they have to be asked for.
        return self.at is not None or self.bridge.sigma is not None or not self.tuner.spares_inputs

    def _strength(self) -> Strength:
        """Return what the tuner asks for, with each setting that the user gave in place of the tuned one."""
        if self._held_out is not None:
            strength = self.tuner.strength(self._bridging)
        else:
            strength = self.tuner.unprobed_strength(self._bridging) if self._tunes else PLAIN
        if self.bridge.sigma is not None:
            strength = strength._replace(sigma=self.bridge.sigma, prob=1.0, mixing=1.0)
        elif not self.bridge.prob:
            strength = strength._replace(sigma=0.0, prob=0.0)
        return strength if self.drift is None else strength._replace(drift=self.drift, relabelling=0.0)

    def _tuned(self, model: Model, x: Inputs, y: Tensor) -> Strength:
        """Return the strength of this step, after a probe if one is due."""
        if not self._tunes:
            return PLAIN
        if self.tuner.spares_inputs is None:
            has_floats = any(self.bridge.moves(*named) for named in row_tensors(x, len(y)))
            binary = self.loss.target == "multilabel" and y.numel() == len(y) and self.weight is None
            self.tuner.start(
                binary or self.loss.target == "class", self._is_pretrained(model, x, y), has_floats
            )
            if not (self.tuner.of_logits or self._held_out or self.drift or torch.compiler.is_compiling()):
                warnings.warn(_NOTHING_TO_TUNE, TrainingWarning, stacklevel=2)
        if self._held_out is not None:
            return self._after_probe(model, y, torch.compiler.is_compiling())
        self.tuner.follow(y.device)
        if not torch.compiler.is_compiling():
            self.tuner.count(len(y))
        return self._strength()

    @never_compiled
    def _after_probe(self, model: Model, y: Tensor, as_tensors: bool) -> Strength:
        assert self._held_out is not None
        tuner = self.tuner
        sigma = tuner.sigma if self._bridging and self.bridge.sigma is None else 0.0
        measure = partial(probe, model, self.loss, self.bridge, self.at, sigma, tuner.of_logits, y.device)
        if self._held_out.read(len(y)):
            # Rows that do not suit the model are refused now, and not at the first probe.
            measure(self._held_out.turn(0, 0)[:1])
        if tuner.steps >= tuner.wait:
            tuner.update(measure(self._held_out.turn(tuner.probes, tuner.probe_rows)))
        tuner.count(len(y))
        if not as_tensors:
            return self._strength()
        # A compiled graph would be made anew for each value of a float.
        return Strength(
            *(each and torch.full((1,), float(each), device=y.device) for each in self._strength())
        )

    def _is_pretrained(self, model: Model, x: Inputs, y: Tensor) -> bool:
        with evaluating(model, y.device) as modules:
            if module_of(model) is None:
                call_on_copies(model, x)
            return is_pretrained(modules)

    # What torch.compiler.assume_constant_result does, without importing the compiler.
    _is_pretrained._dynamo_marked_constant = True  # type: ignore[attr-defined]  # noqa: SLF001

    def _bridged(
        self,
        model: Model,
        x: Inputs,
        y: Tensor,
        groups: Tensor | None,
        options: DrawOptions,
        strength: Strength,
    ) -> tuple[Any, Bridges]:
        bridge = self.bridge
        if options.from_start and (bridge.sigma is None or bridge.relative or bridge.exclude):
            raise InputError(
                'weighting="girsanov" needs a bridge with a sigma in the units of x, and no exclude.'
            )
        if bridge.sigma is None:
            if is_zero(strength.prob):
                return call(model, x), bridge.stay(x, y, options.kind)
            options = replace(options, strength=(strength.sigma, strength.prob, strength.mixing))
        if bridge.is_customised:
            options = replace(options, dense=self._dense_in_advance(model, x, y, options.kind))
        return bridged_pass(model, self.at, bridge, x, y, groups, options)

    def _dense_in_advance(self, model: Model, x: Inputs, y: Tensor, kind: str) -> Dense:
        """A bridge's `forward` gives targets before the model runs, so the classes take a first pass."""
        if y.is_floating_point() or (self.bridge.num_classes and y.ndim != 2):
            return self.bridge.dense
        if self._no_logits is None:
            with evaluating(model, y.device):
                self._no_logits = first_tensor(logits_of(call_on_copies(unwrapped(model), x), y))[:0].clone()
        return dense_for(self.bridge, self._no_logits, kind)

    def _observed(self, output: Any, targets: Tensor, s: Tensor, strength: Strength) -> Tensor | None:
        """Show the tuner how the model does at the rows themselves, and return any drifted targets."""
        observes = torch.compiler.is_compiling() or self.tuner.observes
        if not self.tuner.of_logits:
            if observes and self._held_out is not None:
                with torch.no_grad():
                    losses = point_losses(self.loss, output, targets, s.numel(), False).float()
                self.tuner.observe(loss_sums(losses, s.flatten() < _AT_THE_ROW), s.shape[2])
            return None
        drifts = self.drift is None and not is_zero(strength.drift)
        if output.shape != targets.shape or not (observes or drifts):
            return None
        log_p, y = log_probabilities(output), class_rows(targets.detach())
        if observes:
            at_the_row = (s.view(-1, 1) < _AT_THE_ROW).repeat_interleave(len(y) // s.numel(), 0)
            self.tuner.observe(label_sums(log_p, y, at_the_row), s.shape[2])
        if not drifts:
            return None
        drifted = self.label_drift(log_p, y, strength.drift, strength.relabelling, observes)
        return drifted if targets.ndim == 2 else drifted.view(targets.movedim(1, -1).shape).movedim(-1, 1)


def _checked_weight(weight: Tensor | Sequence[float], loss: str | PerRow) -> Tensor:
    if loss not in ("cross_entropy", "bce"):
        raise InputError(
            'weight is for the classes of "cross_entropy" and "bce". Give a loss of your own its weights '
            "itself, and weight rows by sample_weight."
        )
    rule = "weight must hold one finite number of at least 0 for each class."
    try:
        values = torch.as_tensor(weight, dtype=torch.float32).detach().clone()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(rule) from error
    if values.ndim != 1 or not ((values >= 0) & values.isfinite()).all():
        raise InputError(rule)
    return values
