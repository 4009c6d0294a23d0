"""EllipticLoss: what it estimates, and how it behaves in a loop."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.nn import functional

from elliptic_loss import BrownianBridge, EllipticLoss
from elliptic_loss.bridge.losses import NAMED_LOSSES
from elliptic_loss.bridge.objective import bridge_integral
from elliptic_loss.bridge.partners import PAIRINGS, draw_partners
from elliptic_loss.bridge.paths import bridge_points, draw_times
from elliptic_loss.errors import InputError

X = torch.tensor([[0.0, 0.0], [1.0, 0.0], [0.0, 3.0], [2.0, 2.0]])
Y = torch.tensor([1.0, -2.0, 0.5, 3.0])


def exact_loss(w, x, y, sigma, sigma_y=0.0):
    """Integrate the squared error of x·w over the bridges, the times and the partners."""
    inverse = (1 / torch.cdist(x, x)).nan_to_num(posinf=0)
    r = x @ w - y
    along = (r[:, None] ** 2 + r[:, None] * r + r**2) / 3
    return ((inverse * along).sum(1) / inverse.sum(1)).mean() + (sigma**2 * w @ w + sigma_y**2) / 6


def with_gradient(loss, w):
    return torch.cat([loss.detach()[None], *torch.autograd.grad(loss, w)])


def agrees(draws, expected):
    return bool(((draws.mean(0) - expected).abs() < 4 * draws.std(0) / len(draws) ** 0.5).all())


@pytest.mark.parametrize("steps", [1, 5])
def test_one_step_and_many_estimate_the_closed_form_loss_and_gradient(steps):
    # Copies leave the law as it is, and make each draw precise.
    x, y, w = X.repeat(50, 1), Y.repeat(50), torch.tensor([1.0, -0.5], requires_grad=True)
    criterion = EllipticLoss("mse", BrownianBridge(1.5, sigma_y=1.0, steps=steps))
    draws = torch.stack([with_gradient(criterion(lambda x: x @ w, x, y), w) for _ in range(200)])
    assert agrees(draws, with_gradient(exact_loss(w, X, Y, 1.5, 1.0), w))
    assert not agrees(draws, with_gradient(exact_loss(w, X, Y, 1.2, 1.0), w))
    assert not agrees(draws, with_gradient(exact_loss(w, X, Y, 1.5, 0.0), w))


def test_each_member_estimates_the_loss_at_its_own_sigma():
    w, sigma = torch.tensor([1.0, -0.5]), torch.tensor([0.0, 3.0]).repeat(4000)
    x, y = X.expand(8000, 4, 2), Y.expand(8000, 4)
    partner = draw_partners("distance", x)
    s = draw_times(partner, 2)
    y_s = bridge_points(y, partner, s, 0.0).flatten()
    losses = bridge_integral(
        NAMED_LOSSES["mse"], lambda x: (x.flatten(0, 2) @ w, y_s), bridge_points(x, partner, s, sigma), s
    )
    assert agrees(losses.view(-1, 2), torch.stack([exact_loss(w, X, Y, 0.0), exact_loss(w, X, Y, 3.0)]))


@pytest.mark.parametrize("drift", [0.0, 1e-4])
def test_a_weight_acts_as_that_many_copies(drift):
    w, counts = torch.tensor([1.0, -0.5], requires_grad=True), torch.tensor([3, 0, 1, 5])
    x, y, weight = X.repeat(25, 1), Y.repeat(25), counts.repeat(25)
    criterion = EllipticLoss("mse", BrownianBridge(0.5), drift)
    losses = [criterion(lambda x: x @ w, x, y, sample_weight=weight) for _ in range(200)]
    draws = torch.stack([with_gradient(loss, w) for loss in losses])
    copies = X.repeat_interleave(counts, 0), Y.repeat_interleave(counts)
    assert agrees(draws, with_gradient(exact_loss(w, *copies, 0.5), w))
    assert not agrees(draws, with_gradient(exact_loss(w, X, Y, 0.5), w))


@pytest.mark.parametrize("training", [True, False])
def test_without_bridges_a_weight_is_exactly_that_many_copies(training):
    model, counts = nn.Linear(2, 1).train(training), torch.tensor([3, 0, 1, 5])
    criterion = EllipticLoss("mse", BrownianBridge(0.5, prob=0.0), drift=0.3)
    copies = criterion(model, X.repeat_interleave(counts, 0), Y.repeat_interleave(counts))
    torch.testing.assert_close(criterion(model, X, Y, sample_weight=counts), copies)


@pytest.mark.parametrize("drift", [0.0, 1.0])
def test_a_batch_of_no_weight_gives_no_loss(drift):
    criterion = EllipticLoss("mse", BrownianBridge(0.5), drift)
    assert criterion(nn.Linear(2, 1), X, Y, sample_weight=torch.zeros(4)) == 0


@pytest.mark.parametrize(("drift", "weighting"), [(0.0, "kl"), (1.0, "kl"), (1.0, "girsanov")])
@pytest.mark.parametrize("pairing", PAIRINGS)
@pytest.mark.parametrize("rows", [[0, 1, 2], [1], [1, 1, 1, 1]], ids=["odd", "one", "equal"])
def test_awkward_batches_give_a_finite_loss_and_gradient(rows, pairing, drift, weighting):
    model, y = nn.Linear(2, 4), torch.tensor(rows)
    criterion = EllipticLoss(
        "cross_entropy", BrownianBridge(0.5, pairing=pairing), drift, weighting=weighting
    )
    loss = criterion(model, X[rows], y, groups=y)
    loss.backward()
    assert 0 < loss < 20
    assert 0 < model.weight.grad.norm() < 20


@pytest.mark.parametrize(("drift", "weighting", "rows"), [(0, "kl", 12), (1, "kl", 12), (1, "girsanov", 16)])
def test_the_model_is_called_once_on_all_points_in_their_memory_format(drift, weighting, rows):
    model, seen = nn.Conv2d(3, 2, 1), []
    model.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    x = torch.randn(4, 3, 5, 5).to(memory_format=torch.channels_last)
    criterion = EllipticLoss("cross_entropy", BrownianBridge(0.5, steps=3), drift, weighting=weighting)
    criterion(model, x, torch.randint(2, (4, 5, 5)))
    assert [len(points) for points in seen] == [rows]
    assert seen[0].is_contiguous(memory_format=torch.channels_last)
    assert not x.requires_grad
    assert model.weight.grad is None


@pytest.mark.parametrize("part", ["model", "bridge", "criterion"])
def test_any_part_in_eval_gives_the_plain_loss(part):
    model, y = nn.Linear(2, 4), torch.arange(4)
    bridge = BrownianBridge(1.0, steps=3, label_smoothing=0.1)
    criterion = EllipticLoss("cross_entropy", bridge, drift=2.0)
    plain = functional.cross_entropy(model(X), y)
    assert not criterion(model, X, y).isclose(plain)
    {"model": model, "bridge": bridge, "criterion": criterion}[part].eval()
    torch.testing.assert_close(criterion(model, X, y), plain)


@pytest.mark.parametrize("weighting", ["kl", "girsanov"])
def test_an_embedding_before_the_bridge_is_trained(weighting):
    embedding = nn.Embedding(5, 2)
    criterion = EllipticLoss("mse", BrownianBridge(0.5), drift=0.01, weighting=weighting)
    criterion(nn.Linear(2, 1), embedding(torch.arange(4)), Y).backward()
    assert embedding.weight.grad.any(1).tolist() == [True] * 4 + [False]


def test_a_loss_module_moves_copies_and_pickles_with_the_criterion():
    loss = nn.CrossEntropyLoss(torch.tensor([1.0, 2.0, 3.0, 4.0]), reduction="none")
    criterion = EllipticLoss(loss, BrownianBridge(0.5, 4, prob=0.0))
    model, y = nn.Linear(2, 4).double(), torch.arange(4)
    expected = (functional.cross_entropy(model(X.double()), y, reduction="none") * (y + 1)).mean()
    for clone in (copy.deepcopy(criterion), pickle.loads(pickle.dumps(criterion))):
        torch.testing.assert_close(clone.double()(model, X.double(), y), expected)
        assert clone.loss.per_row.weight.dtype == torch.float64


@pytest.mark.parametrize(
    ("loss", "model", "weight", "message"),
    [
        (nn.MSELoss(), nn.Linear(2, 1), None, 'reduction="none"'),
        ("mse", nn.Linear(2, 4), None, r"shape \(4, 4\), but the targets have \(4,\)"),
        ("mse", lambda x: {"scores": x}, None, "must return a tensor"),
        ("mse", nn.Linear(2, 1), torch.ones(4, 1), r"sample_weight must be a tensor of shape \(4,\)"),
        ("mse", nn.Linear(2, 1), -torch.ones(4), "sample_weight must be finite and at least 0"),
        ("mse", nn.Linear(2, 1), torch.full((4,), torch.inf), "sample_weight must be finite and at least 0"),
    ],
)
def test_a_mistake_in_the_call_is_named(loss, model, weight, message):
    with pytest.raises(InputError, match=message):
        EllipticLoss(loss, BrownianBridge(0.5))(model, X, Y, sample_weight=weight)


@pytest.mark.parametrize(
    ("name", "value"),
    [("loss", "l1"), ("drift", float("inf")), ("at", 3), ("weighting", "x"), ("bridge", 0.5)],
)
def test_a_bad_setting_is_named_with_its_value(name, value):
    with pytest.raises(InputError, match=f"{name} must be .* but is {value!r}"):
        EllipticLoss(**{"loss": "mse", "bridge": BrownianBridge(0.5), name: value})


WEIGHT = torch.tensor([0.2, 1.0, 5.0])


@pytest.mark.parametrize("form", ["indices", "ignored", "positions", "probabilities", "labels"])
def test_class_weights_are_torchs(form):
    torch.manual_seed(0)
    x, y = (
        torch.randn(32, 3, *[7] * (form == "positions")),
        torch.randint(3, (32, *[7] * (form == "positions"))),
    )
    y = {
        "ignored": y.where(y != 1, -100),
        "probabilities": x.flip(0).softmax(1),
        "labels": (x.flip(0) > 0).float(),
    }.get(form, y)
    name, theirs = (
        ("bce", nn.BCEWithLogitsLoss) if form == "labels" else ("cross_entropy", nn.CrossEntropyLoss)
    )
    criterion = EllipticLoss(name, BrownianBridge(0.0, prob=0.0), weight=WEIGHT)
    for mode in criterion.train, criterion.eval:
        torch.testing.assert_close(mode()(nn.Identity(), x, y), theirs(weight=WEIGHT)(x, y))
    assert not torch.isclose(criterion(nn.Identity(), x, y), theirs()(x, y))
    assert criterion.double().state_dict()["weight"].dtype == torch.float64


def test_on_bridges_a_constant_learns_the_weighted_class_rates():
    torch.manual_seed(0)
    logits, y = WEIGHT.log().requires_grad_(), torch.arange(3000) % 3
    for weight, is_least in (WEIGHT.tolist(), True), (None, False):
        criterion = EllipticLoss("cross_entropy", BrownianBridge(0.5), weight=weight)
        loss = criterion(lambda x: logits.expand(len(x), 3), torch.randn(3000, 2), y)
        assert (torch.autograd.grad(loss, logits)[0].abs().max() < 0.01) == is_least


@pytest.mark.parametrize(
    ("loss", "weight", "message"),
    [
        ("mse", [1.0], "is for the classes"),
        ("bce", [-1.0], "at least 0"),
        ("cross_entropy", [1, 2], "has 2 entries"),
    ],
)
def test_bad_class_weights_are_refused(loss, weight, message):
    with pytest.raises(InputError, match=message):
        EllipticLoss(loss, BrownianBridge(0.5), weight=weight)(
            nn.Identity(), torch.randn(4, 3), torch.arange(4) % 3
        )
