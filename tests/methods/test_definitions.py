"""Each baseline against its definition."""

import pytest
import torch

from elliptic_loss.errors import TrainingWarning
from elliptic_loss.methods.base import Batch, Problem
from elliptic_loss.methods.catalogue import METHODS
from elliptic_loss.methods.erm import balanced_draw
from elliptic_loss.methods.mixup import beta_times, similar_rows


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def batch_of(problem, x):
    rows = torch.arange(len(x))[None]
    return Batch(problem, rows, x[None], problem.targets(rows), lambda rows: x[rows], problem.targets)


def shares(problem):
    draw = balanced_draw(problem, torch.ones(1, len(problem.y)))[0]
    return torch.bincount(problem.cells, draw / draw.sum())


def test_balanced_draws_evenly_from_the_cells_that_have_rows():
    y, groups = torch.tensor([0] * 900 + [1] * 100), torch.tensor([0] * 950 + [1] * 50)
    torch.testing.assert_close(shares(Problem(y, 2, groups)), torch.full((3,), 1 / 3))


def test_tiny_cells_do_not_fill_the_batches():
    groups = torch.cat([torch.zeros(1000), torch.arange(1, 51).repeat(2)]).long()
    assert shares(Problem(torch.arange(1100) % 2, 2, groups))[2:].sum() == pytest.approx(1 / 3, rel=1e-4)
    assert shares(Problem((torch.arange(1000) == 0).long(), 2))[1] < 0.05


@pytest.mark.parametrize("alpha", [0.2, 1.0, 8.0])
def test_mixup_times_have_the_variance_of_their_beta(alpha):
    s = beta_times(torch.tensor([alpha, 0.0]), torch.empty(2, 50_000))
    assert s[0].var().item() == pytest.approx(1 / (8 * alpha + 4), rel=0.03)
    assert not s[1].any()


def test_noisy_mixup_has_the_bridges_mean_variance_at_every_time():
    x, partner = torch.zeros(1, 2, 40_000), torch.tensor([[1, 0]])
    s, state = torch.tensor([[[0.02, 0.5]]]), {"sigma": torch.tensor([3.0])}
    noisy, bridge = (
        METHODS[name]().points(x, partner, s, state).var(-1).flatten() for name in ("noisy-mixup", "elliptic")
    )
    torch.testing.assert_close(noisy, torch.full((2,), 9 / 6), rtol=0.03, atol=0)
    torch.testing.assert_close(bridge, 9 * (s * (1 - s)).flatten(), rtol=0.03, atol=0)


def test_c_mixup_partners_follow_the_kernel_over_the_members_own_rows():
    y, draw = torch.linspace(0, 3, 16)[:, None], (torch.arange(16) % 2 == 0).double()
    partners = similar_rows(y, torch.full((1, 20_000), 4), draw.cumsum(0)[None], torch.tensor([0.5]))
    found = partners.flatten().bincount(minlength=16) / 20_000

    def law(bandwidth):
        mass = draw * torch.exp(-((y[:, 0] - y[4, 0]) ** 2) / (2 * bandwidth**2))
        return mass / mass.sum()

    assert (found - law(0.5)).abs().max() < 0.01
    assert (found - law(0.5 / 2**0.5)).abs().max() > 0.05


def test_group_dro_moves_weight_to_the_worse_group():
    problem = Problem(torch.tensor([[1.0], [1.0], [2.0], [2.0]]), groups=torch.tensor([0, 0, 1, 1]))
    state = {"eta": torch.tensor([0.5]), "log_q": torch.zeros(1, 2)}
    for step in (1, 2):
        loss = METHODS["group-dro"]().loss(lambda x: x, batch_of(problem, torch.zeros(4, 1)), state)
        q = (0.5 * step * torch.tensor([1.0, 4.0])).softmax(0)
        assert loss.item() == pytest.approx((q[0] + 4 * q[1]).item())


def test_jtt_copies_the_errors_of_its_stage_and_says_when_there_are_none():
    state = {
        "draw": torch.tensor([[1.0, 1.0, 0.0]]),
        "stage": torch.tensor([1.0]),
        "copies": torch.tensor([5.0]),
    }
    wrong = torch.tensor([[[True, False, False], [False, True, True]]])
    assert METHODS["jtt"]().start(None, state, lambda: wrong)["draw"].tolist() == [[1, 6, 0]]
    with pytest.warns(TrainingWarning, match="left no errors"):
        METHODS["jtt"]().start(None, state, lambda: torch.zeros_like(wrong))


def test_umix_weights_both_ends_by_their_error_rates():
    problem, method = Problem(torch.tensor([0, 1]), 2), METHODS["umix"]()
    state = {
        "draw": torch.ones(1, 2),
        "eta": torch.tensor([4.0]),
        "alpha": torch.tensor([1e6]),
        "prob": torch.tensor([1.0]),
    }
    state |= method.start(problem, state, lambda: torch.tensor([[[True, False], [False, False]]]))
    assert state["weight"].tolist() == [[1.5, 0.5]]
    # Both rows meet in the middle, where the network says (0.8, 0.2); apart, it would say otherwise.
    x = torch.tensor([[0.0, 5.0], [0.0, -5.0]]) + torch.tensor([0.8, 0.2]).log()
    expected = -(1.5 * torch.tensor(0.8).log() + 0.5 * torch.tensor(0.2).log()) / 2
    assert method.loss(lambda x: x, batch_of(problem, x), state).item() == pytest.approx(
        expected.item(), rel=0.01
    )


@pytest.mark.parametrize("worst", [False, True])
def test_for_the_worst_cell_elliptic_pairs_a_row_with_its_label_in_another_group(worst):
    rows = torch.arange(200)[None]
    problem = Problem(rows[0] % 2, 2, rows[0] // 100, worst)
    batch = Batch(problem, rows, rows[..., None].float(), problem.targets(rows), None, None)
    partner = METHODS["elliptic"]().partners(batch, {})
    assert bool(((partner % 2 == rows % 2) & (partner // 100 != rows // 100)).all()) == worst
