"""`elliptic predict`: one row of answers for each row of the data, in order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from elliptic_loss.cells.names import find_column, name_key, possible_names, split_names
from elliptic_loss.cells.text import TEXT
from elliptic_loss.errors import InputError, prefixed
from elliptic_loss.features.profile import Shift
from elliptic_loss.forecast.outlook import Outlook
from elliptic_loss.io.images.layouts import is_image_source
from elliptic_loss.io.tables.layout import Layout
from elliptic_loss.io.tables.several import FILE_COLUMN, as_text, file_names, with_file_name
from elliptic_loss.io.tables.streaming import Stream, stream_table
from elliptic_loss.io.tables.writing import check_writable_table, ends_in_columns, write_chunks, write_table
from elliptic_loss.model.explaining import default_output, explain
from elliptic_loss.model.file import load_model
from elliptic_loss.model.fitted import FittedModel
from elliptic_loss.networks.devices import choose_device
from elliptic_loss.workflows.outputs import model_file

# Features and outputs that are held at once. A few columns of categories can make hundreds of either.
_NUMBERS_AT_ONCE = 2_000_000
# A file of predictions is known by these. Those that release 0.1.0 wrote lack the third.
_LAST_COLUMNS = ("expected_loss", "distance", "outside")


@dataclass
class Predicted:
    """How many rows were written, how many of them lie outside the training data, and notes on them.

    The `outlook` has the score to expect of them all. With a `coverage`, each row has an interval or a set.
    Each names so many `reasons`.
    """

    outlook: Outlook
    coverage: float | None = None
    reasons: int = 0
    rows: int = 0
    outside: int = 0
    notes: list[str] = field(default_factory=list)


def predict(
    source: Path,
    tables: Sequence[Path],
    out: Path,
    *,
    keep: Sequence[str],
    layout: Layout,
    notation: dict[str, Any],
    image_column: str | None = None,
    coverage: float | None = None,
    reasons: int = 0,
    device: str | None = None,
    overwrite: bool = False,
) -> Predicted:
    """`source` is a model file or the folder that `fit` wrote. `keep` names columns to copy over.

    The model holds the training file's reading. `notation` has the settings that describe the new file.
    """
    _check_output(out, tables, overwrite)
    if device is not None:
        notation = notation | {"device": str(choose_device(device))}
    model = load_model(model_file(source))
    model, schema = replace(model, settings=replace(model.settings, **notation)), model.featurizer.schema
    if coverage is not None:
        model.calibrated_for(coverage)
    done, wanted = Predicted(model.outlook(), coverage, reasons), possible_names(keep)
    if name := next((column.name for column in schema.used if column.kind == "image"), None):
        from elliptic_loss.workflows.opening import open_images

        if len(tables) > 1:
            raise InputError("This model takes images, which are given one set at a time.")
        column = image_column or (None if schema.is_image_set else name)
        images = open_images(tables[0], column, layout, wanted, unlabelled=True)
        images.pictures.check()
        beside = images.table[[] if schema.is_image_set else list(images.others)]
        typed = model.read(beside.assign(**{name: images.pictures.cells}))
        frame = images.table if images.listed is None else images.listed
        done.notes += images.notes
        write_table(_answers(model, typed, _kept(frame, ["image", *keep]), done), out)
    elif data := next(filter(is_image_source, tables), None):
        raise InputError(f"The model was fitted on a table, but {data} is a folder or holds images.")
    else:
        dates, names = [name for name, kind in schema.kinds.items() if kind == "date"], file_names(tables)
        streams = [stream_table(path, layout, [*schema.kinds, *wanted], dates, done.notes) for path in tables]
        check_writable_table(out, sum(stream.rows for stream in streams))
        keys = set(map(name_key, wanted))
        types = [{name: kind for name, kind in s.types.items() if name_key(name) in keys} for s in streams]
        alike = all(each == types[0] for each in types)
        chunks = _answer_chunks(model, dict(zip(names, streams, strict=True)), keep, alike, done)
        write_chunks(chunks, out, types[0] if alike else {})
    return done


def _answer_chunks(
    model: FittedModel, streams: dict[str, Stream], keep: Sequence[str], alike: bool, done: Predicted
) -> Iterator[pd.DataFrame]:
    """Unless the files are `alike` in the types of the kept columns, those are written as text."""
    shift, header = Shift(model.profile), None
    step = 1 + _NUMBERS_AT_ONCE // (
        model.featurizer.width + (0 if model.labels is None else len(model.labels))
    )
    keep = [FILE_COLUMN, *keep] if len(streams) > 1 else keep
    for name, stream in streams.items():
        for frame, own in stream.chunks():
            with prefixed(stream.path):
                typed = model.read(frame := with_file_name(frame, name))[own]
                kept = _kept(frame, keep)[own]
            shift.add(typed)
            kept = kept.set_axis(header := list(kept) if header is None else header, axis=1)
            kept = kept if alike else as_text(kept, header)
            for start in range(0, len(typed), step):
                yield _answers(model, typed.iloc[start : start + step], kept.iloc[start : start + step], done)
    done.notes.append(shift.note())


def _kept(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    return frame[list(dict.fromkeys(find_column(frame, name) for name in split_names(frame, names)))]


def _answers(model: FittedModel, typed: pd.DataFrame, kept: pd.DataFrame, done: Predicted) -> pd.DataFrame:
    """Return the `kept` columns with the answers beside them, and count the rows in `done`."""
    features = model.encode(rows := model.featurizer.coded(typed))
    prediction = model.predict_features(rows, features, forecast=True)
    predictions = model.in_users_terms(prediction)
    if predictions.ndim == 1:
        # A nullable array keeps whole labels whole where an absent image leaves a gap.
        columns = {"prediction": pd.array(predictions)}
    else:
        columns = {f"prediction_{k + 1}": values for k, values in enumerate(predictions.T)}
    if model.labels is not None:
        columns |= {f"proba_{label}": p for label, p in zip(model.labels, prediction.outputs.T, strict=True)}
    if done.coverage is not None:
        columns |= _covering_columns(model, model.covering(prediction, done.coverage))
    if done.reasons:
        parts = explain(model, typed, features, prediction, default_output(model)).parts
        columns |= _reason_columns(parts[list(typed)], done.reasons)
    columns |= {"expected_loss": prediction.expected_loss, "distance": prediction.distance}
    columns["outside"] = pd.array(prediction.outside)
    if clash := [name for name in kept.columns if name in columns]:
        raise InputError(f"--keep {clash[0]} has the name of a column that predict writes. Rename it first.")
    done.rows += len(kept)
    done.outlook.add(prediction)
    done.outside += int(np.asarray(prediction.outside).sum())
    return kept.join(pd.DataFrame(columns, index=typed.index))


def _reason_columns(parts: pd.DataFrame, count: int) -> dict[str, Any]:
    """Name each row's columns with the largest parts, whichever way those point."""
    order, columns = np.argsort(-abs(parts.to_numpy()), axis=1, kind="stable")[:, :count], {}
    for rank, places in enumerate(order.T, 1):
        columns[f"reason_{rank}"] = pd.array(parts.columns[places], TEXT)
        columns[f"part_{rank}"] = parts.to_numpy()[np.arange(len(parts)), places]
    return columns


def _covering_columns(model: FittedModel, found: np.ndarray) -> dict[str, Any]:
    if model.labels is not None:
        return {f"in_set_{label}": pd.array(kept) for label, kept in zip(model.labels, found.T, strict=True)}
    suffixes = [""] if model.flat else [f"_{k + 1}" for k in range(found.shape[1])]
    ends = list(enumerate(["lower", "upper"]))
    return {name + suffix: found[:, k, end] for k, suffix in enumerate(suffixes) for end, name in ends}


def _check_output(out: Path, tables: Sequence[Path], overwrite: bool) -> None:
    check_writable_table(out)
    if not out.exists() or out.stat().st_size == 0:
        return
    if any(data.exists() and out.samefile(data) for data in tables):
        raise InputError(f"--out {out} is the data itself. Give another name.")
    if not overwrite and not any(ends_in_columns(out, _LAST_COLUMNS[:count]) for count in (3, 2)):
        raise InputError(f"{out} exists, and is not from predict. Give another --out, or --overwrite.")
