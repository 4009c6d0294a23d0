"""The poster's two figures, and how often a network's own loss obeys the maximum principle on two moons."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from torch import Tensor, nn

from elliptic_loss.bridge.losses import cross_entropy
from elliptic_loss.bridge.partners import draw_partners
from elliptic_loss.bridge.paths import bridge_points, draw_times
from elliptic_loss.bridge.targets import bridge_targets
from elliptic_loss.errors import check_count
from elliptic_loss.files import replacing
from elliptic_loss.landscape.landscape import LossLandscape
from elliptic_loss.landscape.walk import reflect

HALF_WIDTH = 0.15
# With interior points next to the edge, the largest losses inside and on it would tie by continuity.
MARGIN = 0.05
_COLOURS = "YlOrRd"
_TITLES = {"erm": "ERM", "mixup": "Mixup", "elliptic": "Elliptic"}


def _placed(upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn every other point of the upper moon into one of the lower moon, and label them."""
    y = np.arange(len(upper)) % 2
    return np.where(y[:, None], [1.0, 0.5] - upper, upper), y


def depth(x: np.ndarray) -> np.ndarray:
    """Return how far x (..., 2) is inside each moon, as (..., 2); it is negative outside.

    >>> depth(np.array([0.0, 1.0])).round(2)
    array([ 0.15, -0.35])
    """
    upper = np.stack([x, [1.0, 0.5] - x], axis=-2)
    a, b = upper[..., 0], upper[..., 1]
    return HALF_WIDTH - np.where(b >= 0, np.abs(np.hypot(a, b) - 1), np.hypot(np.abs(a) - 1, b))


