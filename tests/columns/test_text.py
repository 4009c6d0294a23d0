import json
import pickle
import socket

import numpy as np
import pandas as pd
import pytest
import torch
from toy import QUICK, reviews

from elliptic_loss import EllipticClassifier, audit, load
from elliptic_loss.archive import read_archive, write_archive
from elliptic_loss.cells.ngrams import character_ngrams, word_ngrams
from elliptic_loss.errors import InputError
from elliptic_loss.features import embedding, text
from elliptic_loss.features.base import Workspace
from elliptic_loss.features.schema import Schema
from elliptic_loss.networks import sentences

NGRAMS = QUICK | {"text_model": None, "method": "erm"}
ODD = ["", None, "😀👍", "这个很好", "ดีมาก", "word " * 20_000, "x" * 100_000]


@pytest.mark.parametrize(
    ("cell", "kind"),
    [
        ("It fits well but arrived late {}", "text"),
        ("这件衣服非常好看我很喜欢{}", "text"),
        ("😀👍🎉🔥😍💯{}", "text"),
        ("Ann Lee{}", "id"),
        ("user{}@example.org", "id"),
        ("3fa9-c21b-0e7d-a{}", "id"),
        ("tel 020 7946 0{}", "id"),
    ],
)
def test_prose_is_told_from_names_of_rows(cell, kind):
    table = pd.DataFrame({"c": [cell.format(row) for row in range(100)], "x": np.linspace(0, 1, 100)})
    assert Schema.infer(table).kinds["c"] == kind


def test_a_few_long_answers_are_categories_unless_named():
    table = pd.DataFrame(
        {"c": [f"I {word} with all that was said here" for word in ("agree", "differ")] * 50}
    )
    assert EllipticClassifier(**NGRAMS).fit(table, [0, 1] * 50).columns_ == {"c": "category"}
    assert EllipticClassifier(text="C", **NGRAMS).fit(table, [0, 1] * 50).columns_ == {"c": "text"}


@pytest.mark.parametrize("form", [list, np.array, pd.Series])
def test_a_list_of_strings_is_a_table(form):
    (texts, y), (new, truth) = reviews(200), reviews(100, seed=1)
    model = EllipticClassifier(**NGRAMS).fit(form(texts), y)
    assert model.score(form(new), truth) == 1
    assert model.predict_proba(form([None])).max() < 0.95


def test_a_language_without_spaces_is_learnt():
    rng = np.random.default_rng(0)
    y, filler = rng.integers(2, size=400), list("我们今天买了这个东西和那件衣服")
    texts = ["".join([*rng.choice(filler, 6), "很好" if k else "不好", *rng.choice(filler, 6)]) for k in y]
    assert EllipticClassifier(**NGRAMS).fit(texts[:300], y[:300]).score(texts[300:], y[300:]) > 0.95


def test_the_hashes_that_model_files_hold_never_change():
    assert sorted(word_ngrams(["Ｇood 好"]).indices) == [98369, 752343, 781052]
    assert sorted(character_ngrams(["ab"], 3, 4).indices) == [173880, 534415, 874110]


def test_an_audit_leaves_prose_unread():
    texts, y = reviews(100)
    table = pd.DataFrame({"note": texts, "x": np.linspace(0, 1, 100), "y": y, "said": y[::-1]})
    assert audit(table, target="y", predictions="said").report.features.shape == (100, 1)


@pytest.fixture(scope="module")
def fitted(minilm, tmp_path_factory):
    texts, y = reviews(150)
    table = pd.DataFrame({"review": texts + ODD, "again": (texts + ODD)[::-1]})
    model = EllipticClassifier(**QUICK).fit(table, np.r_[y, [0, 1, 0, 1, 0, 1, 0]])
    model.save(path := tmp_path_factory.mktemp("text") / "model.elliptic")
    return model, table, path


