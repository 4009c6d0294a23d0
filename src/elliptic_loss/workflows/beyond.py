"""Putting into words how a model answers rows beyond its training data."""

from collections import defaultdict

from elliptic_loss.extrapolation.extrapolation import Extrapolation
from elliptic_loss.report.wording import number, percent, settings_text
from elliptic_loss.training.trial import Trial

_NOTABLE = 0.05


def far_bridges(extrapolation: Extrapolation | None) -> bool:
    """Whether far rows hear from a network that was trained on bridges."""
    return any(trial.settings.get("sigma") for trial in _heard(extrapolation))


def far_sentences(extrapolation: Extrapolation | None, in_time: bool) -> list[str]:
    if extrapolation is None:
        return []
    mixture, cuts = extrapolation.mixture, "later periods" if in_time else "regions"
    changes = []
    if heard := _heard(extrapolation):
        shares = " and ".join(
            f"{percent(each.weight)} from one with {settings_text(each.settings)}" for each in heard
        )
        changes.append(f"hear from small networks, {shares}")
    if mixture.doubt >= _NOTABLE:
        changes.append("get less certain probabilities")
    if mixture.path >= _NOTABLE:
        changes.append(f"follow numbers past their range at {percent(mixture.path)} of their slope")
    sentences = [f"Held-out {cuts} gave no reason to answer far rows in another way."]
    if (gate := mixture.gate) and changes:
        later = f", and at least {gate.later:.0%} of that after the training period" if gate.later else ""
        sentences = [
            f"As held-out {cuts} suggest, far rows {'; they '.join(changes)}.",
            f"That sets in at a distance of {number(gate.onset, 2)} and is complete "
            f"at {number(gate.full, 2)}{later}.",
        ]
    if extrapolation.experts.ranges.time is not None:
        goes_on = (
            f"goes on at {percent(mixture.trend)} of its slope" if mixture.trend >= _NOTABLE else "stops"
        )
        sentences.append(f"After the training period, the trend in time {goes_on}.")
    return sentences


def _heard(extrapolation: Extrapolation | None) -> list[Trial]:
    """The experts that have a notable weight, with those of the same settings as one."""
    if extrapolation is None or extrapolation.mixture.gate is None:
        return []
    weights = defaultdict[tuple[tuple[str, float], ...], float](float)
    for settings, weight in zip(extrapolation.settings, extrapolation.mixture.experts, strict=True):
        weights[tuple(settings.items())] += weight
    return [Trial(dict(key), None, weight).shown() for key, weight in weights.items() if weight >= _NOTABLE]
