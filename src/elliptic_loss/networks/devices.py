"""Where training runs: the device, its precision, its random numbers, and the other ranks."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import RLock

import numpy as np
import torch
from torch import Tensor, distributed

from elliptic_loss.errors import InputError

_GENERATORS = RLock()
# Set only by `process_group`: a fit inside a user's own distributed program must not wait for other ranks.
_RANK_AND_WORLD = ContextVar("rank_and_world", default=(0, 1))


def choose_device(name: str) -> torch.device:
    """Resolve "auto" to this rank's GPU where there is one, and else to the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device(name)
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name not in present:
        raise InputError(f"There is no device {name!r} here. Use auto, or one of: {', '.join(present)}.")
    return torch.device(name)


def mixed_precision(device: torch.device) -> torch.autocast:
    """Use bf16 where the hardware computes in it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif hasattr(torch.cpu, "get_capabilities"):
        native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()  # noqa: SLF001 - older torch has no public way
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


@contextmanager
def borrowed_generators(device: torch.device) -> Iterator[None]:
    """Let the block seed torch's global generators, and put them back afterwards."""
    with _GENERATORS, torch.random.fork_rng([device] if device.type == "cuda" else []):
        yield


def seed_generators(device: torch.device, *key: int) -> None:
    """Seed from a tuple, so that any step of any rank can be drawn again without stored state."""
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the other ranks, if torchrun started this process."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    token = _RANK_AND_WORLD.set((distributed.get_rank(), distributed.get_world_size()))
    try:
        yield
    finally:
        _RANK_AND_WORLD.reset(token)
        distributed.destroy_process_group()


def rank_and_world() -> tuple[int, int]:
    return _RANK_AND_WORLD.get()


def on_first_rank(action: Callable[[], object]) -> None:
    """Act on rank 0 while the others wait. If the action is refused, every rank says why."""
    rank, world = rank_and_world()
    if world == 1:
        action()
        return
    refusal: list[str | None] = [None]
    if rank == 0:
        try:
            action()
        except (InputError, OSError) as error:
            refusal = [str(error)]
    distributed.broadcast_object_list(refusal)
    if refusal[0] is not None:
        raise InputError(refusal[0])


def summed_over_ranks(values: Tensor) -> Tensor:
    if rank_and_world()[1] > 1:
        distributed.all_reduce(values)
    return values
