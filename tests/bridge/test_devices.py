"""Compilation, autocast and the absence of host synchronisation."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from elliptic_loss import BrownianBridge, EllipticLoss
from elliptic_loss.bridge.checks import check_values
from elliptic_loss.bridge.partners import PAIRINGS

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
TILTS = [(0.0, "kl"), (1.0, "kl"), (1.0, "girsanov")]
TARGETS = {
    "index": ("cross_entropy", lambda y: y),
    "integer one-hot": ("cross_entropy", lambda y: functional.one_hot(y, 3)),
    "multilabel": ("bce", lambda y: functional.one_hot(y, 3)),
    "value": ("mse", lambda y: torch.randn(len(y), 3)),
}


def prepared(device, target="index", pairing="distance", drift=0.0, weighting="kl", steps=2):
    """Return a criterion with every option on, and its arguments."""
    loss, form = TARGETS[target]
    classes = {} if loss == "mse" else {"num_classes": 3, "label_smoothing": 0.1}
    bridge = BrownianBridge(0.5, pairing=pairing, sigma_y=0.1, steps=steps, prob=0.9, **classes)
    model = nn.Sequential(nn.Conv2d(2, 3, 4), nn.Flatten())
    x = torch.randn(8, 2, 4, 4).to(memory_format=torch.channels_last)
    arguments = model, x, form(torch.arange(8) % 3), torch.arange(8) % 2, torch.rand(8)
    return EllipticLoss(loss, bridge, drift, weighting=weighting), [part.to(device) for part in arguments]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("pairing", "tilt"), list(zip(PAIRINGS, TILTS * 2, strict=False)))
def test_no_value_is_read_on_the_host(target, pairing, tilt):
    # A meta tensor has no values, so reading one fails.
    criterion, arguments = prepared("meta", target, pairing, *tilt)
    criterion(*arguments).backward()
    assert arguments[0][0].weight.grad.is_meta


@pytest.mark.parametrize(
    "options",
    [{"steps": 1}, {"target": "integer one-hot", "pairing": "group", "drift": 1.0}],
    ids=["plain", "tilted"],
)
def test_the_criterion_compiles_to_one_graph_with_the_same_loss_and_gradient(options):
    criterion, arguments = prepared("cpu", **options)
    results = []
    for function in (criterion, torch.compile(criterion, fullgraph=True, backend="aot_eager")):
        torch.manual_seed(1)
        loss = function(*arguments)
        results.append((loss, torch.autograd.grad(loss, arguments[0][0].weight)))
    torch.testing.assert_close(*results)


def test_the_compiled_bridge_draws_anew_and_takes_a_shorter_last_batch():
    bridge = torch.compile(BrownianBridge(0.0, 8), fullgraph=True, backend="aot_eager")
    x, y = torch.randn(8, 3), torch.arange(8)
    assert not torch.equal(bridge(x, y)[0], bridge(x, y)[0])
    x_s, y_s = bridge(x[:5], y[:5])
    torch.testing.assert_close(x_s, y_s @ x)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize(("drift", "weighting"), TILTS)
def test_bf16_autocast_gives_a_float32_loss_close_to_the_exact_one(device, drift, weighting):
    criterion, arguments = prepared(device, drift=drift, weighting=weighting)
    losses = []
    for enabled in (False, True):
        torch.manual_seed(1)
        with torch.autocast(device, dtype=torch.bfloat16, enabled=enabled):
            losses.append(criterion(*arguments))
    torch.testing.assert_close(*losses, rtol=0.03, atol=0)
    assert losses[0] != losses[1]


@needs_cuda
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("pairing", PAIRINGS)
@pytest.mark.parametrize(("drift", "weighting"), TILTS)
def test_cuda_never_synchronises(target, pairing, drift, weighting):
    criterion, arguments = prepared("cuda", target, pairing, drift, weighting)
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = criterion(*arguments)
        loss.backward()
        with pytest.raises(RuntimeError, match="synchroniz"):
            loss.item()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@needs_cuda
@pytest.mark.parametrize("probed", [True, False])
def test_on_cuda_the_tuned_loss_synchronises_only_at_its_first_step_and_its_probes(probed):
    model, x, y = nn.Linear(20, 3).cuda(), torch.randn(64, 20), torch.arange(64) % 3
    criterion = EllipticLoss("cross_entropy", held_out=(x, y) if probed else None)
    x, y = x.cuda(), y.cuda()
    try:
        for step in range(60):
            torch.cuda.set_sync_debug_mode("default" if step == 0 or (probed and step % 25 == 0) else "error")
            with torch.autocast("cuda", dtype=torch.bfloat16):
                loss = criterion(model, x, y)
            loss.backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert ("held_out_loss" in criterion.stats) == probed


def test_a_compiled_check_of_values_still_refuses():
    check = torch.compile(lambda y: check_values(y > 0, "not positive"), fullgraph=True, backend="aot_eager")
    check(torch.ones(2))
    with pytest.raises(RuntimeError, match="not positive"):
        check(-torch.ones(2))
