"""Each test plants a fault, or none, and checks what the audit finds."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from elliptic_loss import audit


def audit_houses(table, **options):
    return audit(table, target="price", **{"predictions": "guess"} | options)


def audit_patients(table, **options):
    return audit(table, target="state", **{"predictions": "risk", "positive": "sick"} | options)


def spoil(table, where):
    table.loc[where, "price"] += np.random.default_rng(1).normal(0, 5, where.sum())


@pytest.mark.parametrize("seed", range(3))
def test_a_sound_model_has_no_regions_or_suspects(houses, seed):
    found = audit_houses(houses, random_state=seed)
    assert (found.regions, len(found.suspects)) == ([], 0)


def test_a_bad_region_is_found_and_its_words_pick_out_its_rows(houses):
    planted = (houses["age"] > 70) & houses["heating"].isin(["oil", "wood"])
    spoil(houses, planted)
    found = audit_houses(houses)
    (region,) = found.regions
    age, heating = sorted(region.conditions)
    assert heating in [f"heating is one of ({names})" for names in ("oil, wood", "wood, oil")]
    assert float(age.removeprefix("age > ")) == pytest.approx(70, abs=2)
    described = houses.eval(age) & houses["heating"].isin(["oil", "wood"])
    assert (found.rows["region"] == 1).equals(described)
    assert region.value == pytest.approx(found.rows["loss"][described].mean() ** 0.5, rel=0.15)
    assert (region.rows, region.elsewhere) == (described.sum(), pytest.approx(1, abs=0.2))


def test_regions_of_gaps_and_dates(houses):
    houses["sold"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(houses.index % 20, "D")
    houses.loc[:400, "area"] = np.nan
    gaps, late = houses.copy(), houses.copy()
    spoil(gaps, houses["area"].isna())
    spoil(late, houses["sold"] > "2020-01-15")
    assert audit_houses(gaps).regions[0].conditions == ["area is missing"]
    assert audit_houses(late).regions[0].conditions == ["sold > 2020-01-15"]


def test_a_bad_group_is_found(houses):
    spoil(houses, houses["town"] == "Cork")
    found = audit_houses(houses, groups="town")
    assert found.scores.worst_name == "cork"
    assert found.scores.worst_interval[0] > 4
    assert "“cork”" in found.summary()[1]


@pytest.mark.parametrize(("predictions", "recall", "precision"), [("risk", 0.85, 0.7), ("said", 0.6, 0.7)])
def test_flipped_labels_are_found_in_both_classes(patients, predictions, recall, precision):
    """Bare labels tell less than probabilities: a near miss looks like a flipped label."""
    flipped = patients.index % 30 == 0
    patients.loc[flipped, "state"] = patients["state"].map({"sick": "healthy", "healthy": "sick"})
    if predictions == "said":
        patients["said"] = np.where(patients.pop("risk") > 0.5, "sick", "healthy")
    suspects = audit_patients(patients, predictions=predictions).suspects
    assert flipped[suspects.index].sum() >= recall * flipped.sum()
    assert flipped[suspects.index].mean() > precision
    assert suspects["target"].head(10).value_counts().tolist() == [5, 5]


def test_a_models_near_misses_are_not_taken_for_wrong_labels(patients):
    patients["said"] = np.where(patients.pop("risk") > 0.5, "sick", "healthy")
    found = audit_patients(patients, predictions="said")
    assert len(found.suspects) < 0.2 * found.rows["loss"].sum()


def test_a_rare_class_is_not_suspect_for_being_rare(patients):
    patients["risk"] = (patients["state"] == "sick").mean()
    found = audit_patients(patients)
    assert found.suspects.empty
    assert "no clear difference from a constant" in found.summary()[0]


def test_a_common_label_is_not_suspect_at_short_odds(patients):
    patients["risk"] = patients["risk"].clip(0.25, 0.75)
    assert audit_patients(patients).suspects.empty


def test_a_miss_is_judged_at_the_scale_of_rows_like_it(houses):
    houses = houses.drop(columns=["heating", "town"])
    spoil(houses, houses["age"] > 70)
    quiet = houses["age"].idxmin()
    houses.loc[quiet, "price"] += 12
    suspects = audit_houses(houses).suspects
    assert quiet in suspects.index
    assert len(suspects) < 30


def test_wrong_values_are_found_under_the_users_index(houses):
    houses.index = [f"house {i}" for i in houses.index]
    houses.loc[["house 7", "house 900"], "price"] += [15, -25]
    suspects = audit_houses(houses).suspects
    assert suspects["row"].to_dict() == {"house 7": 8, "house 900": 901}


@pytest.mark.parametrize("absent", [["price"], ["price", "guess"]])
def test_new_rows_get_their_regions_loss_and_far_ones_are_marked(houses, absent):
    houses = houses.drop(columns=["heating", "town"])
    spoil(houses, houses["age"] > 70)
    new = houses.iloc[2500:].drop(columns=absent)
    new.loc[2600, "area"] = 5000
    found = audit_houses(houses.iloc[:2500], new=new)
    expected = found.new_rows["expected_loss"]
    assert expected[new["age"] > 80].median() > 5 * expected[new["age"] < 60].median()
    assert expected.drop(2600).mean() == pytest.approx(1 + 0.3 * 25, rel=0.3)
    assert found.new_rows.loc[2600, "outside"]
    assert found.new_rows["outside"].mean() < 0.05
    assert found.report.new.farthest[0] == 101


@pytest.mark.parametrize(("spike", "held"), [(0, True), (10, False)])
def test_the_principle_fails_for_a_model_that_spikes_between_the_rows(spike, held):
    x = np.arange(200) % 10
    table = pd.DataFrame(
        {"x": x, "kind": ["a", "b"] * 100, "y": x + np.random.default_rng(0).normal(size=200)}
    )
    before, state = table.copy(), torch.get_rng_state()
    found = audit(
        table, target="y", model=lambda t: t["x"] + spike * np.sin(np.pi * t["x"]), sigma=0
    ).principle
    assert found.held == held
    assert found.largest_at_rows == pytest.approx(((table["y"] - x) ** 2).max())
    assert table.equals(before)
    assert torch.equal(state, torch.get_rng_state())


def test_classes_are_checked_by_kl_which_an_ideal_model_keeps_at_zero():
    table = pd.DataFrame({"x": [0.0, 1.0] * 20, "y": [0, 1] * 20})
    found = audit(
        table,
        target="y",
        model=lambda t: torch.tensor(t["x"].to_numpy(), requires_grad=True).clamp(1e-9, 1),
        sigma=0,
    )
    assert found.principle.largest_on_bridges < 1e-4


def test_a_classifiers_own_order_of_classes_is_used(patients):
    patients["state"] = patients["state"].replace("sick", "Sick")  # first for scikit-learn, last for us
    model = LogisticRegression().fit(patients[["fever", "weight"]], patients["state"])
    found = audit(patients, target="state", model=model.predict_proba, drop="risk", new=patients.head(5))
    assert found.scores.average == pytest.approx(
        1 - model.score(patients[["fever", "weight"]], patients["state"])
    )
    assert (found.principle.loss, len(found.new_rows)) == ("KL divergence", 5)
