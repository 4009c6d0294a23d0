"""Holding out whole periods or regions, to see how a model does beyond the rows that it learnt from."""

from typing import NamedTuple

import numpy as np

# The shares of the rows after which a forward cut is made. Each leaves a period of its own to score.
_FORWARD = (0.4, 0.6, 0.8)
_REGION = 0.3
_FEWEST_KNOWN, _FEWEST_BEYOND = 8, 3
# Of the units with rows on both sides of a cut, one in so many is scored, and the others train.
_STRADDLING_PARTS = 3
_INSIDE_PARTS = 12


class Cut(NamedTuple):
    """The numbers of the rows that are `known` to a model, and of those `beyond` on which it is scored."""

    known: np.ndarray
    beyond: np.ndarray


def cut_off(held: np.ndarray, units: np.ndarray, turn: int = 0) -> Cut | None:
    """Hold out the marked rows, so that no unit is both known and scored. It is None if too few are left.

    Rows whose unit is -1 take no part. Each `turn` scores others of the units that lie on both sides.

    >>> cut_off(np.arange(24) >= 12, np.arange(24) % 3)
    Cut(known=array([ 1,  2,  4,  5,  7,  8, 10, 11]), beyond=array([12, 15, 18, 21]))
    """
    present = units >= 0
    straddling = np.intersect1d(units[held & present], units[~held & present])
    scored = np.isin(
        units, straddling[turn % min(_STRADDLING_PARTS, len(straddling) or 1) :: _STRADDLING_PARTS]
    )
    known = present & ~held & ~scored
    beyond = present & held & (scored | ~np.isin(units, straddling))
    if known.sum() < _FEWEST_KNOWN or beyond.sum() < _FEWEST_BEYOND:
        return None
    return Cut(np.flatnonzero(known), np.flatnonzero(beyond))


def forward_cuts(moments: np.ndarray, units: np.ndarray) -> list[Cut]:
    """Cut at a few times, the earliest first (rolling origins, Tashman 2000). Equal times stay together.

    A row with no time is known to every cut, and scored by none.
    """
    distinct, counts = np.unique(moments[~np.isnan(moments) & (units >= 0)], return_counts=True)
    if len(distinct) < 2:
        return []
    before = counts.cumsum()[:-1] / counts.sum()
    starts = np.unique([distinct[1 + abs(before - share).argmin()] for share in _FORWARD])
    cuts = (cut_off(moments >= start, units, turn) for turn, start in enumerate(starts))
    return [cut for cut in cuts if cut is not None]


def region_cuts(directions: list[np.ndarray], units: np.ndarray) -> list[Cut]:
    """Cut off the rows that lie farthest along each direction, given as a coordinate for every row."""
    held = (along > np.quantile(along, 1 - _REGION, method="lower") for along in directions)
    cuts = (cut_off(rows, units, turn) for turn, rows in enumerate(held))
    return [cut for cut in cuts if cut is not None]


def inside_rows(known: list[np.ndarray], units: np.ndarray, seed: int) -> np.ndarray:
    """Give each cut its own small random share of its `known` rows to leave out. The others get -1."""
    _, unit = np.unique(units, return_inverse=True)
    part = np.random.default_rng(seed).permutation(unit.max() + 1)[unit] % _INSIDE_PARTS
    inside = np.full(len(units), -1)
    for cut, rows in enumerate(known):
        if (own := part[rows] == cut).mean() <= 0.5:
            inside[rows[own]] = cut
    return inside
