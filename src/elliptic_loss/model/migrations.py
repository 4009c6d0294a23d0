"""Every earlier stored format, turned into today's structures. No other module knows an earlier format.

The files that each format's release wrote are in tests/models, and are never written again.
"""

import hashlib
import math
from typing import Any

import msgspec
import numpy as np
from torch import Tensor
from torch.nn.functional import pad

from elliptic_loss.archive import filed, under
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.keys import codes_of
from elliptic_loss.data.split import Split
from elliptic_loss.features.base import Workspace
from elliptic_loss.model.plan import Plan, Run, seed_of, split_of
from elliptic_loss.model.supervision import Supervision
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.networks.backbone import SMALL_CNN
from elliptic_loss.networks.image import first_body
from elliptic_loss.settings import Settings
from elliptic_loss.training.inputs import TableInputs

Json = dict[str, Any]
Tensors = dict[str, Tensor]
_READINGS = {"number": ("notation", "text_is_missing"), "date": ("date_order",), "category": ("keeps_na",)}
# Stands for a setting of which format 1 shows only that it was not the present one.
_ANOTHER = "another"


def model_from_format_1(old: Json, tensors: Tensors) -> tuple[Json, Tensors]:
    inputs, readout, network = old["inputs"], old["readout"], under("network", tensors)
    new = {name: old[name] for name in ("flat", "usual_variance")}
    new |= {"settings": old["parameters"], "labels": old["classes"]}
    new["trials"] = [_renamed(trial, "loss", "validation_loss") for trial in old["trials"]]
    if readout["calibration"] is None:
        new["readout"] = {"readout": "values", "centre": readout["centre"], "spread": readout["spread"]}
    else:
        calibration = _renamed(readout["calibration"], "sharpness", "inverse_temperature")
        new["readout"] = {"readout": "classes", "calibration": calibration, "offsets": readout["offsets"]}

    body, forecast = under("frozen", tensors), under("forecast", tensors)
    if old["classes"] is not None:  # Its forecast had no weights for blind spots.
        forecast["theta"] = pad(forecast["theta"], (0, 2))
    if "schema" in inputs:
        columns = list(map(_column, inputs["schema"]["columns"]))
        encoders = _encoders(inputs["encoder"], [c for c in columns if c["kind"] != "unused"])
        new |= {"profile": inputs["profile"], "named": inputs["named"]}
    else:
        columns, new["profile"] = [{"kind": "image", "name": "image"}], {"columns": []}
        encoders = [{"encoder": "image-embedding", "column": "image", "backbone": inputs["backbone"]}]
        scaling = {"dimensions": [(n["column"], _scaling(n)) for n in inputs["encoder"]["numbers"]]}
        if body:
            encoders[0]["scaling"] = scaling
        else:
            body, network = first_body(network), {name: network[name] for name in ("weight", "bias")}
            _, width, outputs = network["weight"].shape
            new |= {"network": {"network": "linear", "inputs": width, "outputs": outputs}}
            encoders[0]["dimensions"], new["forecast_scaling"] = width, scaling
    if "network" not in new:
        new["network"], network = _mlp(network), _without_bins(network)
    new["featurizer"] = {"schema": {"columns": columns}, "encoders": encoders}
    return new, filed("network", network) | filed("encoder/0", body) | filed("forecast", forecast)


def _renamed(content: Json, old: str, new: str) -> Json:
    return {new if name == old else name: value for name, value in content.items()}


def _column(old: Json) -> Json:
    if old["kind"] in _READINGS:
        return {name: old[name] for name in ("kind", "name", "missing", *_READINGS[old["kind"]])}
    return {"kind": "unused", "name": old["name"], "missing": old["missing"], "reason": old["kind"]}


def _scaling(old: Json) -> Json:
    return {"centre": old["centre"], "spread": old["spread"]}


def _encoders(old: Json, columns: list[Json]) -> list[Json]:
    def encoder(name: str, index: int, **fields: Any) -> Json:
        return {"encoder": name, "column": columns[index]["name"], **fields}

    return [
        *(
            encoder("date", n["column"], scaling=_scaling(n), period=n["period"], phase=n["phase"])
            if columns[n["column"]]["kind"] == "date"
            else encoder("standardised", n["column"], scaling=_scaling(n))
            for n in old["numbers"]
        ),
        *(encoder("missing", index) for index in old["gaps"]),
        *(encoder("point-mass", heap["column"], value=heap["value"]) for heap in old["heaps"]),
        *(encoder("one-hot", levels["column"], levels=levels["names"]) for levels in old["levels"]),
    ]


