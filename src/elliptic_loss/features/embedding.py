"""Running a pretrained network over a column of images or texts."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from elliptic_loss.archive import read_archive, write_archive
from elliptic_loss.errors import InputError, setting
from elliptic_loss.features.base import Workspace
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.networks.backbone import SMALL_CNN, Backbone
from elliptic_loss.networks.bodies import normalised, timm_backbone, with_mean_patch
from elliptic_loss.networks.devices import (
    batch_factor,
    choose_device,
    device_for_predicting,
    explaining_memory,
    mixed_precision,
    rank_and_world,
    summed_over_ranks,
)
from elliptic_loss.networks.feeding import decoded
from elliptic_loss.networks.sentences import SentenceEncoder
from elliptic_loss.settings import Settings

TUNED_BACKBONE = "resnet18.a1_in1k"
FROZEN_BACKBONE = ("vit_small_patch14_dinov2.lvd142m", 154)
_SMALL_SIDE = 64
# What stays in a CPU's cache.
_PIXELS_AT_ONCE, _TOKENS_AT_ONCE = 2**19, 1024
# predict, predict_proba and expected_loss are often asked about the same rows in turn.
_RECENT_BYTES = 2**26
_recent: dict[tuple[bytes, bool, str], np.ndarray] = {}
_recent_lock = threading.Lock()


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


def choose_backbone(
    pictures: Pictures, settings: Settings, frozen_default: tuple[str, int | None] = FROZEN_BACKBONE
) -> tuple[Backbone, bool]:
    """Return the backbone for these pictures, and whether it is to be frozen."""
    side, size, freeze = pictures.check(), settings.count("size"), settings.freeze
    small = (size or side) <= _SMALL_SIDE and freeze is not True
    name = settings.backbone if settings.backbone != "auto" else SMALL_CNN if small else TUNED_BACKBONE
    pretrained = settings.pretrained and name != SMALL_CNN
    if freeze not in (True, False, "auto"):
        raise InputError(f'{setting("freeze")} must be True, False or "auto", but is {freeze!r}.')
    if freeze is True and not pretrained:
        raise InputError("Only a pretrained backbone can be frozen.")
    on_cpu = choose_device(settings.device).type == "cpu"
    frozen = (pretrained and on_cpu) if freeze == "auto" else bool(freeze)
    if frozen and settings.backbone in ("auto", frozen_default[0]):
        name, size = frozen_default[0], size or frozen_default[1]
    if name != SMALL_CNN:
        return timm_backbone(name, size), frozen
    sample = np.linspace(0, len(pictures) - 1, min(len(pictures), 256)).astype(int)
    return Backbone.small(pictures.read(sample, size or int(np.clip(side, 8, _SMALL_SIDE)))), frozen


def embed_images(
    pictures: Pictures, backbone: Backbone, body: nn.Module, workspace: Workspace, patches: bool = False
) -> np.ndarray:
    """Return float32 features (rows, dimensions)."""

    device = _device(workspace)

    def features_of(batches: Sequence[Tensor]) -> Iterator[Tensor]:
        wanted = [rows.numpy() for rows in batches]
        for pixels in decoded(pictures, backbone.size, wanted, device, sum(map(len, wanted))):
            images = normalised(pixels, backbone).movedim(-1, 1)
            yield with_mean_patch(body, images) if patches else body(images)

    def compute() -> np.ndarray:
        size = max(_PIXELS_AT_ONCE * batch_factor(device) // backbone.size**2, 1)
        batches = torch.arange(len(pictures)).split(size)
        task = "training features" if workspace.training else "features"
        return _run(body, features_of, batches, task, workspace)

    if not workspace.training and workspace.cache is None:
        return compute()
    # Interrupted runs hold files under this key, which are worth hours on a large set.
    network = repr((backbone, False, False)) + "patches" * patches
    return cached(workspace, pictures.digests().tobytes() + network.encode(), compute)


def embed_texts(
    texts: Sequence[str], encoder: SentenceEncoder, task: str, workspace: Workspace
) -> np.ndarray:
    """Return float32 features (texts, dimensions)."""
    digest = hashlib.sha256(encoder.digest)
    for text in texts:
        digest.update(b"%d %b" % (len(text), text.encode()))
    key = (identity := digest.digest()), workspace.training, workspace.settings.device

    def compute() -> np.ndarray:
        # Ranks must all take part in a computation, or none.
        if rank_and_world()[1] == 1 and (known := _recent.get(key)) is not None:
            return known
        tokens, device = encoder.tokens(texts), _device(workspace)

        def features_of(batches: Sequence[Tensor]) -> Iterator[Tensor]:
            return (encoder.embed([tokens[row] for row in rows.tolist()], device) for rows in batches)

        batches = _of_like_length(tokens, _TOKENS_AT_ONCE * batch_factor(device))
        features = _run(encoder.network, features_of, batches, task, workspace)
        with _recent_lock:
            _recent[key] = features
            while sum(each.nbytes for each in _recent.values()) > _RECENT_BYTES:
                del _recent[next(iter(_recent))]
        return features

    return cached(workspace, identity, compute)


def _device(workspace: Workspace) -> torch.device:
    return (choose_device if workspace.training else device_for_predicting)(workspace.settings.device)


def _of_like_length(tokens: list[Tensor], at_once: int) -> list[Tensor]:
    """Batch texts so that little is padding. The batches cost alike, so they show the progress."""
    lengths, order = torch.tensor([len(each) for each in tokens]).sort(descending=True, stable=True)
    batches, start = [], 0
    while start < len(order):
        batches.append(order[start : (start := start + at_once // max(int(lengths[start]), 1) + 1)])
    return batches


@torch.no_grad()
def _run(
    network: nn.Module,
    features_of: Callable[[Sequence[Tensor]], Iterator[Tensor]],
    batches: Sequence[Tensor],
    task: str,
    workspace: Workspace,
) -> np.ndarray:
    """For training, ranks share the work. Predictions use float32, so that they do not vary by machine."""
    training, device = workspace.training, _device(workspace)
    rank, world = rank_and_world() if training else (0, 1)
    own, progress = batches[rank::world], workspace.task(task)
    way_out = f"Take a smaller network, or {setting('device', 'cpu')}."
    try:
        with explaining_memory(way_out), mixed_precision(device) if training else nullcontext():
            network.to(device)
            width = next(features_of([batches[0][:1]])).shape[1]
            features = torch.zeros(sum(map(len, batches)), width, device=device)
            for done, (rows, part) in enumerate(zip(own, features_of(own), strict=True), 1):
                features[rows.to(device, non_blocking=True)] = part.float()
                if progress:
                    progress(done / len(own))
    finally:
        network.cpu()
    return (summed_over_ranks(features) if training else features).cpu().numpy()
