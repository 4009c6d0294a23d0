"""What the two estimators share: from a raw table to features, and training on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from elliptic_loss.cells.names import as_names
from elliptic_loss.data.splits import copies_in, repeats_by_chance
from elliptic_loss.data.targets import read_keys
from elliptic_loss.errors import InputError
from elliptic_loss.features.encoding import Encoder
from elliptic_loss.features.profile import Profile
from elliptic_loss.features.schema import Hints, Schema
from elliptic_loss.models.base import Model
from elliptic_loss.models.labels import Labels
from elliptic_loss.models.predictor import Outputs, learn_from_features, table_outputs
from elliptic_loss.networks.members import Members
from elliptic_loss.networks.mlp import MLP
from elliptic_loss.stored import plain, restore
from elliptic_loss.training.job import Watch
from elliptic_loss.training.loop import under

Names = str | Sequence[str] | None


@dataclass(eq=False, repr=False, kw_only=True)
class TableModel(Model):
    """How to read a table.

    Args:
        groups: Columns whose values are subpopulations, such as sex or site. They are not features.
        split_by: Columns whose values are units that stay within one fold. They are not features.
        categorical: Columns to read as categories, whatever they look like.
        numeric: Columns to read as numbers; text in them counts as missing.
        drop: Columns to leave out.
        missing: For each column, a value or values that mean missing, such as `{"age": -1}`.
        decimal: `"."` or `","`, where numbers in text are ambiguous.
        date_order: `"dmy"`, `"mdy"` or `"ymd"`, where dates in text are ambiguous.
    """

    groups: Names = None
    split_by: Names = None
    categorical: Names = None
    numeric: Names = None
    drop: Names = None
    missing: Mapping[str, Any] | None = None
    decimal: str | None = None
    date_order: str | None = None

    def _labels(self, y: Any) -> Labels:
        raise NotImplementedError

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, split_by: Any = None
    ) -> Self:
        """Train on a DataFrame or array.

        `sample_weight`, `groups` and `split_by` have one entry per row. Given here, `groups` and
        `split_by` take no column away from the features.
        """
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        frame = _frame(X)
        keys = [
            self._keys(frame, name, given) for name, given in (("groups", groups), ("split_by", split_by))
        ]
        labels = self._labels(y).described(len(frame), sample_weight, keys[0], keys[1], None)
        self._fit(frame, Schema.infer(frame, self._hints()), labels, Watch(), _has_names(X))
        return self

    def _fit(
        self, frame: pd.DataFrame, schema: Schema, labels: Labels, watch: Watch, named: bool = True
    ) -> None:
        labels = self._prepared(labels)
        typed = schema.read(frame, self._hints())
        # In a table of counts, holding out a row would hide all the cases that it stands for.
        if (rows := labels.counted_rows()) is not None and repeats_by_chance(typed):
            typed, labels = typed.iloc[rows], labels.unweighted(rows)
        encoder = Encoder.fit(typed)
        learnt = learn_from_features(
            self, labels, encoder.transform(typed), len(encoder.numbers), copies_in(typed), watch
        )
        self._adopt_reading(schema, encoder, Profile.of(typed), named)
        self._finish(labels, *learnt)

    def _adopt_reading(self, schema: Schema, encoder: Encoder, profile: Profile, named: bool) -> None:
        self._schema, self._encoder, self._profile = schema, encoder, profile
        self.n_features_in_ = len(schema.columns)
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array([column.name for column in schema.columns], dtype=object)

    def _keys(self, frame: pd.DataFrame, name: str, given: Any) -> Any:
        columns = as_names(getattr(self, name))
        if columns and given is not None:
            raise InputError(f"{name} is given twice, to the constructor and to fit. Keep one.")
        if len(columns) == len(frame) > frame.shape[1]:
            raise InputError(f"The constructor takes {name} as column names. Give one entry per row to fit.")
        if isinstance(given, str):
            raise InputError(
                f"fit takes {name} as one entry per row. Name a column in the constructor instead."
            )
        return read_keys(frame, columns) if columns else given

    def _hints(self) -> Hints:
        missing = tuple(
            (str(c), value) for c, values in (self.missing or {}).items() for value in as_names(values)
        )
        unused = as_names(self.drop) + as_names(self.groups) + as_names(self.split_by)
        return Hints(
            as_names(self.categorical), as_names(self.numeric), unused, missing, self.decimal, self.date_order
        )

    def _typed(self, X: Any) -> pd.DataFrame:
        frame = _frame(X)
        if not (_has_names(X) and hasattr(self, "feature_names_in_")):
            if frame.shape[1] != self.n_features_in_:
                raise InputError(
                    f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input."
                )
            frame = frame.set_axis([column.name for column in self._schema.columns], axis=1)
        return self._schema.read(frame, self._hints())

    def _outputs(self, X: Any) -> Outputs:
        return table_outputs(self._predictor.network, self._encoder.transform(self._typed(X)))

    @property
    def columns_(self) -> dict[str, str]:
        """How each column was read: as a number, category or date, or else why it was left out."""
        check_is_fitted(self)
        return {column.name: column.kind for column in self._schema.columns}

    def _inputs_to_file(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        return {
            "schema": self._schema.to_json(),
            "encoder": plain(self._encoder),
            "profile": self._profile.to_json(),
            "named": hasattr(self, "feature_names_in_"),
        }, {}

    def _inputs_from_file(self, description: dict[str, Any], tensors: dict[str, Tensor]) -> Members:
        self._adopt_reading(
            Schema.from_json(description["schema"]),
            restore(Encoder, description["encoder"]),
            Profile.from_json(description["profile"]),
            description["named"],
        )
        self._profile.shift(self._typed(self._blank_row()))
        return MLP(under("network", tensors))

    def _blank_row(self) -> pd.DataFrame:
        return pd.DataFrame(np.nan, [0], [column.name for column in self._schema.columns])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _has_names(X: Any) -> bool:
    """Whether X is a table of pandas, or of a library such as Arrow or Polars that converts to one."""
    return isinstance(X, pd.DataFrame) or hasattr(X, "to_pandas")


def _frame(X: Any) -> pd.DataFrame:
    if _has_names(X):
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X.to_pandas())
        return frame.set_axis([str(name) for name in frame.columns], axis=1)
    # numpy would turn the numbers of a mixed list into text.
    dtype = object if isinstance(X, list) else None
    array = check_array(X, dtype=dtype, ensure_all_finite=False, input_name="X")
    return pd.DataFrame(array, copy=False).infer_objects().add_prefix("x")
