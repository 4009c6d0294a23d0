"""The criterion that tunes itself: where it goes, what it leaves alone, and what it remembers."""

import copy
import io
import math

import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch._dynamo.testing import CompileCounter
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

from elliptic_loss import BrownianBridge, EllipticLoss
from elliptic_loss.bridge.drift import LabelDrift
from elliptic_loss.bridge.held_out import sample_rows
from elliptic_loss.bridge.models import is_pretrained
from elliptic_loss.errors import InputError, TrainingWarning


def mlp(inputs=64, outputs=10):
    return nn.Sequential(
        nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, outputs)
    )


def erm(model, x, y):
    return (
        functional.mse_loss(model(x), y) if y.is_floating_point() else functional.cross_entropy(model(x), y)
    )


def train(model, criterion, x, y, steps, optimizer=None, size=64):
    optimizer = optimizer or torch.optim.Adam(model.parameters(), lr=0.003)
    for _ in range(steps):
        rows = torch.randint(len(x), (size,))
        optimizer.zero_grad()
        criterion(model, x[rows], y[rows]).backward()
        optimizer.step()
    return model


def digits(wrong):
    """Return training, held-out and test rows. The first two have labels that are drawn anew."""
    x, y = map(torch.tensor, load_digits(return_X_y=True))
    x, given = (x.float() - 5) / 6, torch.where(torch.rand(len(y)) < wrong, torch.randint(10, y.shape), y)
    rows = torch.randperm(len(y)).split([900, 200, 697])
    return (x[rows[0]], given[rows[0]]), (x[rows[1]], given[rows[1]]), (x[rows[2]], y[rows[2]])


def error(model, x, y):
    return (model(x).argmax(1) != y).float().mean().item()


def test_under_wrong_labels_the_strength_rises_and_halves_the_error():
    training, held_out, test = digits(0.45)
    plain = error(train(mlp(), erm, *training, 700), *test)
    tuned, fixed = EllipticLoss("cross_entropy", held_out=held_out), EllipticLoss("cross_entropy")
    start = tuned.stats
    for criterion in tuned, fixed:
        assert error(train(mlp(), criterion, *training, 700), *test) < plain / 2
    assert tuned.stats["sigma"] > start["sigma"]
    assert tuned.stats["drift"] <= -1 > fixed.stats["drift"]
    assert tuned.stats["train_loss"] < tuned.stats["held_out_loss"]


def test_labels_that_can_only_be_memorised_raise_every_dial():
    training, held_out, _ = digits(1.0)
    criterion = EllipticLoss("cross_entropy", held_out=held_out)
    start = criterion.stats
    train(mlp(), criterion, *training, 400)
    assert all(abs(criterion.stats[dial]) > abs(start[dial]) for dial in ("sigma", "prob", "drift"))


@pytest.mark.parametrize("probed", [True, False])
def test_under_clean_labels_the_drift_fades(probed):
    training, held_out, test = digits(0.0)
    criterion = EllipticLoss("cross_entropy", held_out=held_out if probed else None)
    assert error(train(mlp(), criterion, *training, 400), *test) < 0.04
    assert criterion.stats["drift"] == 0


def test_where_nothing_is_memorised_it_becomes_erm():
    x = torch.randn(20_000, 4)
    y, criterion = (
        (x[:, 0] > 0).long(),
        EllipticLoss("cross_entropy", held_out=(x[:400], (x[:400, 0] > 0).long())),
    )
    model = train(mlp(4, 2), criterion, x[400:], y[400:], 600)
    assert criterion.stats["prob"] == criterion.stats["drift"] == 0
    torch.testing.assert_close(criterion(model, x[:64], y[:64]), erm(model, x[:64], y[:64]))


@pytest.mark.filterwarnings("ignore:No bridge is safe")
@pytest.mark.parametrize("probed", [True, False])
def test_a_sharp_function_of_clean_values_is_not_blurred(probed):
    x = torch.rand(1500, 2) * 4 - 2
    y = (3 * x[:, :1]).sin() * x[:, 1:]
    tuned, errors = EllipticLoss("mse", held_out=(x[800:1000], y[800:1000]) if probed else None), []
    for criterion in erm, tuned, EllipticLoss("mse", BrownianBridge(0.5)):
        errors.append(erm(train(mlp(2, 1), criterion, x[:800], y[:800], 600), x[1000:], y[1000:]))
    assert errors[1] < 0.03 < 0.1 < errors[2]
    assert errors[0] < 0.03


