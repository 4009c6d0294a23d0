"""Saving a run as it goes, and knowing it again."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
import torch
from torch import Tensor

from elliptic_loss.archive import filed, read_archive, under, write_archive
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.split import Split
from elliptic_loss.errors import InputError, either, setting
from elliptic_loss.features.base import Progress, Workspace
from elliptic_loss.model.migrations.format_1 import run_from_format_1
from elliptic_loss.model.plan import Plan, Run
from elliptic_loss.networks.devices import rank_and_world
from elliptic_loss.settings import Settings
from elliptic_loss.training.search import AfterStep

# These change nothing that is learnt.
_FREE_TO_CHANGE = ("device", "threshold")
_SECOND = "corrected"
# The last save comes out of turn, which can double the share.
_SECONDS, _SHARE_OF_RUN = 30.0, 0.01
# Until one save has been timed.
BYTES_A_SECOND = 3e8


def default_interval(cost: float) -> float:
    """Return the seconds between saves that each take `cost` seconds."""
    return max(_SECONDS, cost / _SHARE_OF_RUN)


@dataclass(frozen=True)
class Monitor:
    """Whom a run tells its progress, and in which `checkpoint` it saves itself every so many `seconds`.

    By default that is every 30 seconds, or as much more rarely as keeps saving to a small share of the run.
    """

    progress: Progress | None = None
    checkpoint: Path | None = None
    seconds: float | None = None

    def between(self, start: float, end: float) -> Progress:
        """Return the function that is told the progress of one part of the run."""
        return lambda done: None if self.progress is None else self.progress(end - (1 - done) * (end - start))


class Saver:
    """Writes a run's checkpoints in a thread of its own. Every rank reads them, and the first one writes.

    A later stage is kept beside the finished state of the first, which it builds on.
    """

    def __init__(self, monitor: Monitor, run: Run, dataset: Dataset) -> None:
        self._run, self._dataset, self._seconds = run, dataset, monitor.seconds
        self._path = monitor.checkpoint if rank_and_world()[0] == 0 else None
        self.first_state = run.state and {k: t for k, t in run.state.items() if not k.startswith(_SECOND)}
        self.second_state = under(_SECOND, run.state or {}) or None
        self._first, self._cost = self.first_state or {}, 0.0
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *error: object) -> None:
        self._writer.shutdown()
        if kind is None and self._writing is not None:
            self._writing.result()

    def after_first(self, progress: Progress) -> AfterStep:
        inner = self._after_step(progress)

        def after_step(done: float, state: Callable[[], dict[str, Tensor]]) -> None:
            if done == 1 and self._path is not None and self._dataset.checked is not None:
                self._first = state()
            inner(done, state)

        return after_step

    def after_second(self, progress: Progress) -> AfterStep:
        inner = self._after_step(progress)
        return lambda done, state: inner(done, lambda: self._first | filed(_SECOND, state()))

    def _after_step(self, progress: Progress) -> AfterStep:
        began = saved = time.monotonic()

        def after_step(done: float, state: Callable[[], dict[str, Tensor]]) -> None:
            nonlocal saved
            # A run long enough to have been saved is also saved at its end.
            elapsed = time.monotonic() - (began if done == 1 else saved)
            if self._path is not None and self._is_due(elapsed, state):
                self._save(self._path, state())
                saved = time.monotonic()
            progress(done)

        return after_step

    def _is_due(self, elapsed: float, state: Callable[[], dict[str, Tensor]]) -> bool:
        if self._seconds is not None:
            return elapsed >= self._seconds
        if elapsed >= _SECONDS and not self._cost:
            self._cost = sum(tensor.nbytes for tensor in state().values()) / BYTES_A_SECOND
        return elapsed >= default_interval(self._cost)

    def _save(self, path: Path, state: dict[str, Tensor]) -> None:
        began = time.monotonic()
        if self._writing is not None:
            self._writing.result()
        by_row = {"fold": self._run.split.fold, "groups": self._run.groups}
        tensors = {name: tensor.detach().to("cpu", copy=True) for name, tensor in state.items()}
        tensors |= {name: torch.tensor(values) for name, values in by_row.items() if values is not None}
        plan = msgspec.structs.replace(self._run.plan, data=self._dataset.digest)
        copying = time.monotonic() - began

        def write() -> None:
            # A slow disk costs training nothing, but the work of this thread may take one of its cores.
            before = time.thread_time()
            write_archive(path, "checkpoint", plan, tensors)
            self._cost = copying + time.thread_time() - before

        self._writing = self._writer.submit(write)


def read_checkpoint(path: Path | None, dataset: Dataset, workspace: Workspace) -> Run | None:
    """Return the run that `path` holds, if it exists. It must be a run on this raw data."""
    if path is None or not path.exists():
        return None
    description, tensors, version = read_archive(path, "checkpoint")
    try:
        if version == 1:
            run = run_from_format_1(description, tensors, dataset, workspace)
        else:
            fold, groups = tensors.pop("fold").numpy(), tensors.pop("groups", None)
            plan = msgspec.convert(description, Plan)
            run = Run(plan, Split(fold), None if groups is None else groups.numpy(), tensors)
    except (LookupError, msgspec.ValidationError) as error:
        raise InputError(f"{path} is damaged: it does not describe a run.") from error
    if run is None or run.plan.data != dataset.digest:
        raise _another_run(path, "the data")
    return run


def check_settings(path: Path | None, run: Run, settings: Settings) -> None:
    """Refuse to resume a run under other settings than those that it began with."""
    if changed := [name for name in settings.differences(run.plan.settings) if name not in _FREE_TO_CHANGE]:
        raise _another_run(path, setting(changed[0]))


def _another_run(path: Path | None, changed: str) -> InputError:
    afresh = either("delete that file", "give --overwrite")
    return InputError(
        f"{path} is from another run: {changed} changed. Give the same data and settings as before, or "
        f"{afresh} to start afresh."
    )
