"""The container of model files and checkpoints: safetensors, with a description in JSON. No pickle."""

import hashlib
import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from elliptic_loss.errors import InputError
from elliptic_loss.files import replacing

# The newest version of each kind of file. docs/formats.md describes them.
VERSIONS = {"model": 1, "checkpoint": 1}


def _digest(description: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data if tensor.numel() else b"")
    return digest.hexdigest()


def write_archive(
    path: str | Path, kind: str, description: dict[str, Any], tensors: dict[str, Tensor]
) -> None:
    """Write the file whole, or leave what was there."""
    tensors = {
        name: t.detach().cpu().clone(memory_format=torch.contiguous_format) for name, t in tensors.items()
    }
    text = json.dumps(description, allow_nan=False)
    metadata = {
        "format": f"elliptic-loss {kind}",
        "version": str(VERSIONS[kind]),
        "description": text,
        "sha256": _digest(text, tensors),
    }
    with replacing(path) as scratch:
        scratch.write_bytes(save(tensors, metadata))


def read_archive(path: str | Path, kind: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Read a file that is whole. safetensors checks every stated size against the file's own."""
    if not Path(path).is_file():
        raise InputError(f"There is no {kind} file {path}.")
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != f"elliptic-loss {kind}":
                raise InputError(f"{path} is not an elliptic-loss {kind} file.")
            if (version := int(metadata["version"])) > VERSIONS[kind]:
                raise InputError(
                    f"{path} has format version {version}, and this release reads up to {VERSIONS[kind]}. "
                    "Upgrade elliptic-loss."
                )
            # Copies, since the file may be replaced while its tensors are in use.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if version < 1 or metadata["sha256"] != _digest(metadata["description"], tensors):
            raise InputError(f"{path} is damaged: its contents do not match its checksum.")
        return json.loads(metadata["description"]), tensors
    except InputError:
        raise
    except (SafetensorError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is truncated, damaged or not an elliptic-loss {kind} file.") from error
