"""Where training runs: the device, its precision, its random numbers, and the other ranks."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from threading import Lock, RLock

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, distributed

from elliptic_loss.errors import InputError, TrainingError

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


def device_for_predicting(name: str) -> torch.device:
    """A model that was fitted on a GPU must predict anywhere, so a device that is absent is no error."""
    with suppress(InputError):
        return choose_device(name)
    return choose_device("auto")


def made_current(device: torch.device) -> AbstractContextManager[object]:
    """Some of torch's calls take no device, and act on the current one."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


def batch_factor(device: torch.device) -> int:
    """How many times a CPU's batch a network takes at once, without gradients: one for each 512 MB."""
    if device.type != "cuda":
        return 1
    return int(np.clip(torch.cuda.get_device_properties(device).total_memory // 2**29, 1, 32))


def keep_freed_memory() -> None:
    """Let each step use the last one's memory again, where new pages would cost a quarter of its time.

    glibc gives freed blocks back to the system until it has seen one that is as large, up to 32 MiB. See the
    dynamic mmap threshold in mallopt(3). This block is never touched, so elsewhere it costs nothing.
    """
    torch.empty(33_000_000, dtype=torch.uint8, device="cpu")


@contextmanager
def explaining_memory(way_out: str) -> Iterator[None]:
    """Say what to do if the block runs out of memory. On a CPU, torch raises a plain RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise TrainingError(f"The GPU ran out of memory. {way_out}") from error
        if "DefaultCPUAllocator" in str(error):
            raise TrainingError(f"The machine ran out of memory. {way_out}") from error
        raise


def training_dtype(device: torch.device) -> torch.dtype:
    """Use bf16 where the hardware computes in it; emulated, it is slower than float32."""
    if device.type == "cuda":
        with made_current(device):
            native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif hasattr(torch.cpu, "get_capabilities"):
        native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()  # noqa: SLF001 - older torch has no public way
    return torch.bfloat16 if native else torch.float32


def mixed_precision(device: torch.device) -> torch.autocast:
    native = training_dtype(device) == torch.bfloat16
    # Only the outermost autocast clears the cache, so within a caller's it would serve stale weights.
    return torch.autocast(device.type, torch.bfloat16, enabled=native, cache_enabled=False)


class _ProcessWide:
    """A setting that all threads share: the first to enter makes it, and the last to leave undoes it."""

    def __init__(self, setting: Callable[[], AbstractContextManager[object]]) -> None:
        self._setting, self._lock, self._inside, self._made = setting, Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._inside == 0:
                self._made.enter_context(self._setting())
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if self._inside == 0:
                self._made.close()


@contextmanager
def _float32() -> Iterator[None]:
    callers = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(callers)


_FLOAT32 = _ProcessWide(_float32)
# The idle threads of NumPy's and SciPy's own BLAS spin on the cores that torch is about to use.
ONE_BLAS_THREAD = _ProcessWide(
    lambda: ThreadpoolController().select(prefix="libscipy_openblas").limit(limits=1)
)


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Run a block, or a decorated function, in torch's own default state, and restore the caller's after.

    That is float32 on the CPU, with gradients, and without autocast or inference mode.
    """
    with _FLOAT32, torch.inference_mode(False), torch.enable_grad(), ExitStack() as changed:
        for kind in ("cpu", "cuda"):
            if torch.is_autocast_enabled(kind):
                changed.enter_context(torch.autocast(kind, enabled=False))
        # A device context slows every call. In torch 2.9, get_default_device fails after a reset.
        if torch.empty(0).device.type != "cpu":
            changed.enter_context(torch.device("cpu"))
        yield


@contextmanager
def borrowed_generators(device: torch.device) -> Iterator[None]:
    """Let the block seed torch's global generators, and put them back afterwards."""
    with _GENERATORS, torch.random.fork_rng([device] if device.type == "cuda" else []):
        yield


def seed_from(*key: int) -> int:
    """Seed from a tuple, so that any step of any rank can be drawn again without stored state."""
    return int(np.random.SeedSequence(key).generate_state(1)[0])


def seed_generators(device: torch.device, *key: int) -> None:
    torch.default_generator.manual_seed(seed := seed_from(*key))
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
