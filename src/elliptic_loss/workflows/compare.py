"""`elliptic compare`: methods × seeds on the same splits."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import torch

from elliptic_loss.archive import read_archive, write_archive
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.errors import InputError, check_choice, check_count, setting
from elliptic_loss.features.base import Workspace
from elliptic_loss.files import replacing_together, write_json
from elliptic_loss.methods.catalogue import METHODS
from elliptic_loss.metrics.definitions import row_values
from elliptic_loss.model.checkpoint import Monitor
from elliptic_loss.model.fitting import train
from elliptic_loss.model.migrations.format_1 import began_without_time, comparison_from_format_1
from elliptic_loss.model.supervision import Supervision
from elliptic_loss.report.contents import CompareReport, MethodRuns
from elliptic_loss.report.pages import write_compare_report
from elliptic_loss.report.ranking import RankedRow, ranked_rows
from elliptic_loss.report.verdicts import verdict
from elliptic_loss.settings import Settings
from elliptic_loss.workflows import boosting, last_layer
from elliptic_loss.workflows.experiment import Experiment, Observer, evaluate
from elliptic_loss.workflows.opening import open_experiment
from elliptic_loss.workflows.outputs import (
    REPORT_FILE,
    check_replaceable,
    claimed,
    noting_warnings,
    subfolder,
    versions,
)
from elliptic_loss.workflows.sources import DataFiles

REFERENCES = {"dfr": last_layer, "gbdt": boosting}
ALL_METHODS = (*METHODS, *REFERENCES)
_FREE = ("method", "random_state", "device")
_RECORD_FILE = "compare.json"
_RESULTS = (_RECORD_FILE, REPORT_FILE)


@dataclass(frozen=True)
class Compared:
    """The report of a comparison, and its methods in their ranks."""

    report: CompareReport
    rows: list[RankedRow]


def compare(
    files: DataFiles,
    settings: Settings,
    out: Path,
    observer: Observer,
    methods: Sequence[str] = ALL_METHODS,
    seeds: int = 3,
    metric: str | None = None,
    overwrite: bool = False,
) -> Compared:
    """Run what `out` does not hold yet. The seeds count up from the settings' `random_state`."""
    runs, metric = out / "runs", metric or settings.objective
    methods = [check_choice("methods", name, ALL_METHODS) for name in dict.fromkeys(methods)]
    numbers = range(settings.random_state, settings.random_state + check_count("seeds", seeds))
    with claimed(out), subfolder(runs):
        resumes = (runs / "setup.json").exists()
        check_replaceable(out, _RESULTS, overwrite or resumes)
        # Features are cached before the setup is written, and are known by their images.
        if not (overwrite or resumes) and any(path.suffix != ".features" for path in runs.iterdir()):
            raise InputError(f"{runs} exists. Give another --out, or --overwrite to replace it.")
        timeless = (
            resumes
            and not overwrite
            and settings.time_rule == "auto"
            and began_without_time(runs / "setup.json")
        )
        own = replace(settings, time=None) if timeless else settings
        experiment = open_experiment(files, Workspace(own, runs, observer.task))
        Supervision(experiment.train, experiment.settings)  # Bad settings are refused before any is stored.
        row_values(experiment.constant(), metric)
        observer.read(experiment)
        _set_up(
            runs,
            asdict(files) | {"data": experiment.digest, "test": None, "more": None},
            settings,
            overwrite,
            timeless,
        )

        report = CompareReport(
            target=experiment.train.target.reading.name,
            methods=[_method_runs(experiment, name, numbers, runs, observer) for name in methods],
            constant=experiment.constant(),
            scored_rows=experiment.scored_rows,
            metric=metric,
            seen_groups=experiment.seen_groups,
            notes=experiment.notes,
        )
        compared = Compared(report, ranked_rows(report))
        with replacing_together(out, _RESULTS) as staging:
            write_json(staging / _RECORD_FILE, _record(compared, experiment, settings, numbers))
            write_compare_report(report, staging / REPORT_FILE)
    return compared


