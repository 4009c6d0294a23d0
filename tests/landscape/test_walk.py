"""The walk solver against solutions known by other means."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

from elliptic_loss import LossLandscape
from elliptic_loss.landscape import walk


def circle(radius, n):
    angle = np.arange(n) * 2 * np.pi / n
    return radius * np.column_stack([np.cos(angle), np.sin(angle)])


def annulus_error(solver):
    """The largest error against u = ln r / ln 3 between circles of radius 1 and 3, made of touching balls."""
    points, losses = np.vstack([circle(1, 400), circle(3, 1200)]), np.repeat([0.0, 1.0], [400, 1200])
    radius = np.linspace(1.2, 2.8, 5)
    landscape = LossLandscape(solver, epsilon=0.01, walks=10_000).fit(points, losses)
    return np.abs(landscape.predict(radius[:, None] * circle(1, 5)) - np.log(radius) / np.log(3)).max()


def test_annulus():
    assert annulus_error("walk") < 0.02


def test_a_mean_of_neighbours_is_not_the_annulus_solution():
    assert annulus_error("graph") > 0.1


def test_disc_with_cosine_on_its_edge():
    edge, queries = circle(1, 600), np.array([[0, 0], [0.5, 0], [-0.3, 0.6], [0.1, -0.9]])
    u, error = LossLandscape("walk", walks=5_000).fit(edge, edge[:, 0]).predict(queries, return_error=True)
    assert (np.abs(u - queries[:, 0]) < 4 * error).all()  # u = r·cos θ
    assert error[0] == pytest.approx(np.sqrt(0.5 / 5_000), rel=0.05)


def test_a_line_is_linear_between_the_balls_and_flat_beyond():
    landscape = LossLandscape(epsilon=0.1, walks=20_000).fit([[0.0], [1.0]], [0.0, 1.0])
    u = landscape.predict([[-5.0], [0.05], [0.3], [0.7], [5.0]])
    np.testing.assert_allclose(u, [0, 0, 0.25, 0.75, 1], atol=0.015)


def test_the_standard_error_is_the_spread_over_seeds():
    points, losses = circle(1, 3), [0.0, 1.0, 3.0]
    runs = [
        LossLandscape(walks=50, random_state=seed).fit(points, losses).predict([[0, 0]], return_error=True)
        for seed in range(100)
    ]
    u, error = np.array(runs)[..., 0].T
    assert u.std() == pytest.approx(error.mean(), rel=0.2)


BALLS, VALUES = np.array([[0.0, 0.0], [1.0, 0.2], [0.3, 1.0]]), np.array([0.0, 1.0, 0.3])
EPSILON, MARGIN = 0.08, 0.2


@pytest.fixture(scope="module")
def finite_differences():
    """Some nodes of a grid, and the five-point solution there, with no flux through the walls."""
    n = 210
    centres = -MARGIN + (np.arange(n) + 0.5) * (1 + 2 * MARGIN) / n
    nodes = np.stack(np.meshgrid(centres, centres, indexing="ij"), -1).reshape(-1, 2)
    step = sparse.diags([-1.0, 1.0], [0, 1], shape=(n - 1, n))
    laplacian = sparse.kronsum(step.T @ step, step.T @ step).tocsr()
    distance = np.linalg.norm(nodes[:, None] - BALLS, axis=-1)
    free, u = distance.min(1) > EPSILON, VALUES[distance.argmin(1)]
    u[free] = spsolve(laplacian[free][:, free], -laplacian[free][:, ~free] @ u[~free])
    picked = np.ravel_multi_index(([0, 0, n - 1, n - 1, 105, 105], [0, n - 1, 0, n - 1, 0, 105]), (n, n))
    return nodes[picked], u[picked]


def error_between_walls(nodes, u):
    landscape = LossLandscape("walk", epsilon=EPSILON, margin=MARGIN, walks=5_000).fit(BALLS, VALUES)
    return np.abs(landscape.predict(nodes) - u).max()


def test_isolated_balls_between_reflecting_walls(finite_differences):
    assert error_between_walls(*finite_differences) < 0.02


@pytest.mark.parametrize(
    "wall", [np.clip, lambda z, low, high: low + (z - low) % (high - low)], ids=["sticky", "periodic"]
)
def test_other_walls_fail_the_same_check(finite_differences, monkeypatch, wall):
    monkeypatch.setattr(walk, "reflect", wall)
    assert error_between_walls(*finite_differences) > 0.02


def test_walks_that_reach_no_ball_say_so_and_stay_in_range(monkeypatch):
    monkeypatch.setattr(walk, "MAX_STEPS", 50)
    rng = np.random.default_rng(0)
    landscape = LossLandscape("walk", walks=8).fit(rng.normal(size=(20, 30)), rng.uniform(1, 2, 20))
    with pytest.warns(RuntimeWarning, match='reached no ball.*solver="graph"'):
        u = landscape.predict(rng.normal(size=(3, 30)))
    assert ((u >= 1) & (u <= 2)).all()
