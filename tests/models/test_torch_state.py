"""Whatever state the caller has put torch in, the answers are the same and the state stays."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import torch
from toy import people, split, spots

from elliptic_loss import EllipticClassifier, EllipticImageModel, EllipticRegressor, load
from elliptic_loss.networks.devices import torch_defaults

BRIEF = {"epochs": 3, "folds": 2, "random_state": 0, "device": "cpu"}
MODELS = {
    "classes": (EllipticClassifier(drift=0.5, **BRIEF), *split(people(60), "label")),
    "values": (EllipticRegressor(method="c-mixup", **BRIEF), *split(people(60), "value")),
    "images": (EllipticImageModel(method="mixup", **BRIEF), *spots(40)),
}


@contextmanager
def default(change, value, usual):
    change(value)
    try:
        yield
    finally:
        change(usual)


STATES = {
    "float64": lambda: default(torch.set_default_dtype, torch.float64, torch.float32),
    "bfloat16": lambda: default(torch.set_default_dtype, torch.bfloat16, torch.float32),
    "meta": lambda: default(torch.set_default_device, "meta", None),
    "no_grad": torch.no_grad,
    "inference": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu", torch.float16),
    "idle autocast": lambda: torch.autocast("cpu", enabled=False),
}


def state():
    modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
    return *modes, torch.get_autocast_dtype("cpu"), torch.get_default_dtype(), torch.empty(0).device


@pytest.mark.parametrize("kind", MODELS)
def test_fit_save_load_and_predict_in_any_state(kind, tmp_path, monkeypatch):
    # Training then uses autocast on any CPU.
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True}, raising=False)
    model, x, y = MODELS[kind]
    expected = model.fit(x, y).expected_loss(x)
    for name, entered in STATES.items():
        with entered():
            before = state()
            model.fit(x, y).save(tmp_path / "m")
            models = model, load(tmp_path / "m")
            answers = [each.expected_loss(x) for each in models]
            assert state() == before
        for answer in (*answers, models[1].expected_loss(x)):
            np.testing.assert_array_equal(answer, expected, name)


def test_the_state_comes_back_after_an_error():
    usual = state()
    with ExitStack() as states:
        for name in ("float64", "meta", "inference", "autocast"):
            states.enter_context(STATES[name]())
        before = state()
        assert torch_defaults()(state)()[:3] == usual[:3]
        with pytest.raises(ZeroDivisionError):
            torch_defaults()(lambda: 1 / 0)()
        assert state() == before


def test_a_thread_that_finishes_first_does_not_change_anothers_dtype():
    first, second = torch_defaults(), torch_defaults()
    with STATES["float64"](), ThreadPoolExecutor(1) as other:
        other.submit(first.__enter__).result()
        with second:
            other.submit(first.__exit__, None, None, None).result()
            assert torch.get_default_dtype() == torch.float32
        assert torch.get_default_dtype() == torch.float64
