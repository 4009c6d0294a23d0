import html
import json
import os
import re
import shutil
import subprocess
from base64 import b64decode
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from elliptic_loss.report.contents import MethodRuns
from elliptic_loss.report.pages import write_audit_report, write_compare_report, write_fit_report
from elliptic_loss.report.verdicts import verdict
from elliptic_loss.training.trial import Trial

pytestmark = pytest.mark.filterwarnings("error")

WRITERS = {"fit": write_fit_report, "audit": write_audit_report, "compare": write_compare_report}
SCRIPT, MATH = "<script>x()</script>", "$\\frac{$ 病 مرض"
AWKWARD = {"classes": ("w" * 5000, MATH), "groups": (SCRIPT, "مجموعة", "a\0b"), "target": SCRIPT}


@pytest.fixture
def page(tmp_path):
    def write(kind, report):
        WRITERS[kind](report, tmp_path / f"{kind}.html")
        return (tmp_path / f"{kind}.html").read_text(encoding="utf-8")

    return write


def plot_texts(text):
    plots = re.findall(r"data:image/svg\+xml;base64,([^\"]+)", text)
    return [" ".join(ElementTree.fromstring(b64decode(html.unescape(svg))).itertext()) for svg in plots]


@pytest.mark.parametrize("classes", [("a", "b", "c"), None])
@pytest.mark.parametrize(("kind", "plots"), [("fit", 4), ("audit", 3), ("compare", 1)])
def test_a_page_opens_with_its_verdict_and_needs_nothing_else(task, page, kind, plots, classes):
    report = getattr(task(classes), kind)()
    text = page(kind, report)
    opening = html.unescape(re.sub(r"<.*?>", "", text[text.index("</h1>") : text.index("<section>")]))
    opening = re.sub(r"Where it is weakest|What to do next|Did the method help\?", "", opening)
    assert " ".join(opening.split()).startswith(verdict(report))
    assert len(plot_texts(text)) == plots
    assert not re.search(r'<script|<link|https?://|url\(|src="(?!data:)', text)


@pytest.mark.parametrize("kind", WRITERS)
def test_names_stay_text_whatever_the_users_matplotlib_style(task, page, kind):
    with matplotlib.rc_context({"text.usetex": True}):
        text = page(kind, getattr(task(**AWKWARD), kind)())
        assert matplotlib.rcParams["text.usetex"]
    assert "<script" not in text
    assert html.escape(SCRIPT) in text
    assert "w" * 100 not in text
    assert any(MATH in plot for plot in plot_texts(text)) == (kind != "compare")


def test_many_rows_groups_and_classes_keep_the_page_small(task, page):
    many = task(tuple(f"class {k}" for k in range(100)), [f"site {k}" for k in range(300)], rows=20_000)
    text = page("fit", many.fit())
    assert len(text) < 400_000
    assert re.search(r"Not shown: 14,\d{3} more lines", text)


@pytest.mark.parametrize("classes", [("a", "b"), None])
@pytest.mark.parametrize(("rows", "width"), [(1, 1), (45, 0), (45, 1)])
def test_scant_data_still_gives_a_page(task, page, classes, rows, width):
    made = task(classes, groups=None, rows=rows)
    model = made.outcome(1)
    report = made.fit(
        model=replace(model, prediction=model.truth),
        features=made.features[:, :1] * width,
        expected_loss=np.zeros(rows),
        candidates=[Trial({"sigma": 0}, 0.1, 1), Trial({"sigma": 1}, None), Trial({}, np.nan)],
    )
    assert not re.search(r"\b(nan|inf|None)\b", re.sub(r'src=".*?"', "", page("fit", report)))


def test_failed_methods_say_why(task, page):
    assert "No errors." in page("compare", task().compare(methods=[MethodRuns("jtt", problem="No errors.")]))


# The pages allow no script, so they are measured from a frame around them, which also sets the width.
MEASURE = """<body onload="document.body.textContent = JSON.stringify(
  [...document.querySelectorAll('iframe')].map(({contentDocument: page}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    drawn: [...new Set([...page.images].map(image => image.naturalWidth > 0))],
    title: page.querySelector('h1').innerText,
  })))">"""


def test_pages_show_in_chromium_wide_and_narrow(task, page, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    frames = ""
    for kind in WRITERS:
        page(kind, getattr(task(**AWKWARD), kind)())
        frames += "".join(f'<iframe src="{kind}.html" width="{width}"></iframe>' for width in (360, 1200))
    (tmp_path / "frames.html").write_text(MEASURE + frames)
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update", "--allow-file-access-from-files"),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    command = [chromium, *flags, "--dump-dom", (tmp_path / "frames.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    measured = json.loads(html.unescape(re.search(r">(\[\{.*\}\])", dom)[1]))
    assert measured == [{"overflow": 0, "drawn": [True], "title": f"Predicting {SCRIPT}"}] * 6
