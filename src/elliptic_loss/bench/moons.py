"""The poster's two figures, and how often a network's own loss obeys the maximum principle on two moons."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from elliptic_loss.bench.moons_data import HALF_WIDTH, depth, edge_points, interior_points
from elliptic_loss.bench.moons_plots import Surface, draw_paths, draw_surfaces
from elliptic_loss.bridge.losses import cross_entropy
from elliptic_loss.bridge.partners import draw_partners
from elliptic_loss.bridge.paths import bridge_points, draw_times
from elliptic_loss.bridge.targets import bridge_targets
from elliptic_loss.errors import check_count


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