def test_the_sentence_encoder_knows_words_that_training_lacked(minilm):
    (texts, y), (new, truth) = (
        reviews(200),
        reviews(60, 1, ("wonderful", "excellent"), ("terrible", "damaged")),
    )
    assert EllipticClassifier(**QUICK).fit(texts, y).score(new, truth) > 0.9
    assert EllipticClassifier(**NGRAMS).fit(texts, y).score(new, truth) < 0.8


def test_embeddings_are_those_of_sentence_transformers(minilm):
    from sentence_transformers import SentenceTransformer

    texts = ["Short.", "A rather longer sentence, with Capitals and é. " * 3, *filter(None, ODD[:-1])]
    ours = embedding.embed_texts(texts, sentences.published_encoder(minilm), "", Workspace())
    np.testing.assert_allclose(ours, SentenceTransformer(minilm).encode(texts), atol=1e-5)


def test_the_file_holds_one_encoder_and_no_text_and_fetches_nothing(fitted, monkeypatch):
    model, table, path = fitted
    expected, content = model.predict_proba(table), path.read_bytes()
    assert np.isfinite(expected).all()
    assert 80e6 < len(content) < 110e6
    assert b"that came" not in content
    monkeypatch.setattr(sentences, "published_encoder", None)
    monkeypatch.setattr(socket, "socket", None)
    monkeypatch.setattr(embedding, "_recent", {})
    np.testing.assert_allclose(load(path).predict_proba(table), expected, atol=1e-5)
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(model)).predict_proba(table[:3]), expected[:3], atol=1e-4
    )


@pytest.mark.parametrize(
    "change", [{"model_type": "gpt2"}, {"num_hidden_layers": 10**9}, {"hidden_size": 12**6}]
)
def test_a_file_that_describes_another_encoder_is_refused(fitted, tmp_path, change):
    description, tensors, _ = read_archive(fitted[2], "model")
    described = json.loads(tensors[name := "sentence-encoder/description"].numpy().tobytes())
    described["config"] |= change
    tensors[name] = torch.tensor(list(json.dumps(described).encode()), dtype=torch.uint8)
    write_archive(tmp_path / "m", "model", description, tensors)
    with pytest.raises(InputError, match="is damaged"):
        load(tmp_path / "m")


@pytest.fixture
def reviews_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts, y = reviews(60)
    pd.DataFrame({"review": texts * 2, "y": np.tile(y, 2)}).to_csv("t.csv", index=False)
    return ["t.csv", "--target", "y", "--epochs", 2, "--out", "run"]


def test_distinct_cells_are_encoded_once_for_a_comparison_and_its_sequel(
    elliptic, reviews_file, minilm, monkeypatch
):
    asked, tokens = [], sentences.SentenceEncoder.tokens
    monkeypatch.setattr(
        sentences.SentenceEncoder, "tokens", lambda s, texts: asked.append(len(texts)) or tokens(s, texts)
    )
    monkeypatch.setattr(embedding, "_RECENT_BYTES", 0)
    monkeypatch.setattr(embedding, "_recent", {})
    for methods in "erm,gbdt", "erm,mixup":
        printed = elliptic("compare", *reviews_file, "--methods", methods, "--seeds", 1)
    assert "n-grams and by the sentence encoder all-MiniLM-L6-v2" in printed
    assert asked == [60]


def test_an_encoder_that_cannot_be_had_is_refused_before_training(elliptic, reviews_file, minilm, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "--text-model none" in elliptic("fit", *reviews_file, "--text-model", "./empty", fails=True)
    assert not (tmp_path / "run").exists()
    assert "n-grams alone." in elliptic("fit", *reviews_file, "--text-model", "none", "--method", "erm")


def test_without_the_extra_the_command_says_how_to_do_better(elliptic, reviews_file, monkeypatch):
    monkeypatch.setattr(text, "find_spec", lambda name: None)
    assert "install the extra `text`" in elliptic("fit", *reviews_file, "--method", "erm")
