"""Each example runs, learns, and does what its comments say."""

import importlib
from pathlib import Path

import pytest
import torch
from torch.nn import functional
from torch.utils.data import TensorDataset

from elliptic_loss import BrownianBridge


@pytest.fixture
def example(monkeypatch):
    # Imported by name, so that a DataLoader's spawned workers can import it too.
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")
    with torch.random.fork_rng(devices=[]):
        yield importlib.import_module


def test_plain_pytorch_is_far_better_on_wrong_labels_with_the_one_line(example):
    accuracy = example("plain_pytorch").main()
    assert accuracy["elliptic"] > accuracy["plain"] + 0.1


def test_the_timm_example_learns(example):
    pytest.importorskip("timm")
    assert example("from_timm_mixup").main() > 0.9


def test_a_bridge_smooths_labels_as_timms_mixup_does():
    timm = pytest.importorskip("timm")
    x, y = torch.randn(4, 3, 2, 2), torch.ones(4, dtype=torch.long)
    bridge = BrownianBridge(num_classes=3, label_smoothing=0.1)
    torch.testing.assert_close(bridge(x, y)[1], timm.data.Mixup(num_classes=3)(x, y)[1])


def test_the_collate_example_learns_and_no_worker_or_epoch_repeats_noise(example):
    module = example("collate_fn")
    assert module.main() > 0.9
    loader = module.training_loader(TensorDataset(torch.zeros(128, 4), torch.zeros(128, dtype=torch.long)))
    noise = torch.cat([points for _ in range(2) for points, _ in loader])
    assert len(noise.unique(dim=0)) == 256


@pytest.mark.filterwarnings("ignore:::lightning")
def test_the_lightning_example_learns_validates_on_unmixed_rows_and_keeps_its_tuning(example, tmp_path):
    pytest.importorskip("lightning")
    trainer, validation = example("lightning_module").main()
    (x, y), module, logged = (
        validation.tensors,
        trainer.lightning_module,
        trainer.callback_metrics["val_loss"],
    )
    assert logged.item() == pytest.approx(functional.cross_entropy(module.network(x), y).item(), rel=1e-4)
    assert logged < 0.3
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    loaded = type(module).load_from_checkpoint(tmp_path / "last.ckpt", held_out=(x, y))
    assert "held_out_loss" in loaded.criterion.stats
    assert loaded.criterion.stats == module.criterion.stats


def test_the_text_example_learns(example, minilm):
    pytest.importorskip("accelerate")
    assert example("text_trainer").main() > 0.9


def test_the_example_with_unknown_groups_lifts_the_worst_one(example):
    worst = example("unknown_groups").main()
    assert worst["plain"] < 0.65 < 0.8 < worst["inferred"]
