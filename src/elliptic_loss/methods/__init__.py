"""Elliptic training and every baseline, behind one interface.

A `base.Method` holds no state, and answers the trainer's four questions about a `base.Problem`:

1. `objection`: does the method apply?
2. `candidates`: which hyperparameters are worth trying?
3. `start`: what must be prepared, such as how often each row is drawn?
4. `loss`: what is the loss on this batch?

M models, the members, train at once. Each has its own hyperparameters in the `state`, and gets its own loss.
To add a method, subclass `Method` and list it in `catalogue.METHODS`.

Examples:
    >>> import torch
    >>> from elliptic_loss.methods.base import Batch, Problem
    >>> from elliptic_loss.methods.catalogue import METHODS
    >>> problem = Problem(y=torch.tensor([[1.0], [3.0]]))
    >>> x, rows = torch.zeros(2, 1), torch.tensor([[0, 1], [0, 1]])
    >>> batch = Batch(problem, rows, x[rows], problem.targets(rows), x.__getitem__, problem.targets)
    >>> state = {"alpha": torch.tensor([1.0, 0.5])}  # The mean loss, and that of the worse half.
    >>> METHODS["cvar-dro"]().loss(torch.nn.Identity(), batch, state)
    tensor([5., 9.])
"""
