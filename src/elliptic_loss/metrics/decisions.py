"""What follows from acting on a model: flagging rows by a threshold, and referring risky ones to a person."""

from dataclasses import dataclass

import numpy as np

from elliptic_loss.metrics.outcome import Outcome

FLAGGED_SHARES = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5)
REFERRED_SHARES = (0.0, 0.05, 0.1, 0.3)
_FEWEST_FLAGGED = 10
# With a rarer class, always naming the other is hard to beat on errors, however useful a ranking is.
RARE_SHARE = 0.25


@dataclass(frozen=True)
class Flagging:
    """The share of some rows that is `flagged`, with the precision and the recall of that."""

    flagged: float
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class ThresholdScore:
    """Flagging the class `label` from a probability of `threshold` up, or by the model's own rule if None."""

    label: str
    threshold: float | None
    overall: Flagging
    groups: dict[str, Flagging]


@dataclass(frozen=True)
class Referral:
    """The error or RMSE that is `left` on the other rows if the riskiest `share` goes to a person."""

    share: float
    left: float


def score_thresholds(outcome: Outcome) -> list[ThresholdScore]:
    """Return the model's own rule, then thresholds that flag ever more rows.

    They are for the second of two classes, as the setting `threshold` is, unless the first is rare.
    """
    if (
        outcome.proba is None
        or outcome.classes is None
        or len(outcome.classes) != 2
        or not np.ptp(outcome.truth)
    ):
        return []
    sought = int(np.mean(outcome.truth == 0) >= RARE_SHARE)
    proba, positive = outcome.proba[:, sought], outcome.truth == sought
    shares = np.array([share for share in FLAGGED_SHARES if share * len(outcome) >= _FEWEST_FLAGGED])
    rules: dict[float | None, np.ndarray] = {None: outcome.prediction == sought}
    for threshold in (float(f"{value:.2g}") for value in np.quantile(proba, 1 - shares)):
        if threshold < 1:
            rules[threshold] = proba >= threshold
    names, group = np.unique(
        [] if outcome.groups is None else outcome.groups.astype(str), return_inverse=True
    )
    members = {str(name): np.flatnonzero(group == place) for place, name in enumerate(names)}
    return [
        ThresholdScore(
            outcome.classes[sought],
            threshold,
            _flagging(flagged, positive),
            {name: _flagging(flagged[rows], positive[rows]) for name, rows in members.items()},
        )
        for threshold, flagged in rules.items()
    ]


def _flagging(flagged: np.ndarray, positive: np.ndarray) -> Flagging:
    precision, recall = (
        float(a[b].mean()) if b.any() else None for a, b in ((positive, flagged), (flagged, positive))
    )
    return Flagging(float(flagged.mean()), precision, recall)


def score_referrals(outcome: Outcome, expected: np.ndarray) -> list[Referral]:
    """Refer the rows with the highest `expected` loss. Ties are broken at random, and not by the rows' order.

    >>> outcome = Outcome(np.zeros(20), np.arange(20) < 2, classes=("no", "yes"))
    >>> [round(each.left, 3) for each in score_referrals(outcome, -np.arange(20.0))]
    [0.1, 0.053, 0.0, 0.0]
    """
    losses = outcome.losses[np.lexsort((np.random.default_rng(0).random(len(outcome)), -expected))]
    power = 0.5 if outcome.classes is None else 1
    return [
        Referral(share, float(losses[round(share * len(losses)) :].mean() ** power))
        for share in REFERRED_SHARES
    ]
