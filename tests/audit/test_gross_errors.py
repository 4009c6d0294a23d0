"""One wrong target must neither accuse sound rows nor hide other wrong ones."""

import pandas as pd
import pytest

from elliptic_loss import audit


def suspects(table, seed=0):
    return audit(table, target="price", predictions="guess", random_state=seed).suspects.index.tolist()


@pytest.mark.parametrize("seed", range(2))
def test_one_outlier_is_the_only_suspect(seed):
    table = pd.DataFrame({"guess": range(100), "price": [row + row % 7 / 9 for row in range(100)]})
    table.loc[41, "price"] = 900
    assert suspects(table, seed) == [41]


@pytest.mark.parametrize("rows", [30, 600])
@pytest.mark.parametrize("errors", [[1e9], [1e6, -20, 12], [1e5, -1e4, 1e3, 100, 20]])
def test_errors_of_any_size_are_all_found(houses, rows, errors):
    table = houses[:rows].copy()
    table.loc[: len(errors) - 1, "price"] += errors
    assert sorted(suspects(table)) == list(range(len(errors)))


def test_a_noisy_region_keeps_its_own_scale(houses):
    table = houses[:1000].drop(columns=["heating", "town"])
    table["price"] += 9 * (table["age"] > 70) * (table["price"] - table["guess"])
    wrong = table["age"].nsmallest(2).index
    table.loc[wrong, "price"] += [1e5, 15]
    found = suspects(table)
    assert set(wrong) <= set(found)
    assert len(found) < 15
