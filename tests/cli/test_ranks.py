"""Every shape of network and every method under torchrun, with two ranks over gloo on loopback."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from toy import spots

from elliptic_loss.methods.catalogue import METHODS
from elliptic_loss.workflows.outputs import claimed


def test_ranks_agree_on_every_network_and_on_a_refusal(tmp_path, monkeypatch):
    pytest.importorskip("timm")
    monkeypatch.chdir(tmp_path)
    rng, (images, y) = np.random.default_rng(0), spots(38)
    np.savez("spots.npz", train_images=images, train_labels=y[:, None])
    for name, table in {
        "wide": pd.DataFrame(rng.normal(size=(38, 100))).add_prefix("x"),
        "no-bins": pd.DataFrame(rng.normal(size=(38, 30))).add_prefix("x"),
        "categories": pd.DataFrame(rng.choice(["a", "b", "c"], (38, 2))).add_prefix("x"),
    }.items():
        table.assign(y=y, site=rng.choice(["n", "s"], 38)).to_csv(f"{name}.csv", index=False)
    wide, pictures = "wide.csv --target y --group site", "spots.npz --backbone resnet18 --size 12"
    fits = {name: f"{wide} --method {name}" for name in METHODS} | {
        "c-mixup": "wide.csv --target x0 --method c-mixup",
        "no-bins": "no-bins.csv --target y",
        "categories": "categories.csv --target y --drift 0.5",
        "frozen": f"{pictures} --freeze",
        "fine-tuned": f"{pictures} --fine-tune --accumulate 2 --drift 0.5",
        "busy": wide,
    }
    commands = {
        name: f"fit {fit} --epochs 2 --folds 2 --device cpu --out {name}" for name, fit in fits.items()
    }
    # Two machines with a disk each. A refused run leaves features on the first one's alone.
    apart = f"fit {pictures} --freeze --folds 2 --device cpu --out machine{{rank}}"
    commands |= {"first try": f"{apart} --epochs 0", "second try": f"{apart} --epochs 2"}
    Path("commands.json").write_text(json.dumps(commands))

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = f"-m torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1 --master-port={port}"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    with claimed(Path("busy")):
        command = [sys.executable, *launch.split(), Path(__file__).with_name("ranks.py")]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, env=environment)
    assert done.returncode == 0, done.stderr

    first, second = (json.loads(Path(f"rank{rank}.json").read_text()) for rank in (0, 1))
    assert first == second
    assert "Another run is writing" in first.pop("busy")
    assert "--epochs" in first.pop("first try")
    assert all(isinstance(weights, float) for weights in first.values()), first
    assert all(Path(name, "report.html").exists() for name in [*fits.keys() - {"busy"}, "machine0"])
