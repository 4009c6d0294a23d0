"""Files to a DataFrame, and back.

`tables.reading.read_table` gives a table's cells, and leaves their meaning to `features`.
`images.layouts.find_images` gives a set of images as a table with a row for each; no pixel is decoded until
a batch needs it. Both refuse what is past `elliptic_loss.limits` before they spend the memory.
"""
