"""The tables, outputs and indexes that Python's callers pass."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from elliptic_loss import audit
from elliptic_loss.errors import InputError

ROWS = np.arange(60)
TABLE = pd.DataFrame({"x": np.sin(ROWS), "y": 2 * np.sin(ROWS)})


@pytest.mark.parametrize("index", [ROWS, 7 * ROWS % 60, [f"row {row}" for row in ROWS]])
@pytest.mark.parametrize(
    "model",
    [
        lambda rows: (2 * rows["x"]).sort_values(),
        lambda rows: (2 * rows[["x"]]).sort_index(),
        lambda rows: pd.Series(2 * rows["x"].to_numpy()),
        lambda rows: pl.Series(2 * rows["x"].to_numpy()),
    ],
)
def test_each_row_gets_its_own_output(index, model):
    found = audit(TABLE.set_axis(index), target="y", model=model, sigma=0)
    assert found.scores.average == 0
    assert found.principle.largest_on_bridges < 1e-9


@pytest.mark.parametrize("form", [lambda proba: proba.sort_values("up"), pl.from_pandas])
def test_probabilities_are_matched_by_row_and_by_class(form):
    def model(rows):
        return form(pd.DataFrame({"up": (1 + rows["x"]) / 2, "down": (1 - rows["x"]) / 2}))

    table = TABLE[1:].assign(y=np.where(TABLE["x"][1:] > 0, "up", "down"))
    assert audit(table, target="y", model=model).scores.average == 0


def test_repeated_labels_serve_only_while_the_order_is_kept():
    table = TABLE.set_axis(ROWS % 30)
    assert audit(table, target="y", model=lambda rows: 2 * rows["x"]).scores.average == 0
    with pytest.raises(InputError, match="reset_index"):
        audit(table, target="y", model=lambda rows: 2 * rows["x"].sort_values())


@pytest.mark.parametrize(
    "form",
    [pl.from_pandas, lambda t: pl.from_pandas(t).lazy(), lambda t: t.to_dict("records"), lambda t: dict(t)],
)
def test_every_form_of_table(form):
    table = form(TABLE.assign(guess=TABLE["y"] + 3))
    found = audit(table, target="y", predictions="guess", new=table)
    assert (found.scores.average, len(found.new_rows)) == (pytest.approx(3), 60)


@pytest.mark.parametrize("options", [{}, {"positive": "0"}])
@pytest.mark.parametrize(("truth", "said"), [(int, bool), (float, "boolean"), (int, str), (bool, int)])
def test_booleans_are_0_and_1(truth, said, options):
    y = pd.Series(ROWS % 2 == 0)
    table = TABLE.assign(y=y.astype(truth), said=(y ^ (ROWS < 6)).astype(said))
    options = {"positive": "False"} if options and truth is bool else options
    found = audit(table, target="y", predictions="said", **options)
    assert (found.scores.average, len(found.scores.recall), found.scores.auroc) == (0.1, 2, None)
