"""Criteria that are written for class indices, and indices that look like one-hot rows."""

import pickle
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional

from elliptic_loss import BrownianBridge, EllipticLoss
from elliptic_loss.errors import InputError


def seeded(function, *arguments):
    torch.manual_seed(1)
    return function(*arguments)


@pytest.mark.parametrize("weight", [None, torch.tensor([1.0, 2.0, 5.0])])
@pytest.mark.parametrize("positions", [(), (3,), (4, 5)])
def test_nll_loss_is_the_cross_entropy_of_its_logits(weight, positions):
    x, y = torch.randn(8, 3, *positions), torch.randint(3, (8, *positions))
    nll = pickle.loads(pickle.dumps(EllipticLoss(nn.NLLLoss(weight, reduction="none"), BrownianBridge(0.5))))
    twin = EllipticLoss(nn.CrossEntropyLoss(weight, reduction="none"), BrownianBridge(0.5, 3))
    torch.testing.assert_close(seeded(nll, nn.LogSoftmax(1), x, y), seeded(twin, nn.Identity(), x, y))
    plain = functional.nll_loss(x, y, weight, reduction="none").mean()
    torch.testing.assert_close(nll.eval()(nn.Identity(), x, y), plain)


def test_nll_loss_ignores_what_the_bridge_ignores():
    x, y = torch.randn(6, 3), torch.arange(6) % 3
    loss = nn.NLLLoss(ignore_index=0, reduction="none")
    criterion = EllipticLoss(loss, BrownianBridge(0.5, ignore_index=0, prob=0.0))
    torch.testing.assert_close(criterion(nn.Identity(), x, y), functional.nll_loss(x, y, ignore_index=0))


@pytest.mark.parametrize(
    ("loss", "way_out"),
    [
        (nn.NLLLoss(), 'reduction="none"'),
        (nn.NLLLoss(ignore_index=0, reduction="none"), "ignore_index=0 to the bridge"),
        (nn.CrossEntropyLoss(ignore_index=255, reduction="none"), "ignore_index=255 to the bridge"),
        (functional.nll_loss, "hard labels.*nn.NLLLoss"),
        (nn.MultiMarginLoss(reduction="none"), "hard labels.*cross_entropy"),
        (nn.MultiLabelMarginLoss(reduction="none"), "hard labels.*bce"),
        (nn.HingeEmbeddingLoss(reduction="none"), "hard labels.*bce"),
        (partial(functional.soft_margin_loss, reduction="none"), "hard labels.*bce"),
    ],
)
def test_a_criterion_with_no_soft_form_names_the_way_out(loss, way_out):
    with pytest.raises(InputError, match=way_out):
        EllipticLoss(loss, BrownianBridge(0.5))


@pytest.mark.parametrize(
    "loss",
    [
        lambda output, y: functional.nll_loss(output, y, reduction="none"),
        lambda output, y: -output.gather(1, y[:, None]),
        lambda output, y: -output[torch.arange(len(y)), y],
    ],
)
def test_so_does_a_function_that_indexes_by_the_label(loss):
    with pytest.raises(InputError, match="hard labels"):
        EllipticLoss(loss, BrownianBridge(0.5, 3))(nn.Identity(), torch.randn(6, 3), torch.arange(6) % 3)


def test_a_functions_other_errors_are_its_own():
    criterion = EllipticLoss(lambda output, y: output @ output, BrownianBridge(0.5, 3))
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        criterion(nn.Identity(), torch.randn(6, 3), torch.arange(6) % 3)


@pytest.mark.parametrize("num_classes", [3, None])
@pytest.mark.parametrize("y", [[[0, 2, 1], [2, 2, -100]], [[0, 1, 0], [1, 0, 0]]], ids=["any", "as one-hot"])
def test_the_criterion_takes_as_many_positions_as_classes(y, num_classes):
    model, x, y = nn.Conv1d(5, 3, 1), torch.randn(2, 5, 3), torch.tensor(y)
    criterion = EllipticLoss("cross_entropy", BrownianBridge(0.5, num_classes, prob=0.0))
    torch.testing.assert_close(criterion(model, x, y), functional.cross_entropy(model(x), y))


@pytest.mark.parametrize("shape", [(8, 3, 5), (8, 5, 3)])
def test_the_bridge_tells_labelled_positions_from_one_hot_rows(shape):
    bridge, x, y = BrownianBridge(0.5, 3), torch.randn(shape), torch.arange(24).reshape(8, 3) // 2 % 3
    spelt_out = functional.one_hot(y, 3).movedim(2, 1).float()
    torch.testing.assert_close(seeded(bridge, x, y), seeded(bridge, x, spelt_out))
    torch.testing.assert_close(seeded(bridge, x, functional.one_hot(y[:, 0], 3)), seeded(bridge, x, y[:, 0]))
