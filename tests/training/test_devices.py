"""What a GPU needs of training, as far as a CPU can show it."""

import os
import threading
import time
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from toy import spots

from elliptic_loss import EllipticImageModel, load
from elliptic_loss.bench import gpu
from elliptic_loss.errors import InputError, TrainingError, shell_terms
from elliptic_loss.features import embedding
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.methods.base import Problem
from elliptic_loss.methods.catalogue import METHODS
from elliptic_loss.model import checkpoint
from elliptic_loss.networks import devices, feeding
from elliptic_loss.networks.backbone import Backbone
from elliptic_loss.networks.bodies import new_body, timm_backbone
from elliptic_loss.networks.image import ImageNetworkConfig
from elliptic_loss.networks.mlp import MLPConfig
from elliptic_loss.training import search
from elliptic_loss.training.inputs import ImageInputs, TableInputs
from elliptic_loss.training.job import Job
from elliptic_loss.training.loop import Trainer
from elliptic_loss.training.recipe import Recipe

CPU = torch.device("cpu")
IMAGES, Y = spots(300)
forks = pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="workers are for Linux")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    paths = [tmp_path_factory.getbasetemp() / f"spot{row}.png" for row in range(len(Y))]
    for path, image in zip(paths, IMAGES, strict=True):
        Image.fromarray(image).save(path)
    return paths


@forks
def test_workers_decode_and_change_no_weight(files, monkeypatch, tmp_path):
    read = Pictures.read

    def noted(self, rows, size):
        (tmp_path / str(os.getpid())).touch()
        return read(self, rows, size)

    monkeypatch.setattr(Pictures, "read", noted)
    model = EllipticImageModel(epochs=2, flip=True, accumulate=2, random_state=0)
    with_workers = model.fit(files, Y).predict_proba(IMAGES)
    assert len(list(tmp_path.iterdir())) > 1
    monkeypatch.setattr(feeding, "worker_count", lambda *_: 0)
    assert np.array_equal(with_workers, model.fit(files, Y).predict_proba(IMAGES))


@forks
def test_a_workers_error_is_one_plain_line(files, tmp_path):
    (broken := tmp_path / "broken.png").write_bytes(b"no image")
    with pytest.raises(InputError, match=r"broken\.png") as caught:
        list(feeding.decoded(Pictures.of([*files, broken]), 8, [np.array([0]), np.array([300])], CPU, 300))
    assert "Traceback" not in str(caught.value)


