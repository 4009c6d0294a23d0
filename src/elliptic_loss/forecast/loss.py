"""The loss to expect on new rows, from summaries of out-of-fold losses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from elliptic_loss.data.sampling import at_most
from elliptic_loss.errors import InputError
from elliptic_loss.forecast.blends import FAR_GROWTH, GROWTH, Evidence, blend_for
from elliptic_loss.forecast.clusters import (
    MIN_ROWS,
    Clusters,
    HeldOutLandscape,
    Points,
    hold_out,
    identities,
    regions,
)
from elliptic_loss.landscape.checks import finite

_CLUSTERS = ("cluster_features", "cluster_predictions", "cluster_values")
_SIGNED = ("cluster_features", "cluster_predictions", "offset", "theta")
_MAX_ROWS, _MAX_NUMBERS = 30_000, 16_000_000  # Larger data are sampled: the clusters are few anyway.
_PREDICTION_SHARE = 0.5  # The predictions' spread in the landscape's space, as a share of the features'.
_INSIDE = 0.99


class Scales(NamedTuple):
    """The units of a forecast's predictions, losses and distances."""

    offset: np.ndarray  # Predictions are standardised as t = (y − offset)·gain,
    gain: np.ndarray
    weight: float  # and lie at weight·t in the landscape's space.
    unit: float  # Of loss.
    typical: float = 1.0  # The distance of the median held-out row.
    reach: float = 1.0  # The multiple of that beyond which a row is outside.


def pack(
    classification: bool, clusters: Clusters, scales: Scales, theta: np.ndarray
) -> dict[str, np.ndarray]:
    """Return contiguous copies, none with fewer than one axis."""
    state = dict(zip(_CLUSTERS, (clusters.x, clusters.p, clusters.values), strict=True)) | scales._asdict()
    state |= {"classification": np.array(int(classification)), "theta": theta}
    return {name: np.array(value, ndmin=1, order="C") for name, value in state.items()}


def unpack(arrays: Mapping[str, np.ndarray]) -> tuple[bool, Clusters, Scales, np.ndarray]:
    """Undo `pack`. Arrays that it could not have made raise a ValueError, and absent ones a KeyError."""
    (count, width), (_, k) = arrays["cluster_features"].shape, arrays["cluster_predictions"].shape
    classification = bool(finite("classification", arrays["classification"]).any())
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(("classification", *Scales._fields), (1,))
    shapes |= zip(_CLUSTERS, [(count, width), (count, k), (count, 1 + classification)], strict=True)
    shapes |= {"offset": (k,), "gain": (k,), "theta": blend_for(classification).plain(k).shape}
    for name, shape in shapes.items():
        values = finite(name, arrays[name])
        if values.shape != shape or not values.size or (name not in _SIGNED and values.min() < 0):
            raise InputError(f"{name} is not that of a loss forecast.")
    scales = Scales(arrays["offset"], arrays["gain"], *(arrays[name].item() for name in Scales._fields[2:]))
    return classification, Clusters(*(arrays[name] for name in _CLUSTERS)), scales, arrays["theta"]


class Forecast(NamedTuple):
    """For each row: the expected loss, the distance from the training data, and whether it is unusually far.

    A typical held-out row has distance 1. A row is `outside` if it is farther than 99% of the held-out rows.
    """

    loss: np.ndarray
    distance: np.ndarray
    outside: np.ndarray


class FittedForecast(NamedTuple):
    """A `forecast`, and the `expected` loss of some of its own `rows`, each read without that row or unit."""

    forecast: "LossForecast"
    rows: np.ndarray
    expected: np.ndarray


