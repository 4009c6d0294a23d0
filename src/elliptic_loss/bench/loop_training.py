"""An ordinary training loop that knows nothing of the loss that it is given, and its small networks."""

import copy
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import get_ema_multi_avg_fn

from elliptic_loss.bench.loop_tasks import LoopTask
from elliptic_loss.bench.protocol import Figures

Criterion = Callable[[nn.Module, Tensor, Tensor], Tensor]
_BATCH, _TEST_NOISE = 64, 0.5


@dataclass(frozen=True)
class LoopRecipe:
    """AdamW over one cycle. `averaging` is the decay of a running mean of the weights, which is scored."""

    steps: int
    learning_rate: float = 3e-3
    weight_decay: float = 0.01
    shifts: bool = False
    averaging: float = 0.0
    check_every: int = 40


def small_network(x: Tensor, outputs: int) -> nn.Module:
    """Return an MLP for columns, and three convolutions for signals and images."""
    if x.ndim == 2:
        hidden = nn.Linear(x.shape[1], 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()
        return nn.Sequential(*hidden, nn.Linear(128, outputs))
    body = nn.Sequential()
    for before, after, stride in (x.shape[1], 16, 1), (16, 32, 2), (32, 48, 2):
        if x.ndim == 3:
            body.extend([nn.Conv1d(before, after, 5, 2, 2), nn.BatchNorm1d(after), nn.ReLU()])
        else:
            body.extend([nn.Conv2d(before, after, 3, stride, 1), nn.BatchNorm2d(after), nn.ReLU()])
    width = body.eval()(x[:1]).numel()
    return body.extend([nn.Flatten(), nn.Linear(width, 96), nn.ReLU(), nn.Linear(96, outputs)]).train()


def _batches(rows: int, generator: torch.Generator) -> Iterator[Tensor]:
    while True:
        yield from torch.randperm(rows, generator=generator)[: rows - rows % _BATCH].split(_BATCH)


def _shifted(x: Tensor, generator: torch.Generator) -> Tensor:
    """Shift a batch by up to one place along each axis of space or time."""
    padded = functional.pad(x, (1, 1) * (x.ndim - 2), mode="replicate")
    for axis in range(2, x.ndim):
        padded = padded.narrow(axis, int(torch.randint(3, (), generator=generator)), x.shape[axis])
    return padded.contiguous()


@torch.no_grad()
def error(model: nn.Module, x: Tensor, y: Tensor) -> float:
    """Return the error in percent, or the RMSE in percent of the training targets' deviation."""
    output = torch.cat([model(part) for part in x.split(256)])
    if y.is_floating_point():
        return 100 * float((output[:, 0] - y).square().mean().sqrt())
    return 100 * float((output.argmax(1) != y).float().mean())


def train(model: nn.Module, criterion: Criterion, task: LoopTask, recipe: LoopRecipe, seed: int) -> Figures:
    """Train, and score the test rows at the check with the least held-out error, and at the last step."""
    (x, y), generator, began = task.train, torch.Generator().manual_seed(seed), time.perf_counter()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=recipe.weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, recipe.learning_rate, recipe.steps)
    scored = copy.deepcopy(model) if recipe.averaging else model
    mean, live = ([t for t in m.state_dict().values() if t.is_floating_point()] for m in (scored, model))
    least, best = torch.inf, scored
    for step, rows in zip(range(1, recipe.steps + 1), _batches(len(x), generator), strict=False):
        optimizer.zero_grad()
        inputs = _shifted(x[rows], generator) if recipe.shifts and x.ndim > 2 else x[rows]
        criterion(model.train(), inputs, y[rows]).backward()
        optimizer.step()
        schedule.step()
        if recipe.averaging:
            get_ema_multi_avg_fn(recipe.averaging)(mean, live, step)
        if step % recipe.check_every == 0 and (found := error(scored.eval(), *task.held_out)) <= least:
            least, best = found, copy.deepcopy(scored)
    seconds, (x, y) = time.perf_counter() - began, task.test
    figures: Figures = {
        "error": error(best, x, y),
        "last step": error(scored.eval(), x, y),
        "noisy inputs": error(best, x + _TEST_NOISE * torch.randn(x.shape, generator=generator), y),
        "seconds": seconds,
    }
    if not y.is_floating_point():
        rare = (counts := task.train[1].bincount(minlength=task.outputs))[y] < counts.max() / 5
        figures |= {"rare classes": error(best, x[rare], y[rare])} if rare.any() else {}
    return figures
