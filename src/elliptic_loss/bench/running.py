"""`elliptic bench`: run a protocol's tasks × methods × seeds, keeping each result as it comes."""

import json
import os
import platform
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd
import torch

from elliptic_loss.bench import estimators, gpu, images, loops, noisy_labels, paper_tables, shortcuts, speed
from elliptic_loss.bench.moons import run_moons
from elliptic_loss.bench.protocol import Figures, Protocol, protocol_of
from elliptic_loss.errors import InputError, check_choice
from elliptic_loss.files import write_json
from elliptic_loss.workflows.outputs import claimed, subfolder, versions

_RATIOS = {"estimators": estimators.ratios, "noisy-labels": noisy_labels.ratios, "loops": loops.ratios}


@dataclass(frozen=True)
class Benched:
    """`table` has a row per task and method, `summary` the ratios between methods."""

    protocol: Protocol
    table: pd.DataFrame
    summary: dict[str, str]
    hardware: str

    @property
    def failed(self) -> list[str]:
        """The tasks that are checks, and did not pass."""
        return list(self.table["task"][self.table["check"] == gpu.FAILED]) if "check" in self.table else []


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cpu = model[1] if model else platform.processor() or platform.machine()
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{cpu}, {torch.get_num_threads()} of {os.cpu_count()} threads, {gpu}"


def bench(
    name: str,
    data: Path,
    out: Path,
    seeds: int | None = None,
    methods: Sequence[str] = (),
    tasks: Sequence[str] = (),
    *,
    reduced: bool = False,
    development: bool = False,
    say: Callable[[str], None] = lambda line: None,
) -> Benched:
    """Run what `out` does not hold yet. With `development`, training rows stand in for the test rows."""
    protocol = protocol_of(name, reduced)
    if development and protocol["kind"] not in _RATIOS:
        raise InputError(f"--development does not apply to {name}.")
    protocol["development"] = development or protocol.get("development", False)
    tasks = [check_choice("--task", task, protocol["tasks"]) for task in tasks] or protocol["tasks"]
    methods = [check_choice("--methods", m, protocol["methods"]) for m in methods] or protocol["methods"]
    numbers = range(seeds or protocol["seeds"])
    label = "-".join([name, *["reduced"] * reduced, *["development"] * development])
    # These kinds train all their seeds as one batched network.
    together = protocol["kind"] in ("paper-table", "moons")
    batches = [list(numbers)] if together else [[seed] for seed in numbers]
    records = []
    with claimed(out), subfolder(out / "runs"), subfolder(out / "runs" / label) as folder:
        for batch, task, method in product(batches, tasks, methods):
            if method not in protocol.get("methods_of", {}).get(task, methods):
                continue
            path = folder / f"{task} {method} {batch[0]}-{batch[-1]}.json"
            if not path.exists():
                say(f"{task}, {method}, seed{'s 0 to' * together} {batch[-1]}")
                runs = _run(protocol, data, path, task, method, batch)
                setting = {"protocol": protocol, "hardware": hardware(), "versions": versions()}
                write_json(path, {"runs": runs, **setting})
            records += _recorded(path, protocol, task, method)
        if not records:
            raise InputError(f"{name} runs none of these methods on these tasks.")
        frame = pd.DataFrame(records)
        summary = _RATIOS[protocol["kind"]](frame) if protocol["kind"] in _RATIOS else {}
        result = {"protocol": protocol, "runs": records, "summary": summary, "versions": versions()}
        write_json(out / f"{label}.json", result)
    return Benched(protocol, _over_seeds(frame), summary, "; ".join(frame["hardware"].unique()))


def _run(protocol: Protocol, data: Path, path: Path, task: str, name: str, seeds: list[int]) -> list[Figures]:
    match protocol["kind"]:
        case "moons":
            return _moons(path.parents[2], len(seeds))
        case "paper-table":
            runs = paper_tables.run(protocol, data, task, name, seeds)
        case "images":
            runs = [images.run(protocol, data, path, task, name, seeds[0])]
        case "estimators":
            runs = [estimators.run(protocol, data, task, name, seeds[0])]
        case "noisy-labels":
            runs = [noisy_labels.run(protocol, data, path.parents[1], task, name, seeds[0])]
        case "loops":
            runs = [loops.run(protocol, data, task, name, seeds[0])]
        case "shortcuts":
            runs = [shortcuts.run(data, path.parents[1], task, name, seeds[0])]
        case "gpu":
            runs = [gpu.run(task)]
        case _:
            runs = [speed.MEASURES[task]()]
    return [{"seed": seed} | figures for seed, figures in zip(seeds, runs, strict=True)]


def _moons(out: Path, seeds: int) -> list[Figures]:
    found = run_moons(out, seeds)
    write_json(out / "moons-seeds.json", found)
    runs: list[Figures] = []
    for name, result in found["methods"].items():
        held, shown = f"{result['held']} of {seeds} seeds", str(result["median_seed"])
        medians = {key.replace("_", " "): median(result[key]) for key in ("edge_max", "interior_max")}
        medians["least accuracy %"] = 100 * min(result["interior_accuracy"])
        runs.append({"seed": 0, "method": name, "principle held": held, "seed shown": shown} | medians)
    return runs


def _recorded(path: Path, protocol: Protocol, task: str, method: str) -> list[dict[str, Any]]:
    saved = json.loads(path.read_text("utf-8"))
    defining = ("model", "recipe", "variants", "rows", "raw", "unshifted", "checks", "groups")
    if any(saved["protocol"].get(key) != protocol.get(key) for key in defining):
        raise InputError(f"{path} is from another form of the protocol. Give another --out.")
    return [{"task": task, "method": method, "hardware": saved["hardware"]} | run for run in saved["runs"]]


def _over_seeds(frame: pd.DataFrame) -> pd.DataFrame:
    def summed_up(values: pd.Series) -> str:
        values = values.dropna()
        if values.empty or isinstance(values.iloc[0], str):
            return "" if values.empty else values.mode().iloc[0]
        return f"{values.mean():.4g}" + (f" ± {values.std():.2g}" if len(values) > 1 else "")

    by_method = frame.drop(columns=["hardware", "seed"]).groupby(["task", "method"], sort=False)
    return by_method.agg(summed_up).assign(seeds=by_method.size().astype(str)).reset_index()
