"""What a fit has found, as its report has it: wrong labels, groups, and how far rows are answered."""

import io
from collections.abc import Sequence

import numpy as np
import pandas as pd
from PIL import Image
from scipy.stats import binomtest

from elliptic_loss.data.sampling import at_most
from elliptic_loss.extrapolation.correction import ShiftCorrection
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.labels.issues import LabelIssues
from elliptic_loss.model.fitted import FittedModel
from elliptic_loss.privacy import FEWEST_ROWS
from elliptic_loss.report.contents import Confusion, FoundGroup, LabelNoise
from elliptic_loss.report.wording import number
from elliptic_loss.shortcuts.marks import marks_of
from elliptic_loss.workflows.experiment import Experiment

_MOST_CONFUSIONS = 10
_MOST_CLASSES, _EXAMPLES, _ROWS_READ, _THUMBNAIL_SIDE = 12, 6, 2_000, 96


def label_noise(issues: LabelIssues, classes: tuple[str, ...]) -> LabelNoise:
    checked, wrong = len(issues.checked), int(issues.chance_wrong[issues.checked].sum())
    share, interval, confusions = float(issues.chance_wrong.mean()), None, []
    if issues.representative:
        low, high = binomtest(wrong, checked).proportion_ci()
        interval = min(float(low), share), max(float(high), share)
    if issues.confusion is not None:
        errors = issues.confusion - np.diag(issues.confusion.diagonal())
        for given, true in (
            divmod(int(k), len(classes)) for k in np.argsort(-errors, None)[:_MOST_CONFUSIONS]
        ):
            if (rows := errors[given, true]) >= FEWEST_ROWS:
                part = float(rows / issues.confusion[:, true].sum())
                confusions.append(Confusion(classes[true], classes[given], round(rows), part))
    return LabelNoise(share, checked, wrong, issues.representative, interval, confusions)


def as_png(cells: pd.Series) -> list[bytes]:
    """Return small copies of a column's images."""
    files = []
    for pixels in Pictures(cells).read(slice(None), _THUMBNAIL_SIDE):
        Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
        files.append(png.getvalue())
    return files


def found_groups(experiment: Experiment, groups: np.ndarray | None) -> Sequence[FoundGroup]:
    """Describe the minorities of the classes that have the most rows in one, the rarest first."""
    if groups is None or not groups.any():
        return []
    data, y = experiment.data, experiment.train.y
    numbers = np.arange(len(y)) + 1 if experiment.listing is None else experiment.listing.numbers
    images = next((data.typed[column.name] for column in data.schema.used if column.kind == "image"), None)
    sizes, found = np.bincount(y, groups).astype(int), []
    for k in (k for k in np.argsort(-sizes, kind="stable")[:_MOST_CLASSES] if sizes[k] >= FEWEST_ROWS):
        parts = [np.flatnonzero((y == k) & (groups == group)) for group in (1, 0)]
        read = np.concatenate([at_most(rows, _ROWS_READ) for rows in parts])
        marks = marks_of(data.schema, data.typed.iloc[read], groups[read] == 1, data.words)
        if images is not None:
            parts = [rows[images.notna().to_numpy()[rows]] for rows in parts]
        parts = [at_most(rows, _EXAMPLES) for rows in parts]
        shown, usual = ([] if images is None else as_png(images.iloc[rows]) for rows in parts)
        share, examples = float(sizes[k] / (y == k).sum()), numbers[parts[0]].tolist()
        found.append(
            FoundGroup(experiment.train.classes[k], int(sizes[k]), share, marks, examples, shown, usual)
        )
    return sorted(found, key=lambda group: group.share)


def far_figures(model: FittedModel) -> dict[str, float | bool] | None:
    if not isinstance(correction := model.shift_correction, ShiftCorrection):
        return None
    return {
        "shrinkage": correction.shrinkage,
        "trend": bool(correction.trend and correction.trend.goes_on),
        "lines": bool(correction.lines),
    }


def far_sentences(model: FittedModel) -> list[str]:
    if not isinstance(correction := model.shift_correction, ShiftCorrection):
        return []
    sentences = []
    if gate := correction.gate:
        later = "" if correction.ranges.is_undated else " and after the training period"
        sentences += [
            "As backtests suggest, far rows get less certain probabilities, with logits up to "
            f"{correction.shrinkage:.0%} smaller.",
            f"That sets in at a distance of {number(gate.onset, 2)}, and is complete at "
            f"{number(gate.full, 2)}{later}.",
        ]
    if correction.lines:
        sentences.append(
            "As backtests suggest, predictions go on along a line where a number leaves its range."
        )
    if correction.trend and correction.trend.goes_on:
        sentences.append("After the training period, the trend in time goes on, and slowly levels off.")
    elif correction.trend or correction.ranges.time is not None:
        sentences.append("After the training period, predictions stay at the latest level.")
    return sentences
