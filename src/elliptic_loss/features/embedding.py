"""Running a pretrained network over a column of images or texts."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from elliptic_loss.errors import InputError, setting
from elliptic_loss.features.base import Workspace
from elliptic_loss.features.cache import cached
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.networks.backbone import SMALL_CNN, Backbone
from elliptic_loss.networks.bodies import normalised, timm_backbone
from elliptic_loss.networks.devices import choose_device, mixed_precision, rank_and_world, summed_over_ranks
from elliptic_loss.networks.sentences import SentenceEncoder
from elliptic_loss.settings import Settings

TUNED_BACKBONE = "resnet18.a1_in1k"
FROZEN_BACKBONE = ("vit_small_patch14_dinov2.lvd142m", 154)
_SMALL_SIDE = 64
_TOKENS_AT_ONCE = 1024
# predict, predict_proba and expected_loss are often asked about the same rows in turn.
_RECENT_BYTES = 2**26
_recent: dict[tuple[bytes, bool, str], np.ndarray] = {}
_recent_lock = threading.Lock()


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


def embed_images(pictures: Pictures, backbone: Backbone, body: nn.Module, workspace: Workspace) -> np.ndarray:
    """Return float32 features (rows, dimensions)."""

    def features_of(rows: Tensor, device: torch.device) -> Tensor:
        pixels = torch.from_numpy(pictures.read(rows.numpy(), backbone.size)).to(device, non_blocking=True)
        return body(normalised(pixels, backbone).movedim(-1, 1))

    def compute() -> np.ndarray:
        batches = torch.arange(len(pictures)).split(max(2**19 // backbone.size**2, 1))
        task = "training features" if workspace.training else "features"
        return _run(body, features_of, batches, task, workspace)

    if not workspace.training and workspace.cache is None:
        return compute()
    # Interrupted runs hold files under this key, which are worth hours on a large set.
    return cached(workspace, pictures.digests().tobytes() + repr((backbone, False, False)).encode(), compute)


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
        tokens = encoder.tokens(texts)

        def features_of(rows: Tensor, device: torch.device) -> Tensor:
            return encoder.embed([tokens[row] for row in rows.tolist()], device)

        features = _run(encoder.network, features_of, _of_like_length(tokens), task, workspace)
        with _recent_lock:
            _recent[key] = features
            while sum(each.nbytes for each in _recent.values()) > _RECENT_BYTES:
                del _recent[next(iter(_recent))]
        return features

    return cached(workspace, identity, compute)


def _of_like_length(tokens: list[Tensor]) -> list[Tensor]:
    """Batch texts so that little is padding. The batches cost alike, so they show the progress."""
    lengths, order = torch.tensor([len(each) for each in tokens]).sort(descending=True, stable=True)
    batches, start = [], 0
    while start < len(order):
        batches.append(order[start : (start := start + _TOKENS_AT_ONCE // max(int(lengths[start]), 1) + 1)])
    return batches


@torch.no_grad()
def _run(
    network: nn.Module,
    features_of: Callable[[Tensor, torch.device], Tensor],
    batches: Sequence[Tensor],
    task: str,
    workspace: Workspace,
) -> np.ndarray:
    """For training, ranks share the work. Predictions use float32, so that they do not vary by machine."""
    training, name = workspace.training, workspace.settings.device
    # A model fitted on a GPU must predict anywhere, so a device that it names is only a wish.
    device = choose_device(name if training or name == "cpu" else "auto")
    rank, world = rank_and_world() if training else (0, 1)
    progress = workspace.task(task)
    try:
        network.to(device)
        with mixed_precision(device) if training else nullcontext():
            width = features_of(batches[0][:1], device).shape[1]
            features = torch.zeros(sum(map(len, batches)), width, device=device)
            for done in range(rank, len(batches), world):
                features[batches[done]] = features_of(batches[done], device).float()
                if progress:
                    progress((done + 1) / len(batches))
    finally:
        network.cpu()
    return (summed_over_ranks(features) if training else features).cpu().numpy()
