"""Putting into words how a model answers rows beyond its training data."""

from elliptic_loss.extrapolation.correction import ShiftCorrection
from elliptic_loss.model.fitted import FittedModel
from elliptic_loss.report.wording import number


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
