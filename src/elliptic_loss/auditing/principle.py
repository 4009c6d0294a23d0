"""The maximum principle, measured: a model's largest loss along bridges, beside its largest at the rows."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import torch
from scipy.special import rel_entr

from elliptic_loss.bridge.partners import draw_partners
from elliptic_loss.bridge.paths import bridge_points, draw_times
from elliptic_loss.metrics.definitions import SMALLEST_PROBABILITY
from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.networks.devices import torch_defaults
from elliptic_loss.report.contents import PrincipleCheck

_MOST_ROWS, _STEPS = 2_000, 8


def check_principle(
    predict: Callable[[pd.DataFrame], np.ndarray],
    inputs: pd.DataFrame,
    numeric: Sequence[str],
    features: np.ndarray,
    outcome: Outcome,
    sigma: float,
    seed: int,
) -> PrincipleCheck:
    """`predict` gives probabilities or values. The `numeric` inputs move; the rest are the nearer end's."""
    rows = np.random.default_rng(seed).permutation(len(inputs))[:_MOST_ROWS]
    inputs, truth = inputs.iloc[rows], outcome.truth[rows]
    y = truth if outcome.classes is None else np.eye(len(outcome.classes))[truth]
    x = inputs[list(numeric)].astype(np.float64)
    spread = x.std(ddof=0).where(lambda std: std > 0, 1.0).to_numpy()
    with torch_defaults(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        ends = draw_partners("distance", torch.tensor(features[rows])[None])
        times = draw_times(ends, _STEPS)
        points = bridge_points(torch.tensor(x.to_numpy() / spread)[None], ends, times, sigma)
    s = times.numpy().reshape(-1, 1)
    start, end = np.tile(np.arange(len(rows)), _STEPS), np.tile(ends[0], _STEPS)

    between = inputs.iloc[np.where(s[:, 0] < 0.5, start, end)].reset_index(drop=True)
    # Noise must not hand the model a value, such as a negative age, that no row comes near.
    moved = np.clip(points.flatten(0, 2).numpy() * spread, x.min().to_numpy(), x.max().to_numpy())
    between[x.columns] = np.where(np.isnan(moved), between[x.columns].astype(np.float64), moved)

    def losses(frame: pd.DataFrame, targets: np.ndarray) -> np.ndarray:
        if outcome.classes is None:
            return np.square(predict(frame) - targets).mean(axis=1)
        # Midway between two classes, cross-entropy is at least ln 2 for any model. KL is not.
        return rel_entr(targets, predict(frame).clip(SMALLEST_PROBABILITY)).sum(axis=1)

    at_rows, on_bridges = losses(inputs, y).max(), losses(between, y[start] + s * (y[end] - y[start]))
    return PrincipleCheck(
        loss="squared error" if outcome.classes is None else "KL divergence",
        sigma=sigma,
        bridge_points=len(on_bridges),
        largest_at_rows=float(at_rows),
        largest_on_bridges=float(on_bridges.max()),
        share_above=float((on_bridges > at_rows).mean()),
        held=bool(on_bridges.max() <= at_rows),
    )