def _record(compared: Compared, experiment: Experiment, settings: Settings, seeds: range) -> dict[str, Any]:
    return {
        "verdict": verdict(compared.report),
        "metric": compared.report.metric,
        "methods": [asdict(row) for row in compared.rows],
        "scored": experiment.scored_rows,
        "time": experiment.data.timeline and experiment.data.timeline.order.name,
        "notes": experiment.notes,
        "sha256": experiment.digest,
        "seeds": list(seeds),
        "options": {name: getattr(settings, name) for name in settings.changed(Settings)},
        "versions": versions(),
    }


def _set_up(runs: Path, source: dict[str, Any], settings: Settings, overwrite: bool, timeless: bool) -> None:
    """Earlier runs count only if they had the same source of data and the same settings."""
    path, source = runs / "setup.json", msgspec.json.decode(msgspec.json.encode(source))
    if overwrite:
        results = (runs.parent / name for name in reversed(_RESULTS))
        for earlier in (*results, *runs.glob("*.run"), *runs.glob("*.checkpoint")):
            earlier.unlink(missing_ok=True)
    elif path.exists():
        before = msgspec.json.decode(path.read_bytes())
        before = before if "version" in before else comparison_from_format_1(before, settings)
        changed = [name for name, value in before["source"].items() if value != source.get(name)]
        if changed := changed + [
            setting(n) for n in settings.differences(before["settings"]) if n not in _FREE
        ]:
            raise InputError(
                f"{runs.parent} holds a comparison that cannot be resumed: {', '.join(changed)} "
                "changed. Give another --out, or --overwrite to start afresh."
            )
    stored = {name: value for name, value in settings.to_json().items() if not (timeless and name == "time")}
    write_json(path, {"version": 2, "source": source, "settings": stored})


def _method_runs(
    experiment: Experiment, name: str, seeds: range, runs: Path, observer: Observer
) -> MethodRuns:
    if objection := _objection(experiment, name):
        return MethodRuns(name, problem=objection, applies=False)
    outcomes, seconds, chosen = [], [], []
    for seed in seeds:
        path = runs / f"{name}-{seed}.run"
        if not path.exists():
            monitor = Monitor(observer.task(f"{name}, seed {seed}"), path.with_suffix(".checkpoint"))
            try:
                _run(experiment, name, seed, path, monitor)
            except Exception as error:  # One method's failure must not lose the others.
                return MethodRuns(name, problem=f"seed {seed}: {error or type(error).__name__}")
        facts, tensors, _ = read_archive(path, "checkpoint")
        prediction = Prediction(*(tensors[part].numpy() for part in ("chosen", "values") if part in tensors))
        outcomes.append(experiment.scored.outcome(prediction))
        seconds.append(facts["seconds"])
        chosen.append(facts["settings"])
        experiment.notes += [note for note in facts["notes"] if note not in experiment.notes]
    return MethodRuns(name, outcomes, seconds, chosen)


def _objection(experiment: Experiment, name: str) -> str | None:
    if name in REFERENCES:
        return REFERENCES[name].objection(experiment)
    return Supervision(experiment.train, replace(experiment.settings, method=name)).objection()


def _run(experiment: Experiment, name: str, seed: int, path: Path, monitor: Monitor) -> None:
    experiment.data.inputs()  # All methods share the encoding, so it counts towards the time of none.
    settings, began, notes = replace(experiment.settings, random_state=seed), time.perf_counter(), list[str]()
    if name in REFERENCES:
        prediction, chosen = REFERENCES[name].prediction(experiment, settings), {}
    else:
        with noting_warnings(notes):
            fit = train(experiment.data, replace(settings, method=name), monitor)
        prediction, chosen = evaluate(fit, experiment), fit.model.best.shown().settings
    facts = {"seconds": time.perf_counter() - began, "settings": chosen, "notes": notes}
    arrays = {"values": prediction.outputs, "chosen": prediction.chosen}
    write_archive(path, "checkpoint", facts, {k: torch.tensor(a) for k, a in arrays.items() if a is not None})
    path.with_suffix(".checkpoint").unlink(missing_ok=True)
