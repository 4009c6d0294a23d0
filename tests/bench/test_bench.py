import json

import image_layouts
import numpy as np
import pandas as pd
import pytest
import torch
from toy import spots

from elliptic_loss.bench import image_tasks, images
from elliptic_loss.bench.datasets import DATASETS
from elliptic_loss.bench.estimators import ratios
from elliptic_loss.bench.protocol import PROTOCOLS, method_of, protocol_of
from elliptic_loss.bench.running import bench
from elliptic_loss.methods.base import Problem
from elliptic_loss.model import fitting


def test_data_that_may_not_be_downloaded_is_asked_for(tmp_path, elliptic):
    assert "Unpack CelebA there" in elliptic(
        "bench", "celeba", "--data", tmp_path, "--out", tmp_path / "out", fails=True
    )


@pytest.mark.parametrize(
    ("name", "sizes", "columns"),
    [
        ("skillcraft", [1878, 806, 711], 17),
        ("crime", [1390, 231, 373], 122),
        ("airfoil", [1003, 300, 200], 5),
        ("no2", [200, 200, 100], 7),
        ("breast", [546, 0, 156], 32),
        ("adult", [32561, 0, 16281], 14),
        ("wine", [4898, 0, 1599], 11),
    ],
)
def test_the_published_splits(shared_data, name, sizes, columns):
    data = DATASETS[name](shared_data, 0)
    assert (np.bincount(data.split).tolist(), data.x.shape[1]) == (sizes, columns)
    assert not set(data.development(0).x.index) & set(data.x.index[data.split == 2])


def test_only_training_labels_are_shuffled(tmp_path):
    data = DATASETS["digits"](tmp_path, 0)
    wrong = pd.Series(data.y != data.truth).groupby(data.split).mean()
    assert wrong.tolist() == [pytest.approx(0.45, abs=0.03), 0]


def test_a_run_resumes_and_shows_the_published_figures(shared_data, tmp_path, elliptic, monkeypatch):
    monkeypatch.setitem(PROTOCOLS["no2"], "epochs", 15)
    command = ("bench", "no2", "--data", shared_data, "--out", tmp_path, "--seeds", 2)
    assert "0.523 ± 0.008" in elliptic(*command, "--methods", "erm,c-mixup")
    printed = elliptic(*command)
    assert "no2, elliptic, seeds" in printed
    assert "no2, erm, seeds" not in printed
    runs = json.loads((tmp_path / "no2.json").read_text())["runs"]
    assert len({run["average"] for run in runs}) == 8
    assert all(0.4 < run["average"] < 0.8 and "threads" in run["hardware"] for run in runs)


@pytest.mark.parametrize("name", ["waterbirds", "celeba", "camelyon17"])
def test_the_published_recipes_run_on_the_official_layouts(tmp_path, monkeypatch, name):
    getattr(image_layouts, name)(tmp_path / name)
    tiny = {"backbone": "small-cnn", "size": 8, "epochs": 2, "batch_size": 16}
    monkeypatch.setitem(PROTOCOLS[name], "model", PROTOCOLS[name]["model"] | tiny)
    recipes, train_stage = [], fitting.train_stage
    monkeypatch.setattr(
        fitting, "train_stage", lambda job, *rest: recipes.append(job.recipe) or train_stage(job, *rest)
    )
    table = bench(name, tmp_path, tmp_path / "out", seeds=1, methods=["umix", "elliptic-iw"]).table
    assert table["chosen"][0].startswith(f"eta = {PROTOCOLS[name]['variants']['umix']['grid'][0]['eta']:g}")
    published = PROTOCOLS[name]["recipe"] | {"drop_after": None}
    for recipe, own in zip(recipes, (PROTOCOLS[name]["variants"]["umix"]["recipe"], {}), strict=True):
        assert all(getattr(recipe, key) == value for key, value in (published | own).items())


