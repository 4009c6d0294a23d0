"""The paper's regression tables: C-Mixup's network and recipe, with every seed a member of one network."""

from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from elliptic_loss.bench.datasets import DATASETS, SplitTable
from elliptic_loss.bench.protocol import Figures, Protocol
from elliptic_loss.io.images.sets import TEST, TRAIN, VALIDATION
from elliptic_loss.methods.base import Hyperparameters, Method, Problem
from elliptic_loss.methods.catalogue import METHODS
from elliptic_loss.methods.mixup import CMixup
from elliptic_loss.metrics.scores import score
from elliptic_loss.networks.devices import borrowed_generators, seed_generators
from elliptic_loss.networks.members import Members, Mix
from elliptic_loss.report.wording import settings_text
from elliptic_loss.training.inputs import TableInputs
from elliptic_loss.training.job import Job
from elliptic_loss.training.loop import Trainer, member_outputs
from elliptic_loss.training.recipe import Recipe


class PaperMLP(Members):
    """d → 128 → 128 → 1 with LeakyReLU(0.1), initialised as torch's Linear is."""

    def __init__(self, inputs: int, members: int) -> None:
        super().__init__()
        sizes = list(pairwise((inputs, 128, 128, 1)))
        self.weights = nn.ParameterList((2 * torch.rand(members, i, o) - 1) / i**0.5 for i, o in sizes)
        self.biases = nn.ParameterList((2 * torch.rand(members, 1, o) - 1) / i**0.5 for i, o in sizes)

    def forward(self, x: Tensor, mix: Mix | None = None) -> Tensor:
        # The protocol leaves y unscaled, which is too coarse in bf16.
        with torch.autocast("cpu", enabled=False):
            for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
                x = torch.baddbmm(bias, nn.functional.leaky_relu(x, 0.1) if layer else x, weight)
                x = mix(x) if mix and layer == 0 else x
        return x


def _method(protocol: Protocol, name: str) -> tuple[Method, list[Hyperparameters]]:
    """Each method but ERM gets three settings, around the published one."""
    grids: dict[str, list[Hyperparameters]] = {
        "erm": [{}],
        "mixup": [{"alpha": alpha} for alpha in (0.5, 1.0, 2.0)],
        "c-mixup": [{"alpha": 2.0, "bandwidth": protocol["bandwidth"] * f} for f in (0.5, 1.0, 2.0)],
        "elliptic": [{"sigma": sigma, "prob": 1.0} for sigma in (0.01, 0.05, 0.25)],
    }
    return CMixup(protocol["hidden_mixing"]) if name == "c-mixup" else METHODS[name](), grids[name]


def _scaled(data: SplitTable) -> np.ndarray:
    """Over all rows, test rows too: a leak that belongs to this protocol."""
    x = data.x.fillna(data.x.mean())
    return ((x - x.min()) / (x.max() - x.min()).replace(0, 1)).to_numpy(np.float32)


def run(protocol: Protocol, folder: Path, task: str, name: str, seeds: list[int]) -> list[Figures]:
    """Each seed keeps the setting and the epoch with its best validation loss."""
    sets = [DATASETS[task](folder, seed) for seed in seeds]
    method, grid = _method(protocol, name)
    # Each seed has its own shuffled copy of the rows, and so its own order of batches.
    orders = [np.random.default_rng(seed).permutation(len(sets[0].y)) for seed in seeds]
    copies = list(zip(sets, orders, strict=True))
    x = torch.tensor(np.concatenate([_scaled(data)[order] for data, order in copies]))
    y = torch.tensor(np.concatenate([data.y[order] for data, order in copies])).float()[:, None]

    def rows(part: int) -> Tensor:
        places = np.stack([order.argsort()[data.split == part] for data, order in copies])
        starts = len(sets[0].y) * np.arange(len(copies))[:, None]
        return torch.tensor(starts + places).repeat(len(grid), 1)

    train, validation = rows(TRAIN), rows(VALIDATION)
    state = {"draw": torch.zeros(len(train), len(y)).scatter_(1, train, 1.0)}
    state |= {key: torch.tensor([s[key] for s in grid]).repeat_interleave(len(seeds)) for key in grid[0]}
    batch_size, learning_rate = protocol["batch_size"], protocol["learning_rate"]
    epoch = -(-train.shape[1] // batch_size)
    recipe = Recipe(epoch * protocol["epochs"], batch_size, learning_rate, optimizer="adam", averaging=0)
    problem, network = Problem(y), partial(PaperMLP, x.shape[1])
    job = Job(TableInputs(x), problem, problem, torch.empty(0), method, grid, network, recipe, seed=0)
    with borrowed_generators(job.device):
        seed_generators(job.device, job.seed)
        best = job.network(len(seeds)).take(torch.arange(len(seeds)).repeat(len(grid)))
        state |= method.start(problem, state, lambda: torch.empty(0))
        trainer = Trainer(job, best.take(torch.arange(len(best))), state)
        least = torch.full((len(best),), torch.inf)
        while trainer.step < recipe.steps:
            trainer.advance()
            if trainer.step % epoch == 0:
                losses = (trainer.outputs(validation) - y[validation]).square().mean((1, 2))
                best.adopt(trainer.average, losses < least)
                least = least.fmin(losses)
    outputs = member_outputs(job, best, rows(TEST)).unflatten(0, (len(grid), -1))
    runs: list[Figures] = []
    for copy, chosen in enumerate(least.view(len(grid), -1).argmin(0).tolist()):
        scores = score(sets[copy].outcome(outputs[chosen, copy].numpy()))
        worst = {} if sets[copy].groups is None else {"worst": scores.worst}
        runs.append({"average": scores.average, **worst, "chosen": settings_text(grid[chosen])})
    return runs
