"""Reading Parquet, and measuring Arrow's arrays before they are unpacked."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO

import numpy as np
import pandas.core.arrays.arrow.extension_types  # noqa: F401  (or Arrow reads periods as their ordinals)
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.layout import BATCH_BYTES, RowBatch, batch_rows, check_size

_VALUE_BYTES = 8


def parquet_batches(file: IO[bytes], whole: bool) -> Iterator[RowBatch]:
    """Yield the rows with their column types. A file that is to be held `whole` must keep to the limits."""
    about = pq.read_metadata(file)
    schema = about.schema.to_arrow_schema()
    sizes = [_declared_size(about, group) for group in range(about.num_row_groups)]
    check_size(columns=about.num_columns)
    if whole:
        check_size(about.num_rows, about.num_columns, sum(sizes))

    def batches() -> Iterator[pa.RecordBatch]:
        found = 0
        for group, size in enumerate(sizes):
            reader, repeated = _group_reader(file, about, group)
            row_size = 1 + repeated + size // max(about.row_group(group).num_rows, 1)
            check_size(size=row_size)
            rows = min(batch_rows(about.num_columns), 1 + BATCH_BYTES // row_size)
            for batch in reader.iter_batches(rows, [group], use_threads=False):
                found += len(batch)
                yield batch
        if found != about.num_rows:
            raise InputError(f"It is damaged: it does not hold the {about.num_rows:,} rows that it declares.")

    return typed_batches(batches(), schema, whole)


def _group_reader(file: IO[bytes], about: pq.FileMetaData, group: int) -> tuple[pq.ParquetFile, int]:
    """Return a reader for a row group, and the most bytes of repeated text that it may unpack for a row."""
    opened = partial(pq.ParquetFile, file, metadata=about, buffer_size=2**16, pre_buffer=False)
    leaves = map(about.row_group(group).column, range(about.num_columns))
    texts = {leaf.path_in_schema: leaf for leaf in leaves if _may_repeat_text(leaf)}
    # Text stays dictionary-encoded until its full size is known: one long value may fill every cell.
    reader = opened(read_dictionary=list(texts))
    if sum(leaf.total_uncompressed_size for leaf in texts.values()) <= BATCH_BYTES:
        return reader, 0
    # But Arrow keeps a dictionary for a whole row group, and adds every key and sentence to it. The first
    # row comes with all the values that the file repeats.
    flat = [name for name in reader.schema_arrow.names if name in texts]
    first = next(reader.iter_batches(1, [group], flat, use_threads=False))
    encoded = (cells for cells in first.columns if pa.types.is_dictionary(cells.type))
    lengths = (_text_lengths(cells.dictionary) for cells in encoded)
    longest = sum(pc.max(each).as_py() or 0 for each in lengths if each is not None)
    return opened(read_dictionary=[name for name in texts if name not in flat]), longest


def _may_repeat_text(leaf: pq.ColumnChunkMetaData) -> bool:
    sharing = {"PLAIN_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY"}
    return leaf.physical_type == "BYTE_ARRAY" and not sharing.isdisjoint(leaf.encodings)


def _declared_size(about: pq.FileMetaData, group: int) -> int:
    """A list of a million equal numbers is stored in a few bytes, but its values are counted."""
    stored = about.row_group(group)
    counts = [stored.column(leaf).num_values for leaf in range(about.num_columns)]
    values = sum(n * max(about.schema.column(leaf).length, _VALUE_BYTES) for leaf, n in enumerate(counts))
    return max(stored.total_byte_size, values)


def typed_batches(batches: Iterable[pa.RecordBatch], schema: pa.Schema, whole: bool) -> Iterator[RowBatch]:
    """Unpack batches to the `schema`, in pieces of a bounded size, and number their rows from 1."""
    # pandas stores an index that has no name under this one.
    kept = [i for i, name in enumerate(schema.names) if not name.startswith("__index_level_")]
    schema = pa.schema([schema.field(position) for position in kept])
    rows = total = 0
    for batch in batches:
        batch.validate(full=True)
        batch = batch.select(kept)
        size = sum(map(_full_size, batch.columns))
        if whole:
            check_size(rows + len(batch), len(schema), total := total + size)
        for piece, piece_size in _pieces(batch, size):
            cells = pa.Table.from_batches([piece]).cast(schema).replace_schema_metadata()
            yield RowBatch(np.arange(rows + 1, rows + len(piece) + 1), cells, piece_size)
            rows += len(piece)


def _pieces(batch: pa.RecordBatch, size: int) -> Iterator[tuple[pa.RecordBatch, int]]:
    if len(batch) > 1 and (size > 2 * BATCH_BYTES or len(batch) > batch_rows(batch.num_columns)):
        for half in batch.slice(0, len(batch) // 2), batch.slice(len(batch) // 2):
            yield from _pieces(half, sum(map(_full_size, half.columns)))
    elif len(batch):
        check_size(size=size)
        yield batch, size


def _full_size(cells: pa.Array) -> int:
    """Return the bytes that the cells take once every repeated value is written out."""
    kind = cells.type
    if isinstance(cells, pa.ExtensionArray):
        return _full_size(cells.storage)
    if pa.types.is_struct(kind):
        return sum(map(_full_size, cells.flatten()))
    if pa.types.is_map(kind):
        return _full_size(cells.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if hasattr(cells, "flatten"):  # the kinds of list
        return _full_size(cells.flatten())
    encoded = pa.types.is_dictionary(kind)
    if (lengths := _text_lengths(cells.dictionary if encoded else cells)) is not None:
        return pc.sum(lengths.take(cells.indices) if encoded else lengths).as_py() or 0
    return max(cells.nbytes, _VALUE_BYTES * len(cells))


def _text_lengths(cells: pa.Array) -> pa.Array | None:
    if cells.type in (pa.string_view(), pa.binary_view()) and len(cells):
        # Views may share their text. Each is four 32-bit numbers, of which the first is the length.
        views = np.frombuffer(cells.buffers()[1], np.uint32, 4 * len(cells), 16 * cells.offset)
        return pa.array(views[::4])
    is_text = cells.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    return pc.binary_length(cells) if is_text else None
