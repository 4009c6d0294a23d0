"""What the classifier and the regressor share: they take a table."""

from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import Tags

from elliptic_loss.data.frames import as_frame, has_column_names
from elliptic_loss.data.indexes import check_row_order
from elliptic_loss.errors import InputError
from elliptic_loss.estimators.arguments import as_dataset
from elliptic_loss.estimators.base import Estimator
from elliptic_loss.model.fitting import fit_model
from elliptic_loss.settings import BackboneSettings, ColumnSettings


@dataclass(eq=False, repr=False, kw_only=True)
class TableEstimator(ColumnSettings, BackboneSettings, Estimator):
    """An estimator whose X is a table."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        split_by: Any = None,
        checked: Any = None,
    ) -> Self:
        """Train on a raw table.

        Args:
            X: A DataFrame of pandas, Polars or Arrow, a dict of columns, a list of records, a list of
                texts, an array or a sparse matrix. Gaps, categories, dates, prose and vectors stay raw.
            y: A label or a value for each row. A regressor also takes several values, as (rows, outputs).
            sample_weight: How much each row counts beside the others.
            groups: Each row's subpopulation. Given here, it takes no column away from the features.
            split_by: Each row's unit, which stays within one fold. It takes no column away either.
            checked: The true label or value in the rows that a person has checked, and None or NaN in the
                others. y stays as it was given. The model then predicts true labels.

        Returns:
            The estimator itself.

        Examples:
            >>> from elliptic_loss import EllipticRegressor
            >>> X = pd.DataFrame({"dose": [0.5, 1.0, 2.5] * 20, "ward": ["north", "south"] * 30})
            >>> EllipticRegressor(epochs=5).fit(X, X["dose"] ** 2, split_by=[*range(20)] * 3).columns_
            {'dose': 'number', 'ward': 'category'}
        """
        check_row_order(
            X=X, y=y, sample_weight=sample_weight, groups=groups, split_by=split_by, checked=checked
        )
        settings = replace(self._settings(), task="classification" if is_classifier(self) else "regression")
        dataset = as_dataset(as_frame(X), y, settings, sample_weight, groups, split_by, checked)
        model, issues, found = fit_model(dataset, settings)
        return self.adopt(replace(model, named=has_column_names(X)), issues, found, dataset.frame.index)

    def _frame(self, X: Any) -> pd.DataFrame:
        frame = as_frame(X)
        if has_column_names(X) and self.fitted_model_.named:
            return frame
        if frame.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return frame.set_axis(list(self.columns_), axis=1)

    @property
    def columns_(self) -> dict[str, str]:
        """How each column was read, such as "number", "category" or "text", or else why it was left out."""
        return self._model.featurizer.schema.kinds

    @property
    def time_(self) -> str | None:
        """What was taken to order the rows in time: a column's name, `"rows"`, or None."""
        return None if self._model.time is None else self._model.time.name

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags
