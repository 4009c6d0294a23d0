import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from PIL import Image
from toy import QUICK, features_of, spots

from elliptic_loss import EllipticClassifier, audit, load
from elliptic_loss.errors import InputError
from elliptic_loss.features.embedding import choose_backbone
from elliptic_loss.features.schema import Schema
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.methods.base import Problem
from elliptic_loss.methods.elliptic import Elliptic
from elliptic_loss.networks.bodies import new_body, timm_backbone
from elliptic_loss.settings import Settings
from elliptic_loss.training.loop import Trainer

VECTORS = (np.random.default_rng(0).normal(size=(300, 4)) * [2, 1, 1e-3, 0]).round(6).astype(np.float32)
LABELS = (VECTORS[:, 0] > 0).astype(int)


def test_a_vector_is_scaled_as_one_block():
    spread = features_of(pd.DataFrame({"v": list(VECTORS)})).std(0)
    np.testing.assert_allclose(spread / spread[1], [2, 1, 1e-3], rtol=0.15)
    assert np.square(spread).mean() == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("written", [list, tuple, str, lambda v: str(v.tolist())])
def test_every_way_to_write_a_vector_gives_the_same_features(written):
    plain, other = (pd.DataFrame({"v": [*map(form, VECTORS), None]}) for form in (np.array, written))
    np.testing.assert_allclose(features_of(other), features_of(plain), atol=1e-5)


@pytest.mark.parametrize(
    "cells", [[[1], [1, 2], [3, 4, 5]], [["a", "b"], ["c", "d"]], ["[0, 10]", "[10, 20]"]]
)
def test_other_lists_are_no_vectors(cells):
    assert Schema.infer(pd.DataFrame({"v": cells * 30})).kinds == {"v": "category"}


@pytest.mark.parametrize("cell", [[1.0, 2.0], [1, 2, 3, np.inf], "four"])
def test_a_cell_that_is_unlike_the_others_is_refused_by_its_row(cell):
    with pytest.raises(InputError, match=r"row 300: .* is not a list of 4 finite numbers"):
        features_of(pd.DataFrame({"v": [*VECTORS, cell]}))


def test_vectors_that_numpy_cut_short_are_refused():
    with pytest.raises(InputError, match="were cut short"):
        features_of(
            pd.DataFrame({"v": [str(row) for row in np.random.default_rng(0).normal(size=(30, 1536))]})
        )


