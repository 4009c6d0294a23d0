"""Choosing which regions of a table to hold out."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from elliptic_loss.data.cuts import Cut, cut_off, region_cuts
from elliptic_loss.data.sampling import at_most

_MOST_ROWS = 4_000
# From so many units on, a few of them can be spared in every cut, as single rows otherwise are.
MANY_UNITS = 30


def cuts_by_place(features: np.ndarray, slopes: np.ndarray, units: np.ndarray, fold: np.ndarray) -> list[Cut]:
    """Cut off both ends of the widest direction, and the ends of the quantities that matter most.

    The model's `slopes` tell which those are. Where the `units` are few, new rows will come from
    another one, so each `fold` of whole units is cut off in place of the widest direction.
    """
    # Large tables have fewer folds, for the sake of time, and so fewer cuts.
    count = 4 if fold.max() >= 4 else 3
    if len(np.unique(units)) < MANY_UNITS:
        wide = [cut_off(fold == held, units) for held in range(fold.max() + 1)]
    else:
        sample = at_most(features, _MOST_ROWS)
        along = features @ randomized_svd(sample - sample.mean(0), 1, random_state=0)[2][0]
        wide = [*region_cuts([along, -along], units)]
    sizes = abs(slopes).sum((0, 2))
    first = np.argsort(-sizes, kind="stable")[: np.clip(np.count_nonzero(sizes), 1, 2)]
    ends = [features[:, first[0]], -features[:, first[-1]]] if len(first) else []
    return [*[cut for cut in wide if cut][:2], *region_cuts(ends, units)][:count]
