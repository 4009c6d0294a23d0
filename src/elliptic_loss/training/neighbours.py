"""Each row's nearest rows, whose labels can smooth its own."""

import numpy as np
import torch
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from torch import Tensor

_NEIGHBOURS, _SEARCHED = 10, 40
# The search takes time with the square of the rows.
MOST_ROWS = 30_000


def known_neighbours(features: np.ndarray, known: np.ndarray) -> Tensor:
    """Return the rows (F, N, k) at the smallest angle to each row, among each fold's `known` (F, N) ones.

    A row with too few of those nearby stands in for them itself.

    >>> x = np.array([[1.0, 0.0], [1.0, 0.1], [1.0, 0.3], [0.0, 1.0]])
    >>> known_neighbours(x, np.array([[True, False, True, True]]))[0, 0].tolist()
    [2, 3, 0]
    """
    search = NearestNeighbors(n_neighbors=min(_SEARCHED, len(features) - 1), algorithm="brute")
    nearest, itself = search.fit(normalize(features)).kneighbors()[1], np.arange(len(features))[:, None]
    folds = []
    for own in known:
        first = np.take_along_axis(nearest, np.argsort(~own[nearest], 1, kind="stable")[:, :_NEIGHBOURS], 1)
        folds.append(np.where(own[first], first, itself))
    return torch.from_numpy(np.array(folds))
