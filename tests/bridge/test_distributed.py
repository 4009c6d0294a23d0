"""Two real processes: DDP, BatchNorm, autocast, gradient accumulation and a drift together."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder, script = tmp_path_factory.mktemp("ddp"), Path(__file__).with_name("ddp_rank.py")
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    processes = [subprocess.Popen([sys.executable, script, str(rank), folder], env=env) for rank in range(2)]
    try:
        assert [process.wait(timeout=240) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("weighting", ["kl", "girsanov"])
def test_ranks_draw_their_own_bridges_and_share_the_mean_gradient(ranks, weighting):
    first, second = (rank[weighting] for rank in ranks)
    assert (first["noise"] != second["noise"]).all()
    assert not torch.allclose(first["local"], second["local"], atol=1e-2)
    torch.testing.assert_close(first["shared"], (first["local"] + second["local"]) / 2)
    assert torch.equal(first["parameters"], second["parameters"])
    assert first["forward passes"] == 6


def test_ranks_agree_on_the_tuned_strength(ranks):
    first, second = (rank["tuned"] for rank in ranks)
    assert first == second
    assert len({stats.get("held_out_loss") for stats in first}) == 5
