"""The container of model files and checkpoints: safetensors, with a description in JSON. No pickle."""

import hashlib
import os
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from elliptic_loss.errors import InputError
from elliptic_loss.files import replacing

# The newest version of each kind of file. docs/formats.md describes them.
VERSIONS = {"model": 3, "checkpoint": 3}
_MAX_HEADER_BYTES = 100_000_000  # safetensors' own limit


class Archive(NamedTuple):
    """The contents of a stored file, in the format of its `version`."""

    description: dict[str, Any]
    tensors: dict[str, Tensor]
    version: int


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors whose names start with `prefix/`, without it."""
    start = f"{prefix}/"
    return {name.removeprefix(start): t for name, t in tensors.items() if name.startswith(start)}


def filed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The inverse of `under`."""
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def _digest(description: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data if tensor.numel() else b"")
    return digest.hexdigest()


def write_archive(path: str | Path, kind: str, description: Any, tensors: dict[str, Tensor]) -> None:
    """Write the file whole, or leave what was there."""
    tensors = {
        name: t.detach().cpu().clone(memory_format=torch.contiguous_format) for name, t in tensors.items()
    }
    text = msgspec.json.encode(description).decode()
    metadata = {"format": f"elliptic-loss {kind}", "version": str(VERSIONS[kind])}
    metadata |= {"description": text, "sha256": _digest(text, tensors)}
    if kind == "checkpoint":
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        scratch.write_bytes(save(tensors, metadata))


def _metadata(file: BinaryIO) -> dict[str, str]:
    """Read the header alone, so that a large foreign file is refused unread."""
    size = int.from_bytes(file.read(8), "little")
    if size > min(_MAX_HEADER_BYTES, os.fstat(file.fileno()).st_size):
        raise ValueError("the header is too long")
    header = msgspec.json.decode(file.read(size), type=dict[str, msgspec.Raw])
    return msgspec.json.decode(header.get("__metadata__", b"null"), type=dict[str, str] | None) or {}


def read_archive(path: str | Path, kind: str) -> Archive:
    """Read a file that is whole. safetensors checks every stated size against the file's own."""
    if not Path(path).is_file():
        raise InputError(f"There is no {kind} file {path}.")
    try:
        # safe_open opens the path twice, and so could take parts from two files while one replaces the other.
        with Path(path).open("rb") as file:
            metadata = _metadata(file)
            if metadata.get("format") != f"elliptic-loss {kind}":
                raise InputError(f"{path} is not an elliptic-loss {kind} file.")
            if (version := int(metadata["version"])) > VERSIONS[kind]:
                raise InputError(
                    f"{path} has format version {version}, and this release reads up to {VERSIONS[kind]}. "
                    "Upgrade elliptic-loss."
                )
            file.seek(0)
            loaded = load(file.read())
        # Copies own their memory, aligned as torch's kernels expect.
        tensors = {name: loaded.pop(name).clone() for name in sorted(loaded)}
        if version < 1 or metadata["sha256"] != _digest(metadata["description"], tensors):
            raise InputError(f"{path} is damaged: its contents do not match its checksum.")
        return Archive(msgspec.json.decode(metadata["description"], type=dict), tensors, version)
    except InputError:
        raise
    except (SafetensorError, msgspec.DecodeError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is truncated, damaged or not an elliptic-loss {kind} file.") from error
