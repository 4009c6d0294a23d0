"""`elliptic predict`: one row of answers for each row of the data, in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.names import find_column
from elliptic_loss.errors import InputError, prefixed
from elliptic_loss.io.images.layouts import is_image_source
from elliptic_loss.io.tables.layout import Layout
from elliptic_loss.io.tables.reading import read_table
from elliptic_loss.io.tables.writing import check_writable_table, write_table
from elliptic_loss.models.loading import load
from elliptic_loss.models.table import TableModel
from elliptic_loss.workflows.opening import open_images
from elliptic_loss.workflows.outputs import MODEL_FILE


@dataclass(frozen=True)
class Predicted:
    table: pd.DataFrame
    outside: int
    notes: list[str]


def predict(
    source: Path,
    data: Path,
    out: Path,
    *,
    keep: Sequence[str] = (),
    layout: Layout | None = None,
    hints: Hints | None = None,
    image_column: str | None = None,
    overwrite: bool = False,
) -> Predicted:
    """`source` is a model file or the folder that `fit` wrote. `keep` names columns to copy over."""
    layout, hints = layout or Layout(), hints or Hints()
    _check_output(out, data, overwrite)
    model = load(source / MODEL_FILE if source.is_dir() else source)
    inputs: Any
    if isinstance(model, TableModel):
        if is_image_source(data):
            raise InputError(f"The model was fitted on a table, but {data} is a folder or holds images.")
        _adopt_hints(model, hints)
        inputs = frame = read_table(data, layout, [*model.columns_, *keep])
        answered = frame.index
        with prefixed(data):
            notes = [model._profile.shift(model._typed(frame))]
    else:
        images = open_images(data, image_column, layout, keep, unlabelled=True)
        images.pictures.check()
        inputs, answered, keep, notes = images.pictures, images.table.index, ["image", *keep], [*images.notes]
        frame = images.table if images.listed is None else images.listed
    kept = frame[list(dict.fromkeys(find_column(frame, name) for name in keep))]

    answers, forecast, _ = model._explain(inputs)
    predictions = model._in_users_terms(answers)
    if predictions.ndim == 1:
        # A nullable array keeps whole labels whole where an absent image leaves a gap.
        columns = {"prediction": pd.array(predictions)}
    else:
        columns = {f"prediction_{k + 1}": values for k, values in enumerate(predictions.T)}
    if answers.chosen is not None:
        columns |= {f"proba_{label}": p for label, p in zip(model.classes_, answers.values.T, strict=True)}
    columns |= {"expected_loss": forecast.loss, "distance": forecast.distance}
    if clash := [name for name in kept.columns if name in columns]:
        raise InputError(f"--keep {clash[0]} has the name of a column that predict writes. Rename it first.")
    table = kept.join(pd.DataFrame(columns, index=answered))
    write_table(table, out)
    return Predicted(table, int(forecast.outside.sum()), notes)


def _adopt_hints(model: TableModel, hints: Hints) -> None:
    """The model holds the training file's reading. These flags describe the new file."""
    missing = {name: list(hints.missing_in(name)) for name, _ in hints.missing}
    model.set_params(missing=missing, decimal=hints.decimal, date_order=hints.date_order)


def _check_output(out: Path, data: Path, overwrite: bool) -> None:
    check_writable_table(out)
    if not out.exists() or out.stat().st_size == 0:
        return
    if data.exists() and out.samefile(data):
        raise InputError(f"--out {out} is the data itself. Give another name.")
    if not overwrite and not _holds_predictions(out):
        raise InputError(f"{out} exists, and is not from predict. Give another --out, or --overwrite.")


def _holds_predictions(path: Path) -> bool:
    written = ["expected_loss", "distance"]
    try:
        return list(read_table(path, expected=written).columns[-2:]) == written
    except InputError:
        return False
