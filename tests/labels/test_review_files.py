import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from toy import confused, spots

from elliptic_loss import load
from elliptic_loss.training.loop import Trainer

X, TRUE, GIVEN = confused(400)
TABLE = X.assign(id=[f"=a{row}" for row in range(400)], animal=GIVEN)


@pytest.fixture
def fit(elliptic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False)
    quick = ["--target", "animal", "--method", "erm", "--epochs", 20, "--folds", 3, "--review", 40]
    return lambda out, *more, data="t.csv", **k: elliptic("fit", data, *quick, "--out", out, *more, **k)


def answered(path="run/review.csv", truth=TRUE):
    review = pd.read_csv(path)
    return review.assign(checked=truth[review["row"] - 1])


def labels_in(out):
    return json.loads(Path(out, "metrics.json").read_text("utf-8"))["labels"]


def test_the_loop_corrects_the_labels_and_rounds_add_up(fit):
    assert "Without checked rows" in fit("run", "--keep", "id")
    labels, review = pd.read_csv("run/labels.csv"), pd.read_csv("run/review.csv")
    assert list(labels) == ["row", "row_key", "id", "given", "suggested", "chance_wrong"]
    assert (labels["given"].tolist(), labels["id"][0]) == (GIVEN.tolist(), "'=a0")
    assert (len(review), review.columns[review.isna().all()].tolist()) == (40, ["checked"])
    np.testing.assert_allclose(review[list(X)], X.iloc[review["row"] - 1])

    answered().to_csv("run/review.csv", index=False)
    assert "true labels of 40 checked rows" in fit("run2", "--checked", "run/review.csv")
    assert load("run2/model.elliptic").score(X, TRUE) > 0.95
    noise = labels_in("run2")
    assert noise["interval"][0] < (GIVEN != TRUE).mean() < noise["interval"][1]
    assert [noise["confusions"][0][end] for end in ("true", "given")] == ["wolf", "dog"]
    assert "Labelled as" in Path("run2/report.html").read_text("utf-8")

    answered("run2/review.csv").to_csv("second.csv", index=False)
    fit("run3", "--checked", "second.csv")
    assert labels_in("run3")["checked"] == 80


def test_a_review_comes_back_as_people_save_it(fit):
    fit("run")
    review = answered()
    review.loc[30:, "checked"] = ""
    review.to_csv("plain.csv", index=False)
    review = review.assign(checked=review["checked"].str.title() + " ", remark="fine").sort_values("bark")
    review.to_excel("sorted.xlsx", index=False)
    review.rename(columns=str.upper).to_csv("german.csv", index=False, sep=";", decimal=",")
    for name in "plain.csv", "sorted.xlsx", "german.csv":
        fit(f"from {name}", "--checked", name)
        assert labels_in(f"from {name}") == labels_in("from plain.csv")
    TABLE[::-1].to_csv("reversed.csv", index=False)
    fit("moved", "--checked", "plain.csv", data="reversed.csv")
    assert (labels_in("moved")["checked"], labels_in("moved")["wrong"]) == (
        30,
        labels_in("from plain.csv")["wrong"],
    )


def test_a_review_that_cannot_be_used_is_refused_by_its_line(fit):
    fit("run")
    review = answered()
    for table, message in [
        (review.assign(checked=review["checked"].mask(review.index == 5, "fox")), "line 7: 'fox'"),
        (
            pd.concat([review, review[:1].assign(checked="dog"), review[:1].assign(checked="cat")]),
            "a second label",
        ),
        (review.drop(columns="row_key"), "no column 'row_key'"),
        (review.assign(checked=""), "Nothing is filled in"),
    ]:
        table.to_csv("bad.csv", index=False)
        assert message in fit("no", "--checked", "bad.csv", fails=True)
    review.to_csv("good.csv", index=False)
    TABLE.assign(bark=X["bark"] + 1).to_csv("other.csv", index=False)
    refusal = fit("no", "--checked", "good.csv", data="other.csv", fails=True)
    assert f"Line 2 is about row {review['row'][0]} of other data" in refusal
    assert not Path("no").exists()


