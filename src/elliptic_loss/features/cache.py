"""Keeping the features of slow encoders, for other fits and for a run that is resumed."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from elliptic_loss.archive import read_archive, write_archive
from elliptic_loss.features.base import Workspace
from elliptic_loss.networks.devices import choose_device, rank_and_world, summed_over_ranks


def cached(workspace: Workspace, identity: bytes, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Return the features that `identity` stands for, from the workspace if it has them already."""
    key = hashlib.sha256(identity + bytes([workspace.training])).hexdigest()[:16]
    if key not in workspace.memory:
        path = None if workspace.cache is None else workspace.cache / f"{key}.features"
        if path is not None and _is_cached(path, workspace):
            workspace.memory[key] = read_archive(path, "checkpoint").tensors["features"].numpy()
        else:
            workspace.memory[key] = features = compute()
            if path is not None and rank_and_world()[0] == 0:
                write_archive(path, "checkpoint", {}, {"features": torch.from_numpy(features)})
    return workspace.memory[key]


def _is_cached(path: Path, workspace: Workspace) -> bool:
    """Ranks compute training features together, so a file counts only if every machine has it."""
    if not workspace.training or rank_and_world()[1] == 1:
        return path.exists()
    lacks = torch.tensor([int(not path.exists())], device=choose_device(workspace.settings.device))
    return not summed_over_ranks(lacks).item()
