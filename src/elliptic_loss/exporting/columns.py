"""The inputs of an exported graph, and the graph's way from them to `CodedRows`."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace
from onnx import ValueInfoProto

from elliptic_loss.arrays import on_rows
from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.numbers import marked_numbers, with_plain_marks
from elliptic_loss.cells.text import VALUE_GAPS, canonical
from elliptic_loss.cells.truths import TRUTH, in_pair
from elliptic_loss.errors import InputError, setting
from elliptic_loss.exporting import ngrams  # noqa: F401 - it registers the graph's forms of the encoders' steps
from elliptic_loss.exporting.dates import days_in
from elliptic_loss.exporting.graph import Graph, declared
from elliptic_loss.exporting.levels import Tidied, levels_of
from elliptic_loss.exporting.steps import mapped, unless
from elliptic_loss.exporting.strings import among, matching
from elliptic_loss.exporting.tracing import Traced, in_graph
from elliptic_loss.features.base import Column
from elliptic_loss.features.category import CategoryColumn
from elliptic_loss.features.coded import CodedRows, places_among
from elliptic_loss.features.date import DateColumn, days_of
from elliptic_loss.features.featurizer import Featurizer
from elliptic_loss.features.number import NumberColumn
from elliptic_loss.features.scaling import VectorScaling
from elliptic_loss.features.vector import VectorColumn, scaled_vectors
from elliptic_loss.limits import MAX_EXPORTED_CHARACTERS

ROWS = "rows"
_TYPES = {"number": np.float64, "category": object, "date": object, "vector": np.float32}
_SAMPLE_ROWS = 7


def input_of(column: Column) -> ValueInfoProto:
    """Return the graph's input for a column, or refuse one that cannot be exported."""
    if column.kind not in _TYPES:
        what = {"text": "prose", "image": "images"}.get(column.kind, f"the kind {column.kind}")
        way_out = setting("drop") + f" or {setting('categorical')}" * (column.kind == "text")
        raise InputError(
            f"Column {column.name!r} holds {what}, which cannot be exported. Fit again with its embeddings "
            f"as a column of vectors, or name it in {way_out}."
        )
    return declared(column.name, _TYPES[column.kind], (ROWS, *_cell_shape(column)))


def _cell_shape(column: Column) -> tuple[int, ...]:
    return (column.length,) if isinstance(column, VectorColumn) else ()


def coded_inputs(graph: Graph, featurizer: Featurizer, hints: Hints) -> CodedRows:
    used = featurizer.schema.used
    cells: dict[str, Any] = {
        c.name: Traced(graph, c.name, np.zeros((_SAMPLE_ROWS, *_cell_shape(c)), _TYPES[c.kind])) for c in used
    }
    marks = {column.name: column.missing + hints.missing_in(column.name) for column in used}
    spelt = _spelt(cells, used, marks)
    numbers, contents = list[Any](), dict[str, Any]()
    for column in used:
        own, named = cells[name := column.name], marks[name]
        if isinstance(column, CategoryColumn):
            known = featurizer.known_levels[name] or {}
            gaps = _gaps(own, column.spelling.gaps(column.keeps_na), named, spelt.get((name, "loose")))
            # The runtime makes these texts of Python's own gaps.
            if unused := [
                text for text in ("None", "nan", "<NA>") if column.spelling.level(text) not in known
            ]:
                gaps |= matching(own, "|".join(unused))
            contents[name] = _levels(spelt[name, column.spelling.match], gaps, column, known)
            numbers.append(places_among(contents[name], known))
        elif isinstance(column, DateColumn):
            dated = replace(column, date_order=hints.date_order or column.date_order)
            days = days_in(own, _gaps(own, VALUE_GAPS, named, spelt.get((name, "loose"))), dated)
            marked = days_of(pd.Series(column.gap_moments(named)))
            numbers.append(np.where((days[:, None] == marked).any(1), np.nan, days) if len(marked) else days)
        elif isinstance(column, VectorColumn):
            contents[name], present = own, (~np.isnan(own)).any(1)
            numbers.append(np.where(np.isinf(own).any(1), np.inf, np.where(present, 0.0, np.nan)))
        elif isinstance(column, NumberColumn):
            named = with_plain_marks(named, column.notation)
            numbers.append(np.where(marked_numbers(own, named), np.nan, own) if named else own)
    return CodedRows(
        _checked(numbers, featurizer.places, {n: cells[n] for n, _ in spelt}), featurizer.places, contents
    )


