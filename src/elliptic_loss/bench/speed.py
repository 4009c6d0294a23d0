"""What the bridge and the estimators cost, as ratios within one run."""

import copy
import multiprocessing
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import make_classification, make_friedman1
from torch import nn

from elliptic_loss.bench.fine_tuning import resnet18
from elliptic_loss.bench.loop_training import Criterion, small_network
from elliptic_loss.bench.loops import erm
from elliptic_loss.bench.peers import make_peer
from elliptic_loss.bench.protocol import Figures
from elliptic_loss.bridge.criterion import EllipticLoss
from elliptic_loss.bridge.transform import BrownianBridge
from elliptic_loss.errors import require
from elliptic_loss.estimators.classifier import EllipticClassifier
from elliptic_loss.estimators.regressor import EllipticRegressor
from elliptic_loss.landscape.landscape import LossLandscape

_WARM_UP = 3
_NEW_ROWS, _COLUMNS = 100_000, 20


def ratio(ours: Callable[[], object], theirs: Callable[[], object], rounds: int, calls: int = 1) -> Figures:
    """Time the two in turns of so many `calls`, so that a drifting machine slows both alike."""

    def seconds(work: Callable[[], object]) -> float:
        began = time.perf_counter()
        for _ in range(calls):
            work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return (time.perf_counter() - began) / calls

    pairs = [(seconds(ours), seconds(theirs)) for _ in range(rounds + _WARM_UP)][_WARM_UP:]
    mine, other = (statistics.median(times) for times in zip(*pairs, strict=True))
    return {"ratio": mine / other, "seconds": mine}


def serving(classes: bool, rows: int) -> Figures:
    """Fit to so many rows of numbers. Each figure is our time over the peer's."""
    if classes:
        x, y = make_classification(rows + _NEW_ROWS, _COLUMNS, n_informative=8, flip_y=0.2, random_state=1)
    else:
        x, y = make_friedman1(rows + _NEW_ROWS, _COLUMNS, noise=1.0, random_state=1)
    frame = pd.DataFrame(x).add_prefix("x")
    ours = (EllipticClassifier if classes else EllipticRegressor)(random_state=0).fit(frame[:rows], y[:rows])
    peer, new, one = make_peer("catboost", classes, 0).fit(frame[:rows], y[:rows]), frame[rows:], frame[-1:]
    with TemporaryDirectory() as scratch:
        model, exported, table, out = (
            Path(scratch, name) for name in ("model", "onnx", "ten.csv", "out.csv")
        )
        ours.save(model)
        ours.export(exported)
        new[:10].to_csv(table, index=False)
        session = require("onnxruntime", "bench").InferenceSession(exported)
        feed = {name: cells.to_numpy() for name, cells in one.items()}
        command = _python("-m", "elliptic_loss", "predict", model, table, "--out", out)
        found = {
            "100,000 rows": ratio(partial(ours.predict, new), partial(peer.predict, new), 5),
            "one row": ratio(partial(ours.predict, one), partial(peer.predict, one), 20, 30),
            "one row of an array": ratio(
                partial(ours.predict, x[-1:]), partial(peer.predict, x[-1:]), 20, 30
            ),
            "one row exported": ratio(partial(session.run, None, feed), partial(peer.predict, one), 20, 30),
            "the command": ratio(command, _python("-c", "import torch, pandas"), 3),
        }
    figures: Figures = {name: each["ratio"] for name, each in found.items()}
    return figures | {"seconds": found["100,000 rows"]["seconds"], "members": len(ours.fitted_model_.network)}


def _python(*arguments: object) -> Callable[[], object]:
    return partial(subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True)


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
