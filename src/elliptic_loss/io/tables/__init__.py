"""Table files to DataFrames, and back. docs/files.md gives the rules for users.

`reading.read_table` tells the format from the first bytes. Parquet (`parquet`) keeps its types. Delimited
text (`delimited`) and xlsx (`workbooks`) become a stream of numbered rows of text, in which `headers` finds
the column names, and which `rows` assembles into a frame. The frame's index is the line in the file, so that
any later message can point at it. Where the layout is in doubt, the reader names the flag (a field of
`layout.Layout`) that settles it. `sizes` enforces the limits, and `writing.write_table` writes the results.
"""
