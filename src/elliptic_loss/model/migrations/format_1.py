"""Models, checkpoints and comparisons of format 1, turned into today's structures."""

import hashlib
import math
import re
from dataclasses import replace
from itertools import groupby, product
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from torch import Tensor
from torch.nn.functional import pad

from elliptic_loss.archive import filed, read_archive, under
from elliptic_loss.cells.dates import Dates, dates_prevail, typed_dates
from elliptic_loss.cells.names import as_names, name_key, names_a_key, names_an_index
from elliptic_loss.cells.numbers import Notation, Numbers, typed_numbers
from elliptic_loss.cells.spellings import Spelling
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.keys import codes_of, spelt_as
from elliptic_loss.data.split import Split
from elliptic_loss.data.targets import read_target
from elliptic_loss.features.base import (
    Column,
    Encoder,
    MissingIndicator,
    RawColumn,
    UnusedColumn,
    Workspace,
    is_constant,
)
from elliptic_loss.features.category import CategoryColumn, OneHot, has_categorical_dtype
from elliptic_loss.features.date import DateColumn, DateFeature, days_of
from elliptic_loss.features.embedding import choose_backbone
from elliptic_loss.features.featurizer import Featurizer
from elliptic_loss.features.image import ImageColumn, ImageEmbedding
from elliptic_loss.features.number import NumberColumn, Standardised
from elliptic_loss.features.point_masses import PointMass, find_point_masses, single_precision
from elliptic_loss.features.scaling import Scaling, VectorScaling
from elliptic_loss.features.schema import Schema
from elliptic_loss.io.images.pictures import Picture, Pictures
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
    which stand below, and the hash shows whether they are the same.
    """
    settings, workspace = workspace.settings, replace(workspace, training=True)
    dataset = _with_merged_spellings(dataset, settings)
    data = TrainingData(dataset, workspace, _featurizer(dataset.frame, workspace))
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


def _with_merged_spellings(dataset: Dataset, settings: Settings) -> Dataset:
    """Format 1 read all labels and keys in their canonical spelling."""
    target, merged = dataset.target, Spelling()
    if target.reading.spelling.match != merged.match:
        positive = as_names(settings.positive)
        target = read_target(target.cells, settings.hints, "classification", positive, spelling=merged)
    groups, units = (
        None if keys is None else spelt_as(keys, [merged] * keys.shape[1])
        for keys in (dataset.group_cells, dataset.unit_cells)
    )
    return replace(dataset, target=target, group_cells=groups, unit_cells=units)


def _known_settings(old: Json, settings: Settings, fold: np.ndarray, data: TrainingData) -> Json:
    """Return what a format 1 checkpoint shows of the settings that it began with."""
    (method, fields), (worst, with_groups), recipe = old["method"][0], old["objective"], old["recipe"]
    known = {"objective": "worst" if worst else "average"}
    if isinstance(settings.method, str):
        known |= {name: "auto" if v is None else v for name, v in fields.items() if name in vars(settings)}
        known["method"] = method
    epochs, folds, fine_tuned = settings.count("epochs"), settings.count("folds"), data.fine_tuned
    rows, batch, dataset = int((fold != 0).sum()), recipe["batch_size"], data.dataset
    steps, parts = max(45 * rows ** (1 / 3), 6 * rows / batch), fold.max() + 1
    asked = folds or (6 if fine_tuned else 5 if len(fold) < 10_000 else 4 if len(fold) < 50_000 else 3)
    if fine_tuned:
        length = 2 if settings.pretrained and fine_tuned.backbone.name != SMALL_CNN else 16
        steps, parts = max(length * rows**0.5 * 64 / max(batch, 64), 3 * rows / batch), 1 / (fold == 0).mean()
    differs = {
        "random_state": settings.random_state is not None and seed_of(settings) != old["seed"],
        "train_on_groups": dataset.groups is not None and with_groups != settings.train_on_groups,
        # Few or large units leave fewer or uneven folds.
        "folds": dataset.validation is None and dataset.units is None and abs(parts / asked - 1) > 0.15,
        "epochs": math.ceil(epochs * rows / batch if epochs else steps) != recipe["steps"],
        "batch_size": fine_tuned and settings.batch_size not in ("auto", recipe["batch_size"]),
        "accumulate": fine_tuned and settings.accumulate != recipe["accumulate"],
    }
    return known | {name: _ANOTHER for name, other in differs.items() if other}


def _featurizer(frame: pd.DataFrame, workspace: Workspace) -> Featurizer:
    """Fit as format 1's release did."""
    if isinstance(frame.iloc[0].get("image"), Picture):
        backbone, frozen = choose_backbone(
            Pictures(frame["image"]), workspace.settings, ("resnet18.a1_in1k", None)
        )
        encoder = ImageEmbedding("image", backbone)
        if frozen:
            scalings = map(_fitted_scaling, encoder.embed(frame["image"], workspace).T)
            encoder.scaling = VectorScaling(tuple(pair for pair in enumerate(scalings) if pair[1].spread > 0))
        return Featurizer(Schema((ImageColumn("image"),)), (encoder,))
    hints = workspace.settings.hints
    hints = replace(hints, drop=hints.drop + as_names(workspace.settings.groups))  # No group was a feature.
    schema = Schema.infer(frame, hints, _inferred_column)
    typed, encoders = schema.read(frame, hints), list[Encoder]()
    names = sorted(typed, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name_key(name)))
    masses, levels, room = [], [], min(512, 250_000_000 // len(typed))
    for rank, name in enumerate(names):
        if (kind := (present := typed[name].dropna()).dtype.kind) == "M":
            cycles = [period for period in (1.0, 7.0, 365.2425) if np.ptp(days_of(present)) >= 2 * period]
            views = [(0.0, 0.0), *product(cycles, (0.0, 0.25))]
            dates = [DateFeature(name, _fitted_scaling(days_of(present, *view)), *view) for view in views]
            encoders += [date for date in dates if date.scaling.spread > (1e-6 if date.period else 0)]
        elif kind == "f":
            encoders += [Standardised(name, s)] if (s := _fitted_scaling(present.to_numpy())).spread else []
            masses += [(-n, rank, value) for value, n in find_point_masses(single_precision(present)).items()]
        else:
            levels += [(-n, rank, level) for level, n in present.value_counts().items() if n >= 3]
    encoders += [MissingIndicator(name) for name in names if 0 < typed[name].count() < len(typed)]
    encoders += [PointMass(names[rank], value) for _, rank, value in sorted(masses)[: room // 4]]
    kept = groupby(sorted(entry[1:] for entry in sorted(levels)[:room]), key=lambda entry: entry[0])
    encoders += [OneHot(names[rank], tuple(level for _, level in its)) for rank, its in kept]
    return Featurizer(schema, tuple(encoders))


def _fitted_scaling(values: np.ndarray) -> Scaling:
    values = values.astype(np.float64) if len(values) else np.zeros(1)
    low, high = np.quantile(values, 0.01, method="higher"), np.quantile(values, 0.99, method="lower")
    size = np.abs(inner := values.clip(low, high) if low < high else values).max() or 1.0
    unit = inner / size
    return Scaling(float(unit.mean() * size), float(unit.std() * size) if np.ptp(inner) else 0.0)


def _inferred_column(raw: RawColumn, declared: type[Column] | None) -> Column:
    name, is_key = raw.name, names_a_key(raw.name)

    def unless_unused(column: Column, distinct: int, rows: int, is_id: bool, constant: bool) -> Column:
        by_name = is_key and (distinct >= 0.9 * rows or distinct > max(20, rows / 20))
        by_name = (distinct == rows or name.startswith("Unnamed")) if names_an_index(name) else by_name
        reason = "constant" if constant else "id" if is_id or by_name else None
        return column if declared or not reason else UnusedColumn(name, raw.missing, reason)

    if declared is NumberColumn or not (declared or has_categorical_dtype(raw.cells)):
        values, notation = typed_numbers(raw.cells, raw.missing), Notation()
        whole, numbers = raw.cells.infer_objects().dtype.kind in "iu", Numbers.of(raw.text)
        if values is None and (declared or (numbers.prevail() and (numbers.valid.all() or not is_key))):
            values, notation = numbers.read(raw.hints.decimal, None, raw.table_mark)
            notation = Notation(notation.decimal, notation.marks, notation.percent)
            whole = not np.nansum(values % 1) if is_key else notation.decimal not in notation.marks
        if values is not None:
            column = NumberColumn(name, raw.missing, notation, bool(declared))
            present = values[~np.isnan(values)]
            if not is_constant(values) and (not whole or re.fullmatch(r"x?\d+", name)):
                return column
            counts = len(values) >= 20 and values[0] in (0, 1) and (np.diff(values) == 1).all()
            return unless_unused(column, len(set(present)), len(present), counts, is_constant(values))
        if raw.cells.dtype.kind == "M" or dates_prevail(raw.text):
            moments, order = typed_dates(raw.cells, raw.missing), None
            if moments is None:
                dates = Dates.of(raw.text, raw.hints.date_order)
                moments, order = dates.by_row(), dates.order
            dated = DateColumn(name, raw.missing, order)
            return UnusedColumn(name, reason="constant") if is_constant(moments) else dated
    text = raw.text.as_categories(keeps_na := raw.text.has_code_na())
    distinct, rows = len({level.lower() for level in text.texts.to_pylist()}), int((text.codes >= 0).sum())
    many = (rows >= 20 and distinct >= 0.9 * rows) or distinct > min(100_000, max(100, rows / 2))
    constant = distinct == 0 or (distinct == 1 and rows == len(text.codes))
    return unless_unused(CategoryColumn(name, raw.missing, keeps_na), distinct, rows, many, constant)


def comparison_from_format_1(old: Json, present: Settings) -> Json:
    """From the setup.json of a `compare` folder, which had the flags and the estimator's settings mixed."""
    hints, missing = old["hints"], dict[str, list[str]]()
    for column, mark in hints["missing"]:
        missing.setdefault(column, []).append(mark)
    settings = {name: value for name, value in (old | hints).items() if name in vars(present)}
    # For images it held the task that was inferred, which need not have been given.
    task = "auto" if "backbone" in old and present.task == "auto" else old["task"] or "auto"
    source = {name: old[name] for name in ("data", "target", "image_column", "layout")}
    settings.update(missing=missing or None, task=task)
    return {"source": source, "settings": Settings(**settings).to_json()}


def began_without_time(setup: Path) -> bool:
    """Whether a `compare` folder is from before the setting `time`, so that its runs scored random folds."""
    return "time" not in msgspec.json.decode(setup.read_bytes()).get("settings", {})


def began_with_images_alone(checkpoint: Path | None) -> bool:
    """Whether this is a run of format 1, in which no column of a listing was a feature beside the images."""
    return checkpoint is not None and read_archive(checkpoint, "checkpoint").version == 1
