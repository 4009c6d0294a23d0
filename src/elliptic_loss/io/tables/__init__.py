"""Table files to DataFrames, and back. docs/files.md gives the rules for users.

`reading` tells the format from the first bytes, inside any gzip or zip (`packing`). Parquet and Feather
(`columnar`, `feather`) keep their types. Delimited text (`delimited`) and JSON Lines (`json_lines`), which
`decoding` turns into lines, and workbooks (`workbooks`) become a stream of numbered rows of text. In those,
`headers` finds the column names, `rows` makes batches, and `footers` refuses totals. A frame's index is the
line in the file, so that any later message can point at it. Where the layout is in doubt, the reader names
the flag (a field of `layout.Layout`) that settles it.

`reading.read_table` gives a table whole, within the limits that `layout` and `extents` enforce.
`streaming.stream_table` gives it in chunks, at any length. `writing` and `sheets` write the results.
"""
