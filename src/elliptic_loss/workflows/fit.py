"""`elliptic fit`: from data to a model, its scores and a report."""

import io
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from elliptic_loss.cells.names import as_names
from elliptic_loss.errors import InputError, setting
from elliptic_loss.features.base import Workspace
from elliptic_loss.files import write_json
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.methods.elliptic import Elliptic
from elliptic_loss.model.checkpoint import Monitor
from elliptic_loss.model.file import save_model
from elliptic_loss.model.fitting import Fit, train
from elliptic_loss.model.supervision import Supervision
from elliptic_loss.networks.devices import choose_device, process_group, rank_and_world
from elliptic_loss.report.contents import FitReport, Thumbnail
from elliptic_loss.report.pages import write_fit_report
from elliptic_loss.report.verdicts import verdict
from elliptic_loss.settings import Settings
from elliptic_loss.workflows.experiment import Experiment, Observer, Unobserved, evaluate
from elliptic_loss.workflows.opening import DataFiles, open_experiment
from elliptic_loss.workflows.outputs import MODEL_FILE, REPORT_FILE, check_folder, noting_warnings, versions

_METRICS_FILE = "metrics.json"
_THUMBNAILS, _THUMBNAIL_SIDE = 12, 96


def fit(
    files: DataFiles,
    settings: Settings,
    out: Path,
    observer: Observer,
    overwrite: bool = False,
    resume: bool = False,
    checkpoint_seconds: float = Monitor.seconds,
) -> FitReport | None:
    """Train the model that `settings` describe, and ERM beside it. Under torchrun, only rank 0 returns."""
    unfinished = out / "unfinished"
    checkpoints = sorted(unfinished.glob("*.checkpoint"))
    # An interrupted run was started with leave to replace whatever the folder holds.
    check_folder(out, [MODEL_FILE, _METRICS_FILE, REPORT_FILE], overwrite or (resume and bool(checkpoints)))
    if checkpoints and not (resume or overwrite):
        raise InputError(f"{out} holds an unfinished run. Continue it with --resume, or --overwrite it.")
    with process_group(choose_device(settings.device)):
        leads = rank_and_world()[0] == 0
        observer, resumed = observer if leads else Unobserved(), checkpoints if resume else []
        experiment = open_experiment(files, Workspace(settings, unfinished, observer.task), *resumed[:1])
        names = _methods(experiment)
        if others := [path.stem for path in resumed if path.stem not in names]:
            raise InputError(
                f"{out} holds an unfinished run of {others[0]}. Give that --method, or --overwrite."
            )
        observer.read(experiment)
        out.mkdir(parents=True, exist_ok=True)
        for stale in () if resume else checkpoints:
            stale.unlink(missing_ok=True)
        fits = []
        experiment.data.inputs()  # The encoding has a progress bar of its own.
        for name in names:
            monitor = Monitor(observer.task(name), unfinished / f"{name}.checkpoint", checkpoint_seconds)
            with noting_warnings(experiment.notes):
                fits.append(train(experiment.data, replace(experiment.settings, method=name), monitor))
    if not leads:
        return None
    try:
        report = fit_report(experiment, *fits)
        write_json(out / _METRICS_FILE, _record(files, settings, experiment, fits[0], report))
        write_fit_report(report, out / REPORT_FILE)
    finally:
        save_model(fits[0].model, out / MODEL_FILE)
    for used in (*unfinished.glob("*.checkpoint"), *unfinished.glob("*.features")):
        used.unlink()
    with suppress(OSError):
        unfinished.rmdir()
    return report


def _methods(experiment: Experiment) -> list[str]:
    """Check the settings, and return the names of the method and of its rival."""
    settings = experiment.settings
    (supervision := Supervision(experiment.train, settings)).require_applicable()
    given = sorted({"sigma", "drift", "weighting", "pairing"}.intersection(settings.changed(Settings)))
    if given and not isinstance(supervision.method, Elliptic):
        raise InputError(
            f"{setting(given[0])} is a setting of bridges, which {settings.method} does not have."
        )
    # Aiming at the worst cell, elliptic starts evenly from the cells, so its rival does too.
    balances = settings.aims_at_worst and (experiment.train.classes or settings.train_on_groups)
    return list(dict.fromkeys([settings.method, "balanced" if balances else "erm"]))


def fit_report(experiment: Experiment, fit: Fit, rival: Fit | None = None) -> FitReport:
    """Score a fit on the experiment's rows, beside its rival and a constant."""
    scored, prediction = experiment.scored, evaluate(fit, experiment, forecast=True)
    numbers = np.arange(1, len(scored) + 1) if experiment.row_numbers is None else experiment.row_numbers
    expected, thumbnails = np.asarray(prediction.expected_loss), []
    for row in np.argsort(-expected)[:_THUMBNAILS] if experiment.data.pictures else ():
        pixels = Pictures(scored.frame["image"]).read([row], _THUMBNAIL_SIDE)[0]
        Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
        thumbnails.append(Thumbnail(png.getvalue(), int(numbers[row]), float(expected[row])))
    return FitReport(
        target=scored.target.reading.name,
        method=fit.model.settings.method,
        model=scored.outcome(prediction),
        baseline=None if rival is None else scored.outcome(evaluate(rival, experiment)),
        baseline_name="balanced ERM" if rival and rival.model.settings.method == "balanced" else "ERM",
        constant=experiment.constant(),
        scored_rows=experiment.scored_rows,
        metric=experiment.settings.objective,
        seen_groups=experiment.seen_groups,
        row_numbers=numbers,
        candidates=[trial.shown() for trial in fit.model.trials],
        features=prediction.features,
        expected_loss=expected,
        columns=experiment.columns,
        notes=experiment.notes,
        thumbnails=thumbnails,
    )


def _record(
    files: DataFiles, settings: Settings, experiment: Experiment, fit: Fit, report: FitReport
) -> dict[str, Any]:
    return {
        "verdict": verdict(report),
        "target": report.target,
        "task": experiment.train.target.reading.task,
        "method": settings.method,
        "objective": settings.objective,
        "sigma": fit.model.sigma,
        "scores": {name: asdict(scores) for name, scores in report.scores.items()},
        "candidates": msgspec.to_builtins(report.candidates),
        "columns": dict(experiment.columns),
        "notes": experiment.notes,
        "data": {
            "name": files.data.name,
            "test": files.test and files.test.name,
            "sha256": experiment.digest,
        },
        "split": {
            "scored": experiment.scored_rows,
            "training_rows": len(experiment.train),
            "test_rows": len(experiment.test or ()),
            "held_out_rows_by_fold": np.bincount(fit.fold).tolist(),
            "split_by": list(as_names(settings.split_by)),
        },
        "seed": settings.random_state,
        "versions": versions(),
    }
