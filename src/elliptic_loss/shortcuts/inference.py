"""Inferring groups for anyone's own training loop."""

import math
import sys
import warnings
from typing import Any

import numpy as np
import pandas as pd

from elliptic_loss import limits
from elliptic_loss.data.frames import as_pandas
from elliptic_loss.data.indexes import check_row_order
from elliptic_loss.data.split import copies_in
from elliptic_loss.errors import InputError, TrainingWarning
from elliptic_loss.features.scaling import VectorScaling
from elliptic_loss.shortcuts.search import NO_SHORTCUT, ShortcutSearch


def infer_groups(features: Any, y: Any) -> Any:
    """Find the rows that go against a shortcut, with no group labels.

    A shortcut is an attribute that goes with the label in most rows. It is found by clustering within the
    classes, from what a weak learner picks up first, an idea of XRM (Pezeshki et al. 2024). Draw rows
    evenly from the label × group cells, and bridge with `pairing="group"`, after LISA (Yao et al. 2022).

    Args:
        features: Numbers of shape (N, ...), such as columns, a pretrained network's embeddings or small
            images: a tensor, an array, a sparse matrix or a DataFrame. NaN is a gap.
        y: Each row's class, of shape (N,).

    Returns:
        Of shape (N,), 1 for the rows in their class's minority and 0 for the others. It is a tensor on the
        device of `features` if that is one, and else an array. With no evidence of a shortcut, it warns
        and gives all 0.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> y, against = rng.integers(2, size=2000), rng.random(2000) < 0.05
        >>> shape, colour = 2.5 * y + rng.normal(size=2000), y ^ against
        >>> bool((infer_groups(np.c_[shape, colour], y) == against).all())
        True
    """
    check_row_order(X=features, y=y)
    x, labels = _matrix(features), _classes(y)
    if len(x) != len(labels):
        raise InputError(f"features has {len(x):,} rows, but y has {len(labels):,}.")
    # Copies of a row would vouch for each other's labels.
    usable = np.sort(np.unique(copies_in(pd.DataFrame(x)), return_index=True)[1])
    search = ShortcutSearch(VectorScaling.fit(x)(x), labels, usable)
    if search.shortcut is None:
        warnings.warn(f"{NO_SHORTCUT}, so they are all in one group.", TrainingWarning, stacklevel=2)
    return (
        features.new_tensor(search.groups, dtype=sys.modules["torch"].long)
        if _is_tensor(features)
        else search.groups
    )


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _matrix(features: Any) -> np.ndarray:
    if (cells := math.prod(getattr(features, "shape", ()))) > limits.MAX_CELLS:
        raise InputError(
            f"features has {cells:,} numbers; the limit is {limits.MAX_CELLS:,}. Pass embeddings."
        )
    if _is_tensor(features):
        features = features.detach().cpu().float().numpy()
    try:
        x = np.asarray(as_pandas(features), np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(
            "features must be numbers. For a raw table or for text, fit an EllipticClassifier with "
            'objective="worst", and read its groups_.'
        ) from error
    if x.ndim == 0 or x.size == 0 or np.isinf(x).any():
        raise InputError("features must have a row of finite numbers for each label.")
    return x.reshape(len(x), -1)


def _classes(y: Any) -> np.ndarray:
    given = np.asarray(y.detach().cpu() if _is_tensor(y) else as_pandas(y))
    given = given[:, 0] if given.ndim == 2 and given.shape[1] == 1 else given
    if given.ndim != 1 or pd.isna(given).any() or (given.dtype.kind == "f" and (given % 1).any()):
        raise InputError("y must have one class for each row. Groups are not inferred for values.")
    if (labels := pd.factorize(given)[0]).max(initial=0) >= limits.MAX_CLASSES:
        raise InputError(f"y has {labels.max() + 1:,} classes; the limit is {limits.MAX_CLASSES:,}.")
    return labels
