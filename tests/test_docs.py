import inspect
import pkgutil
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import elliptic_loss
from elliptic_loss import limits

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: blocks
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_run_from_top_to_bottom(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in EXAMPLES[page]:
        exec(compile(block, page, "exec"), names)


def test_the_manual_states_every_limit():
    subjects = {
        "ROWS": "Rows of a table",
        "COLUMNS": "Columns",
        "CELLS": "Rows × columns",
        "TABLE_BYTES": "A table file, unpacked, with every shared or repeated value written out",
        "LINE_LENGTH": "Bytes in a line of text",
        "CATEGORIES": "Distinct values in a column of categories",
        "CLASSES": "Classes",
        "HELD_OUT_OUTPUTS": "Held-out rows × classes or outputs",
        "GROUPS": "Groups",
        "IMAGE_PIXELS": "Pixels in an image",
        "IMAGE_SIZE": "`--size`, the side that images are resized to",
        "UNPACKED_BYTES": "An `.npz`, unpacked",
        "EXPORTED_CHARACTERS": "Characters in a category that an exported model is given",
    }
    stated = dict(
        re.findall(r"^\| (.+) \| (\d.*) \|$", (ROOT / "docs" / "limits.md").read_text("utf-8"), re.M)
    )
    assert stated == {
        subjects[name[4:]]: f"{value // 1024**3} GiB" if name.endswith("BYTES") else f"{value:,}"
        for name, value in vars(limits).items()
        if name.startswith("MAX_")
    }


def documented_callables():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    for name, members in re.findall(r"^::: elliptic_loss\.(\S+)\n(?:.*\n)??.*members: \[(.*?)\]", page, re.M):
        owner = pkgutil.resolve_name(f"elliptic_loss.{name}")
        yield name, owner
        for member in filter(None, members.split(", ")):
            if inspect.isroutine(method := getattr(owner, member, None)):
                yield f"{name}.{member}", method


DOCUMENTED = dict(documented_callables())


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_api_page_has_every_parameter_and_an_example(name):
    text, signature = inspect.getdoc(DOCUMENTED[name]), inspect.signature(DOCUMENTED[name])
    arguments = re.search(r"^Args:\n((?:    .*\n)+)", f"{text}\n", re.M)
    assert set(re.findall(r"^    (\w+):", arguments[1] if arguments else "", re.M)) == set(
        signature.parameters
    ) - {"self"}
    assert ">>> " in text
    assert inspect.isclass(DOCUMENTED[name]) or signature.return_annotation is None or "\nReturns:" in text


def test_the_api_page_has_every_public_name():
    assert set(dir(elliptic_loss)) <= set(DOCUMENTED)


def test_a_new_kind_of_column_takes_the_file_and_the_line_that_contributing_shows(tmp_path):
    source, line = re.findall(
        r"^```(?:python|text)\n(.*?)^```", (ROOT / "CONTRIBUTING.md").read_text("utf-8"), re.S | re.M
    )
    features = shutil.copytree(ROOT / "src", tmp_path, dirs_exist_ok=True) / "elliptic_loss" / "features"
    (features / "colour.py").write_text(source, "utf-8")
    kinds = (features / "kinds.py").read_text("utf-8")
    (features / "kinds.py").write_text(kinds.replace("_MODULES = (\n", f"_MODULES = (\n{line}"), "utf-8")
    red = np.random.default_rng(0).integers(256, size=200)
    table = pd.DataFrame({"paint": [f"#{r:02x}{row:04x}" for row, r in enumerate(red)], "warm": red > 127})
    table.to_csv(tmp_path / "t.csv", index=False)
    script = """
import pandas as pd
from elliptic_loss import EllipticClassifier, load
from elliptic_loss.cli.app import app

app("fit t.csv --target warm --method erm --epochs 20 --out run".split(), standalone_mode=False)
X, y = (table := pd.read_csv("t.csv"))[["paint"]], table["warm"]
fitted = EllipticClassifier(method="erm", epochs=20, random_state=0).fit(X, y)
for model in load("run/model.elliptic"), fitted:
    print(model.columns_["paint"], (model.predict_proba(X).argmax(1) == y).mean() > 0.9)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.splitlines()[-2:] == ["colour True"] * 2


def test_no_two_classes_share_a_name():
    sources = (path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    names = Counter(name for source in sources for name in re.findall(r"^class (\w+)", source, re.M))
    assert [name for name, count in names.items() if count > 1] == []
