"""Inputs and outputs of any form, σ in standard deviations, and batches too small to hold partners."""

from collections import UserDict
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn import functional

from elliptic_loss import BrownianBridge, EllipticLoss
from elliptic_loss.errors import InputError

ROWS = 12
LENGTHS = torch.arange(ROWS) % 5 + 1
MASK = torch.arange(6) < LENGTHS[:, None]


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize("form", [dict, UserDict])
def test_every_input_moves_with_one_partner_and_time(form, steps):
    x = {
        "table": torch.randn(ROWS, 3),
        "nested": [torch.randn(ROWS, 2, 2)],
        "code": torch.arange(ROWS),
        "attention_mask": MASK.long(),
        "flags": MASK,
        "src_key_padding_mask": ~MASK,
        "src_mask": torch.randn(ROWS, ROWS),
        "shared": torch.randn(5),
        "mode": "fast",
    }
    drawn = BrownianBridge(0.0, ROWS, steps=steps, prob=0.7).sample(form(x), torch.arange(ROWS))
    start, end, s = torch.arange(ROWS).repeat(steps), drawn.partner, drawn.s
    torch.testing.assert_close(drawn.y, torch.eye(ROWS)[start].lerp(torch.eye(ROWS)[end], s[:, None]))
    torch.testing.assert_close(drawn.x["table"], drawn.y @ x["table"])
    torch.testing.assert_close(drawn.x["nested"][0], torch.tensordot(drawn.y, x["nested"][0], 1))
    assert torch.equal(drawn.x["code"], drawn.y.argmax(1))
    united = (drawn.y @ MASK.float()) > 0
    assert not torch.equal(united, MASK[start])
    assert torch.equal(drawn.x["attention_mask"], united.long())
    assert torch.equal(drawn.x["flags"], united)
    assert torch.equal(drawn.x["src_key_padding_mask"], ~united)
    assert all(drawn.x[name] is x[name] for name in ("src_mask", "shared", "mode"))
    for name in "table", "code", "flags":
        assert torch.equal(drawn.mix(x[name]), drawn.x[name])


def test_a_sample_in_eval_is_the_batch_itself():
    x, y = torch.randn(4, 2), torch.randn(4)
    drawn = BrownianBridge(1.0, steps=2).eval().sample(x, y)
    assert torch.equal(drawn.x, x)
    assert torch.equal(drawn.mix(y), y)
    with pytest.raises(InputError, match="the 4 rows"):
        drawn.mix(torch.zeros(5))


def test_a_tuple_is_passed_by_position_and_its_mask_is_known_by_the_parameters_name():
    seen = {}

    def model(vectors, code, attention_mask):
        seen.update(code=code, mask=attention_mask)
        return vectors

    x = [torch.eye(ROWS), torch.arange(ROWS), MASK.long()]
    loss = lambda output, y: seen.setdefault("y", y).sum(1)  # noqa: E731
    EllipticLoss(loss, BrownianBridge(0.0, ROWS))(model, x, torch.arange(ROWS))
    assert torch.equal(seen["code"], seen["y"].argmax(1))
    assert torch.equal(seen["mask"].bool(), (seen["y"] @ MASK.float()) > 0)


@pytest.mark.parametrize("steps", [1, 2])
@pytest.mark.parametrize("relative", [True, False])
def test_a_relative_sigma_is_in_each_columns_deviations(relative, steps):
    scale = torch.tensor([1e-3, 1.0, 1e3])
    x = torch.randn(3000, 3) * scale + 50 * scale
    drawn = BrownianBridge(2.0, relative=relative, steps=steps, pairing="uniform").sample(x, x[:, 0])
    noise = (drawn.x - drawn.mix(x)) / (drawn.s * (1 - drawn.s)).sqrt()[:, None]
    torch.testing.assert_close(
        noise.std(0), 2 * scale if relative else torch.full((3,), 2.0), rtol=0.06, atol=0
    )


@pytest.mark.parametrize("bridge", [BrownianBridge(1.0, relative=True), BrownianBridge()])
def test_relative_bridges_do_not_depend_on_the_inputs_units(bridge):
    x, scale = torch.randn(16, 3).double(), torch.tensor([1e-4, 1.0, 1e4])
    points = []
    for inputs in x, x * scale + 7:
        torch.manual_seed(1)
        points.append(bridge(inputs, x[:, 0])[0])
    torch.testing.assert_close(points[0], (points[1] - 7) / scale)


