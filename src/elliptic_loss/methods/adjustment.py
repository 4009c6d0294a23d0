"""Logit adjustment by group (Menon et al. 2021; Liu et al. 2023): balance without drawing a rare cell often.

Each row's logits are given log P(class | its group) for free. What the group says about the label is then
of no use to the network, which learns the rest from all rows alike.
"""

import torch
from torch import Tensor

from elliptic_loss.methods.base import Problem

# Every group is filled up with so many average rows, so that an empty cell does not rule its class out.
_PRIOR_ROWS = 2.0


def _attributes(problem: Problem) -> Tensor:
    attributes = problem.groups if problem.attributes is None else problem.attributes
    assert attributes is not None
    return attributes


def class_log_priors(problem: Problem, draw: Tensor) -> Tensor:
    """Return log P(class | group), of shape (M, groups, classes), in each member's `draw` (M, N).

    >>> problem = Problem(torch.tensor([0] * 50 + [1] * 50), 2, torch.tensor([0] * 75 + [1] * 25))
    >>> class_log_priors(problem, torch.ones(1, 100)).exp().round(decimals=1)
    tensor([[[0.7000, 0.3000],
             [0.0000, 1.0000]]])
    """
    attributes = attributes_of(problem, torch.arange(draw.shape[1]).expand_as(draw))
    counts = draw.new_zeros(len(draw), (int(_attributes(problem).max()) + 1) * problem.classes)
    rows = draw * (draw > 0).sum(1, keepdim=True) / draw.sum(1, keepdim=True)
    counts = counts.scatter_add_(1, attributes * problem.classes + problem.y, rows)
    counts = counts.unflatten(1, (-1, problem.classes))
    prior = (counts.sum(1, keepdim=True) / counts.sum((1, 2), keepdim=True)).clamp_min(1e-9)
    return ((counts + _PRIOR_ROWS * prior) / (counts.sum(2, keepdim=True) + _PRIOR_ROWS)).log()


def attributes_of(problem: Problem, rows: Tensor) -> Tensor:
    """Return the group, or the inferred attribute, of each member's rows (M, B)."""
    return problem.of_members(_attributes(problem), rows)


def offsets_of(problem: Problem, rows: Tensor, log_priors: Tensor) -> Tensor:
    """Return what to add to the logits (M, B, classes) of each member's rows (M, B)."""
    return log_priors.gather(1, attributes_of(problem, rows)[..., None].expand(-1, -1, problem.classes))
