import numpy as np
import pytest
import torch
from scipy.optimize import linprog, minimize_scalar

from elliptic_loss.methods.base import Batch, Problem
from elliptic_loss.methods.catalogue import METHODS
from elliptic_loss.methods.dro import chi_square, cvar


def losses_of(seed, size=40):
    return torch.tensor(np.random.default_rng(seed).exponential(size=size))


def solved_cvar(losses, alpha):
    """The largest Σ q·ℓ over distributions q that give no row more than 1 / (αB)."""
    cap = 1 / max(1, int(alpha * len(losses) + 1e-9))
    return -linprog(-losses, A_eq=np.ones((1, len(losses))), b_eq=[1], bounds=(0, cap)).fun


def solved_chi_square(losses, alpha, c=None):
    c = c or np.sqrt(1 + (1 / alpha - 1) ** 2)
    return minimize_scalar(
        lambda eta: c * np.sqrt(np.mean(np.maximum(losses - eta, 0) ** 2)) + eta,
        bounds=(-100, losses.max()),
        options={"xatol": 1e-10},
    ).fun


@pytest.mark.parametrize("alpha", [0.01, 0.1, 0.3, 0.5, 0.9])
@pytest.mark.parametrize(("risk", "solved"), [(cvar, solved_cvar), (chi_square, solved_chi_square)])
@pytest.mark.parametrize("outliers", [0.0, 0.1])
def test_agrees_with_a_generic_solver(risk, solved, alpha, outliers):
    for seed in range(3):
        losses = losses_of(seed)
        kept = np.sort(losses.numpy())[: len(losses) - round(outliers * len(losses))]
        assert risk(losses, alpha, outliers).item() == pytest.approx(solved(kept, alpha), rel=1e-5)


def test_the_solver_tells_a_wrong_radius_apart():
    losses = losses_of(0)
    assert chi_square(losses, 0.3).item() != pytest.approx(
        solved_chi_square(losses.numpy(), 0.3, c=1 / 0.3), rel=1e-2
    )


@pytest.mark.parametrize("risk", [cvar, chi_square])
def test_gradient_matches_finite_differences(risk):
    assert torch.autograd.gradcheck(lambda losses: risk(losses, 0.4), losses_of(1, 12).requires_grad_())


def test_a_radius_beyond_the_batch_still_trains_on_the_largest_loss():
    losses = torch.tensor([1.0, 4.0, 2.0], requires_grad=True)
    chi_square(losses, 0.05).backward()
    assert losses.grad.tolist() == [0, 1, 0]


@pytest.mark.parametrize("risk", [cvar, chi_square])
@pytest.mark.parametrize("size", [1, 7])
def test_equal_losses_give_that_loss(risk, size):
    assert risk(torch.full((size,), 2.5), 0.3, 0.2).item() == pytest.approx(2.5)


@pytest.mark.parametrize("risk", [cvar, chi_square])
def test_each_member_has_its_own_settings(risk):
    losses, alpha, outliers = torch.stack([losses_of(0), losses_of(1)]), [0.2, 0.7], [0.0, 0.25]
    together = risk(losses, torch.tensor(alpha), torch.tensor(outliers))
    torch.testing.assert_close(together, torch.stack(list(map(risk, losses, alpha, outliers))))


def test_a_share_of_the_batch_is_not_rounded_down_by_floating_point():
    losses = torch.arange(100.0)
    for count in range(1, 100):
        assert cvar(losses, count / 100).item() == pytest.approx(losses[-count:].mean().item())


@pytest.mark.parametrize(
    ("name", "solved", "kept"),
    [
        ("cvar-dro", solved_cvar, 200),
        ("chi2-dro", solved_chi_square, 200),
        ("cvar-doro", solved_cvar, 198),
        ("chi2-doro", solved_chi_square, 198),
    ],
)
def test_each_method_trains_on_its_own_risk(name, solved, kept):
    losses, method = losses_of(0, 200), METHODS[name]()
    problem, rows = Problem(losses.sqrt()[:, None]), torch.arange(200)[None]
    settings = method.candidates(problem)[1]
    state = {key: torch.tensor([value]) for key, value in settings.items()}
    batch = Batch(problem, rows, torch.zeros(1, 200, 1), problem.targets(rows), None, None)
    expected = solved(np.sort(losses.numpy())[:kept], settings["alpha"])
    assert method.loss(lambda x: x, batch, state).item() == pytest.approx(expected, rel=1e-5)
