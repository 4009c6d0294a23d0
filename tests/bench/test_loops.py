"""`elliptic bench loops`."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

from elliptic_loss.bench.loop_tasks import LoopSource, loop_task, split_rows
from elliptic_loss.bench.loops import ConstantNoise, ratios
from elliptic_loss.bench.protocol import PROTOCOLS
from elliptic_loss.bridge.draws import DrawOptions


@pytest.mark.parametrize("shifted", [None, np.arange(9000) % 4 == 1])
@pytest.mark.parametrize("development", [False, True])
def test_the_splits_are_apart_and_development_never_reads_a_test_row(development, shifted):
    source = LoopSource(np.asarray, np.zeros(9000), np.arange(9000) % 2 == 0, is_shifted=shifted)
    train, held_out, test = parts = split_rows(source, np.random.default_rng(0), development)
    assert len(np.unique(np.concatenate(parts))) == sum(map(len, parts))
    assert len(held_out) == (len(train) + len(held_out)) // 8 <= 375
    assert not source.is_test[np.concatenate([train, held_out])].any()
    assert (source.is_test[test] != development).all()


def test_the_held_out_labels_are_as_wrong_as_the_training_ones(tmp_path):
    noisy, clean = (loop_task(tmp_path, name, 0, False) for name in ("digits", "digits, clean"))
    wrong = [(a[1] != b[1]).float().mean().item() for a, b in zip(noisy[:3], clean[:3], strict=True)]
    assert wrong == [pytest.approx(0.405, abs=0.04), pytest.approx(0.405, abs=0.1), 0]


def test_the_control_has_a_bridges_mean_variance_at_every_time():
    x = torch.randn(4000, 20)
    drawn = ConstantNoise(1.0).draw(x, x[:, 0], None, DrawOptions("value", strength=(3.0, 1.0, 0.0)))
    near_an_end = drawn.s.flatten() < 0.1
    assert (drawn.x - x)[near_an_end].var() == pytest.approx(9 / 6, rel=0.06)


def test_the_best_peer_is_chosen_on_each_task():
    errors = {"erm": (8, 8), "gce": (2, 16), "elliptic": (1, 1)}
    rows = [
        {"task": f"plain {task}", "method": method, "error": error}
        for method, own in errors.items()
        for task, error in enumerate(own)
    ]
    found = ratios(pd.DataFrame(rows))
    assert found["plain, elliptic: error / ERM's"].startswith("0.125")
    assert found["plain, elliptic: error / the best peer's"].startswith("0.250")


def test_every_method_runs_where_its_group_has_it(tmp_path, elliptic, monkeypatch):
    monkeypatch.setitem(PROTOCOLS["loops"], "recipe", {"steps": 80, "column_steps": 80})
    command = "bench", "loops", "--out", tmp_path, "--seeds", 1, "--development"
    assert "over the tasks" in elliptic(*command, "--task", "plain digits", "--task", "careful digits")
    runs = json.loads((tmp_path / "loops-development.json").read_text())["runs"]
    assert [run["task"] for run in runs] == ["plain digits"] * 11 + ["careful digits"] * 5
    assert all(run["error"] < 80 for run in runs)
    assert "runs none" in elliptic(*command, "--task", "clean airfoil", "--methods", "gce", fails=True)
