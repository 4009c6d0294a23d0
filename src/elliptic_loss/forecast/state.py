"""A loss forecast as the plain arrays of a model file."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from elliptic_loss.errors import InputError
from elliptic_loss.forecast.blends import blend_for
from elliptic_loss.forecast.clusters import Clusters
from elliptic_loss.landscape.checks import finite

_CLUSTERS = ("cluster_features", "cluster_predictions", "cluster_values")
_SIGNED = ("cluster_features", "cluster_predictions", "offset", "theta")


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