def test_camelyon17_holds_out_its_id_val_patches(tmp_path):
    image_layouts.camelyon17(tmp_path / "camelyon17")
    assert np.bincount(
        images._images(PROTOCOLS["camelyon17"], tmp_path, "camelyon17", 0)[0].split
    ).tolist() == [54, 20, 20]


def test_no_person_is_on_both_sides_of_the_split_by_identity(tmp_path):
    image_layouts.celeba(tmp_path / "celeba")
    lines = [f"{row + 1:06}.jpg {row // 4}\n" for row in range(100)]
    (tmp_path / "celeba" / "identity_CelebA.txt").write_text("".join(lines))
    found = images._images(PROTOCOLS["celeba-identities"], tmp_path, "celeba", 0)[0]
    assert pd.Series(found.split).groupby(np.arange(100) // 4).mean().value_counts().to_dict() == {
        2: 20,
        0: 5,
    }


@pytest.mark.parametrize("name", ["breast", "path", "organc"])
def test_the_noisy_protocols_run_on_the_official_layout(tmp_path, monkeypatch, name):
    (tmp_path / "medmnist").mkdir()
    parts = {part: spots(100, seed) for seed, part in enumerate(("train", "val", "test"))}
    arrays = {f"{p}_images": x for p, (x, _) in parts.items()} | {
        f"{p}_labels": y[:, None] for p, (_, y) in parts.items()
    }
    np.savez(tmp_path / f"medmnist/{name}mnist.npz", **arrays)
    monkeypatch.setitem(PROTOCOLS[name], "model", {"epochs": 8})
    table = bench(name, tmp_path, tmp_path / "out", seeds=1, methods=["erm"]).table
    assert (table["accuracy"].astype(float) > 80).all()


def test_colour_is_the_shortcut_that_each_task_describes(monkeypatch):
    monkeypatch.setattr(
        image_tasks, "fashion", lambda folder: (np.full((3000, 28, 28), 200, np.uint8), np.tile([2, 4], 1500))
    )
    rcf, tinted = (make(None, [1000, 1000, 1000], 0) for make in (image_tasks.rcf, image_tasks.tinted))
    red = rcf.pictures.read(slice(None), 28)[:, 14, 14, 0] / 200
    follows = (abs(red - rcf.table["angle"]) < 0.005).groupby(rcf.split).mean()
    assert follows.tolist() == pytest.approx([0.8, 0.0, 0.2], abs=0.04)
    is_red = tinted.pictures.read(slice(None), 28)[:, 14, 14, 0] > 100
    agrees = (is_red == (tinted.table["label"] == "coat")).groupby(tinted.split).mean()
    assert agrees.tolist() == pytest.approx([0.95, 0.95, 0.5], abs=0.04)


def test_every_variant_sets_the_hyperparameters_that_its_method_reads():
    problem = Problem(torch.tensor([0, 1]), 2, images=True)
    for name, listed in PROTOCOLS.items():
        protocol = protocol_of(name, "reduced" in listed)
        for method in protocol["methods"] if protocol["kind"] == "images" or "variants" in protocol else ():
            variant = method_of(protocol, images.method_name(method).replace("dfr", "erm"))
            needed = set(variant.inner.candidates(problem)[-1])
            assert all(needed <= set(given) <= needed | {"drift"} for given in variant.candidates(problem)), (
                name
            )


def test_peers_are_scored_on_development_rows(tmp_path):
    done = bench(
        "peers", tmp_path, tmp_path, seeds=1, methods=["constant", "erm"], tasks=["digits"], development=True
    )
    constant, erm = done.table["figure"].astype(float)
    assert erm < 30 < 80 < constant


def test_ratios_are_geometric_means_over_tasks():
    figures = [
        ("a", "elliptic", 1),
        ("a", "catboost", 4),
        ("a", "realmlp", 2),
        ("b", "elliptic", 3),
        ("b", "catboost", 3),
    ]
    found = ratios(pd.DataFrame(figures, columns=["task", "method", "figure"]).assign(seconds=1.0))
    assert found["error / catboost's"] == "0.500 (at most 1.000, on b)"
    assert found["error / the best peer's"].startswith("0.707")
