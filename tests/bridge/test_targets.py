"""Every kind of target, through the bridge and through the criterion."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from elliptic_loss import BrownianBridge, EllipticLoss
from elliptic_loss.bridge.losses import NAMED_LOSSES, cross_entropy
from elliptic_loss.errors import InputError


def seeded(criterion, *arguments, **options):
    torch.manual_seed(1)
    return criterion(*arguments, **options)


def absolute_error(output, y):
    return (output - y).abs()


CASES = {
    "index": ("cross_entropy", (3,), lambda: torch.randint(3, (7,)), functional.cross_entropy),
    "soft": ("cross_entropy", (3,), lambda: torch.randn(7, 3).softmax(1), functional.cross_entropy),
    "pixels": ("cross_entropy", (3, 4, 5), lambda: torch.randint(3, (7, 4, 5)), functional.cross_entropy),
    "binary": ("bce", (), lambda: torch.randint(2, (7,)), functional.binary_cross_entropy_with_logits),
    "multilabel": ("bce", (3,), lambda: torch.rand(7, 3) < 0.5, functional.binary_cross_entropy_with_logits),
    "value": ("mse", (), lambda: torch.randn(7), functional.mse_loss),
    "counts": ("mse", (), lambda: torch.randint(9, (7,)), functional.mse_loss),
    "vector": ("mse", (3,), lambda: torch.randn(7, 3), functional.mse_loss),
    "map": ("mse", (4, 5), lambda: torch.randn(7, 4, 5), functional.mse_loss),
    "own loss": (absolute_error, (3,), lambda: torch.randn(7, 3), functional.l1_loss),
}


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize("case", CASES)
def test_the_criterion_is_torchs_loss_on_the_bridge_and_in_eval_on_the_rows(case, steps):
    loss, shape, labels, reference = CASES[case]
    kind = NAMED_LOSSES[loss].target if loss in NAMED_LOSSES else None
    model = nn.Sequential(
        nn.Linear(2, torch.Size(shape).numel()), nn.Unflatten(1, shape) if shape else nn.Flatten(0)
    )
    x, y = torch.randn(7, 2), labels()
    bridge = BrownianBridge(0.5, 3 if kind == "class" else None, target=kind, sigma_y=0.2, steps=steps)
    criterion = EllipticLoss(loss, BrownianBridge(0.5, sigma_y=0.2, steps=steps))
    x_s, y_s = seeded(bridge, x, y)
    assert len(x_s) == len(y_s) == 7 * steps
    torch.testing.assert_close(seeded(criterion, model, x, y), reference(model(x_s), y_s))
    plain = reference(model(x), y if kind == "class" else y.float())
    torch.testing.assert_close(criterion(model.eval(), x, y), plain)


@pytest.mark.parametrize("num_classes", [3, None])
@pytest.mark.parametrize(
    "form",
    [
        lambda y: y[:, None],
        lambda y: y.to(torch.uint8),
        lambda y: functional.one_hot(y, 3),
        lambda y: functional.one_hot(y, 3).bool(),
        lambda y: functional.one_hot(y, 3).half(),
    ],
)
def test_index_and_one_hot_give_the_same_loss(form, num_classes):
    model, x, y = nn.Linear(2, 3), torch.randn(8, 2), torch.randint(3, (8,))
    criterion = EllipticLoss(
        "cross_entropy", BrownianBridge(0.5, num_classes, sigma_y=0.1, label_smoothing=0.1)
    )
    assert seeded(criterion, model, x, form(y)) == seeded(criterion, model, x, y)


@pytest.mark.parametrize("loss", ["mse", "bce", absolute_error])
@pytest.mark.parametrize("shape", [(6,), (6, 4, 4)])
def test_an_axis_of_length_one_never_broadcasts(loss, shape):
    x, y = torch.randn(shape), torch.rand(shape)
    criterion = EllipticLoss(loss, BrownianBridge(0.5))
    expected = seeded(criterion, torch.tanh, x, y)
    torch.testing.assert_close(seeded(criterion, lambda x: x.tanh()[:, None], x, y), expected)
    torch.testing.assert_close(seeded(criterion, torch.tanh, x, y[:, None]), expected)


def test_label_noise_stays_on_the_simplex_and_on_the_two_ends_classes():
    y = torch.arange(64)
    bridge = BrownianBridge(0.0, 1000, sigma_y=1.0, steps=2, pairing=lambda x, y: y.roll(1))
    x_s, y_s = bridge(torch.eye(1000)[y], y)
    torch.testing.assert_close(y_s.sum(1), torch.ones(128))
    assert torch.equal(y_s > 0, x_s > 0)
    assert y_s.min() == 0
    assert (y_s - x_s).abs().max() > 0.3


def test_multilabel_targets_are_clipped_and_values_are_not():
    x, y = torch.randn(64, 2), torch.randint(2, (64, 3))
    values = seeded(BrownianBridge(0.1, target="value", sigma_y=1.0), x, y)[1]
    labels = seeded(BrownianBridge(0.1, target="multilabel", sigma_y=1.0), x, y)[1]
    assert values.min() < 0 < 1 < values.max()
    assert torch.equal(labels, values.clamp(0, 1))


def test_label_smoothing_is_torchs():
    model, x, y = nn.Linear(2, 4), torch.randn(6, 2), torch.tensor([0, 1, 2, 3, -100, 1])
    criterion = EllipticLoss("cross_entropy", BrownianBridge(0.5, label_smoothing=0.2, prob=0.0))
    torch.testing.assert_close(
        criterion(model, x, y), functional.cross_entropy(model(x), y, label_smoothing=0.2)
    )


def test_multilabel_smoothing_moves_towards_one_half():
    bridge = BrownianBridge(0.5, target="multilabel", label_smoothing=0.2, prob=0.0)
    torch.testing.assert_close(
        bridge(torch.randn(1, 2), torch.tensor([[0, 1]]))[1], torch.tensor([[0.1, 0.9]])
    )


@pytest.mark.parametrize("options", [{}, {"sigma_y": 0.5, "label_smoothing": 0.1}])
def test_ignored_positions_carry_no_mass(options):
    y = torch.randint(3, (8, 4, 4)).masked_fill(torch.rand(8, 4, 4) < 0.4, 255)
    x_s, y_s = BrownianBridge(0.0, 3, ignore_index=255, **options)((y != 255).float(), y.to(torch.uint8))
    torch.testing.assert_close(y_s.sum(1), x_s)


@pytest.mark.parametrize("weighting", ["kl", "girsanov"])
@pytest.mark.parametrize("drift", [0.0, 2.0])
def test_ignored_positions_leave_the_denominator(drift, weighting):
    # Equal logits cost log 3 for each unit of mass.
    y = torch.randint(3, (8, 4, 4)).masked_fill(torch.rand(8, 4, 4) < 0.6, -100)
    criterion = EllipticLoss("cross_entropy", BrownianBridge(0.5, steps=2), drift, weighting=weighting)
    x = torch.randn(8, 3, 4, 4)
    torch.testing.assert_close(criterion(lambda x: 0 * x, x, y), torch.tensor(3.0).log())


@pytest.mark.parametrize("drift", [0.0, 1.0])
def test_a_batch_with_no_label_gives_no_loss_and_no_gradient(drift):
    model = nn.Linear(2, 3)
    loss = EllipticLoss("cross_entropy", BrownianBridge(0.5), drift)(
        model, torch.randn(4, 2), torch.full((4,), -100)
    )
    loss.backward()
    assert loss == 0
    assert not model.weight.grad.any()


def test_a_masked_class_costs_nothing():
    assert cross_entropy(torch.tensor([[0.0, -torch.inf]]), torch.tensor([[1.0, 0.0]])) == 0


def test_labels_never_take_the_dtype_of_x():
    x = torch.randn(4, 2).bfloat16()
    assert BrownianBridge(0.5, 300)(x, torch.full((4,), 257))[1].argmax(1).tolist() == [257] * 4
    assert BrownianBridge(0.5)(x, torch.full((4,), 257.0))[1].tolist() == [257.0] * 4


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, torch.tensor([0, 1, 1]), "ambiguous"),
        ({"num_classes": 2}, torch.tensor([0.0, 1.0, 1.0]), r"y.long\(\)"),
        ({"num_classes": 4}, torch.eye(3), r"shape \(B, 4"),
        ({"num_classes": 2}, torch.tensor([[1, 1], [0, 1], [0, 0]]), "not one-hot"),
        ({"target": "class"}, torch.tensor([0, 1, 1]), "need num_classes"),
        ({"label_smoothing": 0.1}, torch.randn(3), "do not apply to value"),
        ({"target": "multilabel"}, torch.tensor([[0, 1], [1, -100], [0, 0]]), "from 0 to 1"),
        ({"target": "multilabel"}, torch.tensor([-1.0, 1.0, 1.0]), "from 0 to 1"),
        ({"num_classes": 2, "pairing": "target"}, torch.zeros(3, 4, 4).long(), "one class per row"),
        ({"num_classes": 2}, torch.tensor([0, 1]), "same rows"),
        ({"num_classes": 2}, [0, 1, 1], "must be tensors"),
    ],
)
def test_an_unclear_target_is_refused(options, y, message):
    with pytest.raises(InputError, match=message):
        BrownianBridge(0.5, **options)(torch.randn(3, 2), y)


@pytest.mark.parametrize("label", [-1, 2])
def test_a_class_index_out_of_range_is_an_error(label):
    with pytest.raises(RuntimeError, match="out of bounds"):
        BrownianBridge(0.5, 2)(torch.randn(2, 2), torch.tensor([0, label]))


@pytest.mark.parametrize(
    ("loss", "options"),
    [("mse", {"num_classes": 3}), ("bce", {"target": "class"}), ("cross_entropy", {"target": "value"})],
)
def test_a_target_at_odds_with_the_loss_is_refused(loss, options):
    with pytest.raises(InputError, match="targets"):
        EllipticLoss(loss, BrownianBridge(0.5, **options))
