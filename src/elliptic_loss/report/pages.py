"""The three reports and the page of thumbnails, each one HTML file that opens offline."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from elliptic_loss.files import write_text
from elliptic_loss.metrics.scores import Outcome, score
from elliptic_loss.report import plots, wording
from elliptic_loss.report.contents import THUMBNAILS_FILE, AuditReport, CompareReport, FitReport
from elliptic_loss.report.plots import data_url
from elliptic_loss.report.ranking import ranked_rows
from elliptic_loss.report.verdicts import (
    Conclusion,
    conclude_audit,
    conclude_compare,
    conclude_fit,
    noise_sentences,
)
from elliptic_loss.report.wording import Scale

# Tables and lists stop here, so that the page stays small. The JSON beside it has the rest.
_MOST_LINES = 30


def _with_flags(text: str) -> Markup:
    """Set the command's flags as code, so that no line breaks inside one."""
    parts = enumerate(re.split(r"(?<!\S)(--[a-z][a-z-]*)", text))
    return Markup().join(Markup("<code>{}</code>").format(part) if odd % 2 else part for odd, part in parts)


_TEMPLATES = Environment(
    loader=PackageLoader("elliptic_loss.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(most=_MOST_LINES, thumbnails_file=THUMBNAILS_FILE)
_TEMPLATES.filters.update(
    number=wording.number,
    percent=wording.percent,
    counted=wording.counted,
    shortened=wording.shortened,
    settings=wording.settings_text,
    noise_sentences=noise_sentences,
    with_flags=_with_flags,
    png=lambda content: data_url("png", content),
)


def write_fit_report(report: FitReport, path: str | Path) -> None:
    with_sigma = [
        c
        for c in report.candidates
        if "sigma" in c.settings and c.validation_loss is not None and not c.linear
    ]
    sigma_plot = plots.sigma_choice(with_sigma) if len(with_sigma) > 1 else None
    models, pictures = list(report.scores.items()), _pictures(report)
    page = _page("fit", report, report.model, conclude_fit(report))
    write_text(path, page(models=models, pictures=pictures, sigma_plot=sigma_plot))


def write_thumbnails(report: FitReport, path: str | Path) -> None:
    """Write the riskiest images on a page of their own, so that the report can be shared without them."""
    write_text(path, _TEMPLATES.get_template("thumbnails.html").render(report=report))


def write_audit_report(report: AuditReport, path: str | Path) -> None:
    models = [("the model", report.scores), ("constant", score(report.constant))]
    page = _page("audit", report, report.model, conclude_audit(report))
    write_text(path, page(models=models, pictures=_pictures(report)))


def write_compare_report(report: CompareReport, path: str | Path) -> None:
    rows, outcome = ranked_rows(report), report.constant
    aim, average, worst = (Scale.of(metric, outcome) for metric in (report.metric, "average", "worst"))
    groups = {group for group in outcome.cells.groups if group is not None}
    new_groups = None if report.seen_groups is None else len(groups - set(report.seen_groups))
    has_tradeoff = rows[0].rank and len(outcome.cells.labels) > 1
    tradeoff = plots.average_against_worst(rows, average, worst) if has_tradeoff else None
    page = _page("compare", report, outcome, conclude_compare(report, rows))
    write_text(path, page(rows=rows, aim=aim, groups=len(groups), new_groups=new_groups, tradeoff=tradeoff))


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


def _page(kind: str, report: object, outcome: Outcome, conclusion: Conclusion) -> Callable[..., str]:
    """Return a function that renders a template, given what only that kind of page shows."""
    render = _TEMPLATES.get_template(f"{kind}.html").render
    scales = {metric: Scale.of(metric, outcome) for metric in ("average", "worst")}
    return partial(render, report=report, outcome=outcome, conclusion=conclusion, **scales)
