"""The outside reference of `compare`: scikit-learn's histogram boosting, on the same splits."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.utils.class_weight import compute_sample_weight

from elliptic_loss.models.base import Model
from elliptic_loss.training.readout import Answers
from elliptic_loss.training.recipe import table_folds
from elliptic_loss.workflows.study import Study

NAME = "gbdt"


def boosted_answers(study: Study, like: Model) -> Answers:
    """Answer the study's scored rows. Aiming at the worst cell, it weights the cells equally."""
    features = study.plain_features()
    assert features is not None
    (train, test, copies), labels, seed = features, like._prepared(study.labels), like._seed()
    problem, draws = like._known_in_training(labels.problem(like._worst())[0]), labels.draw_weights()
    weight = np.ones(len(train)) if draws is None else draws.numpy()
    if problem.worst:
        weight = compute_sample_weight("balanced", problem.cells.numpy())

    def answer(rows: np.ndarray, x: np.ndarray) -> Answers:
        if not problem.classes:
            regressor = HistGradientBoostingRegressor(random_state=seed).fit(
                train[rows], labels.y[rows], weight[rows]
            )
            return Answers(regressor.predict(x)[:, None], None)
        # Its early stopping holds out rows of every class, which a class of one row cannot give.
        stopping = False if 1 in np.bincount(labels.y[rows]) else "auto"
        classifier = HistGradientBoostingClassifier(early_stopping=stopping, random_state=seed)
        classifier.fit(train[rows], labels.y[rows], weight[rows])
        proba = np.zeros((len(x), problem.classes))
        proba[:, classifier.classes_] = classifier.predict_proba(x)[:, : len(classifier.classes_)]
        return like._decided(Answers(proba, proba.argmax(1)))

    fold = labels.folds(copies, like._folds() or table_folds(len(train)), seed)
    if test is not None:
        return answer(np.arange(len(train)) if labels.validation is None else np.flatnonzero(fold != 0), test)
    held = [np.flatnonzero(fold == f) for f in range(fold.max() + 1)]
    return Answers.gathered(
        [answer(np.flatnonzero(fold != f), train[rows]) for f, rows in enumerate(held)], held
    )
