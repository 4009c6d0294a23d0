"""The two-moons benchmark: its geometry, its batched training and its result."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

from elliptic_loss.bench import moons
from elliptic_loss.bench.moons import HALF_WIDTH, MARGIN, depth, edge_points, interior_points
from elliptic_loss.errors import InputError


def test_edge_points_are_on_their_moons_edge_and_interior_points_inside():
    rng, rows = np.random.default_rng(0), np.arange(2_000)
    x, y = edge_points(2_000, rng)
    np.testing.assert_allclose(depth(x)[rows, y], 0, atol=1e-12)
    assert (depth(x)[rows, 1 - y] < 0).all()
    x, y = interior_points(2_000, rng)
    assert depth(x)[rows, y].min() > MARGIN
    assert depth(x)[rows, y].mean() == pytest.approx((MARGIN + HALF_WIDTH) / 2, rel=0.1)


@pytest.mark.parametrize("name", moons.METHODS)
def test_each_member_learns_its_own_labels(name, monkeypatch):
    monkeypatch.setattr(moons, "UPDATES", 200)
    x, y = edge_points(moons.POINTS, np.random.default_rng(0))
    x, y = torch.tensor(x).float().expand(2, -1, -1), torch.tensor(np.stack([y, 1 - y]))
    networks = moons.train(moons.METHODS[name], x, torch.eye(2)[y])
    assert (networks(x).argmax(-1) == y).float().mean(1).min() > 0.75


def test_the_counts_and_the_seed_shown_follow_from_the_losses(tmp_path, monkeypatch):
    monkeypatch.setattr(moons, "UPDATES", 20)
    state = torch.get_rng_state()
    result = json.loads(json.dumps(moons.run_moons(tmp_path / "new", seeds=3), allow_nan=False))
    assert torch.equal(torch.get_rng_state(), state)
    assert list(result["methods"]) == ["erm", "mixup", "elliptic"]
    for method in result["methods"].values():
        ratio = np.divide(method["interior_max"], method["edge_max"])
        assert method["held"] == (ratio <= 1).sum()
        assert ratio[method["median_seed"]] == np.median(ratio)
    for name in "moons.png", "paths.png":
        with Image.open(tmp_path / "new" / name) as picture:
            assert np.asarray(picture.convert("L")).std() > 10


def test_it_needs_a_seed(tmp_path):
    with pytest.raises(InputError, match="seeds"):
        moons.run_moons(tmp_path, seeds=0)
