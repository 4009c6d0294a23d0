"""Turning the bytes of a text file into lines."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path

import chardet

from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.layout import Opener
from elliptic_loss.limits import MAX_LINE_LENGTH

_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("cp874", "cp932", "cp949", "cp950", "gb18030", "koi8-r", "cp866"),
)
_SAMPLE_BYTES = 2**16
_WORD = re.compile(r"[@-\xff]+")
# chardet knows prose. Given a table, or niño alone, it picks any code page; so it gets the table's words in
# English sentences, where a few accents lean to Windows-1252. Words of other scripts get weight instead.
_OPENING = (
    b"These are the words of a table, in which there is one line for each of the things that were measured: "
)
_BEFORE_WORD = b"the name and the age of "
_OTHER_SCRIPT = re.compile(rb"^[\xc0-\xdf][\xe0-\xff]$|[\xc0-\xff]{3}|[\x80-\xff]{4}")
_NORDIC = "åäöæøÅÄÖÆØ".encode("cp1252")  # the only Western letters that come in such runs
_WEIGHT = 3
# Some code page decodes any bytes. Below this, they spell words in none.
_LEAST_CONFIDENCE = 0.03


@dataclass(frozen=True)
class Text:
    """A text file, in which every kind of line ending reads as a line feed."""

    opener: Opener
    encoding: str

    @contextmanager
    def _opened(self) -> Iterator[TextIOWrapper]:
        try:
            with self.opener() as file, TextIOWrapper(file, self.encoding) as text:
                yield text
        except (LookupError, UnicodeError) as error:
            reason = getattr(error, "reason", error)
            raise InputError(
                f"It cannot be read as {self.encoding} ({reason}). Give its --encoding."
            ) from error

    def start(self, characters: int) -> str:
        with self._opened() as text:
            return text.read(characters).removeprefix("\ufeff")

    def blocks(self) -> Iterator[str]:
        with self._opened() as text:
            yield from iter(lambda: text.read(2**20), "")

    def raw_lines(self) -> Iterator[str]:
        with self._opened() as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_LENGTH + 1), ""), start=1):
                if len(line) > MAX_LINE_LENGTH:
                    raise InputError(
                        f"Line {number} is longer than the limit of {MAX_LINE_LENGTH:,} characters."
                    )
                yield line

    def lines(self) -> Iterator[str]:
        """Yield the lines, without a byte order mark or the Ctrl-Z that ends old exports."""
        for number, line in enumerate(self.raw_lines(), start=1):
            if "\0" in line:
                raise InputError(
                    f"Line {number} holds a NUL character. If the file is text, give its --encoding."
                )
            yield (line.removeprefix("\ufeff") if number == 1 else line).removesuffix("\x1a")


def open_text(opener: Opener, given: str | None, path: Path, notes: list[str]) -> Text:
    """A detected encoding other than UTF-8 adds a sentence about `path` to `notes`."""
    if given:
        return Text(opener, given)
    sample, words = _sample(opener)
    best = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS)
    encoding = best["encoding"]
    if encoding is None or (best["confidence"] < _LEAST_CONFIDENCE and encoding != "Windows-1252"):
        raise InputError(
            "It holds NUL or other bytes that spell no text. If it is text, give its --encoding."
        )
    if not encoding.lower().startswith(("ascii", "utf-8")):
        found = re.findall(r'[^\0- ,;|"]+', words.decode(encoding, "ignore"))
        word = min(found, key=str.isascii, default="")[:40]
        notes.append(f"{path} was read as {encoding}. If {word!r} is spelled wrongly, give its --encoding.")
    return Text(opener, encoding)


def _sample(opener: Opener) -> tuple[bytes, bytes]:
    """Return what the detector is shown, and the part of it that is from the file."""
    with opener() as file:
        start = file.read(_SAMPLE_BYTES)
    if b"\0" in start:
        # Its bytes do not fall into words. chardet takes control characters for a sign of a binary file.
        return re.sub(rb"[\x01-\x08\x0e-\x1f]", b" ", start), start
    words: dict[bytes, None] = {}
    size = 0
    for line in Text(opener, "latin-1").raw_lines():  # a character for each byte
        for word in () if line.isascii() else _WORD.findall(line):
            if not word.isascii() and (raw := word.encode("latin-1")) not in words:
                words[raw], size = None, size + len(raw)
        if size > _SAMPLE_BYTES:
            break
    return _OPENING + b"".join(map(_phrase, words)), b" ".join(words)


def _phrase(word: bytes) -> bytes:
    is_western = not (_OTHER_SCRIPT.search(word) and word.strip(_NORDIC))
    return _BEFORE_WORD + word + b" " if is_western else (word + b" ") * _WEIGHT
