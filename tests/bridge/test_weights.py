"""The importance weights: exact laws on free Brownian paths, and their use in the criterion."""

import math
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional

from elliptic_loss import BrownianBridge, EllipticLoss
from elliptic_loss.bridge.draws import DrawOptions
from elliptic_loss.bridge.losses import NAMED_LOSSES
from elliptic_loss.bridge.objective import bridge_integral
from elliptic_loss.bridge.paths import bridge_points, draw_times
from elliptic_loss.bridge.weights import Tilt, girsanov_log_weights, normalised

PATHS, STEPS, START, DRIFT = 40_000, 16, 0.5, 0.5
# One coordinate plays x and the other y.
SIGMA, SLOPE = torch.tensor([0.7, 1.2]), torch.tensor([1.0, -0.8])
GRADIENTS = {"linear": lambda z: SLOPE.expand_as(z), "quadratic": lambda z: -z}


def drifted_law(loss):
    """Return the mean and variance at time 1 of dZ = ξσ²∇ℓ dt + σ dW, in Euler steps.

    For ℓ = −z²/2 that is an Ornstein-Uhlenbeck process.
    """
    if loss == "linear":
        return START + DRIFT * SIGMA**2 * SLOPE, SIGMA**2
    decay = 1 - DRIFT * SIGMA**2 / STEPS
    return START * decay**STEPS, SIGMA**2 / STEPS * (1 - decay ** (2 * STEPS)) / (1 - decay**2)


def gives_the_drifted_law(formula, loss):
    moves = torch.randn(1, STEPS, PATHS, 2) * SIGMA / STEPS**0.5
    z = START + functional.pad(moves, (0, 0, 0, 0, 1, 0)).cumsum(1)
    s = torch.linspace(0, 1, STEPS + 1)[None, :, None].expand(1, -1, PATHS)
    gradient = GRADIENTS[loss](z)
    w = formula([(z[..., k], gradient[..., k], float(SIGMA[k])) for k in range(2)], s, DRIFT)[0].exp()
    mean, variance = drifted_law(loss)
    offset = (z[0, -1] - mean).T
    # Each row has mean zero under the right weights.
    errors = torch.cat([w - 1, w[-1] * offset, w[-1] * (offset**2 - variance[:, None])])
    return bool((errors.mean(1).abs() < 4.5 * errors.std(1) / PATHS**0.5).all())


@pytest.mark.parametrize("loss", GRADIENTS)
def test_on_free_paths_the_weights_have_mean_one_and_give_the_drifted_law(loss):
    assert gives_the_drifted_law(girsanov_log_weights, loss)


WRONG = {
    "no quadratic term": lambda z, gradient, sigma: (z, gradient, 0.0),
    "no sigma": lambda z, gradient, sigma: (z, gradient, 1.0),
    "downhill": lambda z, gradient, sigma: (z, -gradient, sigma),
    "drift not scaled by the variance": lambda z, gradient, sigma: (z, gradient / sigma**2, sigma),
    "right-point sum": lambda z, gradient, sigma: (z, gradient.roll(-1, 1), sigma),
}


@pytest.mark.parametrize(
    ("name", "loss"),
    # A linear loss has the same gradient at both ends of a step.
    [(name, loss) for name in WRONG for loss in GRADIENTS if (name, loss) != ("right-point sum", "linear")],
)
def test_a_wrong_formula_fails_the_same_check(name, loss):
    def formula(paths, s, drift):
        return girsanov_log_weights([WRONG[name](*path) for path in paths], s, drift)

    assert not gives_the_drifted_law(formula, loss)


def recorded(criterion, model, x, y):
    """Return the criterion's value, and the points and targets that the same seed draws."""
    torch.manual_seed(1)
    loss = criterion(model, x, y)
    torch.manual_seed(1)
    bridge = criterion.bridge
    kind, y = bridge.read_batch(x, y, criterion.loss.target)
    drawn = bridge.draw(x, y, None, DrawOptions(kind, from_start=criterion.weighting == "girsanov"))
    paths = drawn.s.shape[1:]
    return (
        loss,
        drawn.s[0],
        drawn.x.unflatten(0, paths),
        drawn.targets(partial(bridge.dense, classes=3)).unflatten(0, paths),
    )


def assert_weighted_mean(loss, losses, log_w, parameter):
    expected = (log_w.detach().flatten().softmax(0) * losses.flatten()).sum()
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(torch.autograd.grad(loss, parameter), torch.autograd.grad(expected, parameter))


def test_the_criterion_applies_detached_girsanov_weights_along_x_and_y():
    w = torch.tensor([1.0, -0.5], requires_grad=True)
    criterion = EllipticLoss("mse", BrownianBridge(0.7, sigma_y=0.4, steps=3), 0.3, weighting="girsanov")
    loss, s, x, y = recorded(criterion, lambda x: x @ w, torch.randn(6, 2), torch.randn(6))
    r = x @ w - y
    push = 0.3 * 2 * r[:-1]
    log_w = push * r.diff(dim=0) - push**2 * (0.7**2 * w @ w + 0.4**2) * s.diff(dim=0) / 2
    assert_weighted_mean(loss, r[1:] ** 2, log_w.cumsum(0), w)


