"""Which rows each member meets at each step."""

from collections.abc import Iterator
from itertools import count

import torch
from torch import Tensor

from elliptic_loss.networks.devices import seed_from
from elliptic_loss.training.recipe import Recipe

_ORDER = 1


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
