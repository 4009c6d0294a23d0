import json
import shutil

import image_layouts
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from toy import spots

from elliptic_loss import load


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def folders(tmp_path):
    for row, (image, label) in enumerate(zip(*spots(120), strict=True)):
        (folder := tmp_path / "pictures" / ("dim", "bright")[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{row}.PNG")
    return tmp_path / "pictures"


def error(tmp_path, method="elliptic"):
    return json.loads((tmp_path / "out/metrics.json").read_text())["scores"][method]["average"]


def test_class_folders(elliptic, folders, tmp_path):
    printed = elliptic("fit", folders, "--epochs", 8, "--out", "out")
    assert "set aside for scores" in printed
    assert error(tmp_path) < 0.1
    report = (tmp_path / "out/report.html").read_text()
    assert "data:image/png" not in report
    assert all("riskiest_images.html" in text for text in (printed, report))
    assert (tmp_path / "out/riskiest_images.html").read_text().count("data:image/png") == 12
    shutil.move(folders / "bright", "new")
    shutil.rmtree(folders)
    elliptic("predict", "out", "new", "--out", "p.csv")
    written = pd.read_csv("p.csv")
    assert sorted(written["image"]) == sorted(path.name for path in (tmp_path / "new").iterdir())
    assert (written["prediction"] == "bright").mean() > 0.9

    pd.DataFrame({"x": np.linspace(0, 1, 30), "y": [0, 1] * 15}).to_csv("t.csv", index=False)
    elliptic("fit", "t.csv", "--target", "y", "--method", "erm", "--epochs", 1, "--out", "out", "--overwrite")
    assert not (tmp_path / "out/riskiest_images.html").exists()


def test_a_broken_image_is_named_before_training(elliptic, folders, tmp_path):
    (folders / "dim" / "torn.png").write_bytes(next((folders / "dim").iterdir()).read_bytes()[:60])
    assert "torn.png" in elliptic("fit", folders, "--out", "out", fails=True)
    assert not (tmp_path / "out").exists()


def test_regression_from_a_table_of_paths_keeps_every_row(elliptic, folders, tmp_path):
    paths = sorted(folders.rglob("*.PNG"))
    table = pd.DataFrame(
        {"file": [p.relative_to(tmp_path) for p in paths], "light": [np.mean(Image.open(p)) for p in paths]}
    )
    table.to_csv("t.csv", index=False)
    elliptic("fit", "t.csv", "--target", "light", "--method", "c-mixup", "--epochs", 8, "--out", "out")
    assert error(tmp_path, "c-mixup") < error(tmp_path, "constant") / 2
    paths[3].unlink()
    assert "absent" in elliptic("predict", "out", "t.csv", "--keep", "light", "--out", "p.csv")
    written = pd.read_csv("p.csv")
    np.testing.assert_allclose(written["light"], table["light"])
    assert written["prediction"].isna().to_numpy().nonzero()[0].tolist() == [3]


def test_compare_runs_every_method_on_an_official_layout(elliptic, tmp_path):
    data = image_layouts.waterbirds(tmp_path / "birds")
    elliptic(
        "compare", data, "--objective", "worst", "--size", 8, "--epochs", 2, "--seeds", 1, "--out", "out"
    )
    rows = json.loads((tmp_path / "out/compare.json").read_text())["methods"]
    assert {row["method"] for row in rows if not row["rank"]} == {"c-mixup", "gbdt", "constant"}
    assert not any(row["status"] == "failed" for row in rows)


@pytest.mark.parametrize("mode", ["--freeze", "--fine-tune"])
def test_a_pretrained_model_predicts_without_a_download(elliptic, tmp_path, monkeypatch, resnet18, mode):
    data = image_layouts.celeba(tmp_path / "celeba")
    elliptic("fit", data, "--backbone", resnet18, mode, "--size", 32, "--epochs", 2, "--out", "out")
    monkeypatch.setattr(
        "timm.models._builder.load_pretrained", lambda *a, **k: pytest.fail("It asked for weights.")
    )
    elliptic("predict", "out", data, "--keep", "Blond_Hair", "--out", "p.csv")
    tested = pd.read_csv("p.csv")[pd.read_csv(data / "list_eval_partition.txt", sep=" ", header=None)[1] == 2]
    assert (tested["prediction"] != tested["Blond_Hair"]).mean() == pytest.approx(error(tmp_path))
    assert load("out/model.elliptic").backbone == resnet18
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "labels.csv",
        "metrics.json",
        "model.elliptic",
        "report.html",
        "review.csv",
        "riskiest_images.html",
    ]


def test_an_out_folder_among_the_classes_is_no_class(elliptic, folders):
    elliptic("fit", folders, "--method", "erm", "--epochs", 1, "--out", folders / "run")
    assert list(load(folders / "run/model.elliptic").classes_) == ["bright", "dim"]
