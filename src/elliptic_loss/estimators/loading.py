"""Opening a model file as an estimator."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from elliptic_loss.estimators.classifier import EllipticClassifier
from elliptic_loss.estimators.image import EllipticImageModel
from elliptic_loss.estimators.regressor import EllipticRegressor
from elliptic_loss.model.file import load_model


def load(path: str | Path) -> Any:
    """Open a model file of this or any earlier release, on any machine. It runs no code and fetches nothing.

    Args:
        path: A file that `save` or `elliptic fit` wrote.

    Returns:
        A fitted `EllipticClassifier`, `EllipticRegressor` or `EllipticImageModel`.

    Examples:
        >>> import tempfile
        >>> X = [[row / 10] for row in range(40)]
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     EllipticRegressor(epochs=2).fit(X, range(40)).save(f"{folder}/model.elliptic")
        ...     load(f"{folder}/model.elliptic")
        EllipticRegressor(epochs=2)
    """
    model = load_model(path)
    for_tables = EllipticRegressor if model.labels is None else EllipticClassifier
    kind = EllipticImageModel if model.featurizer.schema.is_image_set else for_tables
    return kind(**{field.name: getattr(model.settings, field.name) for field in fields(kind)}).adopt(model)