def test_classes_that_get_no_label_noise_stay_out_of_the_girsanov_weights():
    # Further classes with no probability change neither the paths nor the loss along them.
    model, x, y = nn.Linear(2, 2), torch.randn(8, 2), torch.arange(8) % 2
    bridge = BrownianBridge(0.5, 3, sigma_y=0.5, steps=3)
    criterion = EllipticLoss("cross_entropy", bridge, 1.0, weighting="girsanov")
    near, far, masked = (
        recorded(criterion, lambda x, logit=logit: functional.pad(model(x), (0, 1), value=logit), x, y)[0]
        for logit in (-30.0, -60.0, -math.inf)
    )
    torch.testing.assert_close(far, near)
    torch.testing.assert_close(masked, near)


@pytest.mark.parametrize("drift", [1.5, -0.7])
@pytest.mark.parametrize("name", ["cross_entropy", "bce", "mse"])
def test_the_criterion_applies_detached_kl_weights(name, drift):
    model = nn.Linear(2, 3)
    criterion = EllipticLoss(name, BrownianBridge(0.5, steps=2), drift=drift, weighting="kl")
    loss, _, x, y = recorded(criterion, model, torch.randn(6, 2), torch.eye(3).repeat(2, 1))
    output, y = model(x.flatten(0, 1)), y.flatten(0, 1)
    if name == "cross_entropy":
        excess = functional.kl_div(output.log_softmax(1), y, reduction="none").sum(1)
    elif name == "bce":
        log_p = functional.logsigmoid(torch.stack([output, -output]))
        excess = functional.kl_div(log_p, torch.stack([y, 1 - y]), reduction="none").sum(0).mean(1)
    else:
        excess = (output - y).square().mean(1)
    assert_weighted_mean(loss, NAMED_LOSSES[name].per_row(output, y), drift * excess, model.weight)


def test_a_perfect_prediction_has_no_excess_even_where_part_of_the_label_is_ignored():
    p, loss = torch.rand(4, 3).softmax(1), NAMED_LOSSES["cross_entropy"]
    y = p * torch.tensor([[1.0], [0.5], [0.1], [0.0]])
    torch.testing.assert_close(loss.floor(y), loss.per_row(p.log(), y))


def test_an_ignored_row_never_takes_the_weight_of_the_others():
    # At this drift every labelled path's log weight is far below the ignored paths' zero.
    bridge = BrownianBridge(1.0, pairing="target", steps=2)
    criterion = EllipticLoss("cross_entropy", bridge, 1e3, weighting="girsanov")
    assert criterion(lambda x: x, torch.zeros(4, 3), torch.tensor([0, 0, -100, -100])) > 0.1


def test_normalised_weights_sum_to_one_whatever_their_logs():
    inf, nan = math.inf, math.nan
    logs = torch.tensor([[1e38, 0, -1e38], [inf, inf, 0], [-inf, -inf, -inf], [nan, 0, 0], [1e3, 1e3, 0]])
    expected = torch.tensor([[1, 0, 0], [0.5, 0.5, 0], [1 / 3] * 3, [0, 0.5, 0.5], [0.5, 0.5, 0]])
    torch.testing.assert_close(normalised(logs[:, None])[:, 0], expected)


@pytest.mark.parametrize("weighting", ["kl", "girsanov"])
def test_weights_never_overflow(weighting):
    model, x, y = nn.Linear(2, 1), torch.randn(8, 2) * 1e3, torch.randn(8) * 1e6
    for drift in (1.0, 1e30):
        with torch.autocast("cpu", dtype=torch.float16):
            loss = EllipticLoss("mse", BrownianBridge(2.0, steps=3), drift, weighting=weighting)(model, x, y)
        assert 0 < loss < math.inf


@pytest.mark.parametrize("weighting", ["kl", "girsanov"])
def test_no_drift_is_plain_elliptic(weighting):
    model, x, y, bridge = (
        nn.Linear(2, 3),
        torch.randn(6, 2),
        torch.arange(6) % 3,
        BrownianBridge(0.5, 3, steps=2),
    )
    state = torch.get_rng_state()
    loss = EllipticLoss("cross_entropy", bridge, 0.0, weighting=weighting)(model, x, y)
    torch.set_rng_state(state)
    x_s, y_s = bridge(x, y)
    torch.testing.assert_close(loss, functional.cross_entropy(model(x_s), y_s))


@pytest.mark.parametrize("weighting", ["kl", "girsanov"])
def test_each_member_has_its_own_drift_and_sigma(weighting):
    drift, sigma, partner = (
        torch.tensor([0.0, 0.5, 2.0]),
        torch.tensor([1.0, 0.3, 0.8]),
        torch.randint(5, (3, 5)),
    )
    s = draw_times(partner, 2, from_start=weighting == "girsanov")
    x = bridge_points(torch.randn(3, 5, 2), partner, s, sigma)

    def integral(x, s, tilt):
        def forward(x):
            return x.flatten(0, 2), torch.zeros(s.numel(), 2)

        return bridge_integral(NAMED_LOSSES["mse"], forward, x, s, tilt)

    together = integral(x, s, Tilt(drift, weighting, sigma))
    alone = [integral(x[[m]], s[[m]], Tilt(float(drift[m]), weighting, float(sigma[m]))) for m in range(3)]
    torch.testing.assert_close(together, torch.cat(alone))
    torch.testing.assert_close(together[0], x[0, -2:].square().mean())


def test_without_autograd_girsanov_gives_the_unweighted_loss():
    model, x, y, bridge = nn.Linear(2, 1), torch.randn(6, 2), torch.randn(6), BrownianBridge(0.5)
    with torch.no_grad():
        tilted = recorded(EllipticLoss("mse", bridge, 1.0, weighting="girsanov"), model, x, y)[0]
        assert tilted == recorded(EllipticLoss("mse", bridge), model, x, y)[0]