def _checked(numbers: list[Any], places: dict[str, int], texts: dict[str, Any]) -> Any:
    """Return the numbers as a matrix, or stop the run at the column that has an infinity or a long text."""

    def blamed(matrix: Any) -> Any:
        for name, place in places.items():
            matrix = unless(np.isinf(numbers[place]), f"Column {name!r} holds infinity", matrix)
        for name, own in texts.items():
            message = f"Column {name!r} holds a text of over {MAX_EXPORTED_CHARACTERS:,} characters"
            matrix = unless(~_fits(own), message, matrix)
        return matrix

    faulty = np.isinf(matrix := np.column_stack(numbers)).any(1)
    if texts:
        faulty |= (~_fits(np.column_stack(list(texts.values())))).any(1)
    return on_rows(faulty, matrix, compute=blamed, otherwise=matrix)


def _fits(texts: Any) -> Any:
    """Texts are padded to the longest, so one long one could take all memory."""
    return matching(texts, f"(?s).{{0,{MAX_EXPORTED_CHARACTERS}}}")


def _spelt(
    cells: dict[str, Any], columns: list[Column], marks: dict[str, tuple[str, ...]]
) -> dict[tuple[str, str], Any]:
    """Return the levels of columns by name and spelling. Those spelt alike share one Unicode table."""
    wanted = [(c.name, c.spelling.match) for c in columns if isinstance(c, CategoryColumn)]
    wanted += [(c.name, "loose") for c in columns if marks[c.name] and cells[c.name].dtype == object]
    spelt: dict[tuple[str, str], Any] = {}
    for match in dict.fromkeys(match for _, match in wanted):
        names = list(dict.fromkeys(name for name, own in wanted if own == match))
        texts = np.column_stack([cells[name] for name in names]).reshape(-1)
        levels = levels_of(np.where(_fits(texts), texts, ""), match).reshape(-1, len(names))
        spelt |= {(name, match): levels[:, place] for place, name in enumerate(names)}
    return spelt


def _gaps(texts: Any, words: frozenset[str], marks: tuple[str, ...], loose: Any) -> Any:
    if not marks:
        return among(texts, words)
    return among(texts, words) | (mapped(loose, dict.fromkeys(map(canonical, marks), 1), 0) > 0)


def _levels(levels: Any, gaps: Any, column: CategoryColumn, known: Collection[str]) -> Any:
    aliases = {column.spelling.level(text): level for level in known for text in _as_pandas_writes(level)}
    aliases = {text: level for text, level in aliases.items() if text not in known}
    if aliases := aliases | {word: in_pair(word, column.truths) for word in TRUTH if column.truths}:
        meant = mapped(levels, aliases, "")
        levels = np.where(meant == "", levels, meant)
    levels = np.where(gaps, "", levels)
    return Tidied(levels.graph, levels.name, levels.sample) if column.spelling.match == "loose" else levels


def _as_pandas_writes(level: str) -> list[str]:
    """The level of a typed date or duration is spelt as NumPy has it, which nobody would feed."""
    with suppress(ValueError):
        if re.fullmatch(r"(?i)\d{4}-\d\d-\d\dt\d\d:\d\d:\d\d(\.\d+)?", level):
            moment = pd.Timestamp(level.upper())
            return [str(moment), moment.isoformat(), str(moment).removesuffix(" 00:00:00")]
        if re.fullmatch(r"-?\d+ (milli|micro|nano)?seconds", level):
            return [str(span := pd.Timedelta(level)), str(span).removesuffix(" 00:00:00")]
    return []


@in_graph(scaled_vectors)
def _scaled_vectors(cells: Any, scaling: VectorScaling) -> Any:
    return scaling(cells)
