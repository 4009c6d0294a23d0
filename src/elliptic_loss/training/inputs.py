"""Where a batch's inputs come from: a matrix of features, or images that are decoded as they are needed."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.networks.backbone import Backbone
from elliptic_loss.networks.bodies import normalised


@dataclass(frozen=True)
class TableInputs:
    """Features (N, d) that are held in memory.

    The last k may be learnt from the targets. Each fold then takes its own from `learnt` (F, N, k).
    """

    x: Tensor
    learnt: Tensor | None = None

    def take(self, rows: Tensor, device: torch.device, training: bool = False) -> Tensor:
        """Return the inputs (M, B, d) for each member's row numbers on the CPU."""
        x = self.x.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        if self.learnt is not None:
            fold = torch.arange(len(rows)) % len(self.learnt)
            x[..., -self.learnt.shape[2] :] = self.learnt[fold[:, None], rows]
        return x.to(device, non_blocking=True)

    def of_folds(self, fold: np.ndarray | int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the features of some rows as one fold has them, or as each row's own `fold` does."""
        if self.learnt is None:
            return self.x.numpy()[rows]
        learnt = self.learnt.numpy()[fold, np.arange(len(self.x))[rows]]
        return np.hstack([self.x.numpy()[rows, : -learnt.shape[1]], learnt])

    def first(self, folds: int) -> "TableInputs":
        return self if self.learnt is None else TableInputs(self.x, self.learnt[:folds])


@dataclass(frozen=True)
class ImageInputs:
    """Images for a backbone. In training they are moved at random if `shift`, and mirrored if `flip`."""

    pictures: Pictures
    backbone: Backbone
    shift: bool = False
    flip: bool = False

    def take(self, rows: Tensor, device: torch.device, training: bool = False) -> Tensor:
        """Return normalised pixels (*rows.shape, H, W, 3) for row numbers on the CPU."""
        # Members often share their rows, which are then decoded once.
        distinct, position = rows.unique(return_inverse=True)
        pixels = torch.from_numpy(self.pictures.read(distinct.numpy(), self.backbone.size))
        if training and (self.shift or self.flip):
            pixels = self._augmented(pixels)
        pixels = pixels.index_select(0, position.flatten()).unflatten(0, rows.shape)
        return normalised(pixels.to(device, non_blocking=True), self.backbone)

    def _augmented(self, pixels: Tensor) -> Tensor:
        count, size = pixels.shape[:2]
        reach = size // 12 if self.shift else 0
        lines = (torch.arange(size) + torch.randint(-reach, reach + 1, (2, count, 1))).clamp(0, size - 1)
        if self.flip:
            lines[1] = torch.where(torch.rand(count, 1) < 0.5, lines[1].flip(1), lines[1])
        source = (torch.arange(count)[:, None, None] * size + lines[0, :, :, None]) * size + lines[1, :, None]
        return pixels.view(-1, 3).index_select(0, source.flatten()).view(pixels.shape)
