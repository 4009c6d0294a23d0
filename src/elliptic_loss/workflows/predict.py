"""`elliptic predict`: one row of answers for each row of the data, in order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from elliptic_loss.cells.names import find_column
from elliptic_loss.errors import InputError, prefixed
from elliptic_loss.io.images.layouts import is_image_source
from elliptic_loss.io.tables.layout import Layout
from elliptic_loss.io.tables.reading import read_table
from elliptic_loss.io.tables.writing import check_writable_table, write_table
from elliptic_loss.model.file import load_model
from elliptic_loss.workflows.opening import open_images
from elliptic_loss.workflows.outputs import MODEL_FILE


@dataclass(frozen=True)
class Predicted:
    """The table that was written, how many of its rows lie outside the training data, and notes on them."""

    table: pd.DataFrame
    outside: int
    notes: list[str]


def predict(
    source: Path,
    data: Path,
    out: Path,
    *,
    keep: Sequence[str],
    layout: Layout,
    notation: dict[str, Any],
    image_column: str | None = None,
    overwrite: bool = False,
) -> Predicted:
    """`source` is a model file or the folder that `fit` wrote. `keep` names columns to copy over.

    The model holds the training file's reading. `notation` has the settings that describe the new file.
    """
    _check_output(out, data, overwrite)
    model = load_model(source / MODEL_FILE if source.is_dir() else source)
    model, schema = replace(model, settings=replace(model.settings, **notation)), model.featurizer.schema
    if schema.has_images:
        images = open_images(data, image_column, layout, keep, unlabelled=True)
        images.pictures.check()
        typed = model.read(images.pictures.as_frame().set_axis(images.table.index))
        frame = images.table if images.listed is None else images.listed
        keep, notes = ["image", *keep], [*images.notes]
    elif is_image_source(data):
        raise InputError(f"The model was fitted on a table, but {data} is a folder or holds images.")
    else:
        frame = read_table(data, layout, [*schema.kinds, *keep], notes := [])
        with prefixed(data):
            typed = model.read(frame)
        notes.append(model.profile.shift(typed))
    kept = frame[list(dict.fromkeys(find_column(frame, name) for name in keep))]

    predictions = model.in_users_terms(prediction := model.predict_typed(typed))
    if predictions.ndim == 1:
        # A nullable array keeps whole labels whole where an absent image leaves a gap.
        columns = {"prediction": pd.array(predictions)}
    else:
        columns = {f"prediction_{k + 1}": values for k, values in enumerate(predictions.T)}
    if model.labels is not None:
        columns |= {f"proba_{label}": p for label, p in zip(model.labels, prediction.outputs.T, strict=True)}
    columns |= {"expected_loss": prediction.expected_loss, "distance": prediction.distance}
    if clash := [name for name in kept.columns if name in columns]:
        raise InputError(f"--keep {clash[0]} has the name of a column that predict writes. Rename it first.")
    table = kept.join(pd.DataFrame(columns, index=typed.index))
    write_table(table, out)
    return Predicted(table, int(np.asarray(prediction.outside).sum()), notes)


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
