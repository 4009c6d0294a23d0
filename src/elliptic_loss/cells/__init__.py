"""What the text of a cell means, wherever the table came from.

`text.ColumnText` holds each distinct cell of a column once, so that a long column is parsed at the cost of
its distinct values. `numbers` and `dates` read those texts as people write them, and refuse what could mean
two things; `durations`, `periods` and `truths` each help with one notation.
`spellings` decides which texts are one level, on the `evidence` of the other columns. `names` matches column
names whatever their case, `meanings` reads their words, and `hints.Hints` is what the user has said about the
columns. docs/columns.md gives the rules.
"""
