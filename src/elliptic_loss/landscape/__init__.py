"""The loss between the training points, as a harmonic function u (Hasan et al. 2025).

By the Feynman-Kac formula, u(z) is the mean loss at the point where a random walk from z ends.
`landscape.LossLandscape` checks and rescales its input, and hands it to one of two solvers:

- `walk.WalkSolver` simulates Brownian motions, which find the points only in a few dimensions.
- `graph.GraphSolver` takes one step on the nearest-neighbour graph of `neighbors`, in any dimension.

Each has `solve(queries)`, which returns u and its standard error. `torch_models` gives the points and
losses of a torch model, and `principle` measures whether that model's own loss obeys the maximum principle.

Examples:
    >>> from elliptic_loss import LossLandscape
    >>> for solver in "walk", "graph":  # On a line, a harmonic function is straight.
    ...     landscape = LossLandscape(solver, epsilon=1e-3, walks=4_000).fit([[0.0], [1.0]], [0.0, 1.0])
    ...     print(landscape.predict([[0.3]]).round(1))
    [0.3]
    [0.3]
"""
