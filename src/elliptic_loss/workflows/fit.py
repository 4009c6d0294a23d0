"""`elliptic fit`: from data to a model, its scores and a report."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from elliptic_loss.errors import InputError
from elliptic_loss.files import write_json
from elliptic_loss.methods.elliptic import Elliptic
from elliptic_loss.metrics.scores import Scores, score
from elliptic_loss.models.base import Model
from elliptic_loss.report.contents import FitReport, Thumbnail
from elliptic_loss.report.pages import write_fit_report
from elliptic_loss.report.verdicts import verdict
from elliptic_loss.training.devices import choose_device, process_group, rank_and_world
from elliptic_loss.training.job import Watch
from elliptic_loss.workflows.opening import open_study
from elliptic_loss.workflows.outputs import MODEL_FILE, REPORT_FILE, check_folder, noting_warnings, versions
from elliptic_loss.workflows.study import Observer, Request, Study, Unobserved, candidates_of

_METRICS_FILE = "metrics.json"
_THUMBNAILS = 12


@dataclass(frozen=True)
class Fitted:
    model: Model
    report: FitReport
    scores: dict[str, Scores]


def fit(
    request: Request,
    options: Mapping[str, Any],
    out: Path,
    *,
    overwrite: bool = False,
    resume: bool = False,
    checkpoint_seconds: float = Watch.seconds,
    observer: Observer | None = None,
) -> Fitted | None:
    """Train the model that `options` describe, and ERM beside it. Under torchrun, only rank 0 returns."""
    observer, unfinished = observer or Unobserved(), out / "unfinished"
    checkpoints = sorted(unfinished.glob("*.checkpoint"))
    # An interrupted run was started with leave to replace whatever the folder holds.
    check_folder(out, [MODEL_FILE, _METRICS_FILE, REPORT_FILE], overwrite or (resume and bool(checkpoints)))
    if checkpoints and not (resume or overwrite):
        raise InputError(f"{out} holds an unfinished run. Continue it with --resume, or --overwrite it.")
    with process_group(choose_device(options.get("device", "auto"))):
        leads = rank_and_world()[0] == 0
        observer = observer if leads else Unobserved()
        study = open_study(request, options, unfinished, observer)
        model = study.model(options)
        _check_settings(model, options, study)
        names = [model.method, *filter(None, [_baseline(model, study)])]
        if resume and (others := [path.stem for path in checkpoints if path.stem not in names]):
            raise InputError(
                f"{out} holds an unfinished run of {others[0]}. Give that --method, or --overwrite."
            )
        observer.read(study)
        out.mkdir(parents=True, exist_ok=True)
        for stale in () if resume else checkpoints:
            stale.unlink(missing_ok=True)
        models = [study.model({**options, "method": name}) for name in names]
        for name, each in zip(names, models, strict=True):
            with noting_warnings(study.notes):
                study.fit(
                    each, Watch(observer.task(name), unfinished / f"{name}.checkpoint", checkpoint_seconds)
                )
    if not leads:
        return None
    try:
        fitted = _assess(study, *models)
        write_json(out / _METRICS_FILE, _record(request, study, fitted))
        write_fit_report(fitted.report, out / REPORT_FILE)
    finally:
        models[0].save(out / MODEL_FILE)
    for used in (*unfinished.glob("*.checkpoint"), *unfinished.glob("*.features")):
        used.unlink()
    with suppress(OSError):
        unfinished.rmdir()
    return fitted


def _check_settings(model: Model, options: Mapping[str, Any], study: Study) -> None:
    if objection := model._objection(study.labels):
        raise InputError(f"The method {model.method} does not apply here: {objection}.")
    given = [name for name in ("sigma", "drift", "weighting", "pairing") if name in options]
    if given and not isinstance(model._method(), Elliptic):
        raise InputError(f"--{given[0]} is a setting of bridges, which {model.method} does not have.")


def _baseline(model: Model, study: Study) -> str | None:
    """Aiming at the worst cell, elliptic starts evenly from the cells, so its rival does too."""
    can_balance = bool(study.target.classes) or model.train_on_groups
    name = "balanced" if model.objective == "worst" and can_balance else "erm"
    return None if model.method == name else name


def _assess(study: Study, model: Model, baseline: Model | None = None) -> Fitted:
    answers, forecast, features = study.explained(model)
    numbers = np.arange(1, len(features) + 1) if study.row_numbers is None else study.row_numbers
    thumbnails = [
        Thumbnail(png, int(numbers[row]), float(forecast.loss[row]))
        for row in np.argsort(-forecast.loss)[:_THUMBNAILS]
        if (png := study.thumbnail(row))
    ]
    report = FitReport(
        target=study.target.name,
        method=model.method,
        model=study.outcome(answers),
        baseline=None if baseline is None else study.outcome(study.answers(baseline)),
        baseline_name="balanced ERM" if baseline and baseline.method == "balanced" else "ERM",
        constant=study.constant(),
        scored_rows=study.scored_rows,
        metric=model.objective,
        seen_groups=study.seen_groups,
        row_numbers=numbers,
        candidates=candidates_of(model),
        features=features,
        expected_loss=forecast.loss,
        columns=study.columns,
        notes=study.notes,
        thumbnails=thumbnails,
    )
    outcomes = {
        model.method: report.model,
        report.baseline_name: report.baseline,
        "constant": report.constant,
    }
    scores = {
        name: score(outcome, report.seen_groups) for name, outcome in outcomes.items() if outcome is not None
    }
    return Fitted(model, report, scores)


def _record(request: Request, study: Study, fitted: Fitted) -> dict[str, Any]:
    model, report = fitted.model, fitted.report
    return {
        "verdict": verdict(report),
        "target": study.target.name,
        "task": study.target.task,
        "method": model.method,
        "objective": model.objective,
        "sigma": model.sigma_,
        "scores": {name: asdict(scores) for name, scores in fitted.scores.items()},
        "candidates": [asdict(candidate) for candidate in report.candidates],
        "columns": dict(study.columns),
        "notes": study.notes,
        "data": {
            "name": request.data.name,
            "test": request.test and request.test.name,
            "sha256": study.digest,
        },
        "split": {
            "scored": study.scored_rows,
            "training_rows": len(study.train.y),
            "test_rows": 0 if study.test is None else len(study.test.y),
            "held_out_rows_by_fold": np.bincount(model._held_out.fold).tolist(),
            "split_by": list(request.split_by),
        },
        "seed": model.random_state,
        "versions": versions(),
    }
