"""Reports of made-up models, whose merits are known."""

from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

from elliptic_loss.metrics.scores import Outcome, score
from elliptic_loss.report.contents import (
    AuditReport,
    CompareReport,
    FitReport,
    MethodRuns,
    NewRows,
    PrincipleCheck,
    Region,
    Thumbnail,
)
from elliptic_loss.training.trial import Trial


class Task:
    """`classes=None` makes a regression. Every model is worse where the first feature is large."""

    def __init__(
        self, classes=("stays", "leaves"), groups=("north", "south", "east"), rows=1500, target="churn"
    ):
        self.rng, self.classes, self.target = np.random.default_rng(0), classes, target
        self.features = self.rng.normal(size=(rows, 4)) * [2, 1.5, 1, 1]
        self.groups = groups and self.rng.choice(np.array(groups, dtype=object), rows)
        self.truth = self.rng.integers(len(classes), size=rows) if classes else self.rng.normal(50, 5, rows)
        self.hardness = np.where(self.features[:, 0] > 1, 2, 0.7)

    def outcome(self, noise):
        spread = noise * self.hardness
        if not self.classes:
            return Outcome(self.truth, self.rng.normal(self.truth, spread), groups=self.groups)
        votes = self.rng.normal(np.eye(len(self.classes))[self.truth], spread[:, None])
        proba = softmax(votes / spread[:, None] ** 2, axis=1)
        return Outcome(self.truth, proba.argmax(axis=1), proba, self.classes, self.groups)

    def constant(self):
        model = self.outcome(1)
        if not self.classes:
            return replace(model, prediction=np.full_like(model.truth, 50))
        return replace(
            model, prediction=0 * self.truth, proba=np.full_like(model.proba, 1 / len(self.classes))
        )

    def expected(self, model):
        return 1 - model.proba.max(axis=1) if self.classes else (0.5 * self.hardness) ** 2

    def fit(self, noise=0.5, **changes):
        model, png = self.outcome(noise), BytesIO()
        Image.linear_gradient("L").resize((28, 28)).save(png, "png")
        tried = [
            (0, 0.52, 0, False),
            (0.1, 0.5, 0, False),
            (0.5, 0.44, 0.7, False),
            (1, 0.45, 0.3, False),
            (2.5, 0.6, 0, True),
        ]
        report = FitReport(
            target=self.target,
            method="elliptic",
            model=model,
            baseline=self.outcome(0.8),
            constant=self.constant(),
            scored_rows="The scores are from the test file.",
            seen_groups={"north", "south"},
            candidates=[Trial({"sigma": sigma}, *rest) for sigma, *rest in tried],
            features=self.features,
            expected_loss=self.expected(model),
            columns=[(self.target, "target"), ("age", "number"), ("income", "number"), ("plan", "category")],
            notes=["3 rows have no target and were left out."],
            thumbnails=[Thumbnail(png.getvalue(), row, 0.4) for row in (7, 19, 230)],
        )
        return replace(report, **changes)

    def compare(self, **changes):
        noises = {"erm": 0.8, "mixup": 0.7, "elliptic": 0.5, "noisy-mixup": 0.5, self.target: 0.9}
        methods = [
            MethodRuns(name, [self.outcome(noise) for _ in range(3)], [1.0, 2.0, 3.0], [{"alpha": noise}] * 3)
            for name, noise in noises.items()
        ]
        methods += [
            MethodRuns("jtt", problem="Its first stage left no errors."),
            MethodRuns("c-mixup", problem="It is for regression.", applies=False),
        ]
        report = CompareReport(
            target=self.target,
            methods=methods,
            constant=self.constant(),
            scored_rows="From the test file.",
            seen_groups={"north"},
        )
        return replace(report, **changes)

    def audit(self):
        model = self.outcome(0.5)
        return AuditReport(
            target=self.target,
            model=model,
            constant=self.constant(),
            scores=score(model),
            regions=[Region(["age > 61", "plan is basic"], 210, 0.4, 0.31, 0.25, 0.38, 0.08)],
            suspects=list(range(5, 500, 11)),
            new=NewRows(400, 0.17, 2, [3, 9, 27], [9, 81]),
            principle=PrincipleCheck("KL divergence", 0.05, 8000, 4.2, 5.1, 0.002, held=False),
            features=self.features,
            expected_loss=self.expected(model),
        )


@pytest.fixture(scope="session")
def task():
    return Task
