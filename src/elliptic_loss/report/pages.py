"""The three reports, each one HTML file that opens offline."""

from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from elliptic_loss.files import write_text
from elliptic_loss.metrics.scores import Outcome, score
from elliptic_loss.report import plots, wording
from elliptic_loss.report.contents import AuditReport, CompareReport, FitReport
from elliptic_loss.report.drawing import data_url
from elliptic_loss.report.ranking import ranked_rows
from elliptic_loss.report.verdicts import conclude_audit, conclude_compare, conclude_fit
from elliptic_loss.report.wording import Scale

# Tables and lists stop here, so that the page stays small. The JSON beside it has the rest.
_MOST_LINES = 30

_TEMPLATES = Environment(
    loader=PackageLoader("elliptic_loss.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["most"] = _MOST_LINES
_TEMPLATES.filters.update(
    number=wording.number,
    percent=wording.percent,
    counted=wording.counted,
    shortened=wording.shortened,
    settings=wording.settings_text,
    png=lambda content: data_url("png", content),
)


def write_fit_report(report: FitReport, path: str | Path) -> None:
    with_sigma = [c for c in report.candidates if "sigma" in c.settings and c.validation_loss is not None]
    riskiest = []
    if report.expected_loss is not None:
        order = np.argsort(-report.expected_loss, kind="stable")[:_MOST_LINES]
        riskiest = (
            order + 1 if report.row_numbers is None else np.asarray(report.row_numbers)[order]
        ).tolist()
    _write(
        "fit",
        path,
        report.model,
        report=report,
        conclusion=conclude_fit(report),
        models=list(report.scores.items()),
        sigma_plot=plots.sigma_choice(with_sigma) if len(with_sigma) > 1 else None,
        pictures=_pictures(report),
        riskiest=riskiest,
    )


def write_audit_report(report: AuditReport, path: str | Path) -> None:
    _write(
        "audit",
        path,
        report.model,
        report=report,
        conclusion=conclude_audit(report),
        models=[("the model", report.scores), ("constant", score(report.constant))],
        pictures=_pictures(report),
    )


def write_compare_report(report: CompareReport, path: str | Path) -> None:
    rows, outcome = ranked_rows(report), report.constant
    scales = Scale.of("average", outcome), Scale.of("worst", outcome)
    groups = {group for group in outcome.cells.groups if group is not None}
    _write(
        "compare",
        path,
        outcome,
        report=report,
        conclusion=conclude_compare(report, rows),
        rows=rows,
        aim=Scale.of(report.metric, outcome),
        groups=len(groups),
        new_groups=None if report.seen_groups is None else len(groups - set(report.seen_groups)),
        tradeoff=plots.average_against_worst(rows, *scales)
        if rows[0].rank and len(outcome.cells.labels) > 1
        else None,
    )


def _pictures(report: FitReport | AuditReport) -> dict[str, str]:
    model, pictures = report.model, {}
    if len(model) < 4 * plots.ROWS_PER_DOT:
        return {}
    if report.features is not None and report.features.size:
        pictures["landscape"] = plots.landscape(report.features, model)
    if model.classes is None or model.proba is not None:
        pictures["calibration"] = plots.calibration(model)
    if report.expected_loss is not None:
        pictures["expected"] = plots.expected_against_actual(report.expected_loss, model)
    return pictures


def _write(kind: str, path: str | Path, outcome: Outcome, **contents: Any) -> None:
    page = _TEMPLATES.get_template(f"{kind}.html").render(
        outcome=outcome, average=Scale.of("average", outcome), worst=Scale.of("worst", outcome), **contents
    )
    write_text(path, page)
