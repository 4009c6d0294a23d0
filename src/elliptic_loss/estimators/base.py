"""What all three estimators can do once they are fitted."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.errors import InputError, check_count
from elliptic_loss.estimators.labels import check_storable
from elliptic_loss.labels.issues import LabelIssues
from elliptic_loss.model.file import save_model
from elliptic_loss.model.fitted import FittedModel
from elliptic_loss.settings import DecisionSettings, Settings, TrainingSettings

_SETTINGS = frozenset(field.name for field in fields(Settings))


class NotKeptError(InputError, AttributeError):
    """An error for what only the estimator that was fitted has, and not one that was loaded."""


def _has_classes(estimator: Any) -> bool:
    fitted = getattr(estimator, "fitted_model_", None)
    return isinstance(estimator, DecisionSettings) and (fitted is None or fitted.labels is not None)


def _has_values(estimator: Any) -> bool:
    fitted = getattr(estimator, "fitted_model_", None)
    return not is_classifier(estimator) if fitted is None else fitted.labels is None


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(BaseEstimator, TrainingSettings):
    """The scikit-learn face of a `FittedModel`. A subclass says how X becomes a frame."""

    def _frame(self, X: Any) -> pd.DataFrame:
        raise NotImplementedError

    def _settings(self) -> Settings:
        return Settings(**{name: value for name, value in vars(self).items() if name in _SETTINGS})

    def adopt(
        self,
        model: FittedModel,
        issues: LabelIssues | None = None,
        groups: np.ndarray | None = None,
        index: pd.Index | None = None,
    ) -> Self:
        """Become the fitted estimator of this model, with the `issues`, `groups` and `index` of its rows."""
        self._issues, self._groups, self._index = issues, groups, index
        for name in ("classes_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        self.fitted_model_, schema = model, model.featurizer.schema
        if model.labels is not None:
            # scikit-learn takes this order for granted. A model from the command has its positive label last.
            self.classes_ = np.sort(model.labels)
        if not schema.is_image_set:
            self.n_features_in_ = len(schema.columns)
        if model.named and not schema.is_image_set:
            self.feature_names_in_ = np.array(list(schema.kinds), dtype=object)
        return self

    @property
    def _model(self) -> FittedModel:
        """The model under the present settings, since some, such as the threshold, may change after `fit`."""
        if "fitted_model_" not in vars(self):
            check_is_fitted(self)
        return replace(self.fitted_model_, settings=self._settings())

    def _predict(self, X: Any, forecast: bool) -> Prediction:
        return self._model.predict(self._frame(X), forecast)

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's label or value.

        Args:
            X: Rows of the form that `fit` took. A table's columns may come in any order.

        Returns:
            Labels from `classes_`, of shape (rows,), or values in the shape that y had.

        Examples:
            >>> from elliptic_loss import EllipticClassifier
            >>> X = np.linspace(-1, 1, 100)[:, None]
            >>> model = EllipticClassifier(epochs=20, random_state=0).fit(X, X[:, 0] > 0)
            >>> model.predict([[-0.8], [0.8]])
            array([False,  True])
        """
        prediction = self._predict(X, forecast=False)
        return self.fitted_model_.in_users_terms(prediction)

    @available_if(_has_classes)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class, calibrated on held-out rows.

        Args:
            X: Rows of the form that `fit` took.

        Returns:
            Probabilities of shape (rows, classes), in the order of `classes_`.

        Examples:
            >>> from elliptic_loss import EllipticClassifier
            >>> X = np.linspace(-1, 1, 100)[:, None]
            >>> model = EllipticClassifier(epochs=20, random_state=0).fit(X, X[:, 0] > 0)
            >>> model.predict_proba([[0.8]]).round(1)
            array([[0., 1.]])
        """
        return self._by_sorted_class(self._predict(X, forecast=False).outputs)

    def _by_sorted_class(self, columns: np.ndarray) -> np.ndarray:
        return columns[:, np.asarray(self.fitted_model_.labels).argsort()]

    @available_if(_has_classes)
    def predict_set(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Find the classes that cannot be ruled out. The predicted one is always among them.

        Args:
            X: Rows of the form that `fit` took.
            coverage: The least share of rows whose set should hold their true class.

        Returns:
            Booleans of shape (rows, classes), in the order of `classes_`.

        Examples:
            >>> from elliptic_loss import EllipticClassifier
            >>> x, noise = np.random.default_rng(0).normal(size=(2, 400, 1))
            >>> model = EllipticClassifier(epochs=10, random_state=0).fit(x, (x + noise)[:, 0] > 0)
            >>> model.predict_set([[0.0], [2.0]]).tolist()
            [[True, True], [False, True]]
        """
        return self._by_sorted_class(self._model.covering(self._predict(X, forecast=True), coverage))

    @available_if(_has_values)
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Predict a range for each row's value. It is wider where the expected loss is higher.

        Args:
            X: Rows of the form that `fit` took.
            coverage: The share of rows whose range should hold their true value.

        Returns:
            The lower and upper ends, of shape (rows, 2), or (rows, outputs, 2) if y was a table.

        Examples:
            >>> from elliptic_loss import EllipticRegressor
            >>> x, noise = np.random.default_rng(0).normal(size=(2, 400, 1))
            >>> model = EllipticRegressor(epochs=10, random_state=0).fit(x, (x + 0.6 * noise)[:, 0])
            >>> model.predict_interval([[1.0]]).round().astype(int).tolist()
            [[0, 2]]
        """
        ends = self._model.covering(self._predict(X, forecast=True), coverage)
        return ends[:, 0] if self.fitted_model_.flat else ends

    def expected_loss(self, X: Any) -> np.ndarray:
        """Forecast how wrong each prediction is likely to be. It needs no labels.

        Args:
            X: Rows of the form that `fit` took.

        Returns:
            Of shape (rows,): the chance that the class is wrong, or the expected squared error.

        Examples:
            >>> from elliptic_loss import EllipticClassifier
            >>> X = np.linspace(-1, 1, 100)[:, None]
            >>> model = EllipticClassifier(epochs=20, random_state=0).fit(X, X[:, 0] > 0)
            >>> borderline, clear = model.expected_loss([[0.0], [0.8]])
            >>> bool(borderline > 10 * clear)
            True
        """
        return np.asarray(self._predict(X, forecast=True).expected_loss)

    def distance(self, X: Any) -> np.ndarray:
        """Measure how far each row is from the training data.

        Args:
            X: Rows of the form that `fit` took.

        Returns:
            Distances of shape (rows,), where a typical held-out row is at 1.

        Examples:
            >>> from elliptic_loss import EllipticClassifier
            >>> X = np.linspace(-1, 1, 100)[:, None]
            >>> model = EllipticClassifier(epochs=20, random_state=0).fit(X, X[:, 0] > 0)
            >>> model.distance([[0.5], [3.0]]) > 3
            array([False,  True])
        """
        return np.asarray(self._predict(X, forecast=True).distance)

    def save(self, path: str | Path) -> None:
        """Write the model as one file, which `elliptic_loss.load` reads. It holds no training row.

        Args:
            path: The file. One that exists is replaced whole, or not at all.

        Examples:
            >>> import tempfile
            >>> from elliptic_loss import EllipticRegressor
            >>> X = np.linspace(-1, 1, 100)[:, None]
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     EllipticRegressor(epochs=2).fit(X, X[:, 0]).save(f"{folder}/model.elliptic")
        """
        save_model(self._storable, path)

    @property
    def _storable(self) -> FittedModel:
        if (model := self._model).labels is not None:
            check_storable(model.labels)
        return model

    @property
    def _label_issues(self) -> LabelIssues:
        check_is_fitted(self)
        if self._issues is None:
            raise NotKeptError(
                "A model file holds nothing of its training rows. Fit again to judge their labels."
            )
        return self._issues

    @property
    def label_issues_(self) -> pd.DataFrame:
        """Each training row's `given` label, the `suggested` one, and the `chance_wrong` of the given one."""
        table = self._label_issues.table(self.fitted_model_.labels)
        return table if self._index is None else table.set_axis(self._index)

    @property
    def groups_(self) -> np.ndarray:
        """Each training row's inferred group: 1 if it goes against a shortcut, and else 0."""
        check_is_fitted(self)
        if self._groups is None:
            raise NotKeptError(
                'Groups are inferred for classes, with objective="worst" and no groups in training. A model '
                "file does not hold them."
            )
        return self._groups

    def rows_to_check(self, n: int = 100) -> np.ndarray:
        """Pick the training rows whose true labels would help the model most. None is checked already.

        Args:
            n: How many rows a person can check.

        Returns:
            Their positions, the most useful first. Give their true labels to `fit` as `checked`.

        Examples:
            >>> from elliptic_loss import EllipticClassifier
            >>> X = np.linspace(-1, 1, 100)[:, None]
            >>> model = EllipticClassifier(epochs=20, random_state=0).fit(X, X[:, 0] > 0)
            >>> int((X[model.rows_to_check(10)] > 0).sum())
            5
        """
        return self._label_issues.to_check[: check_count("n", n, least=0)].copy()

    @property
    def selection_(self) -> pd.DataFrame:
        """The candidates: their settings, held-out `loss`, `weight` in the model, and whether `dropped`.

        Where a linear head was tried too, `linear` marks its candidates.
        """
        table = pd.DataFrame(
            trial.settings | {"loss": trial.validation_loss, "weight": trial.weight, "dropped": trial.dropped}
            for trial in self._model.trials
        )
        linear = [trial.linear for trial in self._model.trials]
        return table.assign(linear=linear) if any(linear) else table

    @property
    def sigma_(self) -> float | None:
        """σ of the best candidate in the model, or None if that has no bridge."""
        return self._model.sigma