def _mlp(tensors: Tensors) -> Json:
    """Format 1 left the network's shape to its tensors, and gave each member a copy of the bins."""
    layers = range(sum(name.startswith("bias_") for name in tensors))
    bins = (tensors[f"ramp_{part}"][0].flatten().tolist() for part in ("column", "slope", "shift"))
    return {
        "network": "mlp",
        "inputs": tensors["scale"].shape[2],
        "frequencies": tensors["frequency"].shape[2],
        "numbers": tensors["frequency"].shape[3],
        "bins": list(zip(*bins, strict=True)),
        "widths": [tensors[f"bias_{layer}"].shape[2] for layer in layers],
        "rates": {"scale": 12.0, "frequency": 25.0},
    }


def _without_bins(tensors: Tensors) -> Tensors:
    return {key.replace("weight_ramps", "weight_bins"): t for key, t in tensors.items() if "ramp_" not in key}


def run_from_format_1(old: Json, tensors: Tensors, dataset: Dataset, workspace: Workspace) -> Run | None:
    """Return None if the checkpoint is of other data.

    It holds a hash in place of its readings and features. So they are made again by the rules of its time,
    and the hash shows whether they are the same.
    """
    settings, data = workspace.settings, TrainingData(dataset, workspace)
    supervision, inputs = Supervision(dataset, settings), data.inputs()
    unseen = tensors["state/draw"][: tensors["losses"].shape[1] - 1].numpy() == 0
    if unseen.shape[1] != len(dataset):
        return None
    fold = np.where(unseen.any(0), unseen.argmax(0), -1)
    # No member draws a row of no weight, so the draws do not show its fold.
    if supervision.draws is not None:
        fold = np.where(supervision.draws > 0, fold, split_of(data, settings, old["seed"]).fold)

    identity: Any
    if isinstance(inputs, TableInputs):
        identity, network = inputs.x, _mlp(under("network", tensors))
    else:
        described = repr((inputs.backbone, inputs.shift, inputs.flip)).encode()
        identity = np.frombuffer(inputs.pictures.digests().tobytes() + described, np.uint8)
        pretrained = bool(settings.pretrained) and inputs.backbone.name != SMALL_CNN
        network = {"network": "image", "backbone": inputs.backbone, "outputs": supervision.problem.outputs}
        network |= {"pretrained": pretrained, "head_rate": 10.0 if pretrained else 1.0}
    digest = hashlib.sha256()
    for array in identity, supervision.scoring.y, supervision.scoring.groups, fold, supervision.draws:
        digest.update(b"none" if array is None else np.ascontiguousarray(array).data)
    if digest.hexdigest() != old["data"]:
        return None

    plan = {name: old[name] for name in ("seed", "recipe")} | {
        "settings": settings.to_json() | _known_settings(old, settings, fold, data),
        "target": dataset.target.reading,
        "target_scale": supervision.scale,
        "featurizer": data.featurizer,
        "network": network,
        "candidates": old["method"][1],
        "data": dataset.digest,
    }
    return Run(msgspec.convert(plan, Plan), Split(fold), codes_of(dataset.groups), _without_bins(tensors))


def _known_settings(old: Json, settings: Settings, fold: np.ndarray, data: TrainingData) -> Json:
    """Return what a format 1 checkpoint shows of the settings that it began with."""
    (method, fields), (worst, with_groups), recipe = old["method"][0], old["objective"], old["recipe"]
    known = {"objective": "worst" if worst else "average"}
    if isinstance(settings.method, str):
        known |= {name: "auto" if v is None else v for name, v in fields.items() if name in vars(settings)}
        known["method"] = method
    epochs, folds, fine_tuned = settings.count("epochs"), settings.count("folds"), data.fine_tuned
    differs = {
        "random_state": settings.random_state is not None and seed_of(settings) != old["seed"],
        "train_on_groups": data.dataset.groups is not None and with_groups != settings.train_on_groups,
        "epochs": epochs and math.ceil(epochs * (fold != 0).sum() / recipe["batch_size"]) != recipe["steps"],
        "folds": folds and fold.max() >= folds,
        "batch_size": fine_tuned and settings.batch_size not in ("auto", recipe["batch_size"]),
        "accumulate": fine_tuned and settings.accumulate != recipe["accumulate"],
    }
    return known | {name: _ANOTHER for name, other in differs.items() if other}


def comparison_from_format_1(old: Json, present: Json) -> Json:
    """From the setup.json of a `compare` folder, which had the flags and the estimator's settings mixed."""
    hints, missing = old["hints"], dict[str, list[str]]()
    for column, mark in hints["missing"]:
        missing.setdefault(column, []).append(mark)
    settings = {name: value for name, value in old.items() if name in vars(Settings())}
    settings |= {name: (old | hints)[name] or None for name in (*hints, "groups", "split_by")}
    # For images it held the task that was inferred, which need not have been given.
    inferred = "backbone" in old and present["task"] == "auto"
    settings |= {"missing": missing or None, "task": "auto" if inferred else old["task"] or "auto"}
    kept = {name: old[name] for name in ("data", "target", "positive", "image_column", "layout")}
    return kept | Settings(**settings).to_json()
