"""One set of properties, over every method and both tasks."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from elliptic_loss import EllipticClassifier, EllipticRegressor
from elliptic_loss.errors import InputError
from elliptic_loss.methods.base import Problem
from elliptic_loss.methods.catalogue import METHODS
from elliptic_loss.networks.mlp import MLPConfig
from elliptic_loss.training.inputs import TableInputs
from elliptic_loss.training.job import Job
from elliptic_loss.training.judge import Judge
from elliptic_loss.training.recipe import Recipe
from elliptic_loss.training.search import search

ROWS = 120
MISFITS = {("c-mixup", True), ("jtt", False), ("umix", False)}
CASES = [(name, classes) for name in METHODS for classes in (True, False) if (name, classes) not in MISFITS]


def job_of(name, classes, worst=False):
    generator = torch.Generator().manual_seed(0)
    x, groups = torch.randn(ROWS, 3, generator=generator), torch.arange(ROWS) // 2 % 2
    y = (x[:, 0] + torch.randn(ROWS, generator=generator) > 0).long() if classes else x[:, :1] * 0.9
    problem = Problem(y, 2 * classes, groups, worst)
    return Job(
        TableInputs(x),
        problem,
        problem,
        torch.arange(ROWS) % 3,
        METHODS[name](),
        METHODS[name]().candidates(problem),
        MLPConfig.for_table(x.numpy(), 3, problem.outputs).build,
        Recipe(steps=6, batch_size=32, learning_rate=1e-2, checks=1),
        seed=0,
    )


def weights_of(job):
    return search(job, Judge(job)).best.weight_0.detach()


@pytest.mark.parametrize("worst", [False, True])
@pytest.mark.parametrize(("name", "classes"), CASES)
def test_a_held_out_row_never_reaches_its_members(name, classes, worst):
    job = job_of(name, classes, worst)
    held = job.fold == 0
    x, y = job.inputs.x.clone(), job.problem.y.clone()
    x[held], y[held] = 3 - x[held], 1 - y[held]
    problem = replace(job.problem, y=y)
    before, after = (
        weights_of(job),
        weights_of(replace(job, inputs=TableInputs(x), problem=problem, scoring=problem)),
    )
    assert torch.equal(before[0::3], after[0::3])
    assert not torch.equal(before[1::3], after[1::3])


@pytest.mark.parametrize(("name", "classes"), CASES)
def test_a_folds_own_targets_and_draws_reach_its_members_and_no_others(name, classes):
    job = job_of(name, classes)
    targets, draws = job.problem.targets(torch.arange(ROWS)).repeat(3, 1, 1), torch.ones(3, ROWS)
    before = weights_of(job)
    assert torch.equal(before, weights_of(replace(job, fold_targets=targets, fold_draws=draws)))
    targets[1], draws[1, :60] = 1 - targets[1], 3
    for change in ({"fold_targets": targets}, {"fold_draws": draws}):
        after = weights_of(replace(job, **change))
        assert [torch.equal(before[fold::3], after[fold::3]) for fold in range(3)] == [True, False, True]


@pytest.mark.parametrize(("name", "classes"), CASES)
def test_learns_and_repeats_and_leaves_the_global_generators_alone(name, classes):
    x = np.random.default_rng(0).normal(size=(240, 3))
    y, groups = (x[:, 0] > 0 if classes else x[:, 0]), np.arange(240) % 2
    model = (EllipticClassifier if classes else EllipticRegressor)(
        method=name, epochs=15, folds=2, random_state=1
    )
    torch_state, numpy_state = torch.get_rng_state(), np.random.get_state()[1].copy()  # noqa: NPY002
    first = model.fit(x[:160], y[:160], groups=groups[:160]).expected_loss(x)
    assert model.score(x[160:], y[160:]) > 0.8
    assert np.array_equal(first, model.fit(x[:160], y[:160], groups=groups[:160]).expected_loss(x))
    assert torch.equal(torch_state, torch.get_rng_state())
    assert np.array_equal(numpy_state, np.random.get_state()[1])  # noqa: NPY002


@pytest.mark.parametrize("images", [False, True])
def test_every_method_with_settings_gets_the_same_budget(images):
    problem = Problem(torch.tensor([0, 1]), 2, images=images)
    budgets = {name: len(method().candidates(problem)) for name, method in METHODS.items()}
    single = ("erm", "balanced") if images else ("erm", "balanced", "elliptic")  # It tunes itself on a table.
    assert budgets == {name: 1 if name in single else 3 if images else 5 for name in METHODS}


@pytest.mark.parametrize(("name", "classes"), [*sorted(MISFITS), ("group-dro", True), ("balanced", False)])
def test_a_method_that_does_not_apply_says_so(name, classes):
    model = (EllipticClassifier if classes else EllipticRegressor)(method=name)
    with pytest.raises(InputError, match=f"{name} does not apply here: it (is for|needs)"):
        model.fit(np.arange(40.0)[:, None], np.arange(40) % 2)
