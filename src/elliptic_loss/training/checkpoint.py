"""Saving a run as it goes, and knowing it again."""

import hashlib
import json
import time
from dataclasses import asdict
from functools import cached_property

import numpy as np
from torch import Tensor

from elliptic_loss.errors import InputError
from elliptic_loss.training.archive import read_archive, write_archive
from elliptic_loss.training.devices import rank_and_world
from elliptic_loss.training.job import Job


class Checkpoint:
    """Every rank reads the job's checkpoint, and the first one writes it."""

    def __init__(self, job: Job) -> None:
        self._job, self._path = job, job.watch.checkpoint
        self._began = self._saved = time.monotonic()

    @cached_property
    def _run(self) -> dict:
        job, digest = self._job, hashlib.sha256()
        for array in (job.inputs.identity(), job.scoring.y, job.scoring.groups, job.fold, job.weight):
            digest.update(b"none" if array is None else np.ascontiguousarray(array).data)
        run = {
            # The seed comes first, since the folds in the digest change with it.
            "seed": job.seed,
            "data": digest.hexdigest(),
            "method": [job.method, job.method.candidates(job.problem)],
            "objective": [job.problem.worst, job.problem.groups is not None],
            "recipe": asdict(job.recipe),
        }
        return json.loads(json.dumps(run, default=lambda method: [method.name, vars(method)]))

    def read(self) -> dict[str, Tensor] | None:
        if self._path is None or not self._path.exists():
            return None
        run, tensors = read_archive(self._path, "checkpoint")
        if changed := [name for name, value in self._run.items() if run.get(name) != value]:
            raise InputError(
                f"{self._path} is from another run: the {changed[0]} changed. "
                "Give the same data and options as before, or start afresh (--overwrite)."
            )
        return tensors

    def is_due(self, last: bool) -> bool:
        """A run long enough to have been saved is also saved at its end."""
        since = time.monotonic() - (self._began if last else self._saved)
        return self._path is not None and since >= self._job.watch.seconds and rank_and_world()[0] == 0

    def write(self, tensors: dict[str, Tensor]) -> None:
        assert self._path is not None
        self._path.parent.mkdir(parents=True, exist_ok=True)
        write_archive(self._path, "checkpoint", self._run, tensors)
        self._saved = time.monotonic()
