"""Elliptic Loss Regularization: train on Brownian bridges, and anticipate the loss between the rows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elliptic_loss.auditing.audit import audit as audit
    from elliptic_loss.bridge.criterion import EllipticLoss as EllipticLoss
    from elliptic_loss.bridge.transform import BrownianBridge as BrownianBridge
    from elliptic_loss.estimators.classifier import EllipticClassifier as EllipticClassifier
    from elliptic_loss.estimators.image import EllipticImageModel as EllipticImageModel
    from elliptic_loss.estimators.loading import load as load
    from elliptic_loss.estimators.regressor import EllipticRegressor as EllipticRegressor
    from elliptic_loss.huggingface import EllipticTrainer as EllipticTrainer
    from elliptic_loss.landscape.landscape import LossLandscape as LossLandscape
    from elliptic_loss.landscape.principle import maximum_principle as maximum_principle
    from elliptic_loss.shortcuts.inference import infer_groups as infer_groups

# Names load on first use, so that a PyTorch loop never pays for scikit-learn, nor `--help` for torch.
_HOMES = {
    "BrownianBridge": "bridge.transform",
    "EllipticLoss": "bridge.criterion",
    "EllipticTrainer": "huggingface",
    "maximum_principle": "landscape.principle",
    "infer_groups": "shortcuts.inference",
    "LossLandscape": "landscape.landscape",
    "EllipticClassifier": "estimators.classifier",
    "EllipticRegressor": "estimators.regressor",
    "EllipticImageModel": "estimators.image",
    "load": "estimators.loading",
    "audit": "auditing.audit",
}
# `import *` has to work without the extra that the trainer needs.
__all__ = [name for name in _HOMES if name != "EllipticTrainer"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