@dataclass(frozen=True)
class LossForecast:
    """The squared error, or the chance of a wrong class, to expect on rows whose labels are unknown.

    It blends the graph landscape of out-of-fold losses with the distance from the training data and with the
    prediction itself; `blends` has the formulas. It keeps means over ten or more rows, and never a row.

    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(-1, 1, (500, 2))
    >>> errors = rng.normal(size=500) * np.where(x[:, 1] > 0, 1.0, 0.1)
    >>> forecast = LossForecast.fit(x, x[:, :1], errors**2, classification=False, seed=0).forecast
    >>> new = np.array([[0.0, -0.7], [0.0, 0.7], [9.0, 9.0]])
    >>> loss, distance, outside = forecast.predict(new, new[:, :1])
    >>> bool(loss[1] > 10 * loss[0]), outside
    (True, array([False, False,  True]))
    """

    classification: bool
    clusters: Clusters
    scales: Scales
    theta: np.ndarray

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        predictions: np.ndarray,
        losses: np.ndarray,
        *,
        classification: bool,
        chosen: np.ndarray | None = None,
        units: np.ndarray | None = None,
        novelty: np.ndarray | None = None,
        seed: int = 0,
    ) -> FittedForecast:
        """Learn from rows that the model was not trained on.

        Args:
            features: (N, d), standardised.
            predictions: (N, K) class probabilities, or values.
            losses: (N,) 0/1 errors, or squared errors.
            classification: Which of the two.
            chosen: (N,) indices of the predicted classes, if they are not the most probable ones.
            units: (N,) codes of groups to hold out whole, so that the forecast is for new groups.
            novelty: (N,) further distances from the training data, at right angles to the features.
            seed: Of the folds and the clusters.
        """
        x, y, q = _read(features, predictions, chosen, classification)
        losses, units = np.asarray(losses, np.float64), np.zeros(len(x)) if units is None else units
        novelty = np.zeros(len(x)) if novelty is None else novelty
        unit = 1.0 if classification else float(losses.mean())
        losses = losses / (unit or 1)

        rng, sample = np.random.default_rng(seed), np.arange(len(x))
        if len(x) > (most := _most_rows(x, y)):
            sample = np.sort(rng.choice(len(x), most, replace=False))
            x, y, q, losses, units, novelty = (part[sample] for part in (x, y, q, losses, units, novelty))
        identity = identities(x)
        scales = _scales(x, y, classification, unit, private=identity.max() + 1 < MIN_ROWS)
        blend = blend_for(classification)
        p, own = _coordinates(y, q, scales, classification)
        rows = Points(x, p, blend.carried(losses, own), identity, novelty)

        by_units = bool((units != units[0]).any())
        held = hold_out(rows, units if by_units else identity, rng, alike=not by_units)
        typical = float(np.median(held.distance) or held.distance.mean() or 1)
        reach = float(np.quantile(held.distance, _INSIDE, method="higher")) / typical

        def evidence(held: HeldOutLandscape) -> Evidence:
            return Evidence(held.u, held.distance / typical, own[held.rows])

        def weights(held: HeldOutLandscape) -> np.ndarray:
            return blend.fit(evidence(held), losses[held.rows])

        theta = weights(held)
        if not by_units:
            # Single rows show how the loss grows close to the data; whole regions, whether faster beyond.
            growth = weights(hold_out(rows, regions(rows, rng), rng))[GROWTH]
            theta[FAR_GROWTH] = max(0, growth - theta[GROWTH])
        scales = scales._replace(typical=typical, reach=reach)
        forecast = cls(bool(classification), rows.clusters(rng), scales, theta)
        expected = unit * blend.expected(evidence(held)._replace(reach=reach), theta)
        return FittedForecast(forecast, sample[held.rows], expected)

    def predict(
        self,
        features: np.ndarray,
        predictions: np.ndarray,
        chosen: np.ndarray | None = None,
        distance: np.ndarray | None = None,
    ) -> Forecast:
        """Forecast each row on its own, from arguments as in `fit`, and its `distance` if it has novelty."""
        x, y, q = _read(features, predictions, chosen, self.classification)
        if distance is None:
            distance = self.distance(x, np.zeros(len(x)))
        p, own = _coordinates(y, q, self.scales, self.classification)
        evidence = Evidence(self.clusters.landscape(x, p), distance, own, self.scales.reach)
        loss = self.scales.unit * blend_for(self.classification).expected(evidence, self.theta)
        return Forecast(loss, distance, distance > self.scales.reach)

    def distance(self, features: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        """Return each row's distance from the training data, where a typical held-out row is at 1."""
        nearest = self.clusters.distance(features.astype(np.float32, copy=False))
        return np.hypot(nearest, novelty) / self.scales.typical

    def knowing_only(
        self, features: np.ndarray, predictions: np.ndarray, losses: np.ndarray, chosen: np.ndarray | None
    ) -> Self:
        """Return the forecast with the same weights and units, but a landscape of just these rows."""
        rows = at_most(np.arange(len(features)), _most_rows(features, predictions))
        x, y, q = (part[rows] for part in _read(features, predictions, chosen, self.classification))
        p, own = _coordinates(y, q, self.scales, self.classification)
        carried = blend_for(self.classification).carried(losses[rows] / (self.scales.unit or 1), own)
        return replace(self, clusters=Clusters.of(x, p, carried, identities(x), np.random.default_rng(0)))

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the whole state, as numeric arrays."""
        return pack(self.classification, self.clusters, self.scales, self.theta)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Rebuild a forecast from `arrays()`, after checking them."""
        return cls(*unpack(arrays))


def _most_rows(features: np.ndarray, predictions: np.ndarray) -> int:
    return min(_MAX_ROWS, _MAX_NUMBERS // (features.shape[1] + predictions.shape[1]))


def _read(
    features: np.ndarray, outputs: np.ndarray, chosen: np.ndarray | None, classification: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the features, the predictions, and q = 1 − p(chosen class), which is 0 for values."""
    if isinstance(outputs, np.ndarray):  # An export traces this with arrays that hold no values yet.
        finite("The predictions", outputs)
    x, y = features.astype(np.float32, copy=False), outputs.astype(np.float64, copy=False)
    if not classification:
        return x, y, np.zeros_like(y[:, 0])
    own = y.max(1) if chosen is None else np.take_along_axis(y, chosen[:, None], 1)[:, 0]
    return x, y, (1 - own).clip(0, 1)


def _scales(x: np.ndarray, y: np.ndarray, classification: bool, unit: float, private: bool) -> Scales:
    k = y.shape[1]
    if private:  # The mean and spread of two predictions are those predictions.
        return Scales(np.zeros(k), np.zeros(k), 0.0, unit)
    spread = np.full(k, np.sqrt(y.var(0).mean())) if classification else y.std(0)
    gain = np.divide(1, spread, out=np.zeros(k), where=spread > 1e-12 * np.abs(y).max(0))
    weight = _PREDICTION_SHARE * float(np.sqrt(x.var(0, dtype=np.float64).sum() / k))
    return Scales(y.mean(0), gain, weight, unit)


def _coordinates(
    y: np.ndarray, q: np.ndarray, scales: Scales, classification: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the predictions' place in the landscape's space, and what the blend reads of them."""
    t = ((y - scales.offset) * scales.gain).clip(-1e3, 1e3)
    return (scales.weight * t).astype(np.float32), q[:, None] if classification else t
