"""Numbers and names as people read them, the same on the page and in the terminal."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from elliptic_loss.metrics.definitions import METRICS
from elliptic_loss.metrics.intervals import Difference
from elliptic_loss.metrics.outcome import Outcome


def number(value: float | None, digits: int = 3) -> str:
    """Round to significant digits, with no exponent at everyday sizes.

    >>> number(5.0), number(0.012345), number(123456.7), number(None)
    ('5.00', '0.0123', '123,457', '–')
    """
    if value is None or not np.isfinite(value):
        return "–"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(digits - 1 - int(np.floor(np.log10(abs(value)))), 0)}f}"


def percent(share: float | None) -> str:
    if share is None:
        return "–"
    return f"{share:.1%}" if share == 0 or abs(share) >= 0.001 else f"{number(100 * share, 2)}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: str, most: int = 80) -> str:
    """Cut out the middle, as long names tend to differ at their ends, and blank out control characters."""
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"
    return "".join(c if c.isprintable() or c in "\u200c\u200d" else " " for c in text)


def settings_text(settings: Mapping[str, float]) -> str:
    """
    >>> settings_text({"sigma": 0.5, "drift": 2}), settings_text({"sigma": 0})
    ('σ = 0.5, drift = 2', 'no bridge')
    """
    parts = ["linear head"] if "linear" in settings else []
    for name, value in (pair for pair in settings.items() if pair[0] not in ("linear", "adjusted")):
        shown = f"{value:.3g}" if isinstance(value, float) else value
        parts.append(f"{name} = {shown}" if name != "sigma" else f"σ = {shown}" if value else "no bridge")
    parts += ["logits adjusted by group"] if settings.get("adjusted") else []
    return ", ".join(parts) or "no settings"


@dataclass(frozen=True)
class Scale:
    """How the values of one metric are named and written."""

    title: str
    is_percent: bool

    @classmethod
    def of(cls, metric: str, outcome: Outcome) -> "Scale":
        title = METRICS[metric].title(outcome)
        if outcome.classes is not None and outcome.groups is None:
            title = title.replace("cell", "class")
        return cls(title, outcome.classes is not None and metric in ("average", "worst"))

    def value(self, value: float | None) -> str:
        return percent(value) if self.is_percent else number(value)

    def span(self, low: float, high: float) -> str:
        return f"{self.value(low)} to {self.value(high)}"

    def signed(self, gap: float) -> str:
        sign = "+" if gap > 0 else "−" if gap < 0 else ""
        return sign + self.value(abs(gap)).removesuffix("%")

    def difference(self, gap: Difference) -> str:
        unit = " points" if self.is_percent else ""
        estimate, low, high = map(self.signed, (gap.estimate, gap.low, gap.high))
        return f"{estimate}{unit} (95% interval {low} to {high})"
