"""Timing one piece of work against another."""

import statistics
import time
from collections.abc import Callable

import torch

from elliptic_loss.bench.protocol import Figures

_WARM_UP = 3


def ratio(ours: Callable[[], object], theirs: Callable[[], object], rounds: int, calls: int = 1) -> Figures:
    """Time the two in turns of so many `calls`, so that a drifting machine slows both alike."""

    def seconds(work: Callable[[], object]) -> float:
        began = time.perf_counter()
        for _ in range(calls):
            work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return (time.perf_counter() - began) / calls

    pairs = [(seconds(ours), seconds(theirs)) for _ in range(rounds + _WARM_UP)][_WARM_UP:]
    mine, other = (statistics.median(times) for times in zip(*pairs, strict=True))
    return {"ratio": mine / other, "seconds": mine}
