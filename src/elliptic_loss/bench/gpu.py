"""`elliptic bench gpu`: CUDA against the CPU, and what a step costs there. It downloads nothing.

Each check takes the device, so that the tests can run it on a CPU, and can show that it fails when it should.
"""

import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import make_classification

from elliptic_loss.bench import speed
from elliptic_loss.bench.protocol import Figures
from elliptic_loss.bridge.criterion import EllipticLoss
from elliptic_loss.bridge.partners import squared_distances
from elliptic_loss.bridge.paths import bridge_points
from elliptic_loss.bridge.transform import BrownianBridge
from elliptic_loss.data.frames import as_frame
from elliptic_loss.errors import InputError
from elliptic_loss.estimators.arguments import as_dataset
from elliptic_loss.estimators.classifier import EllipticClassifier
from elliptic_loss.features.base import Workspace
from elliptic_loss.features.embedding import embed_images
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.methods.catalogue import METHODS
from elliptic_loss.model.checkpoint import BYTES_A_SECOND, Monitor, default_interval
from elliptic_loss.model.fitted import FittedModel
from elliptic_loss.model.fitting import fit_model
from elliptic_loss.networks.backbone import SMALL_CNN, Backbone
from elliptic_loss.networks.bodies import new_body
from elliptic_loss.networks.devices import choose_device
from elliptic_loss.networks.image import ImageNetworkConfig
from elliptic_loss.networks.mlp import MLPConfig
from elliptic_loss.settings import Settings

PASSED, FAILED = "passed", "FAILED"
# cuDNN convolves in TF32, whose 10 bits leave errors of about a thousandth.
_FLOAT32, _TF32 = 1e-4, 1e-2
_BACKBONE = Backbone(SMALL_CNN, 32, (0.5,) * 3, (0.25,) * 3)


class _StoppedError(Exception):
    pass


def run(task: str) -> Figures:
    if not torch.cuda.is_available():
        raise InputError("This benchmark checks a GPU against the CPU, and torch finds no CUDA device here.")
    device = choose_device("cuda")
    with torch.random.fork_rng([device]):
        torch.manual_seed(0)
        return CHECKS[task](device)


def _within(**figures: tuple[float, float]) -> Figures:
    """Each figure comes with the most that it may be."""
    passed = all(value <= most for value, most in figures.values())
    shown: Figures = {
        f"{name.replace('_', ' ')} (≤ {most:g})": value for name, (value, most) in figures.items()
    }
    return {"check": PASSED if passed else FAILED} | shown


def _gap(found: torch.Tensor | np.ndarray, expected: torch.Tensor | np.ndarray) -> float:
    found, expected = (torch.as_tensor(each).detach().cpu().double() for each in (found, expected))
    return float((found - expected).norm() / expected.norm())


def _bridge(device: torch.device) -> Figures:
    """The noise has the bridge's law, and all else is as on the CPU."""
    ends, s = torch.zeros(1, 2, 500_000, device=device), torch.full((1, 1, 2), 0.25, device=device)
    noise = bridge_points(ends, torch.tensor([[1, 0]], device=device), s, 2.0)
    model, x, y = torch.nn.Linear(50, 3), torch.randn(256, 50), torch.randint(3, (256,))
    criterion = EllipticLoss("cross_entropy", BrownianBridge(0.0, 3, prob=0.0), drift=1.0, weight=[1, 2, 3])

    def gradient(device: torch.device) -> torch.Tensor:
        own = deepcopy(model).to(device)
        return torch.autograd.grad(criterion.to(device)(own, x.to(device), y.to(device)), own.weight)[0]

    return _within(
        variance_off=(abs(float(noise.var()) / (2.0**2 * 0.25 * 0.75) - 1), 0.01),
        distances_off=(_gap(squared_distances(x[None].to(device)), squared_distances(x[None])), _FLOAT32),
        gradient_off=(_gap(gradient(device), gradient(torch.device("cpu"))), _FLOAT32),
    )


