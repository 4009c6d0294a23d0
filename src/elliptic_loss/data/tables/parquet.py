"""Reading a Parquet file within the limits."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from elliptic_loss.data.tables.sizes import check_size
from elliptic_loss.errors import InputError


def read_parquet(path: Path) -> pd.DataFrame:
    about = pq.read_metadata(path)
    check_size(about.num_rows, about.num_columns)
    if about.num_rows == 0:
        raise InputError("It has column names but no rows.")
    groups = [about.row_group(i) for i in range(about.num_row_groups)]
    check_size(size=sum(group.total_byte_size for group in groups))
    # Lists hold many values in a cell.
    values = sum(group.column(i).num_values for group in groups for i in range(about.num_columns))
    check_size(size=8 * values)

    # Text stays dictionary-encoded until its full size is known: one long value may fill every row.
    schema = about.schema.to_arrow_schema()
    texts = [field.name for field in schema if _is_text(field.type)]
    with pq.ParquetFile(path, read_dictionary=texts) as file:
        table = file.read()
    size = 0
    for name in texts:
        for chunk in table[name].chunks:
            size += pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
    check_size(size=size)

    frame = table.cast(schema).to_pandas(ignore_metadata=True, integer_object_nulls=True)
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="line")
    # pandas stores an index that has no name under this one.
    return frame.loc[:, ~frame.columns.str.startswith("__index_level_")]


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
