import os
import sys
from pathlib import Path

import pytest

# Tests run side by side, one to a core; their tensors are too small to gain from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture
def elliptic(capsys, monkeypatch):
    """Run the command in this process. Return what it printed, or with `fails` its one line of error."""
    from elliptic_loss.cli.app import main

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["elliptic", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed, code = capsys.readouterr(), stopped.value.code
        if not fails:
            assert code == 0, printed.err
            return printed.out
        assert code.startswith("Error: ")
        assert "\n" not in code
        return code

    return run


@pytest.fixture(scope="session")
def resnet18():
    """The name of a pretrained backbone whose weights can be had."""
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except OSError as error:
        pytest.skip(f"the weights of ResNet-18 cannot be downloaded: {error}")
    return "resnet18.a1_in1k"


@pytest.fixture(scope="session")
def minilm():
    """The default sentence encoder. CI must test with the real one, so there a failed download fails."""
    pytest.importorskip("sentence_transformers")
    from elliptic_loss.errors import InputError
    from elliptic_loss.networks.sentences import DEFAULT_TEXT_MODEL, published_encoder

    try:
        published_encoder(DEFAULT_TEXT_MODEL)
    except InputError as error:
        if os.environ.get("ELLIPTIC_NEEDS_MODELS"):
            raise
        pytest.skip(str(error))
    return DEFAULT_TEXT_MODEL
