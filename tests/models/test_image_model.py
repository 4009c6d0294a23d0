import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from toy import QUICK, spots

from elliptic_loss import EllipticClassifier, EllipticImageModel, load
from elliptic_loss.archive import read_archive, write_archive
from elliptic_loss.errors import InputError, MissingExtraError
from elliptic_loss.networks.backbone import Backbone
from elliptic_loss.networks.image import ImageNetworkConfig

IMAGES, Y = spots(160)
NEW, TRUTH = spots(40, seed=1)
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(scope="module")
def model():
    return EllipticImageModel(epochs=8, random_state=0).fit(IMAGES, np.array(["dim", "bright"])[Y])


def test_learns_and_knows_a_strange_image(model):
    assert ((model.predict(NEW) == "bright") == TRUTH).mean() > 0.9
    stripes = np.zeros_like(NEW[:1])
    stripes[:, ::2, :, 0] = 255
    assert model.distance(stripes)[0] > 2 * np.median(model.distance(NEW))


def test_answers_survive_saving_and_do_not_depend_on_the_batch(model, tmp_path):
    model.save(tmp_path / "m")
    state, loaded = torch.get_rng_state(), load(tmp_path / "m")
    assert torch.equal(state, torch.get_rng_state())
    for name in ("predict_proba", "expected_loss"):
        np.testing.assert_array_equal(getattr(loaded, name)(NEW), getattr(model, name)(NEW))
        np.testing.assert_allclose(getattr(loaded, name)(NEW[:1]), getattr(model, name)(NEW)[:1], atol=1e-5)


def test_a_pickled_model_keeps_its_trained_backbone(model):
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba(NEW), model.predict_proba(NEW)
    )


@pytest.mark.parametrize(
    "change",
    [
        {"name": "hf-hub:someone/model"},
        {"name": "local-dir:."},
        {"name": "vit_giant_patch14_224"},
        {"size": 10**6},
    ],
)
def test_a_file_cannot_make_the_loader_fetch_or_allocate(model, tmp_path, monkeypatch, change):
    timm = pytest.importorskip("timm")

    def create_model(name, pretrained, num_classes):
        assert ":" not in name
        assert not pretrained
        assert torch.empty(0).is_meta
        return torch.nn.Linear(10**6, 10**6)

    monkeypatch.setattr(timm, "create_model", create_model)
    model.save(tmp_path / "m")
    description, tensors, _ = read_archive(tmp_path / "m", "model")
    description["featurizer"]["encoders"][0]["backbone"] |= change
    write_archive(tmp_path / "m", "model", description, tensors)
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "m")


def test_members_keep_their_own_batchnorm_statistics():
    network = ImageNetworkConfig(Backbone.small(IMAGES), 2, pretrained=False, head_rate=1.0).build(2).train()
    x = torch.randn(1, 8, 12, 12, 3)
    network(torch.cat([x, 10 * x]))[0].sum().backward()
    mean = network.body[1].running_mean
    torch.testing.assert_close(mean[1], 10 * mean[0])
    assert mean.abs().sum() > 0
    assert network.body[0].weight.grad.flatten(1).any(1).tolist() == [True, False]


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(MissingExtraError, match=r'pip install ".\[vision\]"'):
        EllipticImageModel(backbone="resnet18").fit(IMAGES, Y)


@cuda
@pytest.mark.parametrize("method", ["elliptic-iw", "chi2-doro", "jtt", "umix", "group-dro"])
@pytest.mark.parametrize("images", [False, True])
def test_a_model_from_a_gpu_predicts_on_a_cpu(tmp_path, monkeypatch, method, images):
    x = IMAGES if images else IMAGES.mean((1, 2))
    model = (EllipticImageModel if images else EllipticClassifier)(method=method, device="cuda", **QUICK)
    model.fit(x, Y, groups=np.arange(len(Y)) % 2).save(tmp_path / "m")
    np.savez(tmp_path / "rows.npz", x=x, y=Y)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    script = (
        "import numpy, elliptic_loss; rows = numpy.load('rows.npz');"
        "print((elliptic_loss.load('m').predict(rows['x']) == rows['y']).mean())"
    )
    assert float(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)) > 0.9
