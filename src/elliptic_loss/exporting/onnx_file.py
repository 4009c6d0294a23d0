"""The exported file. docs/export.md describes it."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, helper

from elliptic_loss.errors import InputError
from elliptic_loss.exporting.columns import ROWS, coded_inputs, input_of
from elliptic_loss.exporting.graph import Graph, declared
from elliptic_loss.features.coded import CodedRows
from elliptic_loss.features.statistics import LevelStatistics
from elliptic_loss.files import replacing
from elliptic_loss.model.fitted import FittedModel

USUAL_COVERAGE = 0.9
_OUTPUTS = ("prediction", "probabilities", "expected_loss", "distance", "outside", "interval", "set")
_OPSETS, _IR_VERSION = {"": 20, "ai.onnx.ml": 3, "com.microsoft": 1}, 9
# From here on, Python writes a whole float with an exponent, and its hash is of that text.
_LONGEST_CODE = 1e16


def export_model(model: FittedModel, path: str | Path, coverage: float | None = None) -> ModelProto:
    """Write the graph. With no `coverage` it has the usual one, if the model was calibrated for that."""
    if model.featurizer.schema.is_image_set:
        raise InputError("This model's only input is an image, which cannot be exported. Only tables can.")
    if not Path(path).parent.is_dir():
        raise InputError(f"The folder {Path(path).parent} does not exist.")
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder. Give a file, such as {Path(path, 'model.onnx')}.")
    if coverage is None and model.conformal is not None and model.conformal.supports(USUAL_COVERAGE):
        coverage = USUAL_COVERAGE
    inputs = [input_of(column) for column in model.featurizer.schema.used]
    _check_columns(model)
    graph = Graph([each.name for each in inputs])
    answers = _answers(model, coded_inputs(graph, model.featurizer, model.settings.hints), coverage)
    outputs = [
        (value.name, declared(name, value.dtype, (ROWS, *value.shape[1:]))) for name, value in answers.items()
    ]
    exported = helper.make_model(
        graph.finished(inputs, outputs),
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="elliptic-loss",
        producer_version=version("elliptic-loss"),
    )
    about = {
        "classes": None if model.labels is None else np.sort(model.labels).tolist(),
        "coverage": coverage and float(coverage),
    }
    helper.set_model_props(exported, {name: json.dumps(value) for name, value in about.items() if value})
    with replacing(path) as scratch:
        Path(scratch).write_bytes(exported.SerializeToString())
    return exported


def _check_columns(model: FittedModel) -> None:
    if not (names := list(model.featurizer.places)):
        raise InputError("This model uses no column, so a graph would have no input.")
    if taken := [name for name in names if name in ("", *_OUTPUTS)]:
        raise InputError(f"Column {taken[0]!r} cannot be an input under that name. Rename it, and fit again.")
    encoders = [encoder for encoder in model.featurizer.encoders if isinstance(encoder, LevelStatistics)]
    hashed = {name for encoder in encoders for name in (encoder.column, encoder.other)}
    for column in model.profile.columns:
        if column.name in hashed and column.high >= _LONGEST_CODE:
            raise InputError(f"Column {column.name!r} holds codes too long for a number. Fit on their text.")


def _answers(model: FittedModel, rows: CodedRows, coverage: float | None) -> dict[str, Any]:
    prediction = model.predict_coded(rows, forecast=True)
    answers: dict[str, Any] = {"prediction": model.in_users_terms(prediction)}
    # As in `classes_`. A model from the command has its positive label last.
    order = None if model.labels is None else model.labels.argsort()
    if order is not None:
        answers["probabilities"] = prediction.outputs[:, order]
    answers |= {name: getattr(prediction, name) for name in ("expected_loss", "distance", "outside")}
    if coverage is not None:
        found = model.covering(prediction, coverage)
        answers |= (
            {"interval": found[:, 0] if model.flat else found} if order is None else {"set": found[:, order]}
        )
    return answers
