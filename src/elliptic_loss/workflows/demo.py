"""`elliptic demo`: elliptic beside ERM, on digits with half the training labels shuffled."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from elliptic_loss.data.noise import shuffle_half
from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.metrics.scores import score
from elliptic_loss.models.classifier import EllipticClassifier
from elliptic_loss.report.contents import FitReport
from elliptic_loss.workflows.fit import Fitted
from elliptic_loss.workflows.study import candidates_of


def demo(seed: int = 0) -> Fitted:
    train, test, clean, truth = train_test_split(
        *load_digits(return_X_y=True), train_size=0.6, random_state=seed
    )
    noisy = shuffle_half(clean, np.random.default_rng(seed))
    model, erm = (
        EllipticClassifier(method=name, random_state=seed).fit(train, noisy) for name in ("elliptic", "erm")
    )
    classes = tuple(map(str, model.classes_))
    ours, theirs = (Outcome(truth, m.predict(test), m.predict_proba(test), classes) for m in (model, erm))
    report = FitReport(
        target="digit",
        method="elliptic",
        model=ours,
        baseline=theirs,
        constant=ours.constant(noisy),
        scored_rows=(
            f"Trained on {len(train):,} handwritten digits, {np.mean(noisy != clean):.0%} of them wrongly "
            f"labelled. Scores are on {len(test):,} others, with their true labels."
        ),
        candidates=candidates_of(model),
    )
    return Fitted(
        model, report, {"elliptic": score(ours), "ERM": score(theirs), "constant": score(report.constant)}
    )
