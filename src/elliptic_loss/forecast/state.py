"""A loss forecast as the plain arrays of a model file."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from elliptic_loss.errors import InputError
from elliptic_loss.forecast.blends import ChanceOfError, SquaredError
from elliptic_loss.forecast.clusters import Clusters
from elliptic_loss.landscape.checks import finite, matrix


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
    state = {
        "classification": int(classification),
        "cluster_features": clusters.x,
        "cluster_predictions": clusters.p,
        "cluster_values": clusters.values,
        "theta": theta,
        **scales._asdict(),
    }
    return {name: np.array(value, ndmin=1, order="C") for name, value in state.items()}


def unpack(arrays: Mapping[str, np.ndarray]) -> tuple[bool, Clusters, Scales, np.ndarray]:
    """Undo `pack`, and refuse whatever it could not have made."""
    try:
        return _unpack(arrays)
    except KeyError as error:
        raise InputError(f"The saved loss forecast is damaged: {error} is missing.") from error
    except InputError as error:
        raise InputError(f"The saved loss forecast is damaged: {error}") from error


def _unpack(arrays: Mapping[str, np.ndarray]) -> tuple[bool, Clusters, Scales, np.ndarray]:
    def read(name: str, *shape: int, low: float = -np.inf, high: float = np.inf) -> np.ndarray:
        array = finite(name, arrays[name])
        if array.shape != shape:
            raise InputError(f"{name} must have shape {shape}, found {array.shape}.")
        if ((array < low) | (array > high)).any():
            raise InputError(f"{name} must be from {low:g} to {high:g}.")
        return array.copy()

    def number(name: str, low: float = 0, high: float = np.inf) -> float:
        return read(name, 1, low=low, high=high).item()

    x, p = (
        matrix(name, arrays[name], dtype=np.float32).copy()
        for name in ("cluster_features", "cluster_predictions")
    )
    if not len(x) or len(x) != len(p):
        raise InputError(f"its clusters have {len(x)} rows of features and {len(p)} of predictions.")
    k, classification = p.shape[1], bool(number("classification", high=1))
    if classification:
        # A mean of ones can round to a little more.
        values, theta = read("cluster_values", len(x), 2, low=0, high=1.001), ChanceOfError.plain(k)
        unit = number("unit", 1, 1)
        if np.shape(arrays["theta"]) == (5,):  # Format 1 has no weights for blind spots.
            arrays = {**arrays, "theta": np.append(finite("theta", arrays["theta"]), [0.0, 0.0])}
    else:
        values, theta, unit = read("cluster_values", len(x), 1, low=0), SquaredError.plain(k), number("unit")
    typical = number("typical", low=np.finfo(np.float64).tiny)
    scales = Scales(
        read("offset", k), read("gain", k, low=0), number("weight"), unit, typical, number("reach")
    )
    return classification, Clusters(x, p, values), scales, read("theta", len(theta), low=-1e3, high=1e3)
