"""Why a row got its answer, and which columns matter.

Both are told by input column. `players` says which features stand for which column.

- `shapley` parts one row's score among them, against a background of made-up rows.
- `importance` shuffles each one among the held-out rows.
"""