@pytest.mark.parametrize("images", [False, True])
@pytest.mark.parametrize("name", METHODS)
def test_a_step_reads_no_value_on_the_host(name, images, monkeypatch):
    """A meta tensor has no values, so reading one fails. It also refuses to mix with the CPU's."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setattr(torch, "_sample_dirichlet", torch.rand_like)  # It has no meta kernel.
    monkeypatch.setattr(search, "_first_stage", lambda job: torch.ones(2, 5, 60, dtype=torch.bool))
    x, y, backbone = torch.randn(60, 3), torch.tensor(Y[:60]), Backbone.small(IMAGES)
    y, classes = (x[:, :1], 0) if name == "c-mixup" else (y, 2)
    problem, method = Problem(y, classes, torch.arange(60) % 2, True, images), METHODS[name]()
    # Its cells are numbered once, before the first step.
    moved = problem.to(torch.device("meta"))
    vars(moved).update(cells=problem.cells.to("meta"), cell_count=problem.cell_count)
    monkeypatch.setattr(Problem, "to", lambda self, device: moved)
    inputs = (
        ImageInputs(Pictures.of(IMAGES), backbone, True, True)
        if images
        else TableInputs(x, torch.ones(2, 60, 1))
    )
    config = (
        ImageNetworkConfig(backbone, problem.outputs, False, 1.0)
        if images
        else MLPConfig.for_table(x.numpy(), 3, problem.outputs)
    )
    recipe, fold = Recipe(9, 16, 0.1, optimizer="sgd"), torch.arange(60) % 2
    job = Job(inputs, problem, problem, fold, method, method.candidates(problem), config.build, recipe, 0)
    trainer, _ = search._begin(replace(job, device=torch.device("meta")))
    as_tensor = torch.as_tensor

    def without_a_blocking_copy(data, *rest, **options):
        assert isinstance(data, torch.Tensor) or "device" not in options
        return as_tensor(data, *rest, **options)

    for maker in "as_tensor", "tensor":
        monkeypatch.setattr(torch, maker, without_a_blocking_copy)
    # C-Mixup chooses partners on the device, and the host has to read their images.
    with (
        pytest.raises(NotImplementedError, match="copy out of meta")
        if images and name == "c-mixup"
        else nullcontext()
    ):
        trainer.advance()
        trainer.advance()
        assert next(trainer.network.parameters()).is_meta


FAMILIES = {
    "tiny_vit_5m_224": 64,
    "levit_128s": 64,
    "coat_lite_tiny": 64,
    "efficientvit_m0": 224,
    "fastvit_t8": 96,
    "test_resnet": 32,
    "test_efficientnet_evos": 32,
    "test_convnext": 32,
    "test_nfnet": 32,
    "test_vit": 32,
    "test_byobnet": 32,
    "test_mambaout": 32,
}


@pytest.mark.parametrize("name", FAMILIES)
def test_a_member_gives_what_it_would_alone(name):
    pytest.importorskip("timm")
    backbone = timm_backbone(name, FAMILIES[name])
    torch.manual_seed(0)
    network, x = (
        ImageNetworkConfig(backbone, 4, False, 1.0).build(2),
        torch.randn(2, 2, backbone.size, backbone.size, 3),
    )
    other = network.take(torch.arange(2))
    with torch.no_grad():
        network.eval()(x)
        for parameter in other.parameters():
            parameter += (0.3 if parameter.ndim == 3 else 0.02) * torch.randn_like(parameter)
        expected = {
            key: t.lerp(other.state_dict()[key], 0.5)
            for key, t in network.state_dict().items()
            if t.is_floating_point()
        }
        network.move_towards(other, 0.5)
        alone = new_body(backbone).eval()
        alone.load_state_dict(
            {key[5:]: t[1] for key, t in expected.items() if key.startswith("body.")}, strict=False
        )
        answer = alone(x[1].movedim(-1, 1)) @ expected["weight"][1] + expected["bias"][1]
        torch.testing.assert_close(network(x)[1], answer, rtol=1e-3, atol=1e-4)
    network.train()(x)[1].sum().backward()
    gradients = torch.cat([p.grad.flatten(1) for p in network.parameters() if p.grad is not None], 1)
    assert gradients.any(1).tolist() == [False, True]


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)


@pytest.mark.parametrize(("named", "used"), [("cuda:1", "cuda:1"), ("cuda:5", "cuda:0"), ("cpu", "cpu")])
def test_predictions_use_the_named_device_if_it_is_there(two_gpus, named, used):
    workspace = embedding.Workspace(embedding.Settings(device=named))
    assert embedding._device(workspace) == torch.device(used)


@pytest.mark.parametrize(("gigabytes", "factor"), [(2, 4), (8, 16), (80, 32)])
def test_batches_of_features_grow_with_the_card(monkeypatch, gigabytes, factor):
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=gigabytes * 2**30)
    )
    assert (devices.batch_factor(torch.device("cuda:0")), devices.batch_factor(CPU)) == (factor, 1)


def test_a_broken_gpu_does_not_make_a_file_look_damaged(tmp_path, request):
    EllipticImageModel(method="erm", epochs=1).fit(IMAGES, Y).save(tmp_path / "m")
    request.getfixturevalue("two_gpus")
    assert load(tmp_path / "m").set_params(device="cpu").predict(IMAGES[:2]).shape == (2,)


def raise_as_cuda_does():
    raise torch.OutOfMemoryError("CUDA out of memory.")


@pytest.mark.parametrize("fail", [raise_as_cuda_does, lambda: torch.empty(2**58)])
def test_running_out_of_memory_names_the_way_out(monkeypatch, fail):
    monkeypatch.setattr(Trainer, "advance", lambda self: fail())
    with shell_terms(), pytest.raises(TrainingError, match=r"out of memory.*--batch-size.*--accumulate"):
        EllipticImageModel().fit(IMAGES, Y)


def test_checkpoints_are_written_aside_and_take_a_small_share_of_the_run(tmp_path, monkeypatch):
    clock, writers = SimpleNamespace(now=0.0, work=0.0), []

    def write(*_):
        writers.append(threading.current_thread())
        clock.work += 4.0

    times = SimpleNamespace(monotonic=lambda: clock.now, thread_time=lambda: clock.work)
    monkeypatch.setattr(checkpoint, "time", times)
    monkeypatch.setattr(checkpoint, "write_archive", write)
    monkeypatch.setattr(checkpoint.msgspec.structs, "replace", lambda plan, data: plan)
    run = checkpoint.Run(None, checkpoint.Split(np.zeros(2, int)), None)
    dataset, state = SimpleNamespace(digest="", checked=None), {"weights": torch.ones(2)}
    with checkpoint.Saver(checkpoint.Monitor(checkpoint=tmp_path / "c"), run, dataset) as saver:
        after_step = saver.after_first(lambda done: None)
        for step in range(1, 201):
            clock.now += 10
            after_step(step / 200, lambda: state)
            while saver._writing is not None and not saver._writing.done():
                time.sleep(0)
    assert 0.005 < clock.work / clock.now < 0.02
    assert threading.current_thread() not in writers


def test_a_checkpoint_that_cannot_be_written_stops_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_SECONDS", 0.0)
    monkeypatch.setattr(checkpoint, "_SHARE_OF_RUN", np.inf)
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="file"):
        EllipticImageModel(method="erm", epochs=2).fit(IMAGES, Y, checkpoint=tmp_path / "file" / "c")


@pytest.mark.parametrize("task", ["bridge", "members", "features", "images", "resume"])
def test_the_checks_of_a_gpu_pass_on_a_cpu(task):
    assert gpu.CHECKS[task](CPU)["check"] == gpu.PASSED


def test_a_check_that_fails_ends_the_command_with_an_error(elliptic, tmp_path, monkeypatch):
    if not torch.cuda.is_available():
        assert "no CUDA device" in elliptic("bench", "gpu", "--out", tmp_path, fails=True)
    points = gpu.bridge_points
    monkeypatch.setattr(gpu, "bridge_points", lambda *given: 1.02 * points(*given))
    monkeypatch.setattr(gpu, "run", lambda task: gpu.CHECKS[task](CPU))
    command = "bench", "gpu", "--task", "bridge", "--task", "members", "--out", tmp_path
    assert elliptic(*command, fails=True) == "Error: These checks failed: bridge."


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("task", ["bridge", "members", "features", "synchronisations", "images", "resume"])
def test_the_checks_pass_on_a_gpu(task):
    assert gpu.run(task)["check"] == gpu.PASSED
