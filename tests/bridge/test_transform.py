"""BrownianBridge as a batch transform."""

import subprocess
import sys

import pytest
import torch

from elliptic_loss import BrownianBridge
from elliptic_loss.errors import InputError


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize("target", ["class", "multilabel", "value"])
@pytest.mark.parametrize("size", [1, 5])
def test_inputs_are_never_changed(size, target, steps):
    x, y = torch.randn(size, 3), torch.rand(size, 2).softmax(1)
    before = x.clone(), y.clone()
    for result in BrownianBridge(1.0, target=target, sigma_y=1.0, steps=steps)(x, y):
        result.zero_()
    assert torch.equal(x, before[0])
    assert torch.equal(y, before[1])


@pytest.mark.parametrize("steps", [1, 2])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ((5, 3, 4, 6), torch.contiguous_format),
        ((5, 3, 4, 6), torch.channels_last),
        ((1, 3, 4, 6), torch.channels_last),
        ((5, 3, 2, 4, 6), torch.channels_last_3d),
    ],
)
def test_x_keeps_its_dtype_and_memory_format(shape, layout, dtype, steps):
    x = torch.randn(shape).to(dtype, memory_format=layout)
    with torch.autocast("cpu"):
        x_s, y_s = BrownianBridge(0.5, 3, steps=steps)(x, torch.randint(3, shape[:1]))
    assert (x_s.dtype, y_s.dtype) == (dtype, torch.float32)
    assert x_s.shape == (steps * len(x), *shape[1:])
    assert x_s.is_contiguous(memory_format=layout)


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize(
    "layout",
    [lambda x: x.to(memory_format=torch.channels_last), lambda x: x.transpose(0, 2), lambda x: x[..., ::2]],
)
def test_strided_x_is_mixed_as_its_labels_say(layout, steps):
    x = layout(torch.randn(5, 3, 5, 4))
    x_s, y_s = BrownianBridge(0.0, 5, steps=steps)(x, torch.arange(5))
    torch.testing.assert_close(x_s, torch.tensordot(y_s, x, 1))


def test_steps_come_one_after_another():
    _, y_s = BrownianBridge(0.0, 6, steps=4)(torch.randn(6, 2), torch.arange(6))
    s = 1 - y_s.view(4, 6, 6).diagonal(dim1=1, dim2=2)
    assert torch.equal((4 * s).long(), torch.arange(4)[:, None].expand(4, 6))


def test_rows_that_are_not_bridged_come_back_exactly():
    x, y = torch.randn(1000, 2), torch.randn(1000)
    x_s, y_s = BrownianBridge(1.0, sigma_y=1.0, prob=0.25)(x, y)
    assert torch.equal((x_s == x).all(1), y_s == y)
    assert (y_s != y).float().mean() == pytest.approx(0.25, abs=0.05)


def test_in_eval_nothing_is_mixed_and_labels_have_the_same_form():
    x, y = torch.randn(4, 2), torch.tensor([2, 0, 1, 1])
    x_s, y_s = BrownianBridge(1.0, 3, steps=2, label_smoothing=0.1).eval()(x, y)
    assert torch.equal(x_s, x)
    torch.testing.assert_close(y_s, torch.eye(3)[y])


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.bool])
def test_integer_x_is_refused_with_the_way_out(dtype):
    with pytest.raises(InputError, match=r"x.float\(\).*after the embedding"):
        BrownianBridge(0.5, 2)(torch.ones(2, 3, dtype=dtype), torch.tensor([0, 1]))


@pytest.mark.parametrize("steps", [1, 3])
def test_gradients_flow_to_both_ends(steps):
    x = torch.randn(5, 2, requires_grad=True)
    x_s, y_s = BrownianBridge(0.5, 5, steps=steps)(x, torch.arange(5))
    upstream = torch.randn_like(x_s)
    x_s.backward(upstream)
    torch.testing.assert_close(x.grad, y_s.T @ upstream)


def test_noise_comes_from_the_global_generator():
    bridge, x, y = BrownianBridge(0.5), torch.zeros(4, 2), torch.zeros(4)
    state = torch.get_rng_state()
    first, second = bridge(x, y)[0], bridge(x, y)[0]
    torch.set_rng_state(state)
    assert torch.equal(bridge(x, y)[0], first)
    assert (first != second).all()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sigma", -1),
        ("sigma", float("nan")),
        ("sigma", "auto"),
        ("sigma_y", -0.1),
        ("steps", 0),
        ("steps", 1.5),
        ("prob", 1.1),
        ("label_smoothing", 2),
        ("num_classes", 0),
        ("pairing", "far"),
        ("target", "label"),
    ],
)
def test_a_bad_setting_is_named_with_its_value(name, value):
    with pytest.raises(InputError, match=f"{name} must be .* but is {value!r}"):
        BrownianBridge(**{"sigma": 0.5, name: value})


def test_importing_loads_nothing_beyond_torch():
    code = """
import sys, torch
before = set(sys.modules)
from elliptic_loss import BrownianBridge, EllipticLoss
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["elliptic_loss"]
