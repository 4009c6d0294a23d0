"""The one training loop, for every method, network and kind of input."""

from collections.abc import Iterator
from contextlib import nullcontext
from copy import deepcopy
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel

from elliptic_loss.archive import filed, under
from elliptic_loss.methods.base import Batch, State, of_own_fold
from elliptic_loss.networks.devices import (
    mixed_precision,
    rank_and_world,
    seed_from,
    seed_generators,
    summed_over_ranks,
)
from elliptic_loss.networks.members import Members
from elliptic_loss.training.job import Job
from elliptic_loss.training.optimiser import Optimiser
from elliptic_loss.training.recipe import Recipe

_ORDER = 1
_NOISE = 2
_ROWS_AT_ONCE = 256


def batches_from(
    step: int, draw: Tensor, recipe: Recipe, seed: int, rank: int, world: int
) -> Iterator[Tensor]:
    """Yield the row numbers (M, B) of one rank's passes, `recipe.accumulate` to a step, without end.

    It resamples systematically by `draw` (M, N): with equal weights, an epoch is close to a permutation.
    """
    parts = world * recipe.accumulate
    size = max(recipe.batch_size // parts, 2) * parts
    steps, cumulative = -(-int((draw > 0).sum(1).max()) // size), draw.double().cumsum(1)
    for epoch in count(step // steps):
        generator = torch.Generator().manual_seed(seed_from(seed, _ORDER, epoch))
        order = torch.randperm(steps * size, generator=generator)
        levels = (order + 1 - torch.rand((), dtype=torch.float64, generator=generator)).double()
        rows = torch.searchsorted(cumulative, levels / (steps * size) * cumulative[:, -1:])
        for batch in rows.split(size, 1)[max(step - epoch * steps, 0) :]:
            yield from batch.chunk(world, 1)[rank].chunk(recipe.accumulate, 1)


class Trainer:
    """The optimiser of a network's members. A step's draws depend only on the seed, step and rank."""

    def __init__(self, job: Job, network: Members, state: State) -> None:
        self.job, self.step = job, 0
        device = job.device
        self._problem = job.problem.to(device)
        self._fold_targets = None if job.fold_targets is None else job.fold_targets.to(device)
        self._neighbours = None if job.neighbours is None else job.neighbours.to(device)
        self.inputs, (self._rank, self._world) = job.inputs.to(device), rank_and_world()
        self._adopt(network, deepcopy(network), state)

    def _adopt(self, network: Members, average: Members, state: State) -> None:
        self.network, self.average = network.to(self.job.device).train(), average.to(self.job.device)
        self.state = {name: values.to(self.job.device) for name, values in state.items()}
        self._forward = _shared_over_ranks(self.network, self.job) if self._world > 1 else self.network
        self._optimiser = Optimiser(self.network, self.job.recipe)
        job, draw = self.job, state["draw"].cpu()
        alike = job.recipe.shares_draws and torch.equal(draw[job.folds :], draw[: -job.folds])
        self._copies = len(draw) // job.folds if alike else 1
        batches = batches_from(self.step, draw, job.recipe, job.seed, self._rank, self._world)
        self._stream = self.inputs.stream(batches, job.device, training=True)

    def advance(self) -> None:
        """Take one step of the optimiser. Nothing in it waits for a GPU."""
        job, recipe = self.job, self.job.recipe
        seed_generators(job.device, job.seed, _NOISE, self.step, self._rank)
        for left in reversed(range(recipe.accumulate)):
            waits = isinstance(self._forward, DistributedDataParallel) and left > 0
            with self._forward.no_sync() if waits else nullcontext():  # type: ignore[operator]
                losses = job.method.loss(self._network_outputs, self._batch(*next(self._stream)), self.state)
                (losses.sum() / recipe.accumulate).backward()
        self._optimiser.step(self.step)
        self.step += 1
        if share := recipe.average_share(self.step):
            self.average.move_towards(self.network, share)

    def _network_outputs(self, *arguments: Any) -> Tensor:
        with mixed_precision(self.job.device):
            return self._forward(*arguments)

    def _batch(self, rows: Tensor, x: Tensor) -> Batch:
        rows = rows.to(self.job.device, non_blocking=True)
        fetch = partial(self.inputs.take, device=self.job.device, training=True)
        return Batch(self._problem, rows, x, self.targets(rows), fetch, self.targets, self._copies)

    def targets(self, rows: Tensor) -> Tensor:
        own = self._own_targets(rows)
        if self._neighbours is None:
            return own
        near = of_own_fold(self._neighbours, rows)
        mean = self._own_targets(near.flatten(1)).unflatten(1, near.shape[1:]).mean(2)
        return own.lerp(mean, self.state["neighbours"][:, None, None])

    def _own_targets(self, rows: Tensor) -> Tensor:
        if self._fold_targets is None:
            return self._problem.targets(rows)
        return of_own_fold(self._fold_targets, rows)

    def outputs(self, rows: Tensor) -> Tensor:
        """Return each member's outputs on its own rows (M, n), unmixed, at its averaged weights."""
        if self._world > 1:
            for buffer in self.average.buffers():
                distributed.broadcast(buffer, 0)
        return member_outputs(self.job, self.average, rows, roughly=True)

    def keep(self, members: Tensor) -> None:
        """Drop all other members."""
        self.restore({name: t[members] if t.ndim else t for name, t in self.tensors().items()})

    def tensors(self) -> dict[str, Tensor]:
        """Return all that `restore` needs. Every tensor but the step counts has a member axis."""
        return {
            "step": torch.tensor(self.step),
            **filed("network", self.network.state_dict()),
            **filed("average", self.average.state_dict()),
            **filed("state", self.state),
            **filed("optimizer", self._optimiser.tensors()),
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.step = int(tensors["step"])
        network, average = (self.network.holding(under(name, tensors)) for name in ("network", "average"))
        self._adopt(network, average, under("state", tensors))
        self._optimiser.restore(under("optimizer", tensors))


@torch.no_grad()
def member_outputs(job: Job, network: Members, rows: Tensor, roughly: bool = False) -> Tensor:
    """Run rows (M, n) through the members. Each row is computed by one rank, and known to all.

    Outputs that are wanted `roughly` have the precision of training, as those for images always do.
    """
    rank, world = rank_and_world()
    size = max(job.recipe.batch_size // job.recipe.accumulate, 1) if job.problem.images else _ROWS_AT_ONCE
    outputs = torch.zeros(*rows.shape, job.problem.outputs, device=job.device)
    own = [slice(start, start + size) for start in range(rank * size, rows.shape[1], world * size)]
    stream = job.inputs.stream([rows[:, batch] for batch in own], job.device)
    network.eval()
    with mixed_precision(job.device) if roughly or job.problem.images else nullcontext():
        for batch, (_, x) in zip(own, stream, strict=True):
            outputs[:, batch] = network(x)
    return summed_over_ranks(outputs).cpu()


def _shared_over_ranks(network: Members, job: Job) -> DistributedDataParallel:
    """DDP waits for every gradient, unless told to search each step for parameters that get none.

    A wide table's empty embeddings get none, and nor do the spare layers of some backbones.
    """
    x = job.inputs.take(torch.zeros(len(network), 1, dtype=torch.long), job.device)
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    # In eval mode the trial draws no random number and moves no statistic.
    gradients = torch.autograd.grad(network.eval()(x).sum(), parameters, allow_unused=True)
    has_unused = any(gradient is None for gradient in gradients)
    return DistributedDataParallel(network.train(), find_unused_parameters=has_unused)
