"""The outside reference of `compare`: scikit-learn's histogram boosting, on the same splits."""

import numpy as np
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.utils.class_weight import compute_sample_weight

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.model.plan import seed_of, split_of
from elliptic_loss.model.supervision import Supervision
from elliptic_loss.settings import Settings
from elliptic_loss.training.inputs import TableInputs
from elliptic_loss.workflows.experiment import Experiment

NAME = "gbdt"


def boosted_prediction(experiment: Experiment, settings: Settings) -> Prediction:
    """Predict the experiment's scored rows. Aiming at the worst cell, it weights the cells equally."""
    data, seed = experiment.data, seed_of(settings)
    supervision, y = Supervision(data.dataset, settings), data.dataset.y
    problem = supervision.problem
    weight = np.ones(len(y)) if supervision.draws is None else supervision.draws.numpy()
    if problem.worst:
        weight = compute_sample_weight("balanced", problem.cells.numpy())

    def decided(proba: np.ndarray) -> Prediction:
        return Prediction(proba.argmax(1), proba).at_threshold(supervision.threshold)

    def predict(rows: np.ndarray, asked: np.ndarray | slice, new: np.ndarray | None = None) -> Prediction:
        """Learn from some rows, and predict the `asked` ones or else `new` features."""
        inputs = data.inputs_knowing(np.isin(np.arange(len(y)), rows)[None], seed)
        assert isinstance(inputs, TableInputs)
        x = inputs.of_folds(0)
        new = x[asked] if new is None else new
        if not problem.classes:
            regressor = HistGradientBoostingRegressor(random_state=seed).fit(x[rows], y[rows], weight[rows])
            return Prediction(regressor.predict(new)[:, None])
        # Its early stopping holds out rows of every class, which a class of one row cannot give.
        stopping = False if 1 in np.bincount(y[rows]) else "auto"
        classifier = HistGradientBoostingClassifier(early_stopping=stopping, random_state=seed)
        classifier.fit(x[rows], y[rows], weight[rows])
        proba = np.zeros((len(new), problem.classes))
        proba[:, classifier.classes_] = classifier.predict_proba(new)[:, : len(classifier.classes_)]
        return decided(proba)

    if experiment.test is None and (timeline := data.timeline):
        pairs = zip(timeline.cuts, timeline.next_rows, strict=True)
        return Prediction.gathered([predict(cut.known, rows) for cut, rows in pairs], timeline.next_rows)
    split = split_of(data, settings, seed)
    if experiment.test is None:
        held_out = split.held_out()
        if supervision.at_overall_rates(split) is None:
            parts = [predict(split.training(fold), rows) for fold, rows in enumerate(held_out)]
        else:  # As for the networks, a fold's offset on the same rows says only which units it lacked.
            logits = np.log(
                [predict(split.training(f), slice(None)).outputs.clip(1e-15) for f in range(len(held_out))]
            )
            proba = softmax(logits - logits.mean(1, keepdims=True) + logits.mean((0, 1)), axis=2)
            parts = [decided(proba[fold, rows]) for fold, rows in enumerate(held_out)]
        return Prediction.gathered(parts, held_out)
    typed = data.schema.read(experiment.test.frame, settings.hints)
    rows = np.arange(len(y)) if data.dataset.validation is None else split.training(0)
    return predict(rows, rows, data.learnt.featurizer.transform(typed, experiment.test_workspace))
