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


def test_plain_pytorch_chooses_a_bridge_that_helps_on_wrong_labels(example):
    chosen, accuracy = example("plain_pytorch").main()
    assert accuracy[chosen] > accuracy["no bridge"] + 0.1


def test_the_timm_example_learns_and_smooths_labels_as_mixup_does(example):
    timm = pytest.importorskip("timm")
    module = example("from_timm_mixup")
    assert module.main() > 0.9
    x, y = torch.randn(4, 3, 2, 2), torch.ones(4, dtype=torch.long)
    torch.testing.assert_close(module.mixup_fn(x, y)[1], timm.data.Mixup(num_classes=3)(x, y)[1])


def test_the_collate_example_learns_and_no_worker_or_epoch_repeats_noise(example):
    module = example("collate_fn")
    assert module.main() > 0.9
    loader = module.training_loader(TensorDataset(torch.zeros(128, 4), torch.zeros(128, dtype=torch.long)))
    noise = torch.cat([points for _ in range(2) for points, _ in loader])
    assert len(noise.unique(dim=0)) == 256


@pytest.mark.filterwarnings("ignore:::lightning")
def test_the_lightning_example_learns_and_validates_on_unmixed_rows(example):
    pytest.importorskip("lightning")
    module, validation, logged = example("lightning_module").main()
    x, y = validation.tensors
    assert logged == pytest.approx(functional.cross_entropy(module.network(x), y).item(), rel=1e-4)
    assert logged < 0.3


def test_the_text_example_learns_and_attends_to_the_tokens_of_both_ends(example):
    pytest.importorskip("transformers")
    module = example("text_embeddings")
    assert module.main() > 0.9
    model, seen = module.tiny_model(), {}
    model.register_forward_pre_hook(lambda _, args, kwargs: seen.update(kwargs), with_kwargs=True)
    bridge = BrownianBridge(0.0, 2, pairing=module.previous_row, steps=2)
    input_ids, mask, labels = module.texts(16)
    module.bridged_loss(model, bridge, input_ids.masked_fill(mask == 0, 5), mask, labels).backward()
    assert torch.equal(seen["attention_mask"].bool(), seen["inputs_embeds"].any(2))
    assert model.get_input_embeddings().weight.grad.any()


def test_the_example_with_unknown_groups_lifts_the_worst_one(example):
    worst = example("unknown_groups").main()
    assert worst["plain"] < 0.65 < 0.8 < worst["inferred"]
