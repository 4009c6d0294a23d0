"""A reference of `compare`: deep feature reweighting, or DFR (Kirichenko et al. 2023).

It retrains the last layer alone, on subsets that hold every label × group cell equally often. The penalty is
L2, which suits dense embeddings, where the paper's is L1.
"""

from dataclasses import replace

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.methods.erm import TINY_CELL
from elliptic_loss.model.fitting import train
from elliptic_loss.model.plan import seed_of
from elliptic_loss.model.supervision import Supervision
from elliptic_loss.settings import Settings
from elliptic_loss.workflows.experiment import Experiment
from elliptic_loss.workflows.references import decided, reference_prediction

_SUBSETS, _SUBSETS_TO_CHOOSE = 10, 3
_INVERSE_PENALTIES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)


def objection(experiment: Experiment) -> str | None:
    if not experiment.train.classes or experiment.train.groups is None:
        return "it needs classes and groups"
    # Under a backbone that is trained whole, it reads the groups of the validation rows alone.
    allowed = experiment.settings.train_on_groups or experiment.data.fine_tuned
    return None if allowed else "it needs groups in training"


def prediction(experiment: Experiment, settings: Settings) -> Prediction:
    """A backbone that is trained whole learns by ERM, and its last layer anew from the validation rows."""
    supervision, seed = Supervision(experiment.train, settings), seed_of(settings)
    y, cells, classes = experiment.train.y, supervision.scoring.cells.numpy(), supervision.scoring.classes

    def learn(rows: np.ndarray, x: np.ndarray, new: np.ndarray) -> np.ndarray:
        return retrained(x, y[rows], cells[rows], classes, new, np.random.default_rng(seed))

    if not experiment.data.fine_tuned:
        return reference_prediction(experiment, settings, supervision, learn)
    assert experiment.test is not None
    fit = train(experiment.data, replace(settings, method="erm", objective="average"))
    new = fit.model.predict(experiment.test.frame).features
    return decided(learn(fit.rows, fit.errors.features, np.asarray(new)), supervision)


def retrained(
    x: np.ndarray, y: np.ndarray, cells: np.ndarray, classes: int, new: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the probabilities of `new` rows. The penalty suits the worst cell of a held-out half."""
    scaler = StandardScaler().fit(x)
    x, new = scaler.transform(x), scaler.transform(new)

    def logits(rows: np.ndarray, asked: np.ndarray, inverse_penalty: float, subsets: int) -> np.ndarray:
        total, present = np.full((len(asked), classes), -1e3), np.unique(y[rows])
        total[:, present] = 0
        members = [rows[cells[rows] == cell] for cell in np.unique(cells[rows])]
        size = max(min(map(len, members)), TINY_CELL)
        for _ in range(subsets if len(present) > 1 else 0):
            subset = np.concatenate([rng.permutation(own)[:size] for own in members])
            model = LogisticRegression(C=inverse_penalty, max_iter=1000).fit(x[subset], y[subset])
            scores = model.decision_function(asked).reshape(len(asked), -1)
            total[:, present[-scores.shape[1] :]] += scores / subsets
        return total

    order = np.lexsort((rng.random(len(y)), cells))
    first, second = order[::2], order[1::2]

    def worst_error(inverse_penalty: float) -> float:
        wrong = logits(first, x[second], inverse_penalty, _SUBSETS_TO_CHOOSE).argmax(1) != y[second]
        return float((np.bincount(cells[second], wrong) / np.bincount(cells[second]).clip(TINY_CELL)).max())

    return softmax(logits(order, new, min(_INVERSE_PENALTIES, key=worst_error), _SUBSETS), axis=1)
