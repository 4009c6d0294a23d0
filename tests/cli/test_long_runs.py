"""Real processes: killed and resumed, and two ranks over gloo on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from toy import spots

from elliptic_loss.archive import read_archive

FIT = ["fit", "spots.npz", "--epochs", "12", "--device", "cpu", "--checkpoint-every", "0"]


@pytest.fixture(autouse=True)
def _with_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arrays = {}
    for seed, (part, rows) in enumerate({"train": 160, "val": 75, "test": 41}.items()):
        images, y = spots(rows, seed)
        arrays |= {f"{part}_images": images, f"{part}_labels": y[:, None]}
    np.savez("spots.npz", **arrays)


def run_until(command, checkpoint, step, stop):
    # A shell starts background jobs with Ctrl-C ignored, and their children inherit that.
    as_on_a_terminal = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    program = f"{as_on_a_terminal}; from elliptic_loss.cli.app import main; main()"
    with subprocess.Popen([sys.executable, "-c", program, *command], stderr=subprocess.PIPE) as process:
        while not checkpoint.exists() or read_archive(checkpoint, "checkpoint")[1]["step"] < step:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode != 0


@pytest.mark.parametrize(
    ("method", "stop", "step"), [("elliptic", signal.SIGKILL, 22), ("umix", signal.SIGINT, 3)]
)
def test_a_resumed_run_ends_with_the_same_weights(elliptic, tmp_path, method, stop, step):
    command = [*FIT, "--method", method, "--out", "broken"]
    run_until(command, tmp_path / f"broken/unfinished/{method}.checkpoint", step, stop)
    assert "--resume" in elliptic(*command, fails=True)
    assert "--seed changed" in elliptic(*command, "--resume", "--seed", 1, fails=True)
    assert f"run of {method}" in elliptic(*command, "--resume", "--method", "jtt", fails=True)
    elliptic(*command, "--resume")
    elliptic(*FIT, "--method", method, "--out", "whole")
    resumed, whole = (read_archive(f"{name}/model.elliptic", "model") for name in ("broken", "whole"))
    assert resumed[0] == whole[0]
    torch.testing.assert_close(resumed[1], whole[1], rtol=0, atol=0)


# Each rank runs the command with autocast forced on, and notes its draws and its final weights.
RANK = """
import json, os, torch
from elliptic_loss.cli.app import main
from elliptic_loss.methods.elliptic import Elliptic
from elliptic_loss.training import loop

loop.mixed_precision = lambda device: torch.autocast("cpu", torch.bfloat16)
seen, points, advance = {}, Elliptic.points, loop.Trainer.advance

def noted_points(self, x, partner, s, *more):
    seen.setdefault("times", s[-1].flatten().tolist())
    return points(self, x, partner, s, *more)

def noted_advance(self):
    advance(self)
    seen[self.job.method.name] = sum(p.double().sum().item() for p in self.network.parameters())

Elliptic.points, loop.Trainer.advance = noted_points, noted_advance
try:
    main()
finally:
    json.dump(seen, open(f"rank{os.environ['RANK']}.json", "w"))
"""


def test_two_ranks_with_batchnorm_autocast_accumulation_and_drift(tmp_path):
    (tmp_path / "rank.py").write_text(RANK)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [*torchrun, "rank.py", *FIT, "--drift", "0.5", "--accumulate", "2", "--out", "out"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, env=os.environ | loopback)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Target ") == done.stdout.count("Wrote ") == 1

    first, second = (json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in (0, 1))
    assert len(first["times"]) == 40 // 2 // 2
    assert first.pop("times") != second.pop("times")
    assert first == second
    record = json.loads((tmp_path / "out/metrics.json").read_text())
    assert (record["scores"]["elliptic"]["rows"], record["split"]["held_out_rows_by_fold"]) == (41, [75])
    assert record["scores"]["elliptic"]["average"] < 0.1
    assert record["candidates"][0]["validation_loss"] < 0.2
