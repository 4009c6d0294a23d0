"""The scikit-learn regressor."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import MultiOutputMixin, RegressorMixin

from elliptic_loss.data.indexes import check_row_order
from elliptic_loss.estimators.arguments import read_values
from elliptic_loss.estimators.table import TableEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class EllipticRegressor(MultiOutputMixin, RegressorMixin, TableEstimator):
    """An ensemble of networks trained on Brownian bridges (Hasan et al. 2025), for a table with values.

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
        objective: Aim at the `"average"` loss, or at the `"worst"` group.
        train_on_groups: If false, groups serve only to choose the candidates.
        infer_groups: It has no effect, since groups are inferred for classes only.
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

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> model = EllipticRegressor(random_state=0).fit(X[:300], y[:300])
        >>> model.score(X[300:], y[300:]) > 0.4
        True
    """

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure the coefficient of determination.

        Args:
            X: Rows of the form that `fit` took.
            y: Their true values.
            sample_weight: How much each row counts beside the others.

        Returns:
            R², averaged over the outputs.

        Examples:
            >>> X, y = [[row] for row in range(100)], range(100)
            >>> EllipticRegressor(epochs=20, random_state=0).fit(X, y).score(X, y) > 0.9
            True
        """
        check_row_order(X=X, y=y, sample_weight=sample_weight)
        return float(super().score(X, read_values(y, self._settings().hints).values, sample_weight))
