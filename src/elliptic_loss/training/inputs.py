"""Where a batch's inputs come from: a matrix of features, or images that are decoded as they are needed."""

from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from itertools import tee

import numpy as np
import torch
from torch import Tensor

from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.methods.base import of_own_fold
from elliptic_loss.networks.backbone import Backbone
from elliptic_loss.networks.bodies import normalised
from elliptic_loss.networks.feeding import decoded

Stream = Iterator[tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class TableInputs:
    """Features (N, d) that are held in memory.

    The last k may be learnt from the targets. Each fold then takes its own from `learnt` (F, N, k).
    """

    x: Tensor
    learnt: Tensor | None = None

    def to(self, device: torch.device) -> "TableInputs":
        return TableInputs(self.x.to(device), None if self.learnt is None else self.learnt.to(device))

    def take(self, rows: Tensor, device: torch.device, training: bool = False) -> Tensor:
        """Return the inputs (M, B, d) for each member's row numbers."""
        rows = rows.to(self.x.device, non_blocking=rows.is_cpu)
        x = self.x.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        if self.learnt is not None:
            x[..., -self.learnt.shape[2] :] = of_own_fold(self.learnt, rows)
        return x.to(device, non_blocking=True)

    def stream(self, batches: Iterable[Tensor], device: torch.device, training: bool = False) -> Stream:
        """Yield each batch of row numbers with its inputs."""
        return ((rows, self.take(rows, device)) for rows in batches)

    def of_folds(self, fold: np.ndarray | int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the features of some rows as one fold has them, or as each row's own `fold` does."""
        if self.learnt is None:
            return self.x.numpy()[rows]
        learnt = self.learnt.numpy()[fold, np.arange(len(self.x))[rows]]
        return np.hstack([self.x.numpy()[rows, : -learnt.shape[1]], learnt])


@dataclass(frozen=True)
class ImageInputs:
    """Images for a backbone. In training they are moved at random if `shift`, and mirrored if `flip`."""

    pictures: Pictures
    backbone: Backbone
    shift: bool = False
    flip: bool = False

    def to(self, device: torch.device) -> "ImageInputs":
        return self

    def take(self, rows: Tensor, device: torch.device, training: bool = False) -> Tensor:
        """Return normalised pixels (*rows.shape, H, W, 3)."""
        return next(self.stream([rows.cpu()], device, training))[1]

    def stream(self, batches: Iterable[Tensor], device: torch.device, training: bool = False) -> Stream:
        """Yield each batch of row numbers on the CPU with its pixels.

        Decoding runs ahead. The moves are drawn only when a batch is asked for, so they follow its seed.
        """
        images = sum(rows.shape[1] for rows in batches) if isinstance(batches, Sized) else len(self.pictures)
        # Members often share their rows, which are then decoded once.
        due, ahead = tee((rows, *rows.unique(return_inverse=True)) for rows in batches)
        wanted = (distinct.numpy() for _, distinct, _ in ahead)
        every = decoded(self.pictures, self.backbone.size, wanted, device, images)
        for (rows, _, position), pixels in zip(due, every, strict=True):
            moved = self._augmented(pixels) if training and (self.shift or self.flip) else pixels
            moved = moved.index_select(0, position.flatten().to(device, non_blocking=True))
            yield rows, normalised(moved.unflatten(0, rows.shape), self.backbone)

    def _augmented(self, pixels: Tensor) -> Tensor:
        count, size = pixels.shape[:2]
        reach = size // 12 if self.shift else 0
        lines = (torch.arange(size) + torch.randint(-reach, reach + 1, (2, count, 1))).clamp(0, size - 1)
        if self.flip:
            lines[1] = torch.where(torch.rand(count, 1) < 0.5, lines[1].flip(1), lines[1])
        down, across = lines.to(pixels.device, non_blocking=True)
        first = torch.arange(count, device=pixels.device)[:, None, None] * size
        source = (first + down[:, :, None]) * size + across[:, None]
        return pixels.view(-1, 3).index_select(0, source.flatten()).view(pixels.shape)
