"""The century of a year that is written with two digits."""

from datetime import date

import numpy as np

from elliptic_loss.cells.meanings import names_a_birth, names_a_deadline

_USUAL_LEAD = 20


def in_window(years: np.ndarray, last_year: int) -> np.ndarray:
    """Move years by whole centuries into the hundred that end with `last_year`."""
    return last_year - (last_year - years) % 100


def choose_last_year(name: str, short: np.ndarray, full: np.ndarray) -> int:
    """Return the end of the hundred years that suit a column's `short` years or, with none, its `full` ones.

    Years that lie together and near the present suit best, and the past suits better than the future.
    """
    now, is_birth = date.today().year, names_a_birth(name)
    usual = now + (1 if is_birth else _USUAL_LEAD)
    years = np.unique(full)
    if len(short := np.unique(short)):
        ahead = 100 if is_birth else 0.25 if names_a_deadline(name) else 2

        def cost(years: np.ndarray) -> float:
            return float(np.ptp(years) + max(ahead * (years.max() - now), (now - years.max()) / 2))

        years = min((in_window(short, last) for last in range(now - 99, now + 100)), key=cost)
    if not len(years) or (unused := 99 - int(np.ptp(years))) < 0:
        return usual
    # Later rows get room at both ends, though nobody is born in the future.
    latest, earliest = int(years.max()) + (0 if is_birth else unused // 4), int(years.min()) - unused // 4
    return min(max(usual, latest), earliest + 99)
