"""One look for every plot, and its way into the page."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from functools import wraps
from io import BytesIO
from typing import Any, Concatenate, ParamSpec

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

P = ParamSpec("P")

ACCENT, MUTED, INK = "#2563a8", "#8a94a0", "#1d2630"

_STYLE: dict[Any, Any] = {
    # Left as text, the browser sets it, and has the fonts and the shaping for every script.
    "svg.fonttype": "none",
    "svg.hashsalt": "elliptic",
    "text.parse_math": False,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e9edf1",
    "xtick.color": "#56616d",
    "ytick.color": "#56616d",
    "legend.frameon": False,
}


def data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def plot(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, str]:
    """Turn a function that draws on axes into one that returns the picture as a data URL.

    As the source of an <img>, an SVG can neither run a script nor clash with the ids of another.
    """

    @wraps(draw)
    def drawn(*args: P.args, **kwargs: P.kwargs) -> str:
        # The user's own style, which might ask for LaTeX, is set aside.
        with style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            figure, svg = Figure(figsize=(4.6, 3.4), layout="constrained"), BytesIO()
            draw(figure.subplots(), *args, **kwargs)
            figure.savefig(svg, format="svg", metadata={"Date": None})
        return data_url("svg+xml", svg.getvalue())

    return drawn
