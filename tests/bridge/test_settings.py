"""What a loop may do to a criterion: validate with it, change it, save it, hook it and subclass it."""

import pytest
import torch
from safetensors.torch import load, save
from torch import nn
from torch.nn import functional

from elliptic_loss import BrownianBridge, EllipticLoss
from elliptic_loss.errors import InputError

X, Y = torch.arange(32.0).view(8, 4).sin(), torch.arange(8) % 3


def network():
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))


@pytest.mark.parametrize("bridge", [None, BrownianBridge(0.5)])
def test_validation_is_not_bridged_however_the_model_is_passed(bridge):
    net, criterion = network().eval(), EllipticLoss("cross_entropy", bridge)
    plain = functional.cross_entropy(net(X), Y)
    for model in net[:], net.forward:
        torch.testing.assert_close(criterion(model, X, Y), plain)
    for context in torch.no_grad, torch.inference_mode:
        with context():
            torch.testing.assert_close(criterion(lambda x: net(x), X, Y), plain)
    net[2].train()
    assert not torch.isclose(criterion(net[:], X, Y), plain)


CHANGES = {
    "sigma": (0.1, -3),
    "num_classes": (3, 0),
    "target": ("class", "label"),
    "pairing": ("nearest", "far"),
    "sigma_y": (0.2, float("nan")),
    "steps": (2, 0),
    "label_smoothing": (0.3, 2),
    "prob": (0.0, 1.5),
    "ignore_index": (-1, "none"),
    "mixing": (0.5, -1),
    "relative": (True, "yes"),
    "exclude": ((1, "zip"), [0.5]),
    "drift": (-0.7, "down"),
    "weighting": ("girsanov", "x"),
    "at": ("1", 1),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_setting_is_checked_and_saved(name):
    before, resumed = (EllipticLoss("cross_entropy", BrownianBridge(0.5)) for _ in range(2))
    owners = [each if hasattr(each, name) else each.bridge for each in (before, resumed)]
    good, bad = CHANGES[name]
    setattr(owners[0], name, good)
    with pytest.raises(InputError, match=f"{name} must be"):
        setattr(owners[0], name, bad)
    state = load(save(before.state_dict()))
    keys = set(state)
    resumed.load_state_dict(state)
    assert (getattr(owners[1], name), type(getattr(owners[1], name)), set(state)) == (good, type(good), keys)


def test_a_checkpoint_with_no_settings_still_loads_and_one_with_a_stray_key_does_not():
    module = nn.ModuleDict({"net": nn.Linear(2, 2), "loss": EllipticLoss("mse", BrownianBridge(0.5))})
    weights = {f"net.{name}": value for name, value in module["net"].state_dict().items()}
    module.load_state_dict(weights)
    assert module["loss"].bridge.sigma == 0.5
    with pytest.raises(RuntimeError, match="sigmas"):
        module.load_state_dict(weights | {"loss.bridge.sigmas": torch.zeros(())})


@pytest.mark.parametrize("at", [None, "0"])
@pytest.mark.parametrize("settings", [{"sigma": 0.5}, {"sigma": 0.5, "num_classes": 3, "steps": 2}, {}])
def test_a_hook_sees_the_very_draw_that_is_made_without_it(settings, at):
    net, seen, losses = network(), [], []
    for hooked in False, True:
        criterion = EllipticLoss("cross_entropy", BrownianBridge(**settings), at=at)
        if hooked:
            criterion.bridge.register_forward_hook(lambda _, given, drawn: seen.append(drawn))
        torch.manual_seed(1)
        losses.append(criterion(net, X, Y, sample_weight=torch.arange(8.0)))
    assert losses[0] == losses[1]
    assert [labels.shape for _, labels in seen] == [(8 * settings.get("steps", 1), 3)]


def test_what_a_subclass_or_a_hook_returns_is_what_the_model_is_trained_on():
    class Reversed(BrownianBridge):
        def forward(self, x, y):
            return x.flip(1), functional.one_hot(y, 3).float()

    net, hooked = network(), BrownianBridge(0.5)
    hooked.register_forward_hook(lambda _, given, drawn: Reversed()(*given))
    for bridge in Reversed(0.5), hooked:
        loss = EllipticLoss("cross_entropy", bridge)(net, X, Y)
        torch.testing.assert_close(loss, functional.cross_entropy(net(X.flip(1)), Y))
