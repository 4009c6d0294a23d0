"""The features of a frozen backbone, computed once and kept."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.networks.backbones import Backbone
from elliptic_loss.training.archive import read_archive, write_archive
from elliptic_loss.training.devices import borrowed_generators, rank_and_world
from elliptic_loss.training.vision import ImageInputs, image_features


class Embedded(NamedTuple):
    """Pictures with their frozen features, so that many fits can share one pass of the backbone."""

    pictures: Pictures
    backbone: Backbone
    body: nn.Module
    features: np.ndarray


def embed(
    pictures: Pictures,
    backbone: Backbone,
    device: torch.device,
    cache: Path | None = None,
    progress: Callable[[float], None] | None = None,
    training: bool = True,
) -> Embedded:
    """Run the pretrained backbone over the pictures, unless the folder `cache` holds the result.

    Features for `training` may be in lower precision. Others are exactly those that `predict` computes.
    """
    with borrowed_generators(device):
        body = backbone.build(pretrained=True).eval()
    inputs = ImageInputs(pictures, backbone)
    key = hashlib.sha256(inputs.identity().tobytes() + bytes([training])).hexdigest()[:16]
    path = None if cache is None else cache / f"{key}.features"
    if path is not None and path.exists():
        return Embedded(pictures, backbone, body, read_archive(path, "checkpoint")[1]["features"].numpy())
    body.to(device)
    features = image_features(lambda x: body(x.movedim(-1, 1)), inputs, device, training, progress)
    if path is not None and rank_and_world()[0] == 0:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_archive(path, "checkpoint", {}, {"features": torch.from_numpy(features)})
    return Embedded(pictures, backbone, body.cpu(), features)
