"""The graph reads texts as `predict` does."""

import unicodedata

import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from served import opened

from elliptic_loss.cells.spellings import Spelling
from elliptic_loss.exporting.dates import days_in
from elliptic_loss.exporting.graph import Graph, declared
from elliptic_loss.exporting.levels import levels_of
from elliptic_loss.exporting.tracing import Traced
from elliptic_loss.features.date import days_of
from elliptic_loss.features.schema import Schema


def compiled(function):
    graph = Graph(["x"])
    result = function(Traced(graph, "x", np.full(7, "")))
    made = graph.finished([declared("x", object, ["rows"])], [(result.name, declared("y", result.dtype))])
    opsets = [onnx.helper.make_opsetid(*o) for o in (("", 20), ("ai.onnx.ml", 3), ("com.microsoft", 1))]
    session = opened(onnx.helper.make_model(made, opset_imports=opsets, ir_version=9).SerializeToString())
    return lambda texts: session.run(None, {"x": np.array(texts, object)})[0]


@pytest.fixture(scope="module", params=["loose", "cased", "exact"])
def spelling(request):
    return Spelling(request.param), compiled(lambda texts: levels_of(texts, request.param))


PIECES = [
    *"aZ 0019.,+-\t\n\xa0ßÉİΣ…ﬁ１Ａ한ｶ٣😀",
    "ｶﾞ",
    "\u1ecc\u0300",
    "\u0410\u0301",
    *(unicodedata.normalize("NFD", c) for c in "Éệ한"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=7).map("".join) | st.text("0017.,+- ", max_size=7)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(TEXTS, min_size=1, max_size=20))
def test_levels_are_spelt_as_in_python(spelling, texts):
    python, graph = spelling
    assert graph(texts).tolist() == [python.level(text.strip()) for text in texts]


def reader(texts):
    schema = Schema.infer(pd.DataFrame({"day": texts}))
    return schema, compiled(lambda texts: days_in(texts, texts == "", schema.columns[0]))


MOMENTS = pd.to_datetime(np.random.default_rng(0).integers(-3e8, 1.9e9, 300), unit="s")


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        " %Y/%m/%d %H:%M ",
        "%Y-%m-%dT%H:%M:%S.123456",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S-05:30",
        "%Y-%m-%d %H:%M +0100",
        "%d.%m.%Y",
        "%m/%d/%y %I:%M %p",
        "%d-%b-%y",
        "%a, %d %B %Y %H:%M",
        "%B %d, %Y",
        "%b %Y",
        "%Y-%m",
        "%m/%Y",
        "%YQ3",
        "%Y%m%d",
        "%H:%M",
    ],
)
def test_dates_are_read_as_in_python(form):
    schema, graph = reader(
        texts := [*MOMENTS.strftime(form), "", MOMENTS[0].replace(2000, 2, 29).strftime(form)]
    )
    wanted = days_of(schema.read(pd.DataFrame({"day": texts}))["day"])
    np.testing.assert_allclose(graph(texts), wanted, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "soon",
        "32 Mar 2024",
        "5 junk 2024",
        "2024-03-25 13:30 am",
        "2023-02-29",
        "2024-13-01",
        "03/04/2024",
        "2024-03-25 25:00",
        "2024-03-25 10:00+01:00",
        "1711324800",
    ],
)
def test_a_text_that_is_not_plainly_a_date_stops_the_run(text):
    graph = reader(list(MOMENTS.strftime("%Y-%m-%d")))[1]
    with pytest.raises(Exception, match="Column 'day' holds a text that is no date"):
        graph(["2024-03-25", text])
