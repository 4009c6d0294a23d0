"""The loss landscape of any model, from its losses at a set of points."""

from typing import TYPE_CHECKING, Any, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from elliptic_loss.errors import InputError, check_choice, check_count, check_number
from elliptic_loss.landscape.checks import matrix, per_row
from elliptic_loss.landscape.graph import GraphSolver
from elliptic_loss.landscape.neighbors import Neighbors
from elliptic_loss.landscape.walk import WalkSolver

if TYPE_CHECKING:
    from elliptic_loss.landscape.torch_models import HiddenFeatures


class LossLandscape(BaseEstimator):
    """The function u that equals the given losses at the given points and is harmonic between them.

    ∇²u = 0 between the points and u = ℓ at them, so that min ℓ ≤ u ≤ max ℓ everywhere.

    Args:
        solver: `"walk"` follows Brownian motions to balls around the points. `"graph"` is the
            inverse-distance mean of the nearest points' losses. `"auto"` walks in one or two dimensions.
        epsilon: The balls' radius, in the points' units. By default, a quarter of the median distance from
            a point to the next. Walk only.
        margin: The gap between the points and the walls of the domain, as a fraction of the longest side of
            their bounding box. A query beyond the walls is moved to the nearest point on them.
        walks: Brownian motions per query. Walk only.
        neighbors: Points that a query is linked to. Graph only.
        random_state: The seed of the walks.

    Attributes:
        solver_: The solver in use.
        epsilon_: The radius in use, or None without a walk.

    Examples:
        >>> landscape = LossLandscape("graph").fit([[0.0], [1.0]], [2.0, 4.0])
        >>> landscape.predict([[0.0], [0.25], [0.5]])
        array([2. , 2.5, 3. ])
    """

    _features: "HiddenFeatures | None" = None

    def __init__(
        self,
        solver: str = "auto",
        *,
        epsilon: float | None = None,
        margin: float = 0.1,
        walks: int = 256,
        neighbors: int = 30,
        random_state: int = 0,
    ) -> None:
        self.solver = solver
        self.epsilon = epsilon
        self.margin = margin
        self.walks = walks
        self.neighbors = neighbors
        self.random_state = random_state

    @classmethod
    def from_model(cls, model: Any, held_out: Any, loss: Any, at: str | None = None) -> Self:
        """Make the landscape of a torch model, whose `predict` gives the loss to expect on new inputs.

        The points are the held-out rows in one of the model's layers. The model is called in `eval()`, a
        batch at a time, and is left as it was. If it is trained further, make the landscape again.

        Args:
            model: A module or function, as for `EllipticLoss`.
            held_out: Rows that it was not trained on, as a `DataLoader` or a pair (x, y).
            loss: A loss's name or function, or an `EllipticLoss`, whose bridge may name an `ignore_index`.
            at: The name of the layer whose output is used. By default it is the last hidden layer.

        Returns:
            A fitted landscape, whose `predict` takes the model's inputs, or a loader of them.

        Examples:
            >>> import torch
            >>> model, x = torch.nn.Linear(3, 2), torch.randn(50, 3)
            >>> landscape = LossLandscape.from_model(model, (x, torch.randint(2, (50,))), "cross_entropy")
            >>> landscape.predict(torch.randn(4, 3)).shape
            (4,)
        """
        from elliptic_loss.landscape.torch_models import HiddenFeatures  # Points alone need no torch.

        features = HiddenFeatures(model, at)
        landscape = cls("graph").fit(*features.with_losses(held_out, loss))
        landscape._features = features  # noqa: SLF001 - of this class
        return landscape

    def fit(self, points: ArrayLike, losses: ArrayLike) -> Self:
        """Set the boundary values. Equal points share their mean loss.

        Args:
            points: Coordinates of shape (N, d), with all columns on one scale.
            losses: The loss at each point, of shape (N,).

        Returns:
            This landscape, fitted.

        Examples:
            >>> landscape = LossLandscape().fit([[0.0], [2.0]], [1.0, 5.0])
            >>> landscape.solver_, landscape.epsilon_
            ('walk', 0.5)
        """
        self._check_settings()
        self._features = None
        z = matrix("points", points)
        if not len(z):
            raise InputError("points must have at least one row, found none.")
        losses = per_row("losses", losses, len(z))
        self.n_features_in_ = z.shape[1]
        self._bounds = losses.min(), losses.max()

        # The solvers work at unit scale, where squares neither overflow nor drown in an offset.
        self._centre = np.median(z, axis=0)
        self._side = float(np.ptp(z, axis=0).max()) or 1.0
        self._unit = float(np.abs(losses).max()) or 1.0
        z, copy_of, counts = np.unique(
            (z - self._centre) / self._side, axis=0, return_inverse=True, return_counts=True
        )
        losses = np.bincount(copy_of.ravel(), losses / self._unit) / counts
        # A constant column needs some width, or its two walls would be one.
        margin = np.where(np.ptp(z, axis=0) > 0, self.margin, self.margin or 1.0)
        self._box = z.min(0) - margin, z.max(0) + margin

        self.solver_ = self.solver if self.solver != "auto" else "walk" if z.shape[1] <= 2 else "graph"
        self.epsilon_: float | None = None
        self._solver: WalkSolver | GraphSolver
        if self.solver_ == "graph" or len(z) == 1:
            self._solver = GraphSolver(z, losses, counts, k=self.neighbors)
        else:
            self.epsilon_ = self.epsilon or self._side * _spacing(z) / 4
            radius = self.epsilon_ / self._side
            self._solver = WalkSolver(z, losses, *self._box, radius, self.walks, self.random_state)
        return self

    @overload
    def predict(self, points: ArrayLike, *, return_error: Literal[False] = False) -> np.ndarray: ...
    @overload
    def predict(self, points: ArrayLike, *, return_error: Literal[True]) -> tuple[np.ndarray, np.ndarray]: ...
    def predict(
        self, points: ArrayLike, *, return_error: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Evaluate the landscape.

        Args:
            points: Queries of shape (M, d). After `from_model`, the model's inputs or a loader of them.
            return_error: Whether to return the standard errors too.

        Returns:
            u, of shape (M,), or with `return_error` the pair of u and its standard error.

        Examples:
            >>> landscape = LossLandscape("graph").fit([[0.0], [1.0]], [2.0, 4.0])
            >>> u, error = landscape.predict([[0.0], [0.5]], return_error=True)
            >>> u, error.round(2)
            (array([2., 3.]), array([0.  , 0.71]))
        """
        check_is_fitted(self)
        queries = [points] if self._features is None else self._features.batches(points)
        u, error = np.concatenate([np.empty((2, 0)), *map(self._solve, queries)], axis=1)
        return (u, error) if return_error else u

    def _solve(self, points: ArrayLike) -> np.ndarray:
        z = matrix("points", points, self.n_features_in_)
        with np.errstate(over="ignore"):
            z = np.clip((z - self._centre) / self._side, *self._box)
        u, error = self._solver.solve(z)
        # Rounding can put a mean one digit outside the range of its terms.
        return np.stack([np.clip(u * self._unit, *self._bounds), error * self._unit])

    def _check_settings(self) -> None:
        check_choice("solver", self.solver, ("auto", "walk", "graph"))
        check_number("margin", self.margin)
        check_count("walks", self.walks, least=2)
        check_count("neighbors", self.neighbors)
        check_count("random_state", self.random_state, least=0)
        if self.epsilon is not None and check_number("epsilon", self.epsilon) == 0:
            raise InputError("epsilon must be above 0, since a Brownian motion never hits a point.")


def _spacing(z: np.ndarray) -> float:
    """Return the median distance from a point to the next, over at most 2,000 of them."""
    distance, _ = Neighbors(z).query(z[:: 1 + len(z) // 2_000], k=2)
    return float(np.median(distance[:, 1]))