def test_without_mixing_a_row_gets_noise_alone():
    x, y = torch.randn(4000, 2), torch.arange(4000) % 3
    points, labels = BrownianBridge(3.0, 3, mixing=0.0, pairing="uniform")(x, y)
    torch.testing.assert_close(labels, torch.eye(3)[y])
    assert (points - x).var() == pytest.approx(9 / 6, rel=0.06)


def test_excluded_columns_and_inputs_take_the_nearer_end_and_do_not_choose_partners():
    x = torch.tensor([[0.0, 0.0], [0.1, 1e4], [5.0, 1.0], [5.1, -1e4]])
    drawn = BrownianBridge(1.0, 4, exclude=[-1], pairing="nearest", steps=8).sample(x, torch.arange(4))
    assert drawn.partner[:4].tolist() == [1, 0, 3, 2]
    assert torch.equal(drawn.x[:, 1], x[drawn.y.argmax(1), 1])
    assert not torch.isin(drawn.x[:, 0], x[:, 0]).any()
    points, labels = BrownianBridge(1.0, 4, exclude="zip")(
        {"size": x[:, :1], "zip": x[:, 1]}, torch.arange(4)
    )
    assert torch.equal(points["zip"], x[labels.argmax(1), 1])


@pytest.mark.parametrize(
    ("exclude", "x", "message"),
    [
        ([2], torch.zeros(4, 2), r"columns \[2\], but x has shape \(4, 2\)"),
        (["zip"], {"size": torch.zeros(4)}, "no input has that key"),
        ([0], (torch.zeros(4, 2), torch.zeros(4, 2)), "several inputs are floats"),
        ((), {"ids": torch.zeros(4, 2).long()}, "at="),
        ((), {"size": torch.zeros(5)}, "the same rows"),
    ],
)
def test_inputs_that_cannot_be_bridged_as_asked_are_refused(exclude, x, message):
    with pytest.raises(InputError, match=message):
        BrownianBridge(1.0, exclude=exclude)(x, torch.zeros(4))


@pytest.mark.parametrize("loss", ["cross_entropy", nn.CrossEntropyLoss(reduction="none")])
@pytest.mark.parametrize("wrap", [lambda z: SimpleNamespace(logits=z), lambda z: {"logits": z}])
@pytest.mark.parametrize("tokens", [(), (3,), (5,)])
def test_an_outputs_logits_are_scored(loss, wrap, tokens):
    x, y = torch.randn(6, *tokens, 3), torch.randint(3, (6, *tokens))
    expected = functional.cross_entropy(x.reshape(-1, 3), y.flatten())
    torch.testing.assert_close(EllipticLoss(loss).eval()(wrap, x, y), expected)


@pytest.mark.filterwarnings("ignore:No bridge is safe")
@pytest.mark.parametrize("held_out", [False, True])
def test_a_users_loss_gets_the_whole_output(held_out):
    def loss(output, y):
        return functional.cross_entropy(output[0], y, reduction="none") + output[1]

    layer, x, y = nn.Linear(2, 3), torch.randn(32, 2), torch.arange(32) % 3
    criterion = EllipticLoss(loss, held_out=(x, y) if held_out else None)
    for _ in range(30):
        assert 100 < criterion(lambda x: (layer(x), 100.0), x, y) < 105
    assert ("held_out_loss" in criterion.stats) == held_out


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("pairing", ["distance", "uniform", "group"])
def test_micro_batches_end_at_recent_rows_whose_labels_move_with_them(size, pairing):
    bridge, x, strangers = BrownianBridge(0.0, 40, pairing=pairing), torch.randn(40, 3), 0
    for rows in torch.arange(40).split(size):
        points, labels = bridge({"x": x[rows].requires_grad_(), "code": rows}, rows, groups=rows % 2)
        points["x"].sum().backward()
        torch.testing.assert_close(points["x"], labels @ x)
        assert torch.equal(points["code"], labels.argmax(1))
        assert not labels[:, : max(rows[0] - 16, 0)].any()
        strangers += int(labels[:, : rows[0]].any(1).sum())
    assert strangers > 25


def test_recent_rows_of_another_shape_are_no_partners_and_none_is_saved():
    bridge = BrownianBridge(0.0)
    bridge(torch.full((1, 3), 777.0), torch.zeros(1))
    assert not any((value == 777).any() for value in bridge.state_dict().values())
    assert torch.equal(bridge(torch.ones(1, 4), torch.zeros(1))[0], torch.ones(1, 4))


def test_the_short_batch_at_the_end_of_an_epoch_has_no_partners_from_the_one_before():
    bridge = BrownianBridge(0.0)
    for rows, value in (2, 100.0), (8, 50.0), (1, 0.0):
        points, _ = bridge(torch.full((rows, 3), value), torch.zeros(rows))
    assert not points.any()
