import numpy as np
import pandas as pd
import pytest
from toy import people, spots

from elliptic_loss import EllipticImageModel, load
from elliptic_loss.data import targets
from elliptic_loss.errors import InputError
from elliptic_loss.features import category
from elliptic_loss.features.scaling import Scaling
from elliptic_loss.methods import elliptic as bridges
from elliptic_loss.model import plan
from elliptic_loss.model.checkpoint import Monitor
from elliptic_loss.networks import mlp
from elliptic_loss.training.loop import Trainer
from elliptic_loss.training.recipe import Recipe


class Interrupted(BaseException):
    pass


def interrupt(monkeypatch, run, step):
    advance = Trainer.advance

    def advance_until(self):
        if self.step == step:
            raise Interrupted
        advance(self)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "advance", advance_until)
        with pytest.raises(Interrupted):
            run()


@pytest.mark.parametrize("target", ["label", "value"])
def test_a_run_ends_as_it_began_after_every_default_has_changed(elliptic, tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    table = people()
    table.to_csv("t.csv", index=False)
    command = ["fit", "t.csv", "--target", target, "--group", "sex", "--epochs", 10, "--checkpoint-every", 0]
    command += ["--objective", "worst", "--drop", "always", "--drop", "age"]
    elliptic(*command, "--out", "whole")
    interrupt(monkeypatch, lambda: elliptic(*command, "--out", "broken"), step=5)

    monkeypatch.setattr(category, "_reason_to_leave_out", lambda *_: "id")
    monkeypatch.setattr(Scaling, "fit", lambda values: Scaling(0.0, 7.0))
    monkeypatch.setattr(targets, "_in_order", lambda keys: sorted(keys, reverse=True))
    monkeypatch.setattr("elliptic_loss.model.supervision.winsorised", lambda values: values.clip(-1, 1))
    monkeypatch.setattr(mlp, "_NARROW", (4,))
    monkeypatch.setattr(bridges, "TABLE_BRIDGES", ((9.0, 1.0),))
    monkeypatch.setattr(plan, "table_folds", lambda rows: 2)
    monkeypatch.setattr(plan, "table_recipe", lambda rows, epochs, wide: Recipe(3, 8, 1.0))
    if target == "label":
        assert "--positive changed" in elliptic(
            *command, "--out", "broken", "--resume", "--positive", "no", fails=True
        )
    monkeypatch.setattr("elliptic_loss.model.supervision.codes_of", lambda keys: np.zeros(len(keys), int))
    elliptic(
        *command[:-4], "--drop", "AGE", "--drop", "always", "--device", "cpu", "--out", "broken", "--resume"
    )
    whole, resumed = load("whole/model.elliptic"), load("broken/model.elliptic")
    pd.testing.assert_frame_equal(resumed.selection_, whole.selection_)
    for answer in ("predict", "expected_loss"):
        np.testing.assert_array_equal(getattr(resumed, answer)(table), getattr(whole, answer)(table))


def test_in_python_a_run_without_a_seed_resumes_but_not_on_other_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "elliptic_loss.estimators.image.Monitor", lambda checkpoint: Monitor(None, checkpoint, 0)
    )
    (images, y), path = spots(60), tmp_path / "run.checkpoint"
    model, groups = EllipticImageModel(method="erm", epochs=6), np.arange(60) % 2
    interrupt(monkeypatch, lambda: model.fit(images, y, groups=groups, checkpoint=path), step=5)
    for other in (
        {"X": images[::-1]},
        {"y": 1 - y},
        {"groups": np.sort(groups)},
        {"sample_weight": 1 + y},
        {"split_by": np.arange(60) // 2},
        {"validation": np.arange(60) < 9},
    ):
        with pytest.raises(InputError, match=r"the data changed.*delete that file"):
            model.fit(**{"X": images, "y": y, "groups": groups} | other, checkpoint=path)
    with pytest.raises(InputError, match="flip= changed"):
        EllipticImageModel(method="erm", epochs=6, flip=True).fit(images, y, groups=groups, checkpoint=path)
    steps, advance = [], Trainer.advance
    monkeypatch.setattr(Trainer, "advance", lambda self: (steps.append(self.step), advance(self)))
    model.set_params(threshold=0.2).fit(images, y, groups=groups, checkpoint=path)
    assert steps[0] == 5
