"""The plots. Each shows means over many rows, so it stays small and gives no row away."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Sequence
from functools import wraps
from io import BytesIO
from typing import Any, Concatenate, ParamSpec

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from elliptic_loss.landscape.landscape import LossLandscape
from elliptic_loss.metrics.means import CellMeans
from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.report.ranking import RankedRow
from elliptic_loss.report.wording import Scale, shortened
from elliptic_loss.training.trial import Trial

P = ParamSpec("P")

ACCENT, MUTED, INK = "#2563a8", "#8a94a0", "#1d2630"

_STYLE: dict[Any, Any] = {
    # Left as text, the browser sets it, and has the fonts and the shaping for every script.
    "svg.fonttype": "none",
    "svg.hashsalt": "elliptic",
    "text.parse_math": False,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e9edf1",
    "xtick.color": "#56616d",
    "ytick.color": "#56616d",
    "legend.frameon": False,
}
ROWS_PER_DOT = 10
_LANDSCAPE_ROWS, _LANDSCAPE_NUMBERS, _LANDSCAPE_DOTS = 10_000, 5_000_000, 60
_RANK_FONT = {"color": "white", "size": 8, "weight": "bold", "ha": "center", "va": "center_baseline"}


def data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def plot(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, str]:
    """Turn a function that draws on axes into one that returns the picture as a data URL.

    As the source of an <img>, an SVG can neither run a script nor clash with the ids of another.
    """

    @wraps(draw)
    def drawn(*args: P.args, **kwargs: P.kwargs) -> str:
        # The user's own style, which might ask for LaTeX, is set aside.
        with style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            figure, svg = Figure(figsize=(4.6, 3.4), layout="constrained"), BytesIO()
            draw(figure.subplots(), *args, **kwargs)
            figure.savefig(svg, format="svg", metadata={"Date": None})
        return data_url("svg+xml", svg.getvalue())

    return drawn


@plot
def sigma_choice(axes: Axes, candidates: Sequence[Trial]) -> None:
    """Validation loss against σ. The values tried are spaced evenly, as they include 0 and span decades."""
    sigmas = sorted({float(candidate.settings["sigma"] or 0) for candidate in candidates})
    for label, face, edge, chosen in [
        ("in the model", ACCENT, ACCENT, [c for c in candidates if c.weight > 0]),
        ("not chosen", MUTED, MUTED, [c for c in candidates if c.weight == 0 and not c.dropped]),
        ("stopped early", "white", MUTED, [c for c in candidates if c.weight == 0 and c.dropped]),
    ]:
        if chosen:
            places = [sigmas.index(float(c.settings["sigma"] or 0)) for c in chosen]
            losses = np.array([c.validation_loss for c in chosen], dtype=float)
            axes.scatter(places, losses, 60, facecolor=face, edgecolor=edge, label=label)
    axes.set_xticks(range(len(sigmas)), [f"{sigma:.3g}" if sigma else "no\nbridge" for sigma in sigmas])
    axes.set(xlabel="σ, the noise on the bridge", ylabel="validation loss")
    axes.margins(0.08, 0.12)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, handletextpad=0, columnspacing=1)


@plot
def landscape(axes: Axes, features: np.ndarray, outcome: Outcome) -> None:
    """The loss over the two main directions of the features, between clusters of rows."""
    most = min(len(outcome), _LANDSCAPE_ROWS, max(_LANDSCAPE_NUMBERS // features.shape[1], 100))
    rows = np.random.default_rng(0).choice(len(outcome), most, replace=False)
    # Two empty columns let one feature, or constant ones, make a plane too.
    with np.errstate(invalid="ignore"):
        flat = PCA(2, random_state=0).fit_transform(np.pad(features[rows], [(0, 0), (0, 2)]))
    flat = (flat / np.maximum(flat.std(axis=0), 1e-3 * flat.std() or 1)).astype(float).round(3)
    flat = flat.clip(*np.quantile(flat, [0.01, 0.99], axis=0))
    dots = max(min(_LANDSCAPE_DOTS, most // (2 * ROWS_PER_DOT), len(np.unique(flat, axis=0))), 1)
    clusters = KMeans(dots, n_init=1, max_iter=20, random_state=0).fit(flat)
    used, cluster = _pooled(clusters.labels_, clusters.transform(flat))
    sizes = np.bincount(cluster)
    centres, losses = clusters.cluster_centers_[used], np.bincount(cluster, outcome.losses[rows]) / sizes

    low, high = centres.min(axis=0) - 0.3, centres.max(axis=0) + 0.3
    grid = np.stack(np.meshgrid(*np.linspace(low, high, 64).T), axis=-1)
    u = LossLandscape("graph", neighbors=8).fit(centres, losses).predict(grid.reshape(-1, 2)).reshape(64, 64)
    is_error = outcome.classes is not None
    u = u if is_error else np.sqrt(u)
    extent = low[0], high[0], low[1], high[1]
    image = axes.imshow(u, "YlOrRd", origin="lower", extent=extent, aspect="auto", interpolation="bicubic")
    image.set_clim(0, u.max() or 1)
    axes.scatter(centres[:, 0], centres[:, 1], 4 + 30 * sizes / sizes.max(), INK, alpha=0.7, linewidths=0)
    axes.set(xticks=[], yticks=[], xlabel="first direction", ylabel="second direction")
    label, ticks = ("error", PercentFormatter(1)) if is_error else ("RMSE", None)
    axes.figure.colorbar(image, label=label, format=ticks)


@plot
def calibration(axes: Axes, outcome: Outcome) -> None:
    """Stated probability against frequency; for values, the first output's prediction against the truth."""
    if outcome.proba is None:
        dots = _dots(outcome.prediction[:, 0], outcome.truth[:, 0], outcome)
        margin = dots[1].student() * np.sqrt(dots[1].variance)
        _against_diagonal(axes, dots[0], dots[1].mean, dots[1].mean - margin, dots[1].mean + margin)
        axes.set(xlabel="mean prediction", ylabel="mean true value")
        return
    is_binary = outcome.proba.shape[1] == 2
    label = np.ones_like(outcome.truth) if is_binary else outcome.proba.argmax(axis=1)
    stated, came_true = _dots(outcome.proba[np.arange(len(outcome)), label], outcome.truth == label, outcome)
    _against_diagonal(axes, stated, came_true.mean, *came_true.share_bounds(), is_percent=True)
    classes = outcome.classes
    subject = f"“{shortened(classes[1], 20)}”" if is_binary and classes else "the likeliest class"
    axes.set(xlabel=f"stated probability of {subject}", ylabel="how often it was true")