def test_arrow_and_parquet_lists_are_vectors(elliptic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pa.table({"v": pa.FixedSizeListArray.from_arrays(VECTORS.ravel(), 4), "y": LABELS})
    table.to_pandas().to_parquet("t.parquet")
    assert "vector: 'v'" in elliptic("fit", "t.parquet", "--target", "y", "--epochs", 20, "--out", "run")
    elliptic("predict", "run", "t.parquet", "--out", "p.csv")
    predicted = pd.read_csv("p.csv")["prediction"]
    assert (predicted == LABELS).mean() > 0.95
    for X in table, {"v": VECTORS}, pd.Series(list(VECTORS)):
        np.testing.assert_array_equal(load("run/model.elliptic").predict(X), predicted)
    assert (
        audit(table.to_pandas().assign(p=predicted), target="y", predictions="p").report.features.shape[1]
        == 3
    )


def test_the_widest_bridge_grows_with_the_features():
    widest = [
        Elliptic(tunes=False).candidates(Problem(LABELS, 2, dimensions=d))[-1]["sigma"] for d in (5, 96, 1536)
    ]
    assert widest == [3, 3, 6]


def test_a_linear_head_is_chosen_for_few_rows_of_many_features_and_is_saved(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    X = {"v": rng.normal(size=(600, 200)) + 0.3 * y[:, None]}
    model = EllipticClassifier(random_state=0).fit({"v": X["v"][:100]}, y[:100])
    assert model.selection_.query("linear")["weight"].sum() > 0
    model.save(tmp_path / "m")
    np.testing.assert_array_equal(load(tmp_path / "m").predict_proba(X), model.predict_proba(X))
    assert model.score(X, y) > 0.9


def test_a_fixed_size_transformer_runs_at_another_size():
    pytest.importorskip("timm")
    backbone, frozen = choose_backbone(
        Pictures.of(np.zeros((2, 80, 80, 3), np.uint8)), Settings(device="cpu")
    )
    assert (backbone.name, backbone.size, frozen) == ("vit_small_patch14_dinov2.lvd142m", 154, True)
    assert new_body(timm_backbone("vit_tiny_patch16_224", 48))(torch.zeros(1, 3, 48, 48)).shape == (1, 192)
    with pytest.raises(InputError, match="cannot take images of 100 pixels"):
        timm_backbone("maxvit_pico_rw_256", 100)


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """A class that takes both the image and a number."""
    monkeypatch.chdir(tmp_path)
    (images, spot), large = spots(240), np.random.default_rng(1).integers(2, size=240)
    for row, image in enumerate(images):
        Image.fromarray(image).save(f"{row}.png")
    table = pd.DataFrame(
        {"photo": [f"{row}.png" for row in range(240)], "size": large + np.linspace(0, 0.1, 240) % 0.013}
    )
    return table, 2 * spot + large


def test_a_column_of_paths_is_a_feature_among_the_others(photos, resnet18):
    table, y = photos
    table.loc[3, "photo"] = None
    EllipticClassifier(backbone=resnet18, size=32, **QUICK | {"epochs": 30}).fit(table[:180], y[:180]).save(
        "m"
    )
    assert load("m").columns_ == {"photo": "image", "size": "number"}
    assert load("m").score(table[180:], y[180:]) > 0.9
    with pytest.raises(InputError, match=r"gone\.png"):
        load("m").predict(table[:1].assign(photo="gone.png"))


def test_a_listings_other_columns_are_features_but_for_the_labels_twin(elliptic, photos, resnet18):
    table, y = photos
    table.assign(y=y, name=[f"class {k}" for k in y]).to_csv("t.csv", index=False)
    command = ["fit", "t.csv", "--target", "y", "--size", 32, "--epochs", 30, "--method", "erm", "--out"]
    assert "almost exactly from 'name'" in elliptic(*command, "run", "--backbone", resnet18)
    table.to_csv("new.csv", index=False)
    elliptic("predict", "run", "new.csv", "--out", "p.csv")
    assert (pd.read_csv("p.csv")["prediction"] == y).mean() > 0.9
    assert load("run/model.elliptic").score(table, y) > 0.9
    assert "The only input is the image" in elliptic(*command, "alone", "--fine-tune", "--epochs", 1)


def test_a_listings_columns_can_be_dropped_and_its_rows_keep_their_numbers(elliptic, photos):
    table, y = photos
    table = table.assign(y=y, weight=[f"{row / 7:.2f} kg" for row in range(240)])[:60]
    table.loc[3, "photo"] = "gone.png"
    table.to_csv("t.csv", index=False)
    flags = ["--drop", "weight,size", "--keep", "weight", "--epochs", 1, "--method", "erm", "--out", "run"]
    assert "The only input is the image" in elliptic("fit", "t.csv", "--target", "y", *flags)
    labels = pd.read_csv("run/labels.csv")
    np.testing.assert_array_equal(
        labels[["image", "weight"]], table.iloc[labels["row"] - 1][["photo", "weight"]]
    )


def test_neighbours_smooth_only_their_own_candidate_and_only_from_the_folds_own_rows(monkeypatch):
    trainers, advance = [], Trainer.advance
    monkeypatch.setattr(Trainer, "advance", lambda self: trainers.append(self) or advance(self))
    EllipticClassifier(epochs=1, folds=2, random_state=0).fit({"v": VECTORS}, y := np.arange(300) % 2)
    job = trainers[0].job
    for fold in range(2):
        assert (job.fold[job.neighbours[fold, job.fold != fold]] != fold).all()
    state = {"draw": torch.ones(4, 300), "neighbours": torch.tensor([0, 0, 0.5, 0.5])}
    targets = Trainer(job, job.network(4), state).targets(torch.arange(300).expand(4, -1))[..., 1]
    np.testing.assert_array_equal(targets[0], y)
    np.testing.assert_allclose(targets[3], (y + y[job.neighbours[1]].mean(1)) / 2, atol=1e-6)
