"""Saving a run as it goes, and knowing it again."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec
import torch
from torch import Tensor

from elliptic_loss.archive import filed, read_archive, under, write_archive
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.split import Split
from elliptic_loss.errors import InputError, either, setting
from elliptic_loss.features.base import Progress, Workspace
from elliptic_loss.model.migrations import run_from_format_1
from elliptic_loss.model.plan import Plan, Run
from elliptic_loss.networks.devices import rank_and_world
from elliptic_loss.settings import Settings
from elliptic_loss.training.search import AfterStep

# These change nothing that is learnt.
_FREE_TO_CHANGE = ("device", "threshold")
_SECOND = "corrected"


@dataclass(frozen=True)
class Monitor:
    """Whom a run tells its progress, and in which `checkpoint` it saves itself every so many `seconds`."""

    progress: Progress | None = None
    checkpoint: Path | None = None
    seconds: float = 30.0

    def between(self, start: float, end: float) -> Progress:
        """Return the function that is told the progress of one part of the run."""
        return lambda done: None if self.progress is None else self.progress(end - (1 - done) * (end - start))

    def after_step(self, run: Run, dataset: Dataset, progress: Progress) -> AfterStep:
        """Return the function that does both. Every rank reads a checkpoint, and the first one writes it."""
        began = saved = time.monotonic()

        def after_step(done: float, state: Callable[[], dict[str, Tensor]]) -> None:
            nonlocal saved
            # A run long enough to have been saved is also saved at its end.
            is_due = time.monotonic() - (began if done == 1 else saved) >= self.seconds
            if is_due and self.checkpoint is not None and rank_and_world()[0] == 0:
                by_row = {"fold": run.split.fold, "groups": run.groups}
                tensors = state() | {name: torch.tensor(a) for name, a in by_row.items() if a is not None}
                plan = msgspec.structs.replace(run.plan, data=dataset.digest)
                write_archive(self.checkpoint, "checkpoint", plan, tensors)
                saved = time.monotonic()
            progress(done)

        return after_step


class TwoStages:
    """Keeps a later stage in the checkpoint beside the finished state of the first, which it builds on."""

    def __init__(self, monitor: Monitor, run: Run, dataset: Dataset) -> None:
        self._monitor, self._run, self._dataset = monitor, run, dataset
        self._first: dict[str, Tensor] = {}
        self.first_state = run.state and {k: t for k, t in run.state.items() if not k.startswith(_SECOND)}
        self.second_state = under(_SECOND, run.state or {}) or None

    def after_first(self, progress: Progress) -> AfterStep:
        inner, self._first = (
            self._monitor.after_step(self._run, self._dataset, progress),
            self.first_state or {},
        )

        def after_step(done: float, state: Callable[[], dict[str, Tensor]]) -> None:
            if done == 1 and self._monitor.checkpoint is not None and self._dataset.checked is not None:
                self._first = state()
            inner(done, state)

        return after_step

    def after_second(self, progress: Progress) -> AfterStep:
        inner = self._monitor.after_step(self._run, self._dataset, progress)
        return lambda done, state: inner(done, lambda: self._first | filed(_SECOND, state()))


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
