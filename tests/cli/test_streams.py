"""Output that is redirected where the system's encoding is not UTF-8, as on Windows."""

import io
import sys

import numpy as np
import pandas as pd
import pytest

from elliptic_loss.cli.app import main

FIT = "fit t.csv --target 結果 --epochs 1 --folds 2 --out выход"


@pytest.fixture
def redirected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"größe": np.linspace(0, 1, 36), "結果": ["Да", "✗"] * 18, "guess": ["Да"] * 36})
    table.to_csv("t.csv", index=False)

    def run(line, encoding, named=True):
        stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
        with monkeypatch.context() as patch:
            patch.setenv("PYTHONIOENCODING", encoding if named else "")
            for name, value in {"stdout": stream, "stderr": stream, "argv": ["e", *line.split()]}.items():
                patch.setattr(sys, name, value)
            with pytest.raises(SystemExit) as stopped:
                main()
            print(stopped.value.code, file=sys.stderr)  # as the interpreter does with a message
        return stream.buffer.getvalue().decode(encoding if named else "utf-8")

    return run


@pytest.mark.parametrize("encoding", ["cp1252", "ascii", "cp437", "cp932"])
def test_help_and_errors_in_any_encoding(redirected, encoding):
    for command in ("", "fit", "predict", "compare", "audit", "bench", "demo"):
        assert "Usage" in redirected(f"{command} --help", encoding)
    assert r"\u2717" in redirected("fit --✗", encoding)
    assert r"\u2713" in redirected("fit t.csv --target ✓ --out out", encoding)


def test_labels_are_written_in_full_by_default(redirected):
    printed = redirected(FIT, "cp1252", named=False)
    assert all(text in printed for text in ("recall of Да", "recall of ✗", "'結果'", "größe", "выход"))
    assert "“✗”" in redirected("audit t.csv --target 結果 --prediction guess --out a", "ascii", named=False)


def test_a_named_encoding_is_kept_and_labels_stay_apart(redirected):
    printed = redirected(f"{FIT} --sigma 0.5", "cp1252")
    assert all(text in printed for text in (r"of \u0414\u0430", r"of \u2717", "größe", "sigma = 0.5"))
