"""Reading a Parquet file within the limits."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.sizes import check_size


def read_parquet(path: Path) -> pd.DataFrame:
    """Read a Parquet file with its column types, and number its rows from 1."""
    about = pq.read_metadata(path)
    check_size(about.num_rows, about.num_columns)
    if about.num_rows == 0:
        raise InputError("It has column names but no rows.")
    check_size(size=sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)))

    # Text stays dictionary-encoded until its full size is known: one long value may fill every row.
    schema = about.schema.to_arrow_schema()
    batches, size = [], 0
    with pq.ParquetFile(
        path, read_dictionary=[field.name for field in schema if _is_text(field.type)]
    ) as file:
        for batch in file.iter_batches():
            size += sum(map(_full_size, batch.columns))
            check_size(size=size)
            batches.append(batch)
    if sum(map(len, batches)) != about.num_rows:
        raise InputError(f"It is damaged: it does not hold the {about.num_rows:,} rows that it declares.")

    table = pa.Table.from_batches(batches).cast(schema).replace_schema_metadata()
    table.validate(full=True)
    frame = table.to_pandas(integer_object_nulls=True)
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="line")
    # pandas stores an index that has no name under this one.
    return frame.loc[:, ~frame.columns.str.startswith("__index_level_")]


def _full_size(cells: pa.Array) -> int:
    if pa.types.is_dictionary(cells.type) and _is_text(cells.type.value_type):
        return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
    return cells.nbytes


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