@plot
def expected_against_actual(axes: Axes, expected_loss: np.ndarray, outcome: Outcome) -> None:
    expected, actual = _dots(expected_loss, outcome.losses, outcome)
    if outcome.classes is None:
        _against_diagonal(axes, *np.sqrt([expected, actual.mean, *actual.positive_bounds()]))
        axes.set(xlabel="expected RMSE", ylabel="actual RMSE")
    else:
        _against_diagonal(axes, expected, actual.mean, *actual.share_bounds(), is_percent=True)
        axes.set(xlabel="expected error", ylabel="actual error")


@plot
def average_against_worst(axes: Axes, rows: Sequence[RankedRow], average: Scale, worst: Scale) -> None:
    """Dots carry their rank, as the names of close methods would print over each other."""
    for row in rows:
        if row.rank and (x := row.average) and (y := row.worst):
            is_level = row.to_best is None or row.to_best.verdict != "worse"
            color, layer = ACCENT if is_level else MUTED, 3 + 1 / row.rank
            across, up = ([x.low, x.high], [y.estimate] * 2), ([x.estimate] * 2, [y.low, y.high])
            axes.plot(*across, *up, c=color, lw=0.8, alpha=0.5)
            axes.scatter(x.estimate, y.estimate, 150, color, edgecolor="white", zorder=layer)
            axes.text(x.estimate, y.estimate, str(row.rank), _RANK_FONT, zorder=layer)
    axes.set(xlabel=average.title, ylabel=worst.title)
    if average.is_percent:
        _in_percent(axes)


def _pooled(dot: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hand the rows of each small dot to the nearest large one, given `distances` (rows, dots).

    Return the large dots, and each row's position among them.
    """
    sizes = np.bincount(dot)
    large = np.flatnonzero(sizes >= min(ROWS_PER_DOT, sizes.max()))
    nearest = distances[:, large].argmin(axis=1)
    return large, np.where(np.isin(dot, large), np.searchsorted(large, dot), nearest)


def _dots(stated: np.ndarray, actual: np.ndarray, outcome: Outcome) -> tuple[np.ndarray, CellMeans]:
    """Means over up to ten equal shares of the rows, in the order of `stated`. Ties stay together."""
    shares = int(np.clip(len(stated) // (2 * ROWS_PER_DOT), 1, 10))
    edges = np.quantile(stated, np.arange(1, shares) / shares)
    share = np.searchsorted(edges, stated)
    _, share = _pooled(share, np.abs(share[:, None] - np.arange(shares)))
    means = CellMeans.of(actual.astype(float), share, outcome.unit_index)
    return np.bincount(share, stated) / means.rows, means


def _against_diagonal(
    axes: Axes, x: np.ndarray, y: np.ndarray, low: np.ndarray, high: np.ndarray, is_percent: bool = False
) -> None:
    ends = [min(x.min(), y.min()), max(x.max(), y.max())]
    axes.plot(ends, ends, "--", color=MUTED, linewidth=1)
    axes.vlines(x, low, high, ACCENT, alpha=0.45)
    axes.plot(x, y, "o", color=ACCENT, markersize=5)
    axes.locator_params(nbins=6)
    if is_percent:
        _in_percent(axes)


def _in_percent(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):g}%")
