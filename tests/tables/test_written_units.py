import numpy as np
import pandas as pd
import pytest

from elliptic_loss import EllipticRegressor
from elliptic_loss.cells.dates import Dates
from elliptic_loss.cells.numbers import read_numbers
from elliptic_loss.cells.text import ColumnText
from elliptic_loss.errors import InputError


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-01 14:30:00 UTC+02:00",
        "2024-01-01 14:30 GMT+2",
        "2024-01-01 18:00:00 UTC+5:30",
        "01/01/2024 07:30 GMT-05",
        "Mon Jan 01 2024 14:30:00 GMT+0200 (Eastern European Standard Time)",
    ],
)
def test_an_offset_after_the_name_of_utc_points_east(text):
    assert Dates.of(ColumnText.of(pd.Series([text])), "dmy").by_row() == np.datetime64("2024-01-01T12:30")


@pytest.mark.parametrize("text", ["1,200h 5m", "1.200h 5m", "1,500 s"])
def test_a_duration_that_may_group_its_thousands_is_refused(text):
    usual = ["30h 1m", "1m 23.456s", "1,5h 1m"]
    assert read_numbers(pd.Series(usual)).tolist() == pytest.approx([108_060, 83.456, 5460])
    with pytest.raises(InputError, match="durations"):
        read_numbers(pd.Series([*usual, text]))


def test_score_reads_the_target_as_fit_does():
    x = np.arange(40.0)[:, None]
    model = EllipticRegressor(method="erm", epochs=2, folds=2).fit(x, y := [f"USD {n}" for n in range(40)])
    assert model.score(x, y) == model.score(x, range(40))
