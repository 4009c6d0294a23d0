"""What the classifier and the regressor share: they take a table."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import Tags

from elliptic_loss.cells.names import listed
from elliptic_loss.data.frames import as_frame, has_column_names
from elliptic_loss.data.indexes import check_row_order
from elliptic_loss.errors import InputError, require
from elliptic_loss.estimators.arguments import as_dataset
from elliptic_loss.estimators.base import Estimator, NotKeptError
from elliptic_loss.model.explaining import default_output, explain
from elliptic_loss.model.fitting import fit_model
from elliptic_loss.settings import BackboneSettings, ColumnSettings
from elliptic_loss.training.readout import ValueReadout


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
        names = [column.name for column in self.fitted_model_.featurizer.schema.columns]
        return frame if frame.columns.tolist() == names else frame.set_axis(names, axis=1)

    def explain(self, X: Any, output: Any = None) -> pd.DataFrame:
        """Tell each input column's part in each prediction, as Shapley values.

        A row's parts and the baseline add up to its predicted value, or to the log-odds ln(p / (1 − p)) of a
        class. The baseline is that of an average row.

        Args:
            X: Rows of the form that `fit` took.
            output: The label whose log-odds are parted, or the position of one of several values. By default
                it is the second of two classes, each row's predicted one of more, or the first value.

        Returns:
            The parts, with the rows of X and the columns of `fit`. `attrs["baseline"]` has the baseline, or a
                dict of each label's where the rows' classes differ.

        Examples:
            >>> from elliptic_loss import EllipticRegressor
            >>> X = pd.DataFrame({"dose": [0.0, 1.0, 2.0] * 40, "ward": ["north", "south"] * 60})
            >>> parts = EllipticRegressor(epochs=40, random_state=0).fit(X, 5 * X["dose"]).explain(X[2:3])
            >>> parts.round().abs().to_dict("records"), round(parts.attrs["baseline"])
            ([{'dose': 5.0, 'ward': 0.0}], 5)
        """
        model = self._model
        choices = (
            range(len(model.readout.centre))
            if isinstance(model.readout, ValueReadout)
            else np.asarray(model.labels).tolist()
        )
        if output is not None and output not in choices:
            raise InputError(f"output must be one of {listed(choices)}, but is {output!r}.")
        place = default_output(model) if output is None else choices.index(output)
        features = model.encode(rows := model.featurizer.coded(typed := model.read(self._frame(X))))
        prediction = model.predict_features(rows, features, forecast=False)
        parts, baselines = explain(model, typed, features, prediction, place)
        by_label = dict(zip(choices, baselines.tolist(), strict=True))
        parts.attrs["baseline"] = by_label if place is None else by_label[choices[place]]
        return parts

    def export(self, path: str | Path, coverage: float | None = None) -> None:
        """Write the model as an ONNX file that takes the raw columns. It needs the extra `onnx`.

        Args:
            path: The file. One that exists is replaced whole, or not at all.
            coverage: That of its intervals or sets. By default it is 0.9, if the model had enough rows.

        Examples:
            >>> import onnxruntime, tempfile
            >>> from elliptic_loss import EllipticClassifier
            >>> X = pd.DataFrame({"dose": np.linspace(-1, 1, 100)})
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     EllipticClassifier(epochs=20, random_state=0).fit(X, X["dose"] > 0).export(f"{folder}/m")
            ...     onnxruntime.InferenceSession(f"{folder}/m").run(["prediction"], {"dose": [-0.8, 0.8]})
            [array([False,  True])]
        """
        require("onnx", "onnx")
        from elliptic_loss.exporting.onnx_file import export_model

        export_model(self._storable, path, coverage)

    @property
    def feature_importances_(self) -> pd.Series:
        """Each input column's share in the loss that shuffling it adds on held-out rows. They add up to 1."""
        if (importances := self._model.importances) is None:
            raise NotKeptError("This model is from before importances. Fit it again to have them.")
        return pd.Series({name: importances.get(name, 0.0) for name in self.columns_})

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
