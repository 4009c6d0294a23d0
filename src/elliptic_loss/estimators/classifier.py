"""The scikit-learn classifier."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from elliptic_loss.data.frames import as_pandas
from elliptic_loss.data.indexes import check_row_order
from elliptic_loss.errors import InputError
from elliptic_loss.estimators.table import TableEstimator
from elliptic_loss.settings import DecisionSettings


@dataclass(eq=False, repr=False, kw_only=True)
class EllipticClassifier(ClassifierMixin, DecisionSettings, TableEstimator):
    """An ensemble of networks trained on Brownian bridges (Hasan et al. 2025), for a table with class labels.

    Args:
        method: `"elliptic"`, `"elliptic-iw"`, `"erm"` or another baseline. All train the same network with
            the same recipe.
        sigma: The bridges' noise, in standard deviations of the features. `"auto"` finds it by held-out rows,
            and may end with no bridge.
        drift: ξ, the strength of the importance weights. `"auto"` is 0 for `"elliptic"`, and is chosen on
            held-out rows for `"elliptic-iw"`.
        weighting: The form of those weights: `"kl"`, or the paper's `"girsanov"`, which is slower.
        pairing: Who a row's partner is: `"distance"`, `"nearest"`, `"uniform"`, `"target"` or `"group"`.
            `"auto"` is `"group"` for the worst of known groups, and else `"distance"`.
        objective: Aim at the `"average"` loss, or at the `"worst"` label × group cell.
        train_on_groups: If false, groups serve only to choose the candidates and the decision rule.
        infer_groups: With `"worst"` and no groups in training, look for a shortcut and bridge across it.
        epochs: Passes over the rows. `"auto"` sets them from the size of the data.
        folds: How many folds, which also make the ensemble. `"auto"` gives large data fewer.
        device: Where to train: `"auto"`, `"cpu"`, `"cuda"` or `"cuda:N"`.
        random_state: The same one gives the same model on the same machine.
        groups: Columns whose values are subpopulations, such as sex or site. They are features only if
            `categorical` or `numeric` names them too.
        split_by: Columns whose values are units that stay within one fold. They are not features.
        time: What orders the rows, so that choices and forecasts are for later ones: a column, which stays a
            feature, `"rows"`, or None. `"auto"` looks for a date or period, then for drift along the rows.
        categorical: Columns to read as categories, whatever they look like.
        numeric: Columns to read as numbers. Text in them counts as missing.
        text: Columns to read as prose, whatever they look like.
        text_model: The sentence encoder's name or folder, or None for n-grams alone. `"auto"` is
            all-MiniLM-L6-v2, which is downloaded once, if the extra `text` is installed.
        drop: Columns to leave out.
        missing: For each column, a value or values that mean missing, such as `{"age": -1}`.
        decimal: `"."` or `","`, where numbers in text are ambiguous.
        date_order: `"dmy"`, `"mdy"` or `"ymd"`, where dates in text are ambiguous.
        backbone: The timm model that sees a column of image paths, frozen. `"auto"` is DINOv2-S.
        size: The side of the square that those images are resized to.
        class_weight: `"balanced"`, or a weight for each label. It moves training and the decision rule, while
            `predict_proba` stays calibrated to the real class rates.
        threshold: With two classes, predict `classes_[1]` from this probability up. It can be set after
            `fit`, and is saved. In a model from `elliptic fit --positive`, it is that label's probability.

    Attributes:
        classes_: The labels, sorted, in the order of the columns of `predict_proba`.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = EllipticClassifier(random_state=0).fit(X[::2], y[::2])
        >>> model.score(X[1::2], y[1::2]) > 0.9
        True
    """

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure the accuracy.

        Args:
            X: Rows of the form that `fit` took.
            y: Their true labels.
            sample_weight: How much each row counts beside the others.

        Returns:
            The share of rows that are predicted rightly.

        Examples:
            >>> X = np.linspace(-1, 1, 100)[:, None]
            >>> model = EllipticClassifier(epochs=20, random_state=0).fit(X, X[:, 0] > 0)
            >>> model.score([[-0.8], [0.8]], [True, True])
            0.5
        """
        check_row_order(X=X, y=y, sample_weight=sample_weight)
        predicted, y = self.predict(X), as_pandas(y)
        if not isinstance(self.classes_[0], str) and self.classes_.dtype.kind in "fO":
            # scikit-learn takes neither fractions nor intervals for labels, so they are numbered.
            labels = np.concatenate([np.asarray(y, object).ravel(), predicted.astype(object)])
            y, predicted = np.split(pd.factorize(labels)[0], [len(labels) - len(predicted)])
            if (y < 0).any():
                raise InputError("y is missing (NaN) in some rows. Remove those rows to score the others.")
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))
