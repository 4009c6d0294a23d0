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
