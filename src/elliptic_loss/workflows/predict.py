"""`elliptic predict`: one row of answers for each row of the data, in order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from elliptic_loss.cells.names import find_column, name_key, possible_names, split_names
from elliptic_loss.errors import InputError, prefixed
from elliptic_loss.features.profile import Shift
from elliptic_loss.forecast.outlook import Outlook
from elliptic_loss.io.images.layouts import is_image_source
from elliptic_loss.io.tables.layout import Layout
from elliptic_loss.io.tables.streaming import Stream, stream_table
from elliptic_loss.io.tables.writing import check_writable_table, ends_in_columns, write_chunks, write_table
from elliptic_loss.model.file import load_model
from elliptic_loss.model.fitted import FittedModel
from elliptic_loss.networks.devices import choose_device
from elliptic_loss.workflows.opening import open_images
from elliptic_loss.workflows.outputs import MODEL_FILE

# Features and outputs that are held at once. A few columns of categories can make hundreds of either.
_NUMBERS_AT_ONCE = 2_000_000


@dataclass
class Predicted:
    """How many rows were written, how many of them lie outside the training data, and notes on them.

    The `outlook` has the score to expect of them all. With a `coverage`, each row has an interval or a set.
    """

    outlook: Outlook
    coverage: float | None = None
    rows: int = 0
    outside: int = 0
    notes: list[str] = field(default_factory=list)


def predict(
    source: Path,
    data: Path,
    out: Path,
    *,
    keep: Sequence[str],
    layout: Layout,
    notation: dict[str, Any],
    image_column: str | None = None,
    coverage: float | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Predicted:
    """`source` is a model file or the folder that `fit` wrote. `keep` names columns to copy over.

    The model holds the training file's reading. `notation` has the settings that describe the new file.
    """
    _check_output(out, data, overwrite)
    if device is not None:
        notation = notation | {"device": str(choose_device(device))}
    model = load_model(source / MODEL_FILE if source.is_dir() else source)
    model, schema = replace(model, settings=replace(model.settings, **notation)), model.featurizer.schema
    if coverage is not None:
        model.calibrated_for(coverage)
    done, wanted = Predicted(model.outlook(), coverage), possible_names(keep)
    if name := next((column.name for column in schema.used if column.kind == "image"), None):
        column = image_column or (None if schema.is_image_set else name)
        images = open_images(data, column, layout, wanted, unlabelled=True)
        images.pictures.check()
        beside = images.table[[] if schema.is_image_set else list(images.others)]
        typed = model.read(beside.assign(**{name: images.pictures.cells}))
        frame = images.table if images.listed is None else images.listed
        done.notes += images.notes
        write_table(_answers(model, typed, _kept(frame, ["image", *keep]), done), out)
    elif is_image_source(data):
        raise InputError(f"The model was fitted on a table, but {data} is a folder or holds images.")
    else:
        dates = [name for name, kind in schema.kinds.items() if kind == "date"]
        stream = stream_table(data, layout, [*schema.kinds, *wanted], dates, done.notes)
        check_writable_table(out, stream.rows)
        keys = set(map(name_key, wanted))
        types = {name: kind for name, kind in stream.types.items() if name_key(name) in keys}
        write_chunks(_answer_chunks(model, stream, data, keep, done), out, types)
    return done


def _answer_chunks(
    model: FittedModel, stream: Stream, data: Path, keep: Sequence[str], done: Predicted
) -> Iterator[pd.DataFrame]:
    shift = Shift(model.profile)
    step = 1 + _NUMBERS_AT_ONCE // (
        model.featurizer.width + (0 if model.labels is None else len(model.labels))
    )
    for frame, own in stream.chunks():
        with prefixed(data):
            typed = model.read(frame)[own]
        shift.add(typed)
        kept = _kept(frame, keep)[own]
        for start in range(0, len(typed), step):
            yield _answers(model, typed.iloc[start : start + step], kept.iloc[start : start + step], done)
    done.notes.append(shift.note())


def _kept(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    return frame[list(dict.fromkeys(find_column(frame, name) for name in split_names(frame, names)))]


def _answers(model: FittedModel, typed: pd.DataFrame, kept: pd.DataFrame, done: Predicted) -> pd.DataFrame:
    """Return the `kept` columns with the answers beside them, and count the rows in `done`."""
    predictions = model.in_users_terms(prediction := model.predict_typed(typed))
    if predictions.ndim == 1:
        # A nullable array keeps whole labels whole where an absent image leaves a gap.
        columns = {"prediction": pd.array(predictions)}
    else:
        columns = {f"prediction_{k + 1}": values for k, values in enumerate(predictions.T)}
    if model.labels is not None:
        columns |= {f"proba_{label}": p for label, p in zip(model.labels, prediction.outputs.T, strict=True)}
    if done.coverage is not None:
        columns |= _covering_columns(model, model.covering(prediction, done.coverage))
    columns |= {"expected_loss": prediction.expected_loss, "distance": prediction.distance}
    if clash := [name for name in kept.columns if name in columns]:
        raise InputError(f"--keep {clash[0]} has the name of a column that predict writes. Rename it first.")
    done.rows += len(kept)
    done.outlook.add(prediction)
    done.outside += int(np.asarray(prediction.outside).sum())
    return kept.join(pd.DataFrame(columns, index=typed.index))


def _covering_columns(model: FittedModel, found: np.ndarray) -> dict[str, Any]:
    if model.labels is not None:
        return {f"in_set_{label}": pd.array(kept) for label, kept in zip(model.labels, found.T, strict=True)}
    suffixes = [""] if model.flat else [f"_{k + 1}" for k in range(found.shape[1])]
    ends = list(enumerate(["lower", "upper"]))
    return {name + suffix: found[:, k, end] for k, suffix in enumerate(suffixes) for end, name in ends}


def _check_output(out: Path, data: Path, overwrite: bool) -> None:
    check_writable_table(out)
    if not out.exists() or out.stat().st_size == 0:
        return
    if data.exists() and out.samefile(data):
        raise InputError(f"--out {out} is the data itself. Give another name.")
    if not overwrite and not ends_in_columns(out, ["expected_loss", "distance"]):
        raise InputError(f"{out} exists, and is not from predict. Give another --out, or --overwrite.")
