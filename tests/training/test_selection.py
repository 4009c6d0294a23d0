from dataclasses import replace

import numpy as np
import pytest
import torch
from msgspec import structs
from scipy.special import softmax

from elliptic_loss.errors import TrainingError
from elliptic_loss.methods.base import Problem
from elliptic_loss.methods.elliptic import Elliptic
from elliptic_loss.networks.mlp import MLPConfig
from elliptic_loss.training.inputs import TableInputs
from elliptic_loss.training.job import Job
from elliptic_loss.training.judge import Judge
from elliptic_loss.training.readout import Calibration, ValueReadout, worst_cell_offsets
from elliptic_loss.training.recipe import Recipe, table_recipe
from elliptic_loss.training.search import search
from elliptic_loss.training.stage import train_stage


def regression_job(**changes):
    x = torch.randn(90, 2, generator=torch.Generator().manual_seed(0))
    problem, recipe = Problem(x[:, :1].clone()), Recipe(40, 32, 1e-2, checks=4, drop_after=2, survivors=1)
    job = Job(
        TableInputs(x),
        problem,
        problem,
        torch.arange(90) % 3,
        Elliptic(),
        Elliptic(tunes=False).candidates(problem),
        MLPConfig.for_table(x.numpy(), 2, 1).build,
        recipe,
        0,
    )
    return replace(job, **changes)


def stage_of(job):
    return train_stage(job, lambda outputs, rows: ValueReadout(centre=(0.0,), spread=(1.0,)))


def test_a_folds_labels_take_no_part_in_the_choices_that_score_it():
    job = regression_job()
    held = job.fold == 0
    # To the judge alone, fold 0 now wants the most shrunken candidate, at its earliest check.
    misled = replace(job, scoring=Problem(job.problem.y.where(~held[:, None], -50 * job.problem.y)))

    def both(**changes):
        return [replace(j, recipe=structs.replace(j.recipe, **changes)) for j in (job, misled)]

    kept, kept_when_misled = (search(j, Judge(j)).eligible for j in both())
    assert torch.equal(kept[:, 0], kept_when_misled[:, 0])
    assert not torch.equal(kept[:, -1], kept_when_misled[:, -1])
    # Other survivors would draw other noise, so the rest is compared with none dropped.
    stopped, stopped_when_misled = (search(j, Judge(j)).best.weight_0 for j in both(drop_after=None))
    assert torch.equal(stopped[0::3], stopped_when_misled[0::3])
    assert not torch.equal(stopped[1::3], stopped_when_misled[1::3])
    honest, swayed = map(stage_of, both(drop_after=None, checks=1))
    assert [t.weight for t in honest.trials] != [t.weight for t in swayed.trials]
    np.testing.assert_allclose(honest.out_of_fold.values[held], swayed.out_of_fold.values[held], atol=1e-5)
    assert not np.allclose(honest.out_of_fold.values[~held], swayed.out_of_fold.values[~held], atol=1e-2)


def test_weak_candidates_are_dropped_but_never_no_bridge():
    trials = stage_of(regression_job()).trials
    assert trials[-1].dropped
    assert not trials[0].dropped
    assert sum(t.weight for t in trials) == pytest.approx(1)


def test_a_diverged_run_says_so():
    with pytest.raises(TrainingError, match="diverged"):
        stage_of(regression_job(recipe=Recipe(20, 32, 1e30, optimizer="sgd", checks=1)))


def test_the_judge_does_not_mind_underconfident_outputs():
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(3000, 3, generator=generator)
    problem = Problem(logits.softmax(1).multinomial(1, generator=generator)[:, 0], 3)
    judge = Judge(regression_job(problem=problem, scoring=problem, fold=torch.arange(3000) % 3))
    sharp, weak, noisy = (
        judge(z[judge.rows])[-1].item()
        for z in (logits, logits / 4, logits + torch.randn(3000, 3, generator=generator))
    )
    assert weak == pytest.approx(sharp, rel=0.01)
    assert noisy > 1.1 * weak


def test_shrunken_values_are_stretched_but_wide_ones_are_left():
    y = np.random.default_rng(0).normal(size=(5000, 2))
    outputs = y * [0.8, 1.2]
    values = ValueReadout((10.0, 0.0), (2.0, 1.0)).recalibrated(outputs, y, np.ones(5000))(outputs).values
    np.testing.assert_allclose(values, np.c_[10 + 2 * y[:, 0], 1.2 * y[:, 1]], atol=0.01)


def test_one_bad_row_in_a_tiny_cell_does_not_choose_the_model():
    problem = Problem(torch.zeros(600, 1), groups=(torch.arange(600) < 2).long(), worst=True)
    judge = Judge(
        regression_job(problem=problem, scoring=problem, fold=torch.arange(600) % 3, recipe=table_recipe(600))
    )
    good, poor = torch.full((600, 1), 0.5), torch.full((600, 1), 1.0)
    good[0] = 2.0
    assert judge(good[judge.rows])[-1] < judge(poor[judge.rows])[-1]


@pytest.mark.parametrize("floor", [0.0, 0.4])
def test_calibration_recovers_the_law_of_the_labels(floor):
    rng = np.random.default_rng(0)
    logits = 3 * rng.normal(size=(20_000, 3))
    truth = (1 - floor) * softmax(logits, axis=1) + floor / 3
    y = (rng.random((20_000, 1)) > truth.cumsum(1)).sum(1)
    calibration = Calibration.fit(logits / 4, y, np.ones(len(y)))
    assert calibration.inverse_temperature == pytest.approx(4, rel=0.1)
    assert np.abs(calibration(logits / 4) - truth).mean() < 0.01
    assert np.abs(softmax(logits / 4, axis=1) - truth).mean() > 0.03


def test_the_worst_class_rule_cuts_two_gaussians_midway():
    rng = np.random.default_rng(0)
    y = (rng.random(20_000) < 0.1).astype(int)
    x = rng.normal(size=len(y)) + 2 * y
    proba = softmax(np.c_[np.full_like(x, np.log(0.9)), 2 * x - 2 + np.log(0.1)], axis=1)
    chosen = (np.log(proba) + worst_cell_offsets(proba, y, y, np.ones(len(y)))).argmax(1)
    assert x[chosen == 1].min() == pytest.approx(1, abs=0.06)
    assert x[proba.argmax(1) == 1].min() > 2


@pytest.mark.parametrize(("in_the_cell", "beats_blur"), [(-0.1, True), (-3.0, False)])
def test_a_small_cell_outweighs_the_others_only_beyond_its_luck(in_the_cell, beats_blur):
    y, groups = torch.arange(4000) % 2, (torch.arange(4000) < 60).long()
    problem = Problem(y, 2, groups, worst=True)
    judge = Judge(
        regression_job(
            problem=problem, scoring=problem, fold=torch.arange(4000) % 3, recipe=table_recipe(4000)
        )
    )
    noise = torch.randn(4000, generator=torch.Generator().manual_seed(0))
    margins = torch.where(groups == 1, in_the_cell, noise + 0.35), noise + 0.15
    sharp, blurred = (judge((m[:, None] * torch.eye(2)[y])[judge.rows])[-1] for m in margins)
    assert (sharp < blurred) == beats_blur
