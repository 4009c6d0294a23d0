"""The opening of a training report: how good the model is, where it is weakest, and what to do next."""

from dataclasses import replace

import numpy as np

from elliptic_loss.metrics.decisions import RARE_SHARE
from elliptic_loss.metrics.intervals import Verdict, paired_difference
from elliptic_loss.metrics.scores import CellScore
from elliptic_loss.report.contents import FitReport
from elliptic_loss.report.wording import Scale, counted, number, percent, shortened

# A smaller part can be the worst by chance alone.
_FEWEST_ROWS = 20
_HARDLY_FOUND = 0.2
_WORTH_REFERRING, _WORTH_CHECKING, _REFERRED = 0.8, 0.05, 0.1


def has_rare_class(report: FitReport) -> bool:
    """Whether there are two classes, and one is rare."""
    return bool(report.thresholds) and float(np.bincount(report.model.truth).min()) < RARE_SHARE * len(
        report.model
    )


def _metric(report: FitReport) -> str:
    return "log-loss" if has_rare_class(report) and report.constant.proba is not None else "average"


def _ranks(report: FitReport) -> bool:
    """Whether its ranking is clearly better than chance."""
    return paired_difference([report.model], [report.constant], "auroc").verdict == "better"


def _lacks_units(report: FitReport, metric: str) -> bool:
    """Whether the rows would show the model to be better, if they did not come from so few units."""
    rows = [[replace(outcome, units=None)] for outcome in (report.model, report.constant)]
    return bool(report.units) and paired_difference(rows[0], rows[1], metric).verdict == "better"


def against_a_constant(report: FitReport) -> tuple[Verdict, list[str]]:
    own, constant = report.scores[report.method], report.scores["constant"]
    by_ranking = (metric := _metric(report)) == "log-loss"
    found = paired_difference([report.model], [report.constant], metric).verdict
    relation = {"better": "better than", "worse": "worse than"}.get(found, "not clearly better than")
    doubt = ""
    if found == "no clear difference" and _lacks_units(report, metric):
        relation, doubt = (
            "better than",
            f", but {len(report.units)} units are too few to promise that for another",
        )
    opening, scale = f"On {report.which_rows}, the model", Scale.of("average", report.model)
    if not by_ranking:
        answer = "the commonest class" if report.model.classes else "the mean"
        return found, [
            f"{opening} is {relation} a constant{doubt}.",
            f"Its {scale.title} is {scale.value(own.average)} (95% interval "
            f"{scale.span(*own.average_interval)}), against {scale.value(constant.average)} for always "
            f"predicting {answer}.",
        ]
    ranks = _ranks(report)
    label = f"“{shortened(report.thresholds[0].label)}”"
    if ranks and found != "better":
        first = f"{opening} ranks them better than chance, "
        first += f"but its probabilities are {relation} a constant{doubt}."
    else:
        first = f"{opening} is {relation} a constant{doubt}."
    rate = float(np.bincount(report.model.truth).min()) / len(report.model)
    return "no clear difference" if ranks != (found == "better") else found, [
        first,
        f"Only {percent(rate)} are {label}, so it is judged by its ranking and its probabilities, and not "
        f"by its errors. Its AUROC is {number(own.auroc, 2)}, where chance has 0.50, and its log loss is "
        f"{number(own.log_loss)} against the constant's {number(constant.log_loss)}.",
    ]


def weakest(report: FitReport) -> list[str]:
    """Name the worst cell, unit and period, among those with enough rows."""
    scale, own, sentences = Scale.of("average", report.model), report.scores[report.method], []
    measure, cells = "error" if scale.is_percent else "RMSE", [c for c in own.cells if c.size >= _FEWEST_ROWS]
    if has_rare_class(report) and (report.thresholds[0].overall.recall or 0) < _HARDLY_FOUND:
        sentences += _hardly_found(report, cells)
    elif len(own.cells) > 1 and cells:
        sentences.append(
            f"It is weakest where {shortened(report.cell_title(cells[0]), 120)}: its {measure} on those "
            f"{counted(cells[0].size, 'row')} is {scale.value(cells[0].value)}."
        )
    for kind, parts in ("unit", report.units), ("period", report.periods):
        if len(large := [part for part in parts if part.rows >= _FEWEST_ROWS]) > 1:
            worst, best = (pick(large, key=lambda part: part.value) for pick in (max, min))
            sentences.append(
                f"Its weakest {kind} is {shortened(worst.name)}, with {scale.value(worst.value)} against "
                f"{scale.value(best.value)} for the best."
            )
    if not sentences and report.referrals:
        sentences.append(
            f"It has no groups to be scored by. The map of its {measure} below shows where it is weak."
        )
    return sentences


def _hardly_found(report: FitReport, cells: list[CellScore]) -> list[str]:
    """Where its own rule misses nearly all of a class in every group, a lower threshold tells them apart."""
    rule, near = report.thresholds[0], report.tenth_flagged
    sentences = [
        f"By its own rule it finds only {percent(rule.overall.recall)} of all “{shortened(rule.label)}”."
    ]
    groups = [cell.group for cell in cells if cell.label == rule.label and cell.group is not None]
    if near is not None and len(groups) > 1:
        recalls = {group: near.groups[group].recall or 0.0 for group in groups}
        worst = min(recalls, key=recalls.__getitem__)
        sentences.append(
            f"At a threshold of {near.threshold:g}, it finds the fewest where "
            f"{shortened(report.group_titles.get(worst, worst))}: {percent(recalls[worst])}."
        )
    return sentences


def next_steps(report: FitReport, tone: Verdict) -> list[str]:
    steps, scale = [], Scale.of("average", report.model)
    left = {each.share: each.left for each in report.referrals}
    if tone == "no clear difference" and _lacks_units(report, _metric(report)):
        steps.append(
            "Before you use it for a new unit, score it on some labelled rows from there with audit."
        )
    elif tone != "better" and not (has_rare_class(report) and _ranks(report)):
        steps.append("Do not rely on it yet. It needs more rows, or columns that say more about the target.")
    elif has_rare_class(report) and (near := report.tenth_flagged):
        steps.append(
            f"Choose a threshold. From a probability of {near.threshold:g}, it flags "
            f"{percent(near.overall.flagged)} of the rows, is right on {percent(near.overall.precision)} of "
            f"those, and finds {percent(near.overall.recall)} of all “{shortened(near.label)}”."
        )
    elif left and left[_REFERRED] < _WORTH_REFERRING * left[0]:
        steps.append(
            f"Have a person take the {_REFERRED:.0%} of rows with the highest expected_loss. That leaves "
            f"{'an error' if scale.is_percent else 'an RMSE'} of {scale.value(left[_REFERRED])} on the rest."
        )
    if report.found_groups:
        steps.append(
            "It was trained to ignore a shortcut. Check in the groups that were found that this is one."
        )
    noise = report.noise
    if noise and not noise.checked and noise.share >= _WORTH_CHECKING and report.label_files:
        steps.append(
            f"About {percent(noise.share)} of the training labels look wrong. Fill in "
            f"{report.label_files[1]}, and fit again with --checked."
        )
    return steps or ["Use it on rows like these. predict marks those that lie outside the training data."]
