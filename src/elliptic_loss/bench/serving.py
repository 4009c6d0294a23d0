"""What a fitted model costs to ask, through each interface, beside CatBoost."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.datasets import make_classification, make_friedman1

from elliptic_loss.bench.peers import make_peer
from elliptic_loss.bench.protocol import Figures
from elliptic_loss.bench.timing import ratio
from elliptic_loss.errors import require
from elliptic_loss.estimators.classifier import EllipticClassifier
from elliptic_loss.estimators.regressor import EllipticRegressor

_NEW_ROWS, _COLUMNS = 100_000, 20


def serving(classes: bool, rows: int) -> Figures:
    """Fit to so many rows of numbers. Each figure is our time over the peer's."""
    if classes:
        x, y = make_classification(rows + _NEW_ROWS, _COLUMNS, n_informative=8, flip_y=0.2, random_state=1)
    else:
        x, y = make_friedman1(rows + _NEW_ROWS, _COLUMNS, noise=1.0, random_state=1)
    frame = pd.DataFrame(x).add_prefix("x")
    ours = (EllipticClassifier if classes else EllipticRegressor)(random_state=0).fit(frame[:rows], y[:rows])
    peer, new, one = make_peer("catboost", classes, 0).fit(frame[:rows], y[:rows]), frame[rows:], frame[-1:]
    with TemporaryDirectory() as scratch:
        model, exported, table, out = (
            Path(scratch, name) for name in ("model", "onnx", "ten.csv", "out.csv")
        )
        ours.save(model)
        ours.export(exported)
        new[:10].to_csv(table, index=False)
        session = require("onnxruntime", "bench").InferenceSession(exported)
        feed = {name: cells.to_numpy() for name, cells in one.items()}
        command = _python("-m", "elliptic_loss", "predict", model, table, "--out", out)
        found = {
            "100,000 rows": ratio(partial(ours.predict, new), partial(peer.predict, new), 5),
            "one row": ratio(partial(ours.predict, one), partial(peer.predict, one), 20, 30),
            "one row of an array": ratio(
                partial(ours.predict, x[-1:]), partial(peer.predict, x[-1:]), 20, 30
            ),
            "one row exported": ratio(partial(session.run, None, feed), partial(peer.predict, one), 20, 30),
            "the command": ratio(command, _python("-c", "import torch, pandas"), 3),
        }
    figures: Figures = {name: each["ratio"] for name, each in found.items()}
    return figures | {"seconds": found["100,000 rows"]["seconds"], "members": len(ours.fitted_model_.network)}


def _python(*arguments: object) -> Callable[[], object]:
    return partial(subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True)
