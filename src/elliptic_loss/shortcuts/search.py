"""Trying each first guess, and keeping the one that the evidence supports."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA

from elliptic_loss.data.sampling import at_most
from elliptic_loss.shortcuts.evidence import ShortcutEvidence, WrongLabels
from elliptic_loss.shortcuts.mixture import AttributeMixture, clusters_from, telling_views

NO_SHORTCUT = "There is no evidence of a shortcut in these rows"
_COMPONENTS, _MOST_ROWS, _PCA_NUMBERS = 128, 12_000, 4_000_000
# A smaller class cannot show a minority.
_FEWEST_IN_CLASS = 20
_SWAMPED = 0.25
_CLASS_MEANS, _COLUMN_FOR_EACH, _ONE_COLUMN = range(3)


class Described(NamedTuple):
    """Rows' features (N, d), and the same centred and in few enough dimensions for a covariance."""

    features: np.ndarray
    reduced: np.ndarray


class Found(NamedTuple):
    """Each row's `group`, which is 1 in its class's minority and else 0, and its value of the `attribute`."""

    group: np.ndarray
    attribute: np.ndarray


@dataclass(frozen=True)
class Shortcut:
    """A mixture on the reduced features and on some standardised `views` (d, m), from one kind of `start`.

    `places` has each class's place in the mixture, or -1 for a class that was too small.
    """

    start: int
    views: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    places: np.ndarray
    mixture: AttributeMixture
    wrong_labels: WrongLabels | None = None

    def inputs(self, rows: Described) -> np.ndarray:
        return np.hstack([rows.reduced, (rows.features @ self.views - self.centre) / self.spread])

    def assign(self, rows: Described, y: np.ndarray) -> Found:
        place = np.append(self.places, -1)[y.clip(max=len(self.places))]
        attribute = self.mixture.chances(x := self.inputs(rows), place).argmax(1)
        minority = self.mixture.unusual[place, attribute] & (place >= 0)
        if self.wrong_labels is not None:
            minority &= ~self.wrong_labels(x, place)
        return Found(minority.astype(np.int64), attribute)


class ShortcutSearch:
    """A search among rows with features (N, d) and class indices y (N,), of which it reads the `usable`.

    `categories` are the places of each categorical column's indicators.
    """

    def __init__(
        self,
        features: np.ndarray,
        y: np.ndarray,
        usable: np.ndarray | None = None,
        categories: Sequence[slice] = (),
    ) -> None:
        self._categories = categories
        self._y, self._usable = y, np.arange(len(y)) if usable is None else usable
        sample = features[at_most(self._usable, max(_PCA_NUMBERS // features.shape[1], 1_000))]
        self._centre, self._axes = sample.mean(0), None
        if features.shape[1] > _COMPONENTS and sample.std(0).any():
            self._axes = PCA(min(_COMPONENTS, len(sample)), random_state=0).fit(sample).components_.T
        self._rows = self._described(features)

    def _described(self, features: np.ndarray) -> Described:
        if self._axes is None:
            return Described(features, (features - self._centre)[:, :_COMPONENTS])
        return Described(features, features @ self._axes - self._centre @ self._axes)

    @cached_property
    def shortcut(self) -> Shortcut | None:
        """The strongest one for which there is evidence."""
        return self._best(self._sample(self._usable))

    def _best(self, rows: np.ndarray) -> Shortcut | None:
        found = []
        classes = len(np.unique(self._y[rows]))
        for start in (_CLASS_MEANS, _COLUMN_FOR_EACH, _ONE_COLUMN)[: 0 if classes < 2 else classes]:
            shortcut = self._fit(start, rows)
            x, y = shortcut.inputs(self._take(rows)), shortcut.places[self._y[rows]]
            if (evidence := ShortcutEvidence.of(shortcut.mixture, x, y)) and evidence.suffices:
                found.append((evidence.lift * evidence.purity, shortcut))
        return max(found, key=lambda pair: pair[0])[1] if found else None

    @cached_property
    def found(self) -> Found:
        """Of every row. With no shortcut, it is all 0."""
        return self.labelled(self._y)

    def labelled(self, y: np.ndarray) -> Found:
        """Return what every row would be with these labels."""
        return (
            self.shortcut.assign(self._rows, y) if self.shortcut else Found(*np.zeros((2, len(y)), np.int64))
        )

    @property
    def groups(self) -> np.ndarray:
        return self.found.group

    def groups_of(self, features: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the groups of other rows. There must be a shortcut."""
        assert self.shortcut is not None
        return self.shortcut.assign(self._described(features), y).group

    def knowing(self, known: np.ndarray) -> Found:
        """Infer the groups (S, N) anew from each set's `known` (S, N) rows. Its other rows get 0.

        A set whose own evidence falls short is told which start found the shortcut, and nothing else.
        """
        assert self.shortcut is not None
        found = np.zeros((2, *known.shape), np.int64)
        for place, mask in enumerate(known):
            rows = self._sample(self._usable[mask[self._usable]])
            if len(np.unique(self._y[rows])) > 1:
                own = self._best(rows) or self._fit(self.shortcut.start, rows)
                found[:, place] = mask * own.assign(self._rows, self._y)
        return Found(*found)

    def _take(self, rows: np.ndarray) -> Described:
        return Described(*(part[rows] for part in self._rows))

    def _sample(self, rows: np.ndarray) -> np.ndarray:
        """Leave out the small classes, and thin the large ones first."""
        sizes = np.bincount(self._y[rows])[self._y[rows]]
        keys = (np.random.default_rng(0).random(len(rows)) * sizes)[sizes >= _FEWEST_IN_CLASS]
        return np.sort(rows[sizes >= _FEWEST_IN_CLASS][keys.argsort()[:_MOST_ROWS]])

    def _fit(self, start: int, rows: np.ndarray) -> Shortcut:
        (features, reduced), (present, y) = self._take(rows), np.unique(self._y[rows], return_inverse=True)
        places = np.full(self._y.max() + 1, -1)
        places[present] = np.arange(len(present))
        views = telling_views(features, y, self._categories, each_class=start != _ONE_COLUMN)
        telling = features @ views
        centre, spread = telling.mean(0), telling.std(0).clip(1e-6)
        telling = (telling - centre) / spread
        parts = (telling[:, 0] > 0).astype(int) if start == _ONE_COLUMN else y
        guess = clusters_from(reduced if start == _CLASS_MEANS else telling, parts, y)
        mixture = AttributeMixture.fit(x := np.hstack([reduced, telling]), y, len(present), guess)
        minority = mixture.unusual[y, mixture.chances(x, y).argmax(1)]
        # Where one class's minority is common, wrong labels are as small a part of it as of any cell.
        swamped = len(present) == 2 and (np.bincount(y, minority) / np.bincount(y)).max() <= _SWAMPED
        wrong_labels = WrongLabels.fit(x, y, minority) if swamped else None
        return Shortcut(start, views, centre, spread, places, mixture, wrong_labels)
