"""The batch transform, a drop-in replacement for MixUp."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import torch
from torch import Tensor

from elliptic_loss.bridge.checks import per_row
from elliptic_loss.bridge.draws import (
    Bridges,
    BridgeSample,
    Dense,
    DrawOptions,
    RecentRows,
    column_mask,
    deviations,
    noisy_points,
)
from elliptic_loss.bridge.inputs import Inputs, is_continuous, map_rows, mixed, nearer_end, row_tensors
from elliptic_loss.bridge.partners import PAIRINGS, draw_partners
from elliptic_loss.bridge.paths import PerMember, draw_times
from elliptic_loss.bridge.settings import Check, ModuleWithSettings, optional
from elliptic_loss.bridge.targets import TARGETS, bridge_targets, checked_target, labels_a_sequence, one_hot
from elliptic_loss.errors import InputError, check_choice, check_count, check_number, check_type

# Batches of at most so many rows also find partners among recent ones.
MICRO_BATCH = 2
# The σ of a bridge that was given none, and has no criterion to tune it.
_UNTUNED_SIGMA = 0.5


def _check_pairing(name: str, value: Any) -> Any:
    return value if callable(value) else check_choice(name, value, PAIRINGS)


def _checked_exclude(name: str, value: Any) -> tuple[int | str, ...]:
    items = value.tolist() if hasattr(value, "tolist") else value
    items = list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]
    if not all(isinstance(item, Integral | str) and not isinstance(item, bool) for item in items):
        raise InputError(f"{name} must be column numbers or the keys of inputs, but is {value!r}.")
    return tuple(item if isinstance(item, str) else int(item) for item in items)


class BrownianBridge(ModuleWithSettings):
    """A batch transform that moves each row to a random point on a Brownian bridge to another row.

    X_s ~ N((1 − s)·xᵢ + s·xⱼ, σ²·s(1 − s)), and y_s likewise, with s uniform (Hasan et al. 2025).

    In `eval()` it mixes nothing, and returns the same form of labels.

    Args:
        sigma: The bridge's noise, in the units of x. If it is None, `EllipticLoss` chooses σ and the share
            of bridged rows. The bridge alone then takes half a standard deviation.
        num_classes: Needed to turn class indices into probabilities.
        target: `"class"`, `"multilabel"` or `"value"`. By default `num_classes` means classes, and
            float targets without it mean values.
        pairing: `"distance"` (probability ∝ 1 / distance), `"nearest"`, `"uniform"`, `"target"` (close
            in y), `"group"` (the same label in another group), or a function of (x, y) that returns
            each row's partner index.
        sigma_y: The noise on the targets.
        steps: Times per bridge. The result has steps × B rows, one step after another.
        label_smoothing: The share of each label that is spread over all classes.
        prob: The chance that a row is bridged at all.
        ignore_index: The class index that carries no mass.
        mixing: The chance that a bridge ends at another row. The others return to their start, and so
            add noise alone.
        relative: Whether σ and distances are in each coordinate's standard deviations over the batch.
        exclude: Numbers of columns (on the last axis), or keys of inputs, that take the nearer end's value.

    Examples:
        >>> bridge = BrownianBridge(sigma=0.5, num_classes=10)
        >>> x, y = bridge(torch.randn(32, 3, 8, 8), torch.randint(10, (32,)))
        >>> x.shape, y.shape
        (torch.Size([32, 3, 8, 8]), torch.Size([32, 10]))
    """

    checks: ClassVar[dict[str, Check]] = {
        "sigma": optional(check_number),
        "num_classes": optional(check_count),
        "target": optional(partial(check_choice, choices=TARGETS)),
        "pairing": _check_pairing,
        "sigma_y": check_number,
        "steps": check_count,
        "label_smoothing": partial(check_number, most=1),
        "prob": partial(check_number, most=1),
        "ignore_index": partial(check_count, least=-math.inf),
        "mixing": partial(check_number, most=1),
        "relative": partial(check_type, kind=bool),
        "exclude": _checked_exclude,
    }

    def __init__(
        self,
        sigma: float | None = None,
        num_classes: int | None = None,
        *,
        target: str | None = None,
        pairing: str | Callable[[Inputs, Tensor], Tensor] = "distance",
        sigma_y: float = 0.0,
        steps: int = 1,
        label_smoothing: float = 0.0,
        prob: float = 1.0,
        ignore_index: int = -100,
        mixing: float = 1.0,
        relative: bool = False,
        exclude: Iterable[int | str] = (),
    ) -> None:
        super().__init__()
        self.sigma, self.sigma_y, self.relative = sigma, sigma_y, relative
        self.num_classes, self.target, self.ignore_index = num_classes, target, ignore_index
        self.pairing, self.steps, self.prob, self.mixing = pairing, steps, prob, mixing
        self.label_smoothing, self.exclude = label_smoothing, exclude
        self.check_kind(target)
        self._recent = RecentRows()
        # Set while a criterion calls `forward`, whose signature belongs to subclasses and hooks.
        self._options: DrawOptions | None = None
        self._times: Tensor | None = None

    def forward(self, x: Inputs, y: Tensor, groups: Tensor | None = None) -> tuple[Inputs, Tensor]:
        """Draw a partner for each row, and `steps` points on the bridge to it.

        Args:
            x: Float inputs of shape (B, ...), or a dict or tuple of inputs. In those, integers come from
                the nearer end, and masks are united.
            y: Class indices, class probabilities, multi-label targets or values, of shape (B, ...).
            groups: Each row's group code, of shape (B,). Only `pairing="group"` reads it.

        Returns:
            The points, of shape (steps × B, ...), in the form, dtype and memory format of x.
            Their float targets. Class indices become probabilities, with the classes on axis 1.

        Examples:
            >>> bridge = BrownianBridge(sigma=0.5, num_classes=3, steps=2)
            >>> x, y = bridge(torch.randn(4, 5), torch.tensor([0, 1, 2, 0]))
            >>> x.shape, y.shape
            (torch.Size([8, 5]), torch.Size([8, 3]))
        """
        asked = self._options
        kind, y = self.read_batch(x, y, None if asked is None else asked.kind, defer=asked is not None)
        if not self.training:
            return x, self.dense(y)
        bridges = self.draw(x, y, groups, options := asked or DrawOptions(kind))
        if asked is not None:
            self._times = bridges.s
        return bridges.x, bridges.targets(options.dense or self.dense)

    def sample(self, x: Inputs, y: Tensor, groups: Tensor | None = None) -> BridgeSample:
        """Draw bridges within the batch, and keep their partners and times for other tensors of its rows.

        Args:
            x: The inputs, as for `forward`.
            y: The targets, as for `forward`.
            groups: Each row's group code, as for `forward`.

        Returns:
            The draw, with `x`, `y`, `partner`, `s` and `mix`. In `eval()`, every s is 0.

        Examples:
            >>> drawn = BrownianBridge(sigma=0.5).sample(torch.randn(8, 3), y := torch.randn(8))
            >>> torch.equal(drawn.mix(y), drawn.y)
            True
        """
        kind, y = self.read_batch(x, y)
        if not self.training:
            own, start = torch.arange(len(y), device=y.device), torch.zeros(len(y), device=y.device)
            return BridgeSample(x, self.dense(y), own, start, len(y))
        options = DrawOptions(kind)
        partner, s = ends = self.draw_ends(x, y, groups, options)
        bridges = self.draw(x, y, groups, replace(options, ends=ends))
        targets = bridges.targets(self.dense)
        return BridgeSample(bridges.x, targets, partner[0].repeat(self.steps), s.flatten(), len(y))

    @property
    def is_customised(self) -> bool:
        """Whether a subclass or a hook changes what calling this bridge does."""
        hooked = self._forward_hooks or self._forward_pre_hooks
        return bool(hooked) or type(self).forward is not BrownianBridge.forward

    def draw_by_calling(self, x: Inputs, y: Tensor, groups: Tensor | None, options: DrawOptions) -> Bridges:
        """Draw through `forward` and its hooks."""
        self._options, self._times = options, None
        try:
            points, targets = self(x, y) if groups is None else self(x, y, groups)
        finally:
            self._options = None
        # A subclass may draw its points in another way.
        unknown = torch.zeros(len(targets), device=y.device).view(1, -1, len(y))
        return Bridges(points, unknown if self._times is None else self._times, lambda dense: targets)

    def check_kind(self, kind: str | None) -> None:
        """Refuse a kind of target that is at odds with the other settings."""
        if kind is not None and self.target not in (None, kind):
            raise InputError(f"The loss takes {kind} targets, but the bridge has target={self.target!r}.")
        if kind == "value" and (self.num_classes or self.label_smoothing):
            raise InputError("num_classes and label_smoothing do not apply to value targets.")

    def read_batch(
        self, x: Inputs, y: Tensor, kind: str | None = None, defer: bool = False
    ) -> tuple[str, Tensor]:
        """Return the kind of target, and y as class indices or floats.

        With `defer`, integers that may be one-hot rows stay integers, for the model's output to settle.
        """
        if not isinstance(y, Tensor) or not (isinstance(x, Tensor | tuple | list) or hasattr(x, "items")):
            raise InputError(f"x and y must be tensors, but are {type(x).__name__} and {type(y).__name__}.")
        if y.ndim == 0 or len(y) == 0 or not (tensors := row_tensors(x, len(y))):
            found = tuple(x.shape) if isinstance(x, Tensor) else "no such tensor in x"
            raise InputError(
                f"x and y must have the same rows, at least one; found {found} and {tuple(y.shape)}."
            )
        kind = kind or self.target or ("class" if self.num_classes else None)
        if kind is None and not y.is_floating_point():
            if not defer or self.sigma is not None:
                way_out = 'Pass num_classes, or target="value" or "multilabel".'
                raise InputError(f"y is {y.dtype}, which is ambiguous. {way_out}")
            kind = "class"
        kind = kind or "value"
        self.check_kind(kind)
        # These pairings need one class per row, and need it before the model is called.
        by_class = self.pairing in ("target", "group")
        positions = (defer and not by_class) or labels_a_sequence(tensors[0][1], y, self.num_classes)
        return kind, checked_target(y, kind, self.num_classes, positions)

    def dense(self, y: Tensor, classes: int | None = None) -> Tensor:
        """Turn class indices into probabilities."""
        if y.is_floating_point():
            return y
        if (classes := self.num_classes or classes) is None or classes < 2:
            raise InputError(f"Class indices need num_classes of at least 2, but it is {classes}.")
        return one_hot(y, classes, self.ignore_index)

    def draw(self, x: Inputs, y: Tensor, groups: Tensor | None, options: DrawOptions) -> Bridges:
        """Draw the partners, the times and the points of a batch that `read_batch` has checked."""
        size, inputs = len(y), row_tensors(x, len(y))
        self._check_inputs(inputs)
        if size <= MICRO_BATCH and options.ends is None and not callable(self.pairing):
            batch = [tensor for _, tensor in inputs] + [y, self._groups(groups, y), options.weight]
            pool = iter(self._recent.after([part for part in batch if part is not None], options.at_layer))
            inputs, y = [(name, next(pool)) for name, _ in inputs], next(pool)
            groups, weight = (None if part is None else next(pool) for part in batch[-2:])
            partner = self._partners(inputs, y, groups, replace(options, weight=weight))
            partner, s = self._with_times(partner[:, :size], options)
        else:
            self._recent.tensors = []
            partner, s = options.ends or self.draw_ends(x, y, groups, options)
        sigma = self._strength(options)[0]
        points = iter([self._points(name, tensor, partner, s, sigma) for name, tensor in inputs])
        return Bridges(
            map_rows(lambda *_: next(points), x, size), s, self._targets(y, options.kind, partner, s)
        )

    def stay(self, x: Inputs, y: Tensor, kind: str) -> Bridges:
        """Leave every row where it is, but smooth its label."""
        own, s = torch.arange(len(y), device=y.device)[None], torch.zeros(1, 1, len(y), device=y.device)
        return Bridges(
            x, s, self._targets(y, kind, own, s) if self.label_smoothing else lambda dense: dense(y)
        )

    def draw_ends(
        self, x: Inputs, y: Tensor, groups: Tensor | None, options: DrawOptions
    ) -> tuple[Tensor, Tensor]:
        """Draw partners (1, B) within the batch, and times (1, steps, B)."""
        if callable(self.pairing):
            return self._with_times(_checked_partners(self.pairing(x, y), y), options)
        return self._with_times(
            self._partners(row_tensors(x, len(y)), y, self._groups(groups, y), options), options
        )

    def moves(self, name: str, tensor: Tensor) -> bool:
        """Tell whether an input is one that the bridge interpolates."""
        return is_continuous(name, tensor) and name not in self.exclude

    def _check_inputs(self, inputs: list[tuple[str, Tensor]]) -> None:
        if not any(self.moves(*named) for named in inputs):
            raise InputError(
                f"x is {inputs[0][1].dtype}, and a bridge runs between real numbers. Convert images with "
                "x.float(); for token ids, bridge after the embedding, as EllipticLoss does with at=."
            )
        if unknown := [key for key in self.exclude if isinstance(key, str) and key not in dict(inputs)]:
            raise InputError(f"exclude names {unknown[0]!r}, but no input has that key.")
        if self.columns and sum(self.moves(*named) for named in inputs) > 1:
            raise InputError(
                "exclude has column numbers, but several inputs are floats. Give the codes a key."
            )

    @property
    def columns(self) -> list[int]:
        return [column for column in self.exclude if isinstance(column, int)]

    def _groups(self, groups: Tensor | None, y: Tensor) -> Tensor | None:
        return per_row("groups", groups, y)[0] if self.pairing == "group" else None

    def _strength(self, options: DrawOptions) -> tuple[PerMember, PerMember, PerMember]:
        own = _UNTUNED_SIGMA if self.sigma is None else self.sigma
        sigma, prob, mixing = options.strength or (own, 1.0, 1.0)
        return sigma, prob * self.prob, mixing * self.mixing

    def _unit(self, tensor: Tensor) -> Tensor | None:
        return deviations(tensor) if self.relative or self.sigma is None else None

    def _partners(
        self, inputs: list[tuple[str, Tensor]], y: Tensor, groups: Tensor | None, options: DrawOptions
    ) -> Tensor:
        assert isinstance(self.pairing, str)
        if self.pairing == "uniform" and options.weight is None:
            ahead = torch.randint(1, max(len(y), 2), (1, len(y)), device=y.device)
            return ahead.add_(torch.arange(len(y), device=y.device)).remainder_(len(y))
        coordinates = []
        for name, tensor in inputs:
            if self.moves(name, tensor) and self.pairing != "uniform":
                unit = self._unit(tensor)
                scaled = tensor.detach() if unit is None else tensor.detach() / unit.clamp_min(1e-30)
                scaled = scaled * ~column_mask(tensor, self.columns) if self.columns else scaled
                channels_last = scaled.ndim > 3 and scaled.movedim(1, -1).is_contiguous()
                coordinates.append((scaled.movedim(1, -1) if channels_last else scaled).reshape(len(y), -1))
        # With no coordinates all rows are equally far, and the draw is uniform.
        coordinates = coordinates or [torch.zeros(len(y), 1, device=y.device)]
        rows = coordinates[0] if len(coordinates) == 1 else torch.cat(coordinates, 1)
        key = _pairing_key(y, options.kind) if self.pairing in ("target", "group") else None
        codes, weight = (None if part is None else part[None] for part in (groups, options.weight))
        return draw_partners(self.pairing, rows[None], key, codes, weight)

    def _with_times(self, partner: Tensor, options: DrawOptions) -> tuple[Tensor, Tensor]:
        _, prob, mixing = self._strength(options)
        if isinstance(mixing, Tensor) or mixing < 1:
            own = torch.arange(partner.shape[1], device=partner.device)
            partner = torch.where(torch.rand(partner.shape, device=partner.device) < mixing, partner, own)
        s = draw_times(partner, self.steps, prob, options.from_start)
        return partner, s / 2 if options.at_layer else s

    def _points(self, name: str, tensor: Tensor, partner: Tensor, s: Tensor, sigma: PerMember) -> Tensor:
        if self.moves(name, tensor):
            excluded = column_mask(tensor, self.columns) if self.columns else None
            return noisy_points(tensor, partner, s, sigma, self._unit(tensor), excluded)
        if name in self.exclude:
            return nearer_end(tensor[None], partner, s).flatten(0, 2)
        return mixed(name, tensor[None], partner, s).flatten(0, 2)

    def _targets(self, y: Tensor, kind: str, partner: Tensor, s: Tensor) -> Callable[[Dense], Tensor]:
        def targets(dense: Dense) -> Tensor:
            moved = bridge_targets(dense(y)[None], kind, partner, s, self.sigma_y, self.label_smoothing)
            return moved.flatten(0, 2)

        return targets

    def extra_repr(self) -> str:
        return f"sigma={self.sigma}, pairing={self.pairing!r}, steps={self.steps}"


def _checked_partners(partner: Tensor, y: Tensor) -> Tensor:
    partner = per_row("The result of pairing", partner, y)
    if partner.is_floating_point() or partner.dtype == torch.bool:
        raise InputError(f"pairing must return row indices, but returned {partner.dtype}.")
    return partner.long()


def _pairing_key(y: Tensor, kind: str) -> Tensor:
    if kind != "class":
        return y[None]
    labels = y.argmax(1) if y.is_floating_point() else y
    if labels.ndim > 1:
        raise InputError('pairing="target" and "group" need one class per row, not one per position.')
    return labels[None]
