"""Decoding images ahead of the network that waits for them."""

import multiprocessing
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from elliptic_loss.errors import InputError
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.networks.devices import made_current

# Starting the workers costs about as much as decoding so many images.
_FEWEST_IMAGES = 256
_MOST_WORKERS = 8


@dataclass
class _Decoded:
    """Pixels as an array, since a tensor would travel through /dev/shm, which containers keep small."""

    pixels: np.ndarray | Tensor

    def pin_memory(self) -> "_Decoded":
        return _Decoded(torch.as_tensor(self.pixels).pin_memory())


@dataclass
class _Decoder(Dataset[_Decoded | Exception]):
    pictures: Pictures
    size: int

    def __getitem__(self, index: np.ndarray) -> _Decoded | Exception:
        try:
            return _Decoded(self.pictures.read(index, self.size))
        except (InputError, OSError) as error:  # Raised here, its message would gain a traceback.
            return error


def worker_count(pictures: Pictures, device: torch.device, images: int) -> int:
    """Workers are forked or not used. Any other start runs the caller's script again, which few expect."""
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    if not can_fork or images < _FEWEST_IMAGES:
        return 0
    cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if device.type == "cuda":
        return min(max(cores - 1, 1), _MOST_WORKERS)
    return int(isinstance(pictures.cells[0].stored, str))


def decoded(
    pictures: Pictures, size: int, batches: Iterable[np.ndarray], device: torch.device, images: int
) -> Iterator[Tensor]:
    """Yield uint8 pixels (n, size, size, 3) on the device for each batch of row numbers, in their order.

    About so many `images` will be asked for in all. No random number is drawn from torch's own generator.
    """
    workers = worker_count(pictures, device, images)
    loader = DataLoader(
        _Decoder(pictures, size),
        batch_size=None,
        sampler=batches,
        num_workers=workers,
        pin_memory=device.type == "cuda" and workers > 0,
        multiprocessing_context="fork" if workers else None,
        generator=torch.Generator(),
    )
    with made_current(device):
        started = iter(loader)
    for batch in started:
        if isinstance(batch, Exception):
            raise batch
        yield torch.as_tensor(batch.pixels).to(device, non_blocking=True)
