"""`elliptic bench loops`: the loss in a user's own loop, beside its peers and with each dial turned off."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.stats import gmean
from torch import Tensor, nn
from torch.nn import functional

from elliptic_loss.bench import fine_tuning
from elliptic_loss.bench.loop_tasks import LoopTask, loop_task
from elliptic_loss.bench.loop_training import Criterion, LoopRecipe, small_network, train
from elliptic_loss.bench.protocol import Figures, Protocol
from elliptic_loss.bridge.criterion import EllipticLoss
from elliptic_loss.bridge.draws import Bridges, DrawOptions, deviations
from elliptic_loss.bridge.paths import aligned
from elliptic_loss.bridge.transform import BrownianBridge

_FIGURES = ["error", "last step", "noisy inputs", "rare classes", "log loss"]


def erm(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    return _plain(model(x), y)


def _plain(output: Tensor, y: Tensor) -> Tensor:
    return (
        functional.mse_loss(output[:, 0], y) if y.is_floating_point() else functional.cross_entropy(output, y)
    )


def _mixup(alpha: float, model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    share, partner = float(torch.distributions.Beta(alpha, alpha).sample()), torch.randperm(len(x))
    output = model(x.lerp(x[partner], share))
    return (1 - share) * _plain(output, y) + share * _plain(output, y[partner])


def _gce(model: nn.Module, x: Tensor, y: Tensor, q: float = 0.7) -> Tensor:
    """Generalised cross-entropy (Zhang and Sabuncu 2018)."""
    return (1 - (-q * functional.cross_entropy(model(x), y, reduction="none")).exp()).mean() / q


_PEERS: dict[str, Criterion] = {
    "erm": erm,
    "mixup 1": partial(_mixup, 1.0),
    "mixup 8": partial(_mixup, 8.0),
    "gce": _gce,
}


class ConstantNoise(BrownianBridge):
    """A tuned bridge whose noise does not vary along it. At `scale` 1 it has the same mean variance."""

    def __init__(self, scale: float) -> None:
        super().__init__(pairing="uniform")
        self.scale = scale

    def draw(self, x: Tensor, y: Tensor, groups: Tensor | None, options: DrawOptions) -> Bridges:
        assert options.strength is not None
        sigma, prob, mixing = options.strength
        lines = super().draw(x, y, groups, replace(options, strength=(0.0, prob, mixing)))
        deviation = self.scale * sigma / 6**0.5 * aligned(lines.s.flatten() > 0, x) * deviations(x)
        return replace(lines, x=lines.x + deviation * torch.randn_like(x))


def _criterion(method: str, task: LoopTask) -> Criterion:
    variants: dict[str, dict[str, Any]] = {
        "elliptic": {},
        "no held-out rows": {"held_out": None},
        "no drift": {"drift": 0.0},
        "no mixing": {"bridge": BrownianBridge(pairing="uniform", mixing=0.0)},
        "no noise": {"bridge": ConstantNoise(0.0)},
        "constant noise": {"bridge": ConstantNoise(1.0)},
        "drift alone": {"bridge": BrownianBridge(prob=0.0)},
    }
    if method in _PEERS:
        return _PEERS[method]
    loss = "mse" if task.outputs == 1 else "cross_entropy"
    settings: dict[str, Any] = {"held_out": task.held_out} | variants[method]
    return EllipticLoss(loss, **settings)


def run(protocol: Protocol, folder: Path, name: str, method: str, seed: int) -> Figures:
    """Train one network. A task's name is that of its group in the protocol, and then that of its data."""
    group, source = name.split(" ", 1)
    settings, development = protocol["groups"][group].get("recipe", {}), protocol["development"]
    if group == "minilm":
        return fine_tuning.minilm(folder, source, method, settings, seed, development)
    task = loop_task(folder, source, seed, development)
    torch.manual_seed(seed)
    if group == "resnet18":
        model = fine_tuning.resnet18(task.outputs)
    else:
        model = small_network(task.train[0], task.outputs)
    steps = protocol["recipe"]["column_steps" if task.train[0].ndim == 2 else "steps"]
    recipe = LoopRecipe(**{"steps": steps} | settings)
    return train(model.to(memory_format=torch.channels_last), _criterion(method, task), task, recipe, seed)


def ratios(runs: pd.DataFrame) -> dict[str, str]:
    """For each group of tasks, our errors over ERM's, and over the best peer's on each task in hindsight."""
    found = {}
    for group, own in runs.groupby(runs["task"].str.split().str[0], sort=False):
        for figure in own.columns.intersection(_FIGURES):
            means = own.pivot_table(figure, "task", "method", sort=False)
            if "erm" not in means:
                continue
            pairs = [(method, "ERM's", means["erm"]) for method in means.columns.drop("erm")]
            peers = means[means.columns.intersection(list(_PEERS))]
            if "elliptic" in means and peers.shape[1] > 1:
                pairs.append(("elliptic", "the best peer's", peers.min(axis=1)))
            for method, over, base in pairs:
                if len(ratio := (means[method] / base).replace(np.inf, np.nan).dropna()):
                    text = f"{gmean(ratio):.3f} (from {ratio.min():.3f} to {ratio.max():.3f})"
                    found[f"{group}, {method}: {figure} / {over}"] = text
    return found
