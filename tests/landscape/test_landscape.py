"""What must hold for both solvers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.exceptions import NotFittedError

from elliptic_loss import LossLandscape
from elliptic_loss.errors import InputError
from elliptic_loss.landscape import walk


@pytest.fixture(params=["walk", "graph"], scope="module")
def solver(request):
    return request.param


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return rng.normal(size=(60, 2)), rng.exponential(size=60), rng.normal(size=(12, 2))


@st.composite
def problems(draw):
    n, d = draw(st.integers(1, 12)), draw(st.integers(1, 3))
    numbers = st.floats(-1e200, 1e200) | st.floats(-1, 1) | st.integers(-2, 2).map(float)
    return [draw(arrays(float, shape, elements=numbers)) for shape in [(n, d), n, (4, d)]]


@pytest.mark.filterwarnings("ignore:.*reached no ball", "error:.*encountered in")
@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(problem=problems(), margin=st.sampled_from([0, 0.1]))
def test_the_maximum_principle(solver, problem, margin):
    points, losses, queries = problem
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(walk, "MAX_STEPS", 100)
        landscape = LossLandscape(solver, walks=4, margin=margin).fit(points, losses)
        # predict() trims rounding errors to this very range, which must not be what passes the test.
        landscape._bounds = -np.inf, np.inf
        u, error = landscape.predict(queries, return_error=True)
    rounding = 1e-12 * np.abs(losses).max()
    assert ((u >= losses.min() - rounding) & (u <= losses.max() + rounding)).all()
    assert np.isfinite(error).all()


def test_equal_losses_come_back_to_the_last_digit(solver, data):
    points, _, queries = data
    assert (LossLandscape(solver).fit(points, np.full(60, 0.1)).predict(queries) == 0.1).all()


def test_it_equals_the_losses_at_the_points(solver, data):
    points, losses, _ = data
    u, error = LossLandscape(solver).fit(points, losses).predict(points, return_error=True)
    np.testing.assert_allclose(u, losses)
    np.testing.assert_allclose(error, 0, atol=1e-12)


def test_duplicates_share_their_mean_loss(solver):
    landscape = LossLandscape(solver).fit([[0.0, 0.0], [-0.0, 0.0], [1.0, 1.0]], [1.0, 3.0, 7.0])
    np.testing.assert_allclose(landscape.predict([[0, 0], [1, 1]]), [2, 7])


@pytest.mark.parametrize("losses", [[2.0], [1.0, 3.0]])
def test_one_point_gives_a_flat_landscape(solver, losses):
    landscape = LossLandscape(solver).fit([[5.0, 5.0]] * len(losses), losses)
    np.testing.assert_allclose(landscape.predict([[5, 5], [-100, 3]]), 2)


def test_a_far_query_is_answered_at_the_wall(solver):
    landscape = LossLandscape(solver, margin=0.5).fit([[0, 0], [2, 0], [0, 2]], [0, 1, 2])
    np.testing.assert_array_equal(
        landscape.predict([[1e300, 1], [-1e9, -1e9]]), landscape.predict([[3, 1], [-1, -1]])
    )


def test_an_answer_does_not_depend_on_its_batch(solver, data, monkeypatch):
    points, losses, queries = data
    landscape = LossLandscape(solver, walks=32).fit(points, losses)
    together = landscape.predict(queries)
    np.testing.assert_array_equal(together, [landscape.predict([query])[0] for query in queries])
    monkeypatch.setattr(walk, "_BLOCK", 200)
    np.testing.assert_array_equal(together, landscape.predict(queries[::-1])[::-1])


def test_units_offsets_and_row_order_do_not_matter(solver, data):
    points, losses, queries = data
    expected = LossLandscape(solver).fit(points, losses).predict(queries)
    moved = LossLandscape(solver).fit(points[::-1] * 1e6 + 1e9, losses[::-1]).predict(queries * 1e6 + 1e9)
    np.testing.assert_allclose(moved, expected, atol=0.03)


def test_the_answer_and_its_error_are_in_the_units_of_the_losses(solver, data):
    points, losses, queries = data
    small, large = (
        np.array(LossLandscape(solver, walks=32).fit(points, scaled).predict(queries, return_error=True))
        for scaled in (losses, 1000 * losses)
    )
    np.testing.assert_allclose(large, 1000 * small, atol=1e-9)


def test_no_queries_give_no_answers(solver, data):
    assert LossLandscape(solver).fit(*data[:2]).predict(np.empty((0, 2))).shape == (0,)


@pytest.mark.parametrize(("d", "expected"), [(1, "walk"), (2, "walk"), (3, "graph"), (50, "graph")])
def test_auto_walks_only_in_few_dimensions(d, expected):
    assert LossLandscape().fit(np.eye(2, d), [0, 1]).solver_ == expected


@pytest.mark.parametrize(
    ("options", "points", "losses", "message"),
    [
        ({}, [0, 1], [0, 1], r"points must have shape \(rows, columns\)"),
        ({}, np.empty((0, 2)), [], "at least one row"),
        ({}, [[0], [np.nan]], [0, 1], "points must be finite"),
        ({}, [["a"], ["b"]], [0, 1], "points must be an array of real numbers"),
        ({}, [[0], [1]], [0, np.inf], "losses must be finite"),
        ({}, [[0], [1]], [0], "each of the 2 rows"),
        ({"solver": "grid"}, [[0], [1]], [0, 1], "solver must be one of"),
        ({"epsilon": 0}, [[0], [1]], [0, 1], "epsilon must be above 0"),
        ({"margin": -1}, [[0], [1]], [0, 1], "margin"),
        ({"walks": 1}, [[0], [1]], [0, 1], "walks"),
        ({"neighbors": 0.5}, [[0], [1]], [0, 1], "neighbors"),
    ],
)
def test_bad_input_is_refused(options, points, losses, message):
    with pytest.raises(InputError, match=message):
        LossLandscape(**options).fit(points, losses)


def test_predict_needs_a_fit_and_the_same_columns():
    with pytest.raises(NotFittedError):
        LossLandscape().predict([[0]])
    with pytest.raises(InputError, match="must have 1 columns"):
        LossLandscape().fit([[0], [1]], [0, 1]).predict([[0, 1]])
