"""Drawing the poster's two figures."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from elliptic_loss.bench.moons_data import depth
from elliptic_loss.files import replacing
from elliptic_loss.landscape.landscape import LossLandscape
from elliptic_loss.landscape.walk import reflect

_COLOURS = "YlOrRd"
_TITLES = {"erm": "ERM", "mixup": "Mixup", "elliptic": "Elliptic"}


class Surface(NamedTuple):
    """One network's loss on a grid, and the place and size of its largest loss on and inside the edges."""

    method: str
    verdict: str
    seed: int
    grid: np.ndarray
    losses: np.ndarray
    peaks: dict[str, tuple[np.ndarray, float]]


def draw_surfaces(surfaces: list[Surface], path: Path) -> None:
    """Draw the loss over the moons, one panel for each method, on one colour scale."""
    figure = Figure(figsize=(11, 3.0))
    figure.subplots_adjust(left=0.01, right=0.91, bottom=0.18, top=0.82, wspace=0.04)
    top = max(loss for surface in surfaces for _, loss in surface.peaks.values())
    scale = LogNorm(top / 1_000, top, clip=True)
    for panel, surface in enumerate(surfaces, 1):
        axes = figure.add_subplot(1, len(surfaces), panel, aspect="equal", xticks=[], yticks=[])
        a, b = np.moveaxis(surface.grid, -1, 0)
        inside = depth(surface.grid).max(-1)
        losses = np.ma.masked_where(inside < 0, surface.losses.clip(top / 1_000))
        mesh = axes.pcolormesh(a, b, losses, norm=scale, cmap=_COLOURS)
        axes.contour(a, b, inside, [0], colors="tab:blue", linewidths=1.2)
        for marker, (place, (point, loss)) in zip("ox", surface.peaks.items(), strict=True):
            axes.plot(*point, marker, color="black", fillstyle="none", ms=10, label=f"{place}: {loss:.3f}")
        axes.set_title(f"{_TITLES[surface.method]}: {surface.verdict}")
        axes.legend(
            title=f"Largest loss, median seed ({surface.seed})",
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            ncols=2,
            frameon=False,
            handletextpad=0.2,
        )
    figure.suptitle("Does a network trained on the edges (blue) have its largest loss there?")
    figure.colorbar(mesh, figure.add_axes((0.925, 0.18, 0.012, 0.64)), label="cross-entropy", extend="min")
    _save(figure, path)


def draw_paths(path: Path) -> dict[str, float]:
    """Draw Brownian paths from one point to four ε-balls over the landscape, and return u at that point."""
    points = np.array([[0.0, 0.1], [1.0, 0.0], [0.9, 1.0], [0.1, 0.85]])
    losses, start, epsilon, margin = np.array([0.1, 0.4, 1.0, 0.6]), np.array([0.55, 0.5]), 0.1, 0.2
    low, high = points.min(0) - margin, points.max(0) + margin
    landscape = LossLandscape("walk", epsilon=epsilon, margin=margin, walks=200).fit(points, losses)
    grid = np.stack(np.meshgrid(*np.linspace(low, high, 36).T), -1)
    surface = landscape.predict(grid.reshape(-1, 2)).reshape(grid.shape[:2])
    u, error = landscape.set_params(walks=20_000).fit(points, losses).predict([start], return_error=True)

    figure = Figure(figsize=(5.4, 4.6), layout="constrained")
    axes = figure.add_subplot(aspect="equal", xticks=[], yticks=[])
    levels = np.linspace(losses.min(), losses.max(), 10)
    filled = axes.contourf(grid[..., 0], grid[..., 1], surface, levels, cmap=_COLOURS, alpha=0.8)
    rng = np.random.default_rng(0)
    for _ in range(4):
        steps = [start]
        while np.linalg.norm(points - steps[-1], axis=1).min() > epsilon:
            steps.append(reflect(steps[-1] + rng.normal(0, epsilon / 5, 2), low, high))
        walk = np.array(steps)
        axes.plot(*walk.T, color="black", linewidth=0.5, alpha=0.7)
        axes.plot(*walk[-1], "o", color="black", ms=4, zorder=4)
    for point, loss in zip(points, losses, strict=True):
        ball = Circle(point, epsilon, facecolor="white", edgecolor="tab:blue", linewidth=1.5, zorder=3)
        axes.add_patch(ball)
        axes.annotate(f"ℓ = {loss}", point, ha="center", va="center", fontsize=9)
    axes.plot(*start, "*", color="white", markeredgecolor="black", ms=18)
    axes.set_title(f"u(★) = {u[0]:.2f}, the mean loss at the first ball reached", fontsize=11)
    figure.colorbar(filled, label="loss landscape u", shrink=0.9)
    _save(figure, path)
    return {"u": float(u[0]), "standard_error": float(error[0])}


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png", dpi=100)
