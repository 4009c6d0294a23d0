"""What the bridge and the estimators cost, as ratios within one run."""

import copy
import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from sklearn.datasets import make_classification
from torch import nn

from elliptic_loss.bench.fine_tuning import resnet18
from elliptic_loss.bench.loop_training import Criterion, small_network
from elliptic_loss.bench.loops import erm
from elliptic_loss.bench.protocol import Figures
from elliptic_loss.bench.serving import serving
from elliptic_loss.bench.timing import ratio
from elliptic_loss.bridge.criterion import EllipticLoss
from elliptic_loss.bridge.transform import BrownianBridge
from elliptic_loss.errors import require
from elliptic_loss.estimators.classifier import EllipticClassifier
from elliptic_loss.landscape.landscape import LossLandscape


def _step(model: nn.Module, x: torch.Tensor, rounds: int) -> Figures:
    """A whole step with Adam: the elliptic loss against plain cross-entropy."""
    y, optimizer = torch.randint(10, (len(x),), device=x.device), torch.optim.Adam(model.parameters())
    criterion = EllipticLoss("cross_entropy", BrownianBridge(0.5, num_classes=10))

    def step(loss: Callable[[], torch.Tensor]) -> None:
        optimizer.zero_grad()
        with torch.autocast(x.device.type, torch.bfloat16, enabled=x.is_cuda):
            value = loss()
        value.backward()
        optimizer.step()

    plain = partial(step, lambda: nn.functional.cross_entropy(model(x), y))
    return ratio(partial(step, lambda: criterion(model, x, y)), plain, rounds)


def _resnet18() -> Figures:
    model = require("timm", "bench").create_model("resnet18", num_classes=10)
    return _step(model, torch.randn(64, 3, 32, 32), 60)


def _run(model: nn.Module, shape: tuple[int, ...], rounds: int) -> Figures:
    """Steps of the tuned loss, probes included, against plain ones. The labels can only be memorised."""
    x, y = torch.randn(3000, *shape), torch.randint(10, (3000,))

    def steps(criterion: Criterion) -> Callable[[], None]:
        own = copy.deepcopy(model).to(memory_format=torch.channels_last)
        optimizer = torch.optim.AdamW(own.parameters(), fused=True)

        def step() -> None:
            rows = torch.randint(2625, (64,))
            optimizer.zero_grad()
            criterion(own, x[rows], y[rows]).backward()
            optimizer.step()

        return step

    # Each turn of 25 steps holds one probe.
    return ratio(steps(EllipticLoss("cross_entropy", held_out=(x[2625:], y[2625:]))), steps(erm), rounds, 25)


def resnet50_step(device: torch.device) -> Figures:
    if find_spec("timm") is None:
        return {"remark": "not run: it needs the extra vision"}
    model = require("timm", "vision").create_model("resnet50", num_classes=10).to(device)
    return _step(model, torch.randn(32, 3, 224, 224, device=device), 60)


def mlp_step(device: torch.device) -> Figures:
    model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))
    return _step(model.to(device), torch.randn(256, 64, device=device), 1500)


def _transform() -> Figures:
    """Against torchvision's MixUp and one draw of noise."""
    x, y = torch.randn(64, 3, 224, 224), torch.randint(10, (64,))
    bridge = BrownianBridge(0.5, 10)
    mixup = require("torchvision.transforms.v2", "bench").MixUp(num_classes=10)
    return ratio(lambda: bridge(x, y), lambda: (mixup(x, y), torch.randn_like(x)), 40)


def _fit_seconds(rows: int, columns: int = 50) -> float:
    x, y = make_classification(rows, columns, n_informative=20, flip_y=0.2, random_state=0)
    began = time.perf_counter()
    EllipticClassifier(random_state=0).fit(x, y)
    return time.perf_counter() - began


def _graph_seconds() -> float:
    rng = np.random.default_rng(0)
    points, losses = rng.normal(size=(100_000, 50)), rng.random(100_000)
    queries = rng.normal(size=(10_000, 50))
    began = time.perf_counter()
    LossLandscape(solver="graph").fit(points, losses).predict(queries)
    return time.perf_counter() - began


def _with_peak(work: Callable[[], float]) -> tuple[float, float]:
    import resource  # Not on Windows, where the other benchmarks still run.

    seconds, unit = work(), 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def _alone(work: Callable[[], float]) -> tuple[float, float]:
    """Return the seconds and the peak GB of some work in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_with_peak, work).result()


def _fit() -> Figures:
    """200,000 rows × 50 columns against 20,000."""
    (small, _), (large, peak) = (_alone(partial(_fit_seconds, rows)) for rows in (20_000, 200_000))
    return {"ratio": large / small, "seconds": large, "peak GB": peak}


def _wide_fit() -> Figures:
    """2,000 rows × 5,000 columns against 500."""
    (narrow, _), (wide, peak) = (_alone(partial(_fit_seconds, 2_000, columns)) for columns in (500, 5_000))
    return {"ratio": wide / narrow, "seconds": wide, "peak GB": peak}


def _graph() -> Figures:
    """100,000 rows × 50 columns, and 10,000 queries."""
    return dict(zip(("seconds", "peak GB"), _alone(_graph_seconds), strict=True))


MEASURES: dict[str, Callable[[], Figures]] = {
    "resnet18 step": _resnet18,
    "small cnn run": lambda: _run(small_network(torch.zeros(1, 3, 16, 16), 10), (3, 16, 16), 45),
    "resnet18 run": lambda: _run(resnet18(10), (3, 48, 48), 7),
    "mlp step": partial(mlp_step, torch.device("cpu")),
    "transform": _transform,
    "serving classes": partial(serving, True, 5_000),
    "serving values": partial(serving, False, 5_000),
    "serving values, large": partial(serving, False, 50_000),
    "fit": _fit,
    "wide fit": _wide_fit,
    "graph solver": _graph,
}
