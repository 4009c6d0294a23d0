"""`elliptic fit`: from data to a model, its scores and a report."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from elliptic_loss.cells.names import as_names
from elliptic_loss.errors import InputError, setting
from elliptic_loss.features.base import Workspace
from elliptic_loss.files import replacing_together, sha256_of, write_json
from elliptic_loss.labels.issues import LabelIssues
from elliptic_loss.methods.elliptic import Elliptic
from elliptic_loss.metrics.periods import score_periods
from elliptic_loss.model.checkpoint import Monitor
from elliptic_loss.model.file import save_model
from elliptic_loss.model.fitted import FittedModel
from elliptic_loss.model.fitting import Fit, train
from elliptic_loss.model.supervision import Supervision
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.networks.devices import choose_device, on_first_rank, process_group, rank_and_world
from elliptic_loss.report.contents import THUMBNAILS_FILE, FitReport, Thumbnail
from elliptic_loss.report.pages import write_fit_report, write_thumbnails
from elliptic_loss.report.verdicts import verdict
from elliptic_loss.settings import Settings
from elliptic_loss.workflows.experiment import Experiment, Observer, Unobserved, evaluate, reached_coverage
from elliptic_loss.workflows.findings import as_png, far_figures, far_sentences, found_groups, label_noise
from elliptic_loss.workflows.opening import open_experiment
from elliptic_loss.workflows.outputs import (
    MODEL_FILE,
    REPORT_FILE,
    check_replaceable,
    claimed,
    noting_warnings,
    subfolder,
    versions,
)
from elliptic_loss.workflows.review import Listing, free_name, write_labels, write_review
from elliptic_loss.workflows.sources import DataFiles

_METRICS_FILE = "metrics.json"
_REPORTS = (THUMBNAILS_FILE, _METRICS_FILE, REPORT_FILE)
_LABEL_FILES = ("labels", "review")
_UNFINISHED = "unfinished"
_PENDING = "report.pending"  # marks a model that still lacks its reports
_THUMBNAILS = 12


def fit(
    files: DataFiles,
    settings: Settings,
    out: Path,
    observer: Observer,
    overwrite: bool = False,
    resume: bool = False,
    checkpoint_seconds: float | None = None,
    keep: Sequence[str] = (),
    review_rows: int = 100,
) -> FitReport | None:
    """Train the model that `settings` describe, and ERM beside it. Under torchrun, only rank 0 returns.

    `keep` names the columns to copy into labels.csv and review.csv.
    """
    unfinished = out / _UNFINISHED
    with ExitStack() as held:
        with process_group(choose_device(settings.device)):
            on_first_rank(lambda: held.enter_context(_claimed_for_fit(out, overwrite, resume)))
            leads, checkpoints = rank_and_world()[0] == 0, sorted(unfinished.glob("*.checkpoint"))
            observer, resumed = observer if leads else Unobserved(), checkpoints if resume else []
            experiment = open_experiment(files, Workspace(settings, unfinished, observer.task), *resumed[:1])
            names, listing = _methods(experiment), experiment.listing
            assert listing is not None
            kept = listing.columns(keep)
            if others := [path.stem for path in resumed if path.stem not in names]:
                raise InputError(
                    f"{out} holds an unfinished run of {others[0]}. Give that --method, or --overwrite."
                )
            observer.read(experiment)
            for stale in () if resume else checkpoints:
                stale.unlink(missing_ok=True)
            fits = []
            experiment.data.inputs()  # The encoding has a progress bar of its own.
            for name in names:
                monitor = Monitor(observer.task(name), unfinished / f"{name}.checkpoint", checkpoint_seconds)
                with noting_warnings(experiment.notes):
                    fits.append(train(experiment.data, replace(experiment.settings, method=name), monitor))
                if leads and name == settings.method:
                    _install_model(fits[0].model, out)
        if not leads:
            return None
        label_files = [free_name(out, stem) for stem in _LABEL_FILES]
        report = replace(fit_report(experiment, *fits), label_files=label_files)
        with replacing_together(out, [*label_files, *_REPORTS]) as staging:
            paths = [staging / name for name in label_files]
            _write_label_files(experiment.data, listing, fits[0].issues, kept, review_rows, *paths)
            # A review that carries earlier answers is a person's work already.
            ours = {path.name: sha256_of(path) for path in paths[: 1 if listing.answers else 2]}
            record = _record(files, settings, experiment, fits[0], report) | {"replaceable": ours}
            write_json(staging / _METRICS_FILE, record)
            write_fit_report(report, staging / REPORT_FILE)
            if report.has_images:
                write_thumbnails(report, staging / THUMBNAILS_FILE)
        for used in (*unfinished.glob("*.checkpoint"), *unfinished.glob("*.features"), unfinished / _PENDING):
            used.unlink()
    return report


@contextmanager
def _claimed_for_fit(out: Path, overwrite: bool, resume: bool) -> Iterator[None]:
    with claimed(out), subfolder(out / _UNFINISHED) as unfinished:
        interrupted = (unfinished / _PENDING).exists() or any(unfinished.glob("*.checkpoint"))
        if interrupted and not (resume or overwrite):
            raise InputError(f"{out} holds an unfinished run. Continue it with --resume, or --overwrite it.")
        # An interrupted run was started with leave to replace whatever the folder holds.
        check_replaceable(out, [MODEL_FILE, *_REPORTS], overwrite or interrupted)
        yield


def _install_model(model: FittedModel, out: Path) -> None:
    """Save the model before anything else can fail, and never beside the reports of another."""
    (out / _UNFINISHED / _PENDING).touch()
    save_model(model, saved := out / _UNFINISHED / MODEL_FILE)
    _discard_label_files(out)
    try:
        for name in reversed(_REPORTS):
            (out / name).unlink(missing_ok=True)
        saved.replace(out / MODEL_FILE)
    except OSError as error:
        raise InputError(f"The old results cannot be replaced ({error}). The model is {saved}.") from error


def _discard_label_files(out: Path) -> None:
    """Remove an earlier model's, if they are as it wrote them. A person's work is never replaced."""
    with suppress(OSError, msgspec.MsgspecError, KeyError):
        record = msgspec.json.decode((out / _METRICS_FILE).read_bytes(), type=dict[str, msgspec.Raw])
        digests = msgspec.json.decode(record["replaceable"], type=dict[str, str])
        for path in (path for stem in _LABEL_FILES for path in out.glob(f"{stem}*.csv")):
            if path.name in digests and digests[path.name] == sha256_of(path):
                path.unlink()


def _write_label_files(
    data: TrainingData,
    listing: Listing,
    issues: LabelIssues,
    kept: list[str],
    size: int,
    labels: Path,
    review: Path,
) -> None:
    """The person who checks a row sees the cells that the model sees, but for vectors."""
    issues = issues if data.source is None else issues.by_source(data.source, listing.dataset.y)

    def kept_and(wanted: Callable[[str], bool]) -> list[str]:
        names = (column.name for column in data.schema.used if wanted(column.kind))
        return list(dict.fromkeys([*kept, *(name for name in names if name in listing.table)]))

    write_labels(listing, issues, kept_and(lambda kind: kind == "image"), labels)
    write_review(listing, issues.to_check[:size], kept_and(lambda kind: kind != "vector"), review)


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
    rows = experiment.counted
    outcome, numbers = scored.outcome(prediction).take(rows), numbers[rows]
    expected, thumbnails = prediction.forecast[rows], []
    if experiment.data.pictures:
        riskiest = np.argsort(-expected, kind="stable")[:_THUMBNAILS]
        for row, png in zip(riskiest, as_png(scored.frame["image"].iloc[rows].iloc[riskiest]), strict=True):
            thumbnails.append(Thumbnail(png, int(numbers[row]), float(expected[row])))
    return FitReport(
        target=scored.target.reading.name,
        method=fit.model.settings.method,
        model=outcome,
        baseline=None if rival is None else scored.outcome(evaluate(rival, experiment)).take(rows),
        baseline_name="balanced ERM" if rival and rival.model.settings.method == "balanced" else "ERM",
        constant=experiment.constant().take(rows),
        scored_rows=experiment.scored_rows,
        which_rows=experiment.which_rows,
        metric=experiment.settings.objective,
        seen_groups=experiment.seen_groups,
        candidates=[trial.shown() for trial in fit.model.trials],
        features=None if prediction.features is None else prediction.features[rows],
        expected_loss=expected,
        coverage=reached_coverage(fit, experiment, prediction),
        periods=score_periods(outcome, experiment.periods, expected),
        units=score_periods(outcome, experiment.few_units, expected),
        group_titles=experiment.group_titles,
        importances=fit.model.importances or {},
        beyond=far_sentences(fit.model),
        columns=experiment.columns,
        notes=experiment.notes,
        thumbnails=thumbnails,
        noise=label_noise(fit.issues, experiment.train.classes),
        found_groups=found_groups(experiment, fit.groups),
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
        "coverage": report.coverage and asdict(report.coverage),
        "labels": report.noise and asdict(report.noise),
        "found_groups": [
            {name: getattr(group, name) for name in ("label", "rows", "share", "marks", "examples")}
            for group in report.found_groups
        ],
        "periods": [asdict(period) for period in report.periods],
        "units": [asdict(unit) for unit in report.units],
        "thresholds": [asdict(each) for each in report.thresholds],
        "referrals": [asdict(each) for each in report.referrals],
        "importances": report.importances,
        "beyond": far_figures(fit.model),
        "candidates": msgspec.to_builtins(report.candidates),
        "columns": dict(experiment.columns),
        "notes": experiment.notes,
        "data": {
            "name": ", ".join(path.name for path in (files.data, *files.more)),
            "test": files.test and files.test.name,
            "sha256": experiment.digest,
        },
        "split": {
            "scored": experiment.scored_rows,
            "training_rows": len(experiment.train),
            "test_rows": len(experiment.test or ()),
            "held_out_rows_by_fold": np.bincount(fit.fold).tolist(),
            "split_by": list(as_names(settings.split_by)),
            "time": fit.model.time and fit.model.time.name,
        },
        "seed": settings.random_state,
        "versions": versions(),
    }