def edge_points(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw n points uniformly from the moons' outlines, with their labels."""
    w = HALF_WIDTH
    # The outline is four half circles: the outer arc, the inner arc, and a cap below each end.
    centre, radius, side = np.array([0, 0, -1, 1]), np.array([1 + w, 1 - w, w, w]), np.array([1, 1, -1, -1])
    arc, angle = rng.choice(4, n, p=radius / radius.sum()), rng.uniform(0, np.pi, n)
    a, b = centre[arc] + radius[arc] * np.cos(angle), side[arc] * radius[arc] * np.sin(angle)
    return _placed(np.column_stack([a, b]))


def interior_points(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw n points uniformly from well inside the moons, with their labels."""
    w, inside = HALF_WIDTH, np.empty((0, 2))
    while len(inside) < n:
        x = rng.uniform([-1 - w, -w], [1 + w, 1 + w], (n, 2))
        inside = np.concatenate([inside, x[depth(x)[:, 0] > MARGIN]])
    return _placed(inside[:n])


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


@dataclass(frozen=True)
class MoonsMethod:
    """How many rows a method trains on, and along which bridges."""

    rows: int
    pairing: str | None = None
    sigma: float = 0.0
    times: int = 1


# The rows, the times per bridge and the hidden units are the paper's, and σ is from its authors' later work.
METHODS = {
    "erm": MoonsMethod(rows=10_000),
    "mixup": MoonsMethod(rows=10_000, pairing="uniform"),
    "elliptic": MoonsMethod(rows=1_000, pairing="distance", sigma=0.05, times=10),
}
HIDDEN = 4
# The paper gives no recipe. This one is the same for all methods.
UPDATES, BATCH, LEARNING_RATE = 3_000, 100, 0.05
# Four units often get stuck before they part the moons. Each seed keeps its best start, by the training rows.
STARTS = 16
POINTS = 10_000


class Networks(nn.Module):
    """One two-layer ReLU network per seed, side by side: (M, N, 2) → logits (M, N, 2)."""

    def __init__(self, members: int) -> None:
        super().__init__()
        layers = [[nn.Linear(2, HIDDEN), nn.Linear(HIDDEN, 2)] for _ in range(members)]
        self.weights = nn.ParameterList(torch.stack([net[i].weight for net in layers]) for i in range(2))
        self.biases = nn.ParameterList(torch.stack([net[i].bias for net in layers]) for i in range(2))

    def forward(self, x: Tensor) -> Tensor:
        hidden = torch.baddbmm(self.biases[0][..., None], self.weights[0], x.mT).relu()
        return torch.baddbmm(self.biases[1][..., None], self.weights[1], hidden).mT

    def losses(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the cross-entropy (M, N) against class probabilities y (M, N, 2)."""
        return cross_entropy(self(x).flatten(0, 1), y.flatten(0, 1)).view(x.shape[:2])


def train(method: MoonsMethod, x: Tensor, y: Tensor) -> Networks:
    """Train a network on each member's first `method.rows` rows, from the same weights for all methods."""
    seeds, (x, y) = len(x), (part[:, : method.rows].repeat_interleave(STARTS, 0) for part in (x, y))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        networks = Networks(len(x))
        optimizer = torch.optim.Adam(networks.parameters(), LEARNING_RATE)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, UPDATES)
        member = torch.arange(len(x))[:, None]
        for _ in range(UPDATES):
            rows = torch.randint(method.rows, (len(x), BATCH))
            x_s, y_s = x[member, rows], y[member, rows]
            if method.pairing:
                partner = draw_partners(method.pairing, x_s)
                s = draw_times(partner, method.times)
                x_s = bridge_points(x_s, partner, s, method.sigma).flatten(1, 2)
                y_s = bridge_targets(y_s, "class", partner, s, method.sigma).flatten(1, 2)
            optimizer.zero_grad()
            networks.losses(x_s, y_s).mean(1).sum().backward()
            optimizer.step()
            schedule.step()
    losses = networks.requires_grad_(False).losses(x, y).mean(1).view(seeds, STARTS)
    for parameter in networks.parameters():
        parameter.data = parameter[torch.arange(seeds) * STARTS + losses.argmin(1)]
    return networks


def run_moons(out: Path, seeds: int = 20) -> dict[str, Any]:
    """Write paths.png and moons.png into `out`, and return the figures behind them.

    The principle holds for a seed if no interior point has a larger loss than every point on the edges. All
    methods are scored on the same points. The seed shown is each method's median in interior / edge maximum.
    """
    check_count("seeds", seeds)
    out.mkdir(parents=True, exist_ok=True)
    rngs = [np.random.default_rng(seed) for seed in range(seeds)]
    edge = _stacked([edge_points(POINTS, rng) for rng in rngs])
    interior = _stacked([interior_points(POINTS, rng) for rng in rngs])

    results, surfaces = {}, []
    for name, method in METHODS.items():
        networks = train(method, *edge)
        on_edge, inside = networks.losses(*edge), networks.losses(*interior)
        edge_max, interior_max = on_edge.amax(1), inside.amax(1)
        shown = int((interior_max / edge_max).argsort(stable=True)[(seeds - 1) // 2])
        held = int((interior_max <= edge_max).sum())
        results[name] = asdict(method) | {
            "held": held,
            "median_seed": shown,
            "edge_max": edge_max.tolist(),
            "interior_max": interior_max.tolist(),
            "interior_accuracy": (inside < np.log(2)).float().mean(1).tolist(),
        }
        peaks = {"on the edge": _peak(edge[0], on_edge, shown), "inside": _peak(interior[0], inside, shown)}
        verdict = f"held for {held} of {seeds} seeds"
        surfaces.append(Surface(name, verdict, shown, *_on_grid(networks, shown, seeds), peaks))
    draw_surfaces(surfaces, out / "moons.png")
    recipe = {
        "hidden": HIDDEN,
        "updates": UPDATES,
        "batch": BATCH,
        "learning_rate": LEARNING_RATE,
        "starts": STARTS,
    }
    return {"seeds": seeds, "recipe": recipe, "methods": results, "paths": draw_paths(out / "paths.png")}


def _stacked(samples: list[tuple[np.ndarray, np.ndarray]]) -> tuple[Tensor, Tensor]:
    x, y = (torch.from_numpy(np.stack(part)) for part in zip(*samples, strict=True))
    return x.float(), torch.eye(2)[y]


def _peak(x: Tensor, losses: Tensor, member: int) -> tuple[np.ndarray, float]:
    """Return the place and the size of one network's largest loss."""
    return x[member, losses[member].argmax()].numpy(), float(losses[member].max())


def _on_grid(networks: Networks, member: int, members: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a grid (H, W, 2) over the moons, and one network's loss against the nearer moon's label."""
    pad = 2 * HALF_WIDTH
    across, up = np.linspace(-1 - pad, 2 + pad, 360), np.linspace(-0.5 - pad, 1 + pad, 210)
    grid = np.stack(np.meshgrid(across, up), -1)
    x, y = _stacked([(grid.reshape(-1, 2), depth(grid).argmax(-1).ravel())])
    losses = networks.losses(x.expand(members, -1, -1), y.expand(members, -1, -1))
    return grid, losses[member].view(grid.shape[:2]).numpy()
