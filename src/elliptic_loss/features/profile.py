"""A summary of the training table, and what differs from it in a new one."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated, Self

import numpy as np
import pandas as pd
from msgspec import Meta

from elliptic_loss.cells.names import listed
from elliptic_loss.features.date import days_of
from elliptic_loss.stored import Record

_COMMON_ROWS = 10  # a rarer category could point to a person, so its name is not kept
_NAMED_ROWS = 3  # the note goes into the report, which must not give away one person's cell
_MOST_NAMED = 3
_MOST_COUNTED = 200_000  # levels of all columns together
Share = Annotated[float, Meta(ge=0, le=1)]


def _quantities(column: pd.Series) -> np.ndarray | None:
    """The numbers or days that a column holds, without its gaps; None for categories."""
    present, kind = column.dropna(), column.dtype.kind
    return days_of(present) if kind == "M" else present.to_numpy() if kind == "f" else None


def _coarse_range(values: np.ndarray) -> tuple[float, float]:
    """Bounds rounded outwards to between a fiftieth and a fifth of the span."""
    low, high = (float(bound) for bound in np.clip([values.min(), values.max()], -1e300, 1e300))
    step = 10.0 ** math.floor(math.log10(max((high - low) or abs(high) or 1, 1e-300) / 5))
    # The small margin keeps rounding error from leaving a training value outside.
    return math.floor(low / step - 1e-6) * step, math.ceil(high / step + 1e-6) * step


def _percent(share: float) -> str:
    return "under 1%" if share < 0.01 else f"{share:.0%}"


def _exceeds(share: float, before: float, rows: int) -> bool:
    """Whether a share has grown by more than chance, and by enough to matter."""
    return share > before + (max(0.02, 3 * math.sqrt(before * (1 - before) / rows)) if before else 0)


class _Summary(Record):
    """One column's share of gaps, and its range or its common levels and the share of the others."""

    name: str
    missing: Share
    low: float = 0.0
    high: float = 0.0
    common: tuple[str, ...] = ()
    rare: Share = 0.0

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        name, missing = str(column.name), float(column.isna().mean())
        values = _quantities(column)
        if values is not None:
            return cls(name, missing, *_coarse_range(values)) if len(values) else cls(name, missing)
        counts = column.value_counts()
        common = counts >= _COMMON_ROWS
        rare = float(counts[~common].sum() / len(column))
        return cls(name, missing, common=tuple(sorted(counts.index[common])), rare=rare)


@dataclass
class _Tally:
    """Counts of a new column's gaps, values outside the range, and levels that were not common."""

    summary: _Summary
    missing: int = 0
    outside: int = 0
    unfamiliar: int = 0
    levels: Counter[str] = field(default_factory=Counter)

    def add(self, column: pd.Series, room: int) -> None:
        self.missing += int(column.isna().sum())
        if (values := _quantities(column)) is not None:
            self.outside += int(((values < self.summary.low) | (values > self.summary.high)).sum())
            return
        unfamiliar = column[column.notna() & ~column.isin(self.summary.common)]
        self.unfamiliar += len(unfamiliar)
        if len(self.levels) > room:
            # Forgetting the rarest bounds the memory, and never makes a level seem commoner than it is.
            self.levels = Counter(dict(self.levels.most_common(room // 2)))
        self.levels.update(unfamiliar.value_counts(sort=False).to_dict())

    def changes(self, rows: int) -> dict[str, tuple[float, str]]:
        """For each kind of change, the share of rows that show it and a detail."""
        found = {}
        if _exceeds(share := self.missing / rows, self.summary.missing, rows):
            found["more missing values in"] = (share, "")
        if _exceeds(share := self.unfamiliar / rows, self.summary.rare, rows):
            named = [level for level, count in self.levels.most_common(2) if count >= _NAMED_ROWS]
            others = " and others" if len(self.levels) > len(named) else ""
            kind = "new or rare categories in" if self.summary.rare else "new categories in"
            found[kind] = (share, f": {listed(named)}{others}" if named else "")
        if self.outside:
            found["values outside the training range in"] = (self.outside / rows, "")
        return found


class Profile(Record):
    """A summary of a typed table. It has shares of missing values, coarse ranges and common levels."""

    columns: tuple[_Summary, ...]

    @classmethod
    def of(cls, typed: pd.DataFrame) -> Self:
        return cls(tuple(_Summary.of(column) for _, column in typed.items() if column.dtype != object))

    def shift(self, typed: pd.DataFrame) -> str:
        """One line on how a table from `Schema.read` differs from the training table."""
        shift = Shift(self)
        shift.add(typed)
        return shift.note()


class Shift:
    """How a table differs from the training table, counted over any number of its chunks."""

    def __init__(self, profile: Profile) -> None:
        self._tallies = [_Tally(summary) for summary in profile.columns]
        self._rows = 0

    def add(self, typed: pd.DataFrame) -> None:
        self._rows += len(typed)
        room = _MOST_COUNTED // max(sum(bool(tally.levels) for tally in self._tallies), 1)
        for tally in self._tallies if len(typed) else ():
            tally.add(typed[tally.summary.name], room)

    def note(self) -> str:
        kinds: dict[str, list[tuple[float, str]]] = {}
        for tally in self._tallies if self._rows else ():
            for kind, (share, detail) in tally.changes(self._rows).items():
                text = f"{tally.summary.name!r} ({_percent(share)} of rows{detail})"
                kinds.setdefault(kind, []).append((share, text))
        parts = []
        for kind, found in sorted(kinds.items()):
            largest = ", ".join(text for _, text in sorted(found, reverse=True)[:_MOST_NAMED])
            more = f" and {len(found) - _MOST_NAMED} more" if len(found) > _MOST_NAMED else ""
            parts.append(f"{kind} {largest}{more}")
        if not parts:
            return "No shift from the training data in missing values, categories or ranges."
        return f"Shifted from the training data: {'; '.join(parts)}."
