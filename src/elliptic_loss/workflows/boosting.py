"""A reference of `compare`: scikit-learn's histogram boosting."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.utils.class_weight import compute_sample_weight

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.model.plan import seed_of
from elliptic_loss.model.supervision import Supervision
from elliptic_loss.settings import Settings
from elliptic_loss.workflows.experiment import Experiment
from elliptic_loss.workflows.references import reference_prediction


def objection(experiment: Experiment) -> str | None:
    return "it needs a table or a frozen backbone" if experiment.data.fine_tuned else None


def prediction(experiment: Experiment, settings: Settings) -> Prediction:
    """Predict the experiment's scored rows. Aiming at the worst cell, it weights the cells equally."""
    supervision, y, seed = Supervision(experiment.train, settings), experiment.train.y, seed_of(settings)
    problem = supervision.problem
    weight = np.ones(len(y)) if supervision.draws is None else supervision.draws.numpy()
    if problem.worst:
        weight = compute_sample_weight("balanced", problem.cells.numpy())

    def learn(rows: np.ndarray, x: np.ndarray, new: np.ndarray) -> np.ndarray:
        if not problem.classes:
            regressor = HistGradientBoostingRegressor(random_state=seed).fit(x, y[rows], weight[rows])
            return regressor.predict(new)[:, None]
        # Its early stopping holds out rows of every class, which a class of one row cannot give.
        stopping = False if 1 in np.bincount(y[rows]) else "auto"
        classifier = HistGradientBoostingClassifier(early_stopping=stopping, random_state=seed)
        classifier.fit(x, y[rows], weight[rows])
        proba = np.zeros((len(new), problem.classes))
        proba[:, classifier.classes_] = classifier.predict_proba(new)[:, : len(classifier.classes_)]
        return proba

    return reference_prediction(experiment, settings, supervision, learn)
