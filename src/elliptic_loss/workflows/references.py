"""Running a scikit-learn model on an experiment's features and splits, as a reference for `compare`."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.model.plan import seed_of, split_of
from elliptic_loss.model.supervision import Supervision
from elliptic_loss.settings import Settings
from elliptic_loss.training.inputs import TableInputs
from elliptic_loss.workflows.experiment import Experiment

# From some training rows' numbers and features, and new features, to probabilities or values (n, outputs).
Learn = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def decided(outputs: np.ndarray, supervision: Supervision) -> Prediction:
    if not supervision.problem.classes:
        return Prediction(outputs)
    return Prediction(outputs.argmax(1), outputs).at_threshold(supervision.threshold)


def reference_prediction(
    experiment: Experiment, settings: Settings, supervision: Supervision, learn: Learn
) -> Prediction:
    """Predict the experiment's scored rows."""
    data, seed, y = experiment.data, seed_of(settings), experiment.train.y

    def predict(rows: np.ndarray, asked: np.ndarray | slice, new: np.ndarray | None = None) -> Prediction:
        """Learn from some rows, and predict the `asked` ones or else `new` features."""
        inputs = data.inputs_knowing(np.isin(np.arange(len(y)), rows)[None], seed)
        assert isinstance(inputs, TableInputs)
        x = inputs.of_folds(0)
        return decided(learn(rows, x[rows], x[asked] if new is None else new), supervision)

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
            parts = [decided(proba[fold, rows], supervision) for fold, rows in enumerate(held_out)]
        return Prediction.gathered(parts, held_out)
    typed = data.schema.read(experiment.test.frame, settings.hints)
    rows = np.arange(len(y)) if data.dataset.validation is None else split.training(0)
    return predict(rows, rows, data.learnt.featurizer.transform(typed, experiment.test_workspace))