def test_a_persons_files_are_never_replaced(fit):
    fit("run")
    fit("run", "--overwrite")
    assert not list(Path("run").glob("*-2.csv"))
    answered().to_csv("run/review.csv", index=False)
    Path("run/labels.csv").write_bytes(Path("run/labels.csv").read_bytes().replace(b"dog", b"cat", 1))
    before = [Path("run", name).read_bytes() for name in ("review.csv", "labels.csv")]
    assert "review-2.csv" in fit("run", "--overwrite", "--checked", "run/review.csv")
    assert [Path("run", name).read_bytes() for name in ("review.csv", "labels.csv")] == before
    assert len(pd.read_csv("run/labels-2.csv")) == 400


def test_alike_rows_are_found_again_in_sorted_data_and_answers_keep_their_notation(fit):
    table = pd.DataFrame({"a": np.arange(400) % 5, "b": np.arange(400) % 4})
    table["animal"] = [f"{a + b},5%" for a, b in zip(table["a"], table["b"], strict=True)]
    table.to_csv("v.csv", index=False)
    table.sort_values("a").to_csv("sorted.csv", index=False)
    flags = ["--decimal", ",", "--task", "regression", "--time", "none"]
    fit("run", *flags, data="v.csv")
    answered(truth=table["animal"].to_numpy()).to_csv("r.csv", index=False)
    fit("run2", "--checked", "r.csv", *flags, data="sorted.csv")
    assert "0 wrong labels in 40 rows" in fit(
        "run3", "--checked", "run2/review.csv", *flags, data="sorted.csv"
    )


def test_values_in_time_are_scored_on_their_later_checked_rows(fit):
    true = (X["bark"] + X["purr"]).to_numpy()
    table = X.assign(day=pd.date_range("2024-01-01", periods=400), animal=true + 3 * (X["howl"] > 2))
    table.to_csv("v.csv", index=False)
    fit("run", data="v.csv")
    answered(truth=true).to_csv("r.csv", index=False, sep=";", decimal=",")
    assert "checked rows, each predicted by networks that learnt only" in fit(
        "run2", "--checked", "r.csv", data="v.csv"
    )
    assert (
        load("run2/model.elliptic").score(table, true) > 0.9 > load("run/model.elliptic").score(table, true)
    )


def test_images_are_listed_by_their_paths(elliptic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for row, (image, k) in enumerate(zip(*spots(60), strict=True)):
        Path("photos", "ab"[k]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"photos/{'ab'[k]}/{row}.png")
    command = ["fit", "photos", "--method", "erm", "--epochs", 1, "--review", 10, "--out"]
    elliptic(*command, "run")
    review = pd.read_csv("run/review.csv")
    assert (review["image"].str[0] == review["given"]).all()
    review.assign(checked="A").to_csv("r.csv", index=False)
    assert "Their labels are taken as they were given" in elliptic(*command, "run2", "--checked", "r.csv")
    assert labels_in("run2")["wrong"] == (review["given"] == "b").sum() > 0


@pytest.mark.parametrize("steps", [10, 60])
def test_a_run_resumes_within_either_stage(fit, monkeypatch, steps):
    fit("run")
    answered().to_csv("r.csv", index=False)
    flags, taken, advance = ["--checked", "r.csv", "--checkpoint-every", 0], [], Trainer.advance
    monkeypatch.setattr(Trainer, "advance", lambda self: taken.append(1) or advance(self))
    fit("whole", *flags)
    whole, _ = len(taken), taken.clear()
    with monkeypatch.context() as patch:
        patch.setattr(
            Trainer, "advance", lambda self: taken.append(1 // (steps - len(taken))) or advance(self)
        )
        with pytest.raises(ZeroDivisionError):
            fit("broken", *flags)
    fit("broken", *flags, "--resume")
    assert len(taken) == whole
    np.testing.assert_array_equal(
        *(load(f"{out}/model.elliptic").predict_proba(X) for out in ("whole", "broken"))
    )
