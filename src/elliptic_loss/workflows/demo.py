"""`elliptic demo`: elliptic beside ERM, on digits with half the training labels shuffled."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.frames import as_frame
from elliptic_loss.data.noise import shuffle_half
from elliptic_loss.data.targets import read_target
from elliptic_loss.features.base import Workspace
from elliptic_loss.model.fitting import train
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.report.contents import FitReport
from elliptic_loss.settings import Settings
from elliptic_loss.workflows.experiment import Experiment
from elliptic_loss.workflows.fit import fit_report


def demo(seed: int = 0) -> FitReport:
    x, new, clean, truth = train_test_split(*load_digits(return_X_y=True), train_size=0.6, random_state=seed)
    noisy, settings = shuffle_half(clean, np.random.default_rng(seed)), Settings(random_state=seed)
    target = read_target(pd.Series(noisy, name="digit"))
    data = TrainingData(Dataset(as_frame(x), target), Workspace(settings))
    test = Dataset(as_frame(new), target.reading.read(pd.Series(truth)))
    fits = (train(data, replace(settings, method=name)) for name in ("elliptic", "erm"))
    return replace(
        fit_report(Experiment(data=data, test=test, digest="", columns=[], notes=[]), *fits),
        scored_rows=f"Trained on {len(x):,} handwritten digits, {np.mean(noisy != clean):.0%} of them "
        f"wrongly labelled. Scores are on {len(new):,} others, with their true labels.",
        noise=None,
    )
