"""Opening a model file."""

from pathlib import Path
from typing import Any

from elliptic_loss.errors import InputError
from elliptic_loss.models.classifier import EllipticClassifier
from elliptic_loss.models.image import EllipticImageModel
from elliptic_loss.models.parameters import parameters_from_json
from elliptic_loss.models.regressor import EllipticRegressor
from elliptic_loss.training.archive import read_archive

_MODELS = {model.__name__: model for model in (EllipticClassifier, EllipticRegressor, EllipticImageModel)}


def load(path: str | Path) -> Any:
    """Return the model that `save` wrote, on any machine. Loading runs no code and fetches nothing."""
    description, tensors = read_archive(path, "model")
    try:
        model = _MODELS[description["model"]](**parameters_from_json(description["parameters"]))
        model._restore(description, tensors)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RuntimeError) as error:
        raise InputError(f"{path} is damaged: its description does not fit its contents.") from error
    return model
