"""The landscape and the maximum principle of a torch model."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

from elliptic_loss import BrownianBridge, EllipticLoss, LossLandscape, maximum_principle
from elliptic_loss.errors import InputError


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def images(rows):
    """Dark images have a target of 0, and bright ones a noisy one."""
    bright = torch.rand(rows) < 0.5
    return (
        0.1 * torch.randn(rows, 1, 6, 6) + 3.0 * bright[:, None, None, None],
        bright * 5 * torch.randn(rows),
        bright,
    )


def cnn():
    return nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.Dropout(), nn.Flatten(), nn.Linear(64, 1)
    )


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(9, 4), nn.Linear(4, 3)

    def forward(self, ids, attention_mask):
        return {"logits": self.head((self.embedding(ids) * attention_mask[..., None]).sum(1))}


@pytest.mark.parametrize("at", [None, "1"])
def test_the_landscape_of_images_knows_where_the_loss_is_high_and_leaves_the_model_alone(at):
    model, (x, y, _), (new, _, bright) = cnn(), images(600), images(300)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    landscape = LossLandscape.from_model(model, DataLoader(TensorDataset(x, y), 50), "mse", at)
    u = landscape.predict(new)
    assert u[bright].mean() == pytest.approx(25, rel=0.25)
    assert u[~bright].max() < 1
    for loader in (
        DataLoader(new, 7),
        DataLoader(TensorDataset(new), 7),
        DataLoader(TensorDataset(new, bright), 7),
    ):
        np.testing.assert_allclose(landscape.predict(loader), u, rtol=0.02)
    assert all(part.training for part in model.modules())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_by_default_the_points_are_the_inputs_of_the_last_layer():
    model, x, y, new = (
        nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2)),
        torch.randn(80, 3),
        torch.arange(80) % 2,
        torch.randn(9, 3),
    )
    with torch.no_grad():
        losses = functional.cross_entropy(model(x), y, reduction="none")
        expected = LossLandscape().fit(model[:2](x), losses).predict(model[:2](new), return_error=True)
    for passed in model, lambda x: model(x):
        found = LossLandscape.from_model(passed, (x, y), "cross_entropy").predict(new, return_error=True)
        np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("at", [None, "embedding"])
def test_tokens_have_a_landscape_that_padding_does_not_change(at):
    ids, y = torch.randint(1, 9, (60, 5)), torch.randint(3, (60,))
    batches = [
        {"ids": ids[rows], "attention_mask": ids[rows] > 0, "labels": y[rows]}
        for rows in torch.arange(60).split(16)
    ]
    landscape, new = (
        LossLandscape.from_model(Text(), batches, "cross_entropy", at),
        torch.randint(1, 9, (7, 3)),
    )
    short, padded = ({"ids": each, "attention_mask": each > 0} for each in (new, functional.pad(new, (0, 4))))
    np.testing.assert_allclose(landscape.predict(short), landscape.predict([padded]), rtol=1e-4)
    assert landscape.predict(batches).shape == (60,)


def test_the_principle_is_the_two_largest_losses_whatever_the_batches():
    model, (x, y, _), (other, labels, _) = cnn(), images(300), images(700)
    found = maximum_principle(model, DataLoader(TensorDataset(x, y / 2), 32), (other, labels), "mse")
    with torch.no_grad():
        at_data, between = (model.eval()(x)[:, 0] - y / 2).square(), (model(other)[:, 0] - labels).square()
    expected = (
        at_data.max(),
        between.max(),
        at_data.mean(),
        between.mean(),
        (between > at_data.max()).float().mean(),
    )
    expected = [*map(float, expected), float(between.max() / at_data.max()), False]
    assert list(vars(found).values()) == pytest.approx(expected, rel=1e-5)


def test_a_network_that_memorises_fails_and_an_untrained_one_passes_with_a_high_mean():
    x, y = torch.randn(200, 20), torch.randint(2, (200,))
    model, rows = (
        nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 2)),
        ((x[:100], y[:100]), (x[100:], y[100:])),
    )
    before, optimizer = (
        maximum_principle(model, *rows, "cross_entropy"),
        torch.optim.Adam(model.parameters(), 0.02),
    )
    for _ in range(100):
        optimizer.zero_grad()
        functional.cross_entropy(model(x[:100]), y[:100]).backward()
        optimizer.step()
    after = maximum_principle(model, *rows, "cross_entropy")
    assert before.ratio == pytest.approx(1, abs=0.25)
    assert before.mean_at_data > 0.6
    assert (after.held, after.ratio > 100, after.share_above > 0.5) == (False, True, True)


def test_rows_without_a_label_are_left_out():
    logits, y = torch.randn(6, 3), torch.tensor([0, -100, 1, -100, 2, 0])
    found = maximum_principle(nn.Identity(), (logits, y), (logits, y), "cross_entropy")
    assert found.mean_between == pytest.approx(functional.cross_entropy(logits, y).item())


@pytest.mark.parametrize(
    ("rows", "loss", "message"),
    [
        ([], "mse", "has no"),
        ((torch.zeros(4, 2), torch.zeros(4)), nn.MSELoss(), 'reduction="none"'),
        ((torch.full((4, 2), torch.nan), torch.zeros(4)), "mse", "not a number|must be finite"),
    ],
)
def test_unusable_rows_and_losses_are_refused(rows, loss, message):
    with pytest.raises(InputError, match=message):
        maximum_principle(nn.Linear(2, 1), rows, rows, loss)
    with pytest.raises(InputError, match=message):
        LossLandscape.from_model(nn.Linear(2, 1), rows, loss)


@pytest.mark.parametrize("recurrent", [True, False])
def test_sequences_of_any_length_are_averaged_over_time(recurrent):
    class Sequences(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.GRU(6, 8, batch_first=True) if recurrent else nn.Conv1d(6, 8, 1)

        def forward(self, x):
            return self.layer(x)[0].mean((1, 2)) if recurrent else self.layer(x).mean((1, 2))

    landscape = LossLandscape.from_model(
        Sequences(), (torch.randn(40, 6, 6), torch.randn(40)), "mse", "layer"
    )
    assert landscape.n_features_in_ == 8
    assert landscape.predict(np.ones((3, 9, 6) if recurrent else (3, 6, 9))).shape == (3,)


def test_a_criterion_brings_its_ignored_index():
    logits, y = torch.randn(6, 3, 4, 4), torch.randint(3, (6, 4, 4))
    y[:, 0] = 255
    criterion = EllipticLoss("cross_entropy", BrownianBridge(ignore_index=255))
    found = maximum_principle(nn.Identity(), (logits, y), (logits, y), criterion)
    assert found.mean_between == pytest.approx(functional.cross_entropy(logits, y, ignore_index=255).item())
