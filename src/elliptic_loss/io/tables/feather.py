"""Reading Feather, which is Arrow's own file format."""

import struct
from collections.abc import Iterator
from typing import IO

import pyarrow as pa

from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.columnar import typed_batches
from elliptic_loss.io.tables.layout import RowBatch, check_size

# The positions of fields in Arrow's File.fbs and Message.fbs.
_DICTIONARIES, _RECORD_BATCHES = 2, 3
_HEADER, _DICTIONARY_DATA, _BUFFERS, _COMPRESSION = 2, 1, 2, 3


def feather_batches(file: IO[bytes], whole: bool) -> Iterator[RowBatch]:
    """Yield the rows with their column types. A file that is to be held `whole` must keep to the limits."""
    try:
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
    except TypeError as error:  # pandas cannot read such a file of its own back, either.
        raise InputError("A column, perhaps from pd.cut, cannot be read. Save it as text.") from error
    check_size(columns=len(reader.schema))
    dictionaries, batches = (list(_unpacked_sizes(file, part)) for part in (_DICTIONARIES, _RECORD_BATCHES))
    check_size(size=sum(dictionaries) + (sum(batches) if whole else max(batches, default=0)))
    schema = pa.schema([field.with_type(_without_views(field.type)) for field in reader.schema])
    return typed_batches(map(reader.get_batch, range(reader.num_record_batches)), schema, whole)


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Polars stores text as views, which pandas does not take everywhere."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _without_views(kind.value_type), kind.ordered)
    if pa.types.is_large_list(kind):
        return pa.large_list(_without_views(kind.value_type))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(_without_views(kind.value_type), kind.list_size)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(kind, kind)


def _unpacked_sizes(file: IO[bytes], part: int) -> Iterator[int]:
    """Yield the size that each batch declares. pyarrow tells it only by unpacking the batch."""
    end = file.seek(-10, 2)
    footer = end - _number(file, end, "<i")
    for start, header_size, body_size in _structs(file, footer + _number(file, footer, "<I"), part, "<qi4xq"):
        # Files from before Arrow 0.15 have no marker before the header's length.
        message = start + (8 if _number(file, start, "<i") == -1 else 4)
        batch = _follow(file, message + _number(file, message, "<I"), _HEADER)
        if part == _DICTIONARIES:
            batch = _follow(file, batch, _DICTIONARY_DATA)
        if _follow(file, batch, _COMPRESSION):
            # A compressed buffer starts with its unpacked length, or with -1 if it was left as it was.
            buffers = [pair for pair in _structs(file, batch, _BUFFERS, "<qq") if pair[1]]
            body_size = sum(max(_number(file, start + header_size + at, "<q"), n) for at, n in buffers)
        yield body_size


def _number(file: IO[bytes], position: int, form: str) -> int:
    file.seek(position)
    return struct.unpack(form, file.read(struct.calcsize(form)))[0]


def _follow(file: IO[bytes], table: int, field: int) -> int:
    """Return the position that a field of a FlatBuffers table points to, or 0 if the field is absent."""
    fields, entry = table - _number(file, table, "<i"), 4 + 2 * field
    offset = _number(file, fields + entry, "<H") if entry < _number(file, fields, "<H") else 0
    return table + offset + _number(file, table + offset, "<I") if offset else 0


def _structs(file: IO[bytes], table: int, field: int, form: str) -> list[tuple[int, ...]]:
    vector = _follow(file, table, field)
    count = _number(file, vector, "<I") if vector else 0
    return [struct.unpack(form, file.read(struct.calcsize(form))) for _ in range(count)]