@pytest.mark.parametrize("probed", [True, False])
def test_the_units_of_the_inputs_change_nothing(probed):
    (x, y), (other, labels), _ = digits(0.45)
    stats = []
    for scale in 1.0, 2.0**-12:
        torch.manual_seed(1)
        model, criterion = (
            mlp(),
            EllipticLoss("cross_entropy", held_out=(other * scale, labels) if probed else None),
        )
        model.register_forward_pre_hook(lambda _, given, scale=scale: given[0] / scale)
        stats.append(criterion(train(model, criterion, x * scale, y, 60), x * scale, y))
    torch.testing.assert_close(*stats)


@pytest.mark.parametrize("as_function", [False, True])
def test_a_probe_leaves_the_model_and_the_random_numbers_as_they_were(as_function):
    (x, y), held_out, _ = digits(0.45)
    loader, found = DataLoader(TensorDataset(*held_out), 16, shuffle=True), []
    for rows in loader, None:
        torch.manual_seed(1)
        net = nn.Sequential(
            nn.Linear(64, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.BatchNorm1d(8), nn.Linear(8, 10)
        )
        net[3].eval()
        criterion = EllipticLoss("cross_entropy", BrownianBridge(0.5), drift=0.0, held_out=rows)
        for _ in range(60):
            # A probe under autocast must not leave weights without gradients in its cache.
            with torch.autocast("cpu"):
                loss = criterion((lambda x, net=net: net(x)) if as_function else net, x[:64], y[:64])
            loss.backward()
        assert ("held_out_loss" in criterion.stats) == (rows is loader)
        assert [part.training for part in net] == [True, True, True, False, True]
        found.append([*net.state_dict().values(), *(p.grad for p in net.parameters()), torch.get_rng_state()])
    torch.testing.assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("probed", [True, False])
def test_a_resumed_run_goes_on_as_it_was(probed):
    training, held_out, _ = digits(0.3)

    def fresh():
        model, criterion = mlp(), EllipticLoss("cross_entropy", held_out=held_out if probed else None)
        return model, criterion, torch.optim.Adam(model.parameters(), lr=0.01)

    def finish(model, criterion, optimizer):
        torch.manual_seed(2)
        return train(model, criterion, *training, 70, optimizer).state_dict(), criterion.stats

    parts, resumed, file = fresh(), fresh(), io.BytesIO()
    train(*parts[:2], *training, 238, parts[2])
    torch.save([part.state_dict() for part in parts], file)
    for part, state in zip(resumed, torch.load(io.BytesIO(file.getvalue()), weights_only=True), strict=True):
        part.load_state_dict(state)
    torch.testing.assert_close(finish(*parts), finish(*resumed), rtol=0, atol=0)


def test_a_trained_network_gets_the_drift_alone_unless_a_layer_is_named():
    (x, y), held_out, _ = digits(0.0)
    model, seen = mlp(), []
    assert not is_pretrained(model.modules())
    train(model, erm, x, y, 200).register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    for passed in model, lambda x: model(x):
        for at, rows in (None, None), (None, held_out), ("", None):
            (criterion := EllipticLoss("cross_entropy", held_out=rows, at=at))(passed, x, y.flip(0))
            assert torch.equal(seen[-1], x) == (at is None) == (criterion.stats["prob"] == 0)
            assert criterion.stats["drift"] < 0


@pytest.mark.parametrize(
    "name", ["resnet18", "vit_tiny_patch16_224", "mobilenetv3_small_050", "convnext_atto"]
)
def test_new_networks_are_not_taken_for_pretrained(name):
    assert not is_pretrained(pytest.importorskip("timm").create_model(name).modules())


def test_a_pretrained_resnet_is_known_for_one(resnet18):
    assert is_pretrained(pytest.importorskip("timm").create_model(resnet18, True, num_classes=3).modules())


def test_the_drift_is_generalised_cross_entropy_with_each_class_keeping_its_weight():
    p = torch.tensor([[0.8, 0.2], [0.2, 0.8], [0.99, 0.01], [0.96, 0.04]]).repeat(50, 1)
    y = torch.eye(2)[[0, 0, 1, 1]].repeat(50, 1)
    targets = LabelDrift()(p.log(), y, -0.5, 0.0)
    # The roots are as 2 to 1 in one class and 1 to 2 in the other, whose rows are all far harder.
    torch.testing.assert_close(targets.sum(1)[:4], torch.tensor([4, 2, 2, 4]) / 3, rtol=0.02, atol=0)
    relabelled = LabelDrift()(p.log(), y, -0.5, 1.0) - targets
    torch.testing.assert_close(relabelled[1], (1 - math.sqrt(0.2)) * torch.tensor([1, 16]) / 17)


def test_the_drift_weights_single_rows_and_spares_a_right_prediction_between_two_classes():
    drift, y = LabelDrift(), torch.tensor([[1.0, 0.0]])
    for chance in [0.9, 0.1] * 1500:
        weight = drift(torch.tensor([[chance, 1 - chance]]).log(), y, -1.0, 0.0).sum()
    assert weight == pytest.approx(0.2, rel=0.05)
    halves = torch.full((4, 2), 0.5)
    torch.testing.assert_close(LabelDrift()(halves.log(), halves, -1.0, 1.0), halves)


def test_one_batch_that_overflows_does_not_spoil_the_later_ones():
    (x, y), held_out, _ = digits(0.45)
    for criterion in EllipticLoss("cross_entropy"), EllipticLoss("cross_entropy", held_out=held_out):
        model = mlp()
        for scale in [math.nan, 1.0, 1.0] * 20:
            loss = criterion(lambda x, scale=scale, model=model: model(x) * scale, x[:64], y[:64])
        assert 1 < loss < 4


@pytest.mark.parametrize("shape", [(), (7,), (4, 5)])
def test_ignored_labels_teach_nothing(shape):
    logits, y = torch.randn(64, 3, *shape).requires_grad_(), torch.randint(3, (64, *shape))
    y[::2] = -100
    criterion = EllipticLoss("cross_entropy", BrownianBridge(prob=0.0), held_out=(logits.detach(), y))
    for _ in range(300):
        gradient = torch.autograd.grad(criterion(nn.Identity(), logits, y), logits)[0]
    assert not gradient[::2].any()
    assert gradient[1::2].all()


@pytest.mark.parametrize("probed", [True, False])
def test_no_value_is_read_on_the_host_between_probes(probed):
    model, x, y = mlp().to("meta"), torch.empty(64, 64, device="meta"), torch.empty(64, device="meta").long()
    criterion = EllipticLoss("cross_entropy", held_out=digits(0.0)[1] if probed else None)
    for _ in range(25 if probed else 60):
        criterion(model, x, y).backward()
    if probed:
        with pytest.raises((RuntimeError, NotImplementedError), match="meta"):
            criterion(model, x, y)


@pytest.mark.parametrize("probed", [True, False])
def test_a_compiled_criterion_tunes_itself_without_being_compiled_again(probed):
    training, held_out, _ = digits(0.0)
    criterion, counter = (
        EllipticLoss("cross_entropy", held_out=held_out if probed else None),
        CompileCounter(),
    )
    torch.compiler.reset()
    train(mlp(), torch.compile(criterion, backend=counter, fullgraph=not probed), *training, 110)
    assert criterion.stats["drift"] > -0.3
    assert counter.frame_count <= 4


def test_held_out_rows_are_sampled_evenly_from_a_sorted_loader_and_stay_whole():
    y = torch.arange(5000)
    loader = [{"x": rows[:, None].repeat(1, 2 + len(rows) % 3), "labels": rows} for rows in y.split(90)]
    found = sample_rows("held_out", loader, 500, 64)
    rows = torch.cat([labels for _, labels in found])
    assert len(rows.unique()) == 500
    assert (rows // 1000).bincount().min() > 70
    assert all(torch.equal(x["x"][:, 0], labels) and len(labels) <= 64 for x, labels in found)


def test_a_criterion_with_a_loader_can_be_copied():
    training, held_out, _ = digits(0.0)
    criterion = EllipticLoss("cross_entropy", held_out=DataLoader(TensorDataset(*held_out), 50))
    train(mlp(), criterion, *training, 30)
    assert copy.deepcopy(criterion).stats == criterion.stats


@pytest.mark.parametrize(
    ("held_out", "message"),
    [
        (torch.zeros(4, 64), "DataLoader or a pair"),
        ([], "no rows"),
        ((torch.zeros(4, 64), torch.zeros(5).long()), "the same rows"),
        (DataLoader(torch.zeros(4, 64)), r"must be \(x, y\)"),
    ],
)
def test_held_out_rows_that_cannot_be_used_are_refused_at_the_first_step(held_out, message):
    with pytest.raises(InputError, match=message):
        EllipticLoss("cross_entropy", held_out=held_out)(mlp(), torch.randn(8, 64), torch.arange(8))


def test_held_out_inputs_that_do_not_suit_the_model_are_refused_at_the_first_step():
    criterion = EllipticLoss("cross_entropy", held_out=(torch.randn(9, 8, 8), torch.arange(9)))
    with pytest.raises(InputError, match="inputs of held_out"):
        criterion(mlp(), torch.randn(8, 64), torch.arange(8))


@pytest.mark.parametrize("probed", [True, False])
def test_a_binary_head_is_tuned_as_two_classes_are(probed):
    (x, y), (other, labels), _ = digits(0.45)
    head, found = mlp(64, 1), []
    for loss, model in ("bce", head), ("cross_entropy", lambda x: functional.pad(head(x), (1, 0))):
        torch.manual_seed(1)
        criterion = EllipticLoss(loss, held_out=(other, labels % 2) if probed else None)
        losses = torch.stack([criterion(model, x[:64], y[:64] % 2) for _ in range(60)])
        found.append((losses, criterion.stats))
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-4)
    assert criterion.stats["drift"] < -0.5


def test_a_loss_that_has_nothing_to_tune_on_says_that_it_is_plain():
    model, x, y = mlp(2, 1), torch.randn(8, 2), torch.randn(8, 1)
    with pytest.warns(TrainingWarning, match="plain loss"):
        torch.testing.assert_close(EllipticLoss("mse")(model, x, y), erm(model, x, y))


def test_a_state_from_the_cpu_goes_on_on_another_device():
    training, criterion, resumed = (
        digits(0.45)[0],
        EllipticLoss("cross_entropy"),
        EllipticLoss("cross_entropy"),
    )
    train(mlp(), criterion, *training, 6)
    resumed.load_state_dict(criterion.state_dict())
    assert resumed(mlp().to("meta"), *(part.to("meta") for part in training)).is_meta


def test_the_state_can_be_averaged_as_a_models_weights_are():
    training, held_out, _ = digits(0.45)
    criterion = EllipticLoss("cross_entropy", BrownianBridge(None, 10, exclude=[0]), held_out=held_out)
    before = criterion.state_dict()
    train(mlp(), criterion, *training, 30)
    criterion.load_state_dict(
        {key: 0.9 * value + 0.1 * before[key] for key, value in criterion.state_dict().items()}
    )
    assert (criterion.bridge.num_classes, criterion.bridge.exclude, criterion.drift) == (10, (0,), None)
    assert criterion(mlp(), *training).isfinite()


def test_a_probe_keeps_its_rows_from_a_model_that_changes_its_inputs_and_a_frozen_layer_frozen():
    net, seen = nn.Sequential(nn.BatchNorm1d(64), nn.Linear(64, 10)), []
    net[0].eval()

    def model(x):
        seen.append(float(x.std()))
        return net(net[0](x.div_(255)))

    criterion = EllipticLoss(
        "cross_entropy", BrownianBridge(0.0), held_out=(255 * torch.randn(64, 64), torch.arange(64) % 10)
    )
    for _ in range(60):
        criterion(model, 255 * torch.randn(64, 64), torch.arange(64) % 10)
    assert min(seen[1:]) > 100
    assert [net.training, net[0].training, net[1].training] == [True, False, True]


def test_a_constant_weight_is_not_a_trained_one():
    assert not is_pretrained([nn.LayerNorm([16, 8, 8])])
