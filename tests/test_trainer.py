"""EllipticTrainer, on tiny Hugging Face models and on the real MiniLM."""

import importlib
from functools import partial
from pathlib import Path

import pytest
import torch

import elliptic_loss
from elliptic_loss import BrownianBridge
from elliptic_loss.errors import InputError

transformers = pytest.importorskip("transformers")
pytest.importorskip("accelerate")
SIZES = {
    "vocab_size": 21,
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}
LABELS = {
    "classes": (2, lambda y, mask: y),
    "values": (1, lambda y, mask: 2.0 * y - 1),
    "several labels": (2, lambda y, mask: torch.eye(2)[y]),
    "tokens": (2, lambda y, mask: torch.where(mask > 0, y[:, None], -100)),
}


def texts(rows, kind="classes"):
    """Padded token ids, in which each class has its own ten words."""
    y, mask = torch.randint(2, (rows,)), (torch.arange(8) < torch.randint(3, 9, (rows, 1))).long()
    columns = (torch.randint(1, 11, (rows, 8)) + 10 * y[:, None]) * mask, mask, LABELS[kind][1](y, mask)
    return [
        dict(zip(("input_ids", "attention_mask", "labels"), row, strict=True))
        for row in zip(*columns, strict=True)
    ]


def bert(kind="classes", **settings):
    torch.manual_seed(0)
    head = (
        transformers.BertForTokenClassification
        if kind == "tokens"
        else transformers.BertForSequenceClassification
    )
    return head(transformers.BertConfig(**SIZES, num_labels=LABELS[kind][0], **settings))


def arguments(folder, **settings):
    defaults = {
        "max_steps": 80,
        "learning_rate": 0.01,
        "per_device_train_batch_size": 32,
        "save_strategy": "no",
    }
    return transformers.TrainingArguments(
        folder, use_cpu=True, disable_tqdm=True, report_to="none", **defaults | settings
    )


@pytest.mark.parametrize("kind", LABELS)
def test_each_kind_of_head_learns_tunes_and_is_evaluated_by_its_own_loss(tmp_path, kind):
    model, rows, others = bert(kind), texts(256, kind), texts(64, kind)
    settings = arguments(tmp_path, logging_steps=40)
    trainer = elliptic_loss.EllipticTrainer(model, settings, train_dataset=rows, eval_dataset=others)
    trainer.train()
    assert trainer.criterion.at == "bert.embeddings.word_embeddings"
    assert ("multi_label" in model.config.problem_type) == (kind == "several labels")
    assert "elliptic_held_out_loss" in trainer.state.log_history[0]
    own = transformers.Trainer(model, settings).evaluate(others)["eval_loss"]
    assert trainer.evaluate()["eval_loss"] == own < 0.2


def test_without_bridges_accumulated_steps_are_the_plain_trainers_on_whole_batches(tmp_path):
    rows, weights, sgd = (
        texts(512),
        [],
        {"max_steps": 3, "optim": "sgd", "max_grad_norm": 0, "learning_rate": 1.0},
    )
    for kind, parts in (
        (transformers.Trainer, 1),
        (partial(elliptic_loss.EllipticTrainer, bridge=BrownianBridge(0.0, prob=0.0)), 4),
    ):
        model = bert(hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
        settings = arguments(
            tmp_path, per_device_train_batch_size=128 // parts, gradient_accumulation_steps=parts, **sgd
        )
        kind(model, settings, train_dataset=rows).train()
        weights.append(model.state_dict())
    torch.testing.assert_close(*weights)


def test_a_resumed_trainer_ends_where_an_unbroken_one_does(tmp_path):
    rows, others, found = texts(320), texts(64), []
    settings = arguments(tmp_path, save_strategy="steps", save_steps=40, learning_rate=0.001)
    for checkpoint in None, str(tmp_path / "checkpoint-40"):
        trainer = elliptic_loss.EllipticTrainer(
            bert(), settings, train_dataset=rows, eval_dataset=others, at="encoder.layer.0"
        )
        trainer.train(resume_from_checkpoint=checkpoint)
        found.append((trainer.model.state_dict(), trainer.criterion.stats))
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("kind", ["bart", "choices"])
def test_models_with_other_embeddings_train(tmp_path, kind):
    rows = texts(32)
    if kind == "bart":
        sizes = {
            "d_model": 16,
            "encoder_layers": 1,
            "decoder_layers": 1,
            "encoder_ffn_dim": 8,
            "decoder_ffn_dim": 8,
        }
        model = transformers.BartForSequenceClassification(
            transformers.BartConfig(vocab_size=22, eos_token_id=21, **sizes)
        )
        for row in rows:
            row["input_ids"][2] = 21
    else:
        model = transformers.BertForMultipleChoice(transformers.BertConfig(**SIZES))
        rows = [row | {key: row[key].repeat(2, 1) for key in ("input_ids", "attention_mask")} for row in rows]
    trainer = elliptic_loss.EllipticTrainer(model, arguments(tmp_path, max_steps=2), train_dataset=rows)
    assert 0 < trainer.train().training_loss < 5
    assert trainer.criterion.at == ("model.encoder.embed_tokens" if kind == "bart" else None)


def test_a_model_that_generates_text_is_refused(tmp_path):
    model = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=21, n_embd=8, n_layer=1, n_head=1)
    )
    with pytest.raises(InputError, match="generates text"):
        elliptic_loss.EllipticTrainer(model, arguments(tmp_path))


def test_minilm_learns_from_a_few_wrong_labels_in_micro_batches(tmp_path, minilm, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")
    sentences = importlib.import_module("text_trainer").sentences
    tokenizer = transformers.AutoTokenizer.from_pretrained(minilm)
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(minilm, num_labels=2)
    rows, others, new = (sentences(tokenizer, part) for part in (slice(8), slice(8, 9), slice(9, None)))
    for row in rows[::8]:
        row["labels"] = 1 - row["labels"]
    settings = arguments(
        tmp_path,
        max_steps=18,
        learning_rate=1e-4,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=4,
    )
    trainer = elliptic_loss.EllipticTrainer(
        model, settings, train_dataset=rows, eval_dataset=others, processing_class=tokenizer
    )
    trainer.train()
    found = trainer.predict(new)
    assert (found.predictions.argmax(1) == found.label_ids).mean() > 0.9