def _members(device: torch.device) -> Figures:
    """Three members' outputs and gradients, for the table network and the small CNN."""
    table, images = torch.randn(3, 128, 10), torch.randn(3, 16, 32, 32, 3)
    mlp = MLPConfig.for_table(table[0].numpy(), 10, 2).build(3)
    gaps = []
    for network, x in (mlp, table), (ImageNetworkConfig(_BACKBONE, 2, False, 1.0).build(3), images):
        results = []
        for own, place in (deepcopy(network).to(device), device), (network, torch.device("cpu")):
            (outputs := own.eval()(x.to(place))).square().sum().backward()
            gradients = [p.grad.flatten() for p in own.parameters() if p.grad is not None]
            results.append((outputs, torch.cat(gradients)))
        gaps.append(max(map(_gap, *results)))
    return _within(table_off=(gaps[0], _FLOAT32), images_off=(gaps[1], 5 * _TF32))


@contextmanager
def _photos(count: int, side: int = 48) -> Iterator[tuple[Pictures, np.ndarray]]:
    """JPEG files of noise, of which class 1 has a bright spot."""
    rng = np.random.default_rng(0)
    pixels, y = rng.integers(100, size=(count, side, side, 3), dtype=np.uint8), rng.integers(2, size=count)
    pixels[y == 1, side // 4 : side // 2, side // 4 : side // 2] += 120
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{row}.jpg") for row in range(count)]
        for path, image in zip(paths, pixels, strict=True):
            Image.fromarray(image).save(path)
        yield Pictures.of(paths), y


def _features(device: torch.device) -> Figures:
    """Files through the workers and a frozen network, in the order of their rows."""
    body = new_body(_BACKBONE).eval()
    with _photos(600) as (pictures, _):
        found, expected = (
            embed_images(pictures, _BACKBONE, body, Workspace(Settings(device=name)))
            for name in (str(device), "cpu")
        )
    return _within(features_off=(_gap(found - expected.mean(0), expected - expected.mean(0)), 10 * _TF32))


def _synchronisations(device: torch.device) -> Figures:
    """How often the host waits for the device in a step, over every method, on a table and on images."""
    rng, counts = np.random.default_rng(0), {}
    with _photos(300, 16) as (pictures, y):
        frames = {"table": as_frame(rng.normal(size=(len(y), 5))), "images": pictures.as_frame()}
        for kind, name in product(frames, METHODS):
            # C-Mixup chooses its partners on the device, and the host must know them to read their images.
            if (kind, name) != ("images", "c-mixup"):
                task, groups = (
                    "regression" if name == "c-mixup" else "classification",
                    rng.integers(2, size=len(y)),
                )
                settings = Settings(
                    method=name, task=task, objective="worst", device=str(device), epochs=60, time=None
                )
                dataset = as_dataset(frames[kind], y, settings, None, groups, None, None)
                counts[name, kind] = _waits_in_a_step(partial(fit_model, dataset, settings))
    worst = max(counts, key=counts.__getitem__)
    return _within(most_in_a_step=(counts[worst], 0)) | {
        "where": " on ".join(worst) if counts[worst] else "nowhere"
    }


def _waits_in_a_step(fit: Callable[[Monitor], object]) -> int:
    """Count over the third and fourth steps, of which neither ends in a check."""
    steps = 0

    def progress(done: float) -> None:
        nonlocal steps
        if (steps := steps + 1) == 2:
            torch.cuda.set_sync_debug_mode("warn")
        elif steps == 4:
            raise _StoppedError

    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            with suppress(_StoppedError):
                fit(Monitor(progress))
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing CUDA operation" in str(warning.message) for warning in caught)


def _table(device: torch.device, rows: int = 3_000) -> Figures:
    """A whole fit. The noise differs by device, so the two models agree only as two seeds would."""
    x, y = make_classification(2 * rows, 20, n_informative=8, random_state=0)
    errors, seconds = [], []
    for name in str(device), "cpu":
        began, model = time.perf_counter(), EllipticClassifier(device=name, random_state=0)
        errors.append(1 - model.fit(x[:rows], y[:rows]).score(x[rows:], y[rows:]))
        seconds.append(time.perf_counter() - began)
    return _within(more_errors=(errors[0] - errors[1], 0.02)) | {
        "seconds": seconds[0],
        "on the CPU": seconds[1],
    }


def _image_model(
    pictures: Pictures,
    y: np.ndarray,
    device: torch.device,
    monitor: Monitor,
    settings: Settings | None = None,
) -> FittedModel:
    settings = replace(
        settings or Settings(epochs=6, size=24), task="classification", device=str(device), random_state=0
    )
    return fit_model(as_dataset(pictures.as_frame(), y, settings, None, None, None, None), settings, monitor)[
        0
    ]


def _images(device: torch.device) -> Figures:
    """A model that is trained from files answers on the CPU as it does on the device."""
    with _photos(800) as (pictures, y):
        model, new = (
            _image_model(pictures.take(slice(600)), y[:600], device, Monitor()),
            pictures.take(slice(600, None)),
        )
        here, there = (
            replace(model, settings=replace(model.settings, device=name)).predict(new.as_frame())
            for name in (str(device), "cpu")
        )
    return _within(
        error=(float(np.mean(here.values != y[600:])), 0.05),
        off_on_the_CPU=(_gap(there.outputs, here.outputs), _TF32),
    )


def _resume(device: torch.device) -> Figures:
    """A run that is stopped halfway and resumed, beside two whole ones of the same seed."""

    def stop(done: float) -> None:
        if done > 0.5:
            raise _StoppedError

    with _photos(600) as (pictures, y), tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.checkpoint")
        with suppress(_StoppedError):
            _image_model(pictures, y, device, Monitor(stop, path, 0))
        was_saved = path.exists()
        resumed, whole, again = (
            _image_model(pictures, y, device, monitor).predict(pictures.as_frame()).outputs
            for monitor in (Monitor(checkpoint=path), Monitor(), Monitor())
        )
    repeated = _gap(again, whole)
    most = 0.0 if device.type == "cpu" else max(3 * repeated, _TF32)
    return _within(resumed_off=(_gap(resumed, whole) if was_saved else np.inf, most)) | {
        "a repeat is off by": repeated
    }


def _checkpoints(device: torch.device, seconds: float = 60.0) -> Figures:
    """Fine-tune three networks from files for a while. One save on the way is the longest pause."""
    backbone, stamps = "resnet50" if find_spec("timm") else SMALL_CNN, list[float]()

    def note(done: float) -> None:
        stamps.append(time.perf_counter())
        if stamps[-1] - stamps[0] > seconds:
            raise _StoppedError

    settings = Settings(backbone=backbone, pretrained=False, size=160, batch_size=32, epochs=10_000)
    with _photos(1_000, 256) as (pictures, y), tempfile.TemporaryDirectory() as folder:
        with suppress(_StoppedError):
            _image_model(
                pictures, y, device, Monitor(note, Path(folder, "run.checkpoint"), 0.6 * seconds), settings
            )
        size = Path(folder, "run.checkpoint").stat().st_size
    steps = np.diff(stamps)[10:]
    usual = float(np.median(steps))
    share = float(steps.max() - usual) / default_interval(size / BYTES_A_SECOND)
    return _within(share_of_a_run=(share, 0.02)) | {"backbone": backbone, "images a second": 32 / usual}


CHECKS: dict[str, Callable[[torch.device], Figures]] = {
    "bridge": _bridge,
    "members": _members,
    "features": _features,
    "synchronisations": _synchronisations,
    "table": _table,
    "images": _images,
    "resume": _resume,
    "mlp step": speed.mlp_step,
    "resnet50 step": speed.resnet50_step,
    "checkpoints": _checkpoints,
}
