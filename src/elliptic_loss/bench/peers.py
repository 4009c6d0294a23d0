"""The tools that users would pick instead, at their defaults."""

import logging
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from elliptic_loss.errors import require

PEERS = ("hist-gradient-boosting", "catboost", "realmlp")


def make_peer(name: str, classification: bool, seed: int) -> Any:
    if name == "constant":
        return DummyClassifier() if classification else DummyRegressor()
    if name == "hist-gradient-boosting":
        boosting = HistGradientBoostingClassifier if classification else HistGradientBoostingRegressor
        return boosting(random_state=seed)
    kind = "Classifier" if classification else "Regressor"
    if name == "catboost":
        model = getattr(require("catboost", "bench"), f"CatBoost{kind}")
        return model(random_seed=seed, verbose=0, allow_writing_files=False)
    model = getattr(require("pytabkit", "bench"), f"RealMLP_TD_{kind}")
    for trainer in ("lightning.pytorch", "pytorch_lightning"):
        logging.getLogger(trainer).setLevel(logging.ERROR)
    return model(random_state=seed, n_threads=torch.get_num_threads())


def plain_inputs(x: pd.DataFrame, train: np.ndarray) -> np.ndarray:
    """Mean-filled, standardised and one-hot, by the training rows. A date counts as a number."""
    dates = x.select_dtypes("datetime").columns
    x = pd.get_dummies(x.astype(dict.fromkeys(dates, "int64"))).astype(float)
    x = x.fillna(x[train].mean())
    return ((x - x[train].mean()) / x[train].std().replace(0, 1)).to_numpy(np.float32)
