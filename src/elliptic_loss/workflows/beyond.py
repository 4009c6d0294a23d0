"""Putting into words how a model answers rows beyond its training data."""

from collections import defaultdict

from elliptic_loss.extrapolation.extrapolation import Extrapolation
from elliptic_loss.report.wording import number, settings_text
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
            f"{each.weight:.0%} from one with {settings_text(each.settings)}" for each in heard
        )
        changes.append(f"hear from small networks, {shares}")
    if mixture.doubt >= _NOTABLE:
        changes.append("get less certain probabilities")
    if mixture.path >= _NOTABLE:
        changes.append(f"take {mixture.path:.0%} from a straight line where a number leaves its range")
    sentences = [f"Held-out {cuts} gave no reason to answer far rows in another way."]
    if (gate := mixture.gate) and changes:
        later = f" Rows after the training period get {'all' if gate.later == 1 else 'at least half'} of it."
        sentences = [
            f"As held-out {cuts} suggest, far rows {'; they '.join(changes)}.",
            f"That sets in at a distance of {number(gate.onset, 2)} and is complete "
            f"at {number(gate.full, 2)}.{later if gate.later else ''}",
        ]
    if extrapolation.experts.ranges.time is not None:
        goes_on = f"goes on at {mixture.trend:.0%} of its slope" if mixture.trend >= _NOTABLE else "stops"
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
