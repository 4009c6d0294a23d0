"""Standard output and error that take any text, whatever their encoding."""

import codecs
import io
import os
import sys

_HANDLER = "elliptic-spell"
# The signs in our own messages.
_SPELLINGS = {"σ": "sigma", "ξ": "xi", "×": "x", "−": "-", "–": "-", "±": "+/-", "≤": "<=", "…": "..."}
_SPELLINGS |= dict.fromkeys("“”", '"')


def _spell(error: UnicodeError) -> tuple[str, int]:
    """Escape what has no spelling. Question marks would make two labels look the same."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    text = "".join(_SPELLINGS.get(sign, sign) for sign in error.object[error.start : error.end])
    return text.encode("ascii", "backslashreplace").decode(), error.end


def prepare_streams() -> None:
    """Redirected output is UTF-8, unless PYTHONIOENCODING names an encoding. A terminal keeps its own."""
    codecs.register_error(_HANDLER, _spell)
    is_named = bool(os.environ.get("PYTHONIOENCODING", "").partition(":")[0])
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if is_named or stream.isatty() else "utf-8", errors=_HANDLER)
