"""Choosing a backbone for some images, and running it over them."""

import hashlib
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import nn

from elliptic_loss.archive import read_archive, write_archive
from elliptic_loss.errors import InputError, setting
from elliptic_loss.features.base import Workspace
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.networks.backbone import SMALL_CNN, Backbone
from elliptic_loss.networks.bodies import normalised, timm_backbone
from elliptic_loss.networks.devices import choose_device, mixed_precision, rank_and_world, summed_over_ranks
from elliptic_loss.settings import Settings

DEFAULT_BACKBONE = "resnet18.a1_in1k"
_SMALL_SIDE = 64


def choose_backbone(pictures: Pictures, settings: Settings) -> tuple[Backbone, bool]:
    """Return the backbone for these pictures, and whether it is to be frozen."""
    side, size, freeze = pictures.check(), settings.count("size"), settings.freeze
    small = (size or side) <= _SMALL_SIDE and freeze is not True
    name = settings.backbone if settings.backbone != "auto" else SMALL_CNN if small else DEFAULT_BACKBONE
    pretrained = settings.pretrained and name != SMALL_CNN
    if freeze not in (True, False, "auto"):
        raise InputError(f'{setting("freeze")} must be True, False or "auto", but is {freeze!r}.')
    if freeze is True and not pretrained:
        raise InputError("Only a pretrained backbone can be frozen.")
    on_cpu = choose_device(settings.device).type == "cpu"
    frozen = (pretrained and on_cpu) if freeze == "auto" else bool(freeze)
    if name != SMALL_CNN:
        return timm_backbone(name, size), frozen
    sample = np.linspace(0, len(pictures) - 1, min(len(pictures), 256)).astype(int)
    return Backbone.small(pictures.read(sample, size or int(np.clip(side, 8, _SMALL_SIDE)))), frozen


def embed_images(pictures: Pictures, backbone: Backbone, body: nn.Module, workspace: Workspace) -> np.ndarray:
    """Return float32 features (rows, dimensions), from the workspace if it has them already."""
    if not workspace.training and workspace.cache is None:
        return _run(pictures, backbone, body, workspace)
    # Interrupted runs hold files under this key, which are worth hours on a large set.
    identity = pictures.digests().tobytes() + repr((backbone, False, False)).encode()
    key = hashlib.sha256(identity + bytes([workspace.training])).hexdigest()[:16]
    if key not in workspace.memory:
        path = None if workspace.cache is None else workspace.cache / f"{key}.features"
        if path is not None and _is_cached(path, workspace):
            workspace.memory[key] = read_archive(path, "checkpoint").tensors["features"].numpy()
        else:
            workspace.memory[key] = features = _run(pictures, backbone, body, workspace)
            if path is not None and rank_and_world()[0] == 0:
                write_archive(path, "checkpoint", {}, {"features": torch.from_numpy(features)})
    return workspace.memory[key]


def _is_cached(path: Path, workspace: Workspace) -> bool:
    """Ranks compute training features together, so a file counts only if every machine has it."""
    if not workspace.training or rank_and_world()[1] == 1:
        return path.exists()
    lacks = torch.tensor([int(not path.exists())], device=choose_device(workspace.settings.device))
    return not summed_over_ranks(lacks).item()


@torch.no_grad()
def _run(pictures: Pictures, backbone: Backbone, body: nn.Module, workspace: Workspace) -> np.ndarray:
    """For training, ranks share the work. Predictions use float32, so that they do not vary by machine."""
    training, name = workspace.training, workspace.settings.device
    # A model fitted on a GPU must predict anywhere, so a device that it names is only a wish.
    device = choose_device(name if training or name == "cpu" else "auto")
    rank, world = rank_and_world() if training else (0, 1)
    progress = workspace.task("training features" if training else "features")
    batches = torch.arange(len(pictures)).split(max(2**19 // backbone.size**2, 1))

    def features_of(rows: torch.Tensor) -> torch.Tensor:
        pixels = torch.from_numpy(pictures.read(rows.numpy(), backbone.size)).to(device, non_blocking=True)
        return body(normalised(pixels, backbone).movedim(-1, 1)).float()

    try:
        body.to(device)
        with mixed_precision(device) if training else nullcontext():
            features = torch.zeros(len(pictures), features_of(batches[0][:1]).shape[1], device=device)
            for done in range(rank, len(batches), world):
                features[batches[done]] = features_of(batches[done])
                if progress:
                    progress((done + 1) / len(batches))
    finally:
        body.cpu()
    return (summed_over_ranks(features) if training else features).cpu().numpy()
