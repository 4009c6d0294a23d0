import errno
import pickle
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from toy import QUICK, people, split

from elliptic_loss import EllipticClassifier, EllipticRegressor, archive, load
from elliptic_loss.archive import read_archive, write_archive
from elliptic_loss.errors import InputError

TRAIN, NEW = people(), people(50, seed=1)


@pytest.fixture(scope="module")
def model():
    options = {"groups": ["sex"], "class_weight": {"yes": 2}, "threshold": 0.3, "missing": {"age": [-1]}}
    return EllipticClassifier(**QUICK, **options).fit(*split(TRAIN, "label"))


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.elliptic")
    return tmp_path / "model.elliptic"


def assert_same_answers(first, second):
    for name in ("predict", "predict_proba", "expected_loss", "distance"):
        if hasattr(first, name):
            np.testing.assert_array_equal(getattr(first, name)(NEW), getattr(second, name)(NEW))


def test_a_loaded_classifier_answers_as_the_fitted_one(model, path):
    loaded = load(path)
    assert_same_answers(model, loaded)
    assert (loaded.get_params(), loaded.sigma_) == (model.get_params(), model.sigma_)
    pd.testing.assert_frame_equal(loaded.selection_, model.selection_)


def test_a_loaded_regressor_answers_as_the_fitted_one(tmp_path):
    model = EllipticRegressor(**QUICK).fit(TRAIN[["score", "town"]], TRAIN[["value", "score"]])
    model.save(tmp_path / "m")
    assert_same_answers(model, load(tmp_path / "m"))


def test_settings_keep_their_types_and_an_array_stays_unnamed(tmp_path):
    settings = {"class_weight": {0: 2, 1: 1}, "missing": {"x0": np.inf}, "method": "erm"}
    x, y = np.r_[TRAIN["score"][1:], np.inf][:, None], TRAIN["age"].isna().astype(int)
    EllipticClassifier(**QUICK, **settings).fit(x, y).save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert loaded.class_weight == {0: 2, 1: 1}
    assert not hasattr(loaded, "feature_names_in_")
    np.testing.assert_array_equal(loaded.predict_proba([[np.inf]]), loaded.predict_proba([[np.nan]]))


def test_the_file_holds_no_training_row(tmp_path):
    x, y = split(TRAIN, "value")
    x = x.assign(town=x["town"].mask(x.index == 0, "Hamlet-of-one"))
    model = EllipticRegressor(**QUICK).fit(x, y)
    model.save(tmp_path / "m")
    content = (tmp_path / "m").read_bytes().lower()
    assert b"oslo" in content
    assert b"hamlet" not in content
    assert b"c0-000" not in content
    features = torch.from_numpy(model.fitted_model_.predict(x).features)
    tensors = read_archive(tmp_path / "m", "model")[1].values()
    lookalikes = [t.float() for t in tensors if t.ndim == 2 and t.shape[1] == features.shape[1]]
    assert lookalikes
    assert all(len(t) <= len(x) / 10 and torch.cdist(t, features).min() > 0.1 for t in lookalikes)
    assert not any(len(x) in t.shape for t in tensors)


def test_truncated_foreign_and_newer_files_get_clear_errors(model, path, monkeypatch):
    whole = path.read_bytes()
    for content in (
        b"",
        whole[:5],
        whole[:200],
        whole[:-1],
        b"a,b\n1,2\n",
        pickle.dumps(model),
        (2**60).to_bytes(8, "little") + b"{}",
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match="truncated, damaged or not an elliptic-loss model"):
            load(path)
    save_file({"weight": torch.zeros(1)}, path)
    with pytest.raises(InputError, match="not an elliptic-loss model file"):
        load(path)
    with monkeypatch.context() as patch:
        patch.setitem(archive.VERSIONS, "model", 99)
        model.save(path)
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        load(path)


def test_a_flipped_byte_never_gives_other_answers(model, path):
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    header = int.from_bytes(whole[:8], "little")
    for place in [*rng.integers(header, size=150), *rng.integers(len(whole), size=30)]:
        content = bytearray(whole)
        content[place] ^= 1 << rng.integers(8)
        path.write_bytes(content)
        try:
            assert_same_answers(model, load(path))
        except InputError:
            refused += 1
    assert refused > 170


def places(content):
    for key, value in content.items() if isinstance(content, dict) else enumerate(content):
        yield content, key
        if isinstance(value, dict | list):
            yield from places(value)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_crafted_file_is_refused_or_works(path):
    """These files have a right checksum, so every value reaches the loader."""
    description, tensors, _ = read_archive(path, "model")
    rng, refused = np.random.default_rng(0), 0
    strange = [None, -1, 10**12, 1e308, "", "os.system", [], [[1]], {}, {"pairs": 1}, True]
    for _ in range(250):
        changed, changed_tensors = deepcopy(description), dict(tensors)
        if rng.random() < 0.7:
            holder, key = (spots := list(places(changed)))[rng.integers(len(spots))]
            holder[key] = strange[rng.integers(len(strange))]
        else:
            name = rng.choice(list(tensors))
            forms = [
                torch.empty(10**9, 0),
                tensors[name].flatten(),
                tensors[name].long() + 10**6,
                tensors[name][:1],
            ]
            changed_tensors[name] = forms[rng.integers(len(forms))]
        write_archive(path, "model", changed, changed_tensors)
        try:
            assert len(load(path).predict(NEW)) == len(NEW)
        except InputError:
            refused += 1
    assert refused > 100


def test_an_empty_tensor_cannot_claim_a_size(path, monkeypatch):
    description, tensors, _ = read_archive(path, "model")
    description["network"] |= {"bins": [], "widths": [10**10, *description["network"]["widths"][1:]]}
    empty = torch.empty(len(tensors["network/scale"]), 0, 10**10)
    write_archive(path, "model", description, tensors | {"network/weight_bins": empty})
    monkeypatch.setattr(torch, "bmm", lambda *arguments: pytest.fail("The network was run."))
    with pytest.raises(InputError, match="damaged"):
        load(path)


def test_a_full_disk_leaves_the_earlier_file_whole(model, path, monkeypatch):
    earlier, write = path.read_bytes(), Path.write_bytes

    def half_written(self, content):
        write(self, content[: len(content) // 2])
        # A kill at this moment would find the same.
        assert path.read_bytes() == earlier
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half_written)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert path.read_bytes() == earlier
    assert list(path.parent.iterdir()) == [path]
