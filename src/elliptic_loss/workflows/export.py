"""`elliptic export`: a model as an ONNX file."""

from pathlib import Path
from typing import TYPE_CHECKING

from elliptic_loss.errors import InputError, require
from elliptic_loss.model.file import load_model
from elliptic_loss.workflows.outputs import model_file

if TYPE_CHECKING:
    from onnx import GraphProto


def export(source: Path, out: Path, coverage: float | None = None, overwrite: bool = False) -> "GraphProto":
    """`source` is a model file or the folder that `fit` wrote."""
    require("onnx", "onnx")
    from elliptic_loss.exporting.onnx_file import export_model

    model = load_model(path := model_file(source))
    if out.exists() and out.samefile(path):
        raise InputError(f"--out {out} is the model itself. Give another name.")
    if out.is_file() and out.stat().st_size and not overwrite:
        raise InputError(f"{out} exists. Give another --out, or --overwrite to replace it.")
    return export_model(model, out, coverage).graph
