"""A summary of the training table, and what differs from it in a new one."""

import math
from typing import Annotated, Self

import numpy as np
import pandas as pd
from msgspec import Meta

from elliptic_loss.cells.names import listed
from elliptic_loss.features.date import days_of
from elliptic_loss.stored import Record

_COMMON_ROWS = 10  # a rarer category could point to a person, so its name is not kept
_MOST_NAMED = 3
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

    def changes(self, column: pd.Series) -> dict[str, tuple[float, str]]:
        """For each kind of change, the share of rows that show it and a detail."""
        found, rows = {}, len(column)
        if _exceeds(missing := column.isna().mean(), self.missing, rows):
            found["more missing values in"] = (missing, "")
        values = _quantities(column)
        if values is None:
            unfamiliar = column[column.notna() & ~column.isin(self.common)]
            if _exceeds(share := len(unfamiliar) / rows, self.rare, rows):
                kind = "new or rare categories in" if self.rare else "new categories in"
                found[kind] = (share, f": {listed(unfamiliar.value_counts().index, 2)}")
        elif outside := ((values < self.low) | (values > self.high)).sum():
            found["values outside the training range in"] = (outside / rows, "")
        return found


class Profile(Record):
    """A summary of a typed table. It has shares of missing values, coarse ranges and common levels."""

    columns: tuple[_Summary, ...]

    @classmethod
    def of(cls, typed: pd.DataFrame) -> Self:
        return cls(tuple(_Summary.of(column) for _, column in typed.items() if column.dtype != object))

    def shift(self, typed: pd.DataFrame) -> str:
        """One line on how a table from `Schema.read` differs from the training table."""
        kinds: dict[str, list[tuple[float, str]]] = {}
        for summary in self.columns if len(typed) else ():
            for kind, (share, detail) in summary.changes(typed[summary.name]).items():
                text = f"{summary.name!r} ({_percent(share)} of rows{detail})"
                kinds.setdefault(kind, []).append((share, text))
        parts = []
        for kind, found in sorted(kinds.items()):
            largest = ", ".join(text for _, text in sorted(found, reverse=True)[:_MOST_NAMED])
            more = f" and {len(found) - _MOST_NAMED} more" if len(found) > _MOST_NAMED else ""
            parts.append(f"{kind} {largest}{more}")
        if not parts:
            return "No shift from the training data in missing values, categories or ranges."
        return f"Shifted from the training data: {'; '.join(parts)}."
