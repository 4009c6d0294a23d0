"""`elliptic compare`: methods × seeds on the same splits."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from elliptic_loss.errors import InputError, check_choice, check_count
from elliptic_loss.files import write_json
from elliptic_loss.methods.catalogue import METHODS
from elliptic_loss.metrics.definitions import row_values
from elliptic_loss.models.base import Model
from elliptic_loss.report.contents import CompareReport, MethodRuns
from elliptic_loss.report.pages import write_compare_report
from elliptic_loss.report.ranking import RankedRow, ranked_rows
from elliptic_loss.report.verdicts import verdict
from elliptic_loss.training.archive import read_archive, write_archive
from elliptic_loss.training.job import Watch
from elliptic_loss.training.readout import Answers
from elliptic_loss.workflows import boosting
from elliptic_loss.workflows.opening import open_study
from elliptic_loss.workflows.outputs import REPORT_FILE, check_folder, noting_warnings, versions
from elliptic_loss.workflows.study import Observer, Request, Study, Unobserved, best_settings

ALL_METHODS = (*METHODS, boosting.NAME)


@dataclass(frozen=True)
class Compared:
    report: CompareReport
    rows: list[RankedRow]


def compare(
    request: Request,
    options: Mapping[str, Any],
    out: Path,
    *,
    methods: Sequence[str] = ALL_METHODS,
    seeds: int = 3,
    metric: str | None = None,
    overwrite: bool = False,
    observer: Observer | None = None,
) -> Compared:
    """Run what `out` does not hold yet. The seeds count up from the options' `random_state`."""
    observer, runs = observer or Unobserved(), out / "runs"
    methods = [check_choice("--methods", name, ALL_METHODS) for name in dict.fromkeys(methods)]
    options = dict(options)
    first = options.pop("random_state", 0)
    numbers = range(first, first + check_count("--seeds", seeds))
    check_folder(out, [] if (runs / "setup.json").exists() else [REPORT_FILE, "runs"], overwrite)
    study = open_study(request, options, runs, observer)
    model = study.model(options)
    model._objection(study.labels)  # Bad settings are refused here, before the folder is claimed.
    metric = metric or model.objective
    row_values(study.constant(), metric)
    observer.read(study)
    _claim(runs, _setup(request, model, study), overwrite)

    report = CompareReport(
        target=study.target.name,
        methods=[
            _method_runs(study, {**options, "method": name}, numbers, runs, observer) for name in methods
        ],
        constant=study.constant(),
        scored_rows=study.scored_rows,
        metric=metric,
        seen_groups=study.seen_groups,
        notes=study.notes,
    )
    rows = ranked_rows(report)
    record = {
        "verdict": verdict(report),
        "metric": metric,
        "methods": [asdict(row) for row in rows],
        "scored": study.scored_rows,
        "notes": study.notes,
        "sha256": study.digest,
        "seeds": list(numbers),
        "options": options,
        "versions": versions(),
    }
    write_json(out / "compare.json", record)
    write_compare_report(report, out / REPORT_FILE)
    return Compared(report, rows)


def _setup(request: Request, model: Model, study: Study) -> dict[str, Any]:
    settings = {**asdict(request), **model.get_params(), "data": study.digest, "test": None, "device": None}
    return json.loads(json.dumps(settings))


def _claim(runs: Path, setup: dict[str, Any], overwrite: bool) -> None:
    """Earlier runs count only if they had the same data and options."""
    path = runs / "setup.json"
    if overwrite:
        for earlier in (*runs.glob("*.run"), *runs.glob("*.checkpoint")):
            earlier.unlink()
    elif path.exists():
        before = json.loads(path.read_text(encoding="utf-8"))
        if changed := [name for name in before if before[name] != setup.get(name)]:
            raise InputError(
                f"{runs.parent} holds a comparison that cannot be resumed: {', '.join(changed)} "
                "changed. Give another --out, or --overwrite to start afresh."
            )
    runs.mkdir(parents=True, exist_ok=True)
    write_json(path, setup)


def _method_runs(
    study: Study, options: dict[str, Any], seeds: range, runs: Path, observer: Observer
) -> MethodRuns:
    name = options["method"]
    if objection := _objection(study, options):
        return MethodRuns(name, problem=objection, applies=False)
    outcomes, seconds, settings = [], [], []
    for seed in seeds:
        path = runs / f"{name}-{seed}.run"
        if not path.exists():
            watch = Watch(observer.task(f"{name}, seed {seed}"), path.with_suffix(".checkpoint"))
            try:
                _run(study, {**options, "random_state": seed}, path, watch)
            except Exception as error:  # One method's failure must not lose the others.
                return MethodRuns(name, problem=f"seed {seed}: {error or type(error).__name__}")
        facts, tensors = read_archive(path, "checkpoint")
        chosen = tensors["chosen"].numpy() if "chosen" in tensors else None
        outcomes.append(study.outcome(Answers(tensors["values"].numpy(), chosen)))
        seconds.append(facts["seconds"])
        settings.append(facts["settings"])
        study.notes += [note for note in facts["notes"] if note not in study.notes]
    return MethodRuns(name, outcomes, seconds, settings)


def _objection(study: Study, options: dict[str, Any]) -> str | None:
    if options["method"] == boosting.NAME:
        return "it needs a table or a frozen backbone" if study.plain_features() is None else None
    return study.model(options)._objection(study.labels)


def _run(study: Study, options: dict[str, Any], path: Path, watch: Watch) -> None:
    model, began = study.model(options), time.perf_counter()
    notes: list[str] = []
    if model.method == boosting.NAME:
        answers, settings = boosting.boosted_answers(study, model), {}
    else:
        with noting_warnings(notes):
            study.fit(model, watch)
        answers, settings = study.answers(model), best_settings(model)
    facts = {"seconds": time.perf_counter() - began, "settings": settings, "notes": notes}
    tensors = {name: torch.tensor(array) for name, array in answers._asdict().items() if array is not None}
    write_archive(path, "checkpoint", facts, tensors)
    path.with_suffix(".checkpoint").unlink(missing_ok=True)
