"""No report gives away what belongs to one row."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from elliptic_loss import audit
from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.report import plots


def drawn(plot, *arguments):
    plot.__wrapped__(axes := Figure().subplots(), *arguments)
    return axes


@pytest.mark.parametrize("odd", [1, 2, 9])
def test_rows_beyond_a_tie_do_not_get_a_dot_of_their_own(odd):
    stated = np.r_[np.zeros(50), np.ones(50 - odd), np.full(odd, 2.0)]
    truth = np.where(stated == 2, 5000.0, 0)
    outcome = Outcome(truth, stated)
    means = drawn(plots.calibration, outcome).lines[-1].get_ydata()
    assert means.tolist() == [0, 5000 * odd / 50]
    assert len(drawn(plots.expected_against_actual, stated, outcome).lines[-1].get_ydata()) == 2


def test_a_lone_row_is_no_cluster_of_the_landscape():
    features = np.r_[np.repeat([[0.0, 0], [1, 0]], [30, 29], axis=0), [[9, 9]]]
    axes = drawn(plots.landscape, features, Outcome(np.r_[np.zeros(59), 5000], np.zeros(60)))
    assert len(axes.collections[0].get_offsets()) == 2
    assert axes.images[0].get_clim()[1] <= 5000 / 30**0.5


def test_the_largest_loss_of_a_row_stays_in_python(tmp_path):
    x = np.linspace(0, 1, 30)
    found = audit(pd.DataFrame({"x": x, "y": np.r_[777, x[1:]]}), target="y", model=lambda rows: rows["x"])
    assert found.principle.largest_at_rows == 777**2
    found.save(tmp_path)
    for name in ("report.html", "audit.json"):
        assert "603729" not in (tmp_path / name).read_text("utf-8").replace(",", "")
    saved = json.loads((tmp_path / "audit.json").read_text("utf-8"))["principle"]
    assert saved["ratio"] == found.principle.largest_on_bridges / 777**2


def test_a_perfect_model_has_no_ratio(tmp_path):
    x = np.linspace(0, 1, 30)
    found = audit(pd.DataFrame({"x": x, "y": x}), target="y", model=lambda rows: rows["x"])
    found.save(tmp_path)
    assert found.to_json()["principle"]["ratio"] is None
