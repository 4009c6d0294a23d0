"""The pretrained networks of `elliptic bench loops`: ResNet-18, and MiniLM in a `Trainer`."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from elliptic_loss.bench.datasets import read_real
from elliptic_loss.bench.loop_tasks import crowd, split_rows
from elliptic_loss.bench.protocol import Figures
from elliptic_loss.errors import require
from elliptic_loss.networks.devices import mixed_precision, training_dtype

_MINILM, _TOKENS = "sentence-transformers/all-MiniLM-L6-v2", 64


class MixedPrecision(nn.Module):
    """A network that runs in bfloat16 where the device has it."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Tensor:
        with mixed_precision(x.device):
            return self.network(x).float()


def resnet18(classes: int) -> nn.Module:
    timm = require("timm", "bench")
    return MixedPrecision(timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=classes))


def minilm(
    folder: Path, name: str, method: str, recipe: dict[str, Any], seed: int, development: bool
) -> Figures:
    """Fine-tune on a crowd's labels, and score the test rows at the best check and at the last step."""
    from elliptic_loss.huggingface import EllipticTrainer  # It needs an extra.

    transformers, table = require("transformers", "bench"), read_real(folder, name)
    source = crowd(table, table["text"].to_numpy().__getitem__)
    assert source.given is not None
    tokenizer = transformers.AutoTokenizer.from_pretrained(_MINILM)
    parts = split_rows(source, np.random.default_rng([seed, development]), development)
    train, held_out, test = (
        [
            {**tokenizer(text, truncation=True, max_length=_TOKENS), "labels": int(label)}
            for text, label in zip(source.read(rows), labels[rows], strict=True)
        ]
        for rows, labels in zip(parts, (source.given, source.given, source.truth), strict=True)
    )
    torch.manual_seed(seed)
    classes = int(source.truth.max()) + 1
    model = transformers.AutoModelForSequenceClassification.from_pretrained(_MINILM, num_labels=classes)
    with tempfile.TemporaryDirectory() as scratch:
        arguments = transformers.TrainingArguments(
            scratch,
            **recipe,
            seed=seed,
            use_cpu=True,
            bf16=training_dtype(torch.device("cpu")) == torch.bfloat16,
            per_device_eval_batch_size=64,
            eval_strategy="epoch",
            save_strategy="epoch",
            save_only_model=True,
            metric_for_best_model="error",
            greater_is_better=False,
            disable_tqdm=True,
            report_to="none",
        )
        trainer: Any = (transformers.Trainer if method == "erm" else EllipticTrainer)(
            model,
            arguments,
            train_dataset=train,
            eval_dataset=held_out,
            processing_class=tokenizer,
            compute_metrics=lambda found: {
                "error": 100 * np.mean(found.predictions.argmax(1) != found.label_ids)
            },
        )
        trainer.remove_callback(transformers.PrinterCallback)
        began = time.perf_counter()
        trainer.train()
        seconds, last = time.perf_counter() - began, trainer.evaluate(test)
        model.load_state_dict(type(model).from_pretrained(trainer.state.best_model_checkpoint).state_dict())
        best = trainer.evaluate(test)
    return {
        "error": best["eval_error"],
        "last step": last["eval_error"],
        "log loss": best["eval_loss"],
        "seconds": seconds,
    }
