"""The description of a network that turns an image into a vector of features."""

from typing import Self

import numpy as np

from elliptic_loss.errors import InputError, check_count, setting
from elliptic_loss.limits import MAX_IMAGE_SIZE
from elliptic_loss.stored import Record

SMALL_CNN = "small-cnn"


class Backbone(Record):
    """A network's name, the side of the square that it sees, and how its pixels are normalised."""

    name: str
    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __post_init__(self) -> None:
        if check_count("size", self.size, least=8) > MAX_IMAGE_SIZE:
            raise InputError(f"{setting('size')} must be at most {MAX_IMAGE_SIZE:,}, but is {self.size:,}.")

    @classmethod
    def small(cls, sample: np.ndarray) -> Self:
        """Our small CNN, for uint8 images (N, size, size, 3) like those of `sample`."""
        pixels = sample.reshape(-1, 3) / 255
        mean, std = pixels.mean(0).tolist(), pixels.std(0).clip(0.01).tolist()
        return cls(SMALL_CNN, sample.shape[1], tuple(mean), tuple(std))
