"""What a report says about the training labels."""

import numpy as np
from scipy.stats import binomtest

from elliptic_loss.labels.issues import LabelIssues
from elliptic_loss.privacy import FEWEST_ROWS
from elliptic_loss.report.contents import Confusion, LabelNoise

_MOST_CONFUSIONS = 10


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
