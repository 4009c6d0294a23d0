"""The model file. docs/formats.md describes it."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from elliptic_loss.archive import filed, read_archive, under, write_archive
from elliptic_loss.errors import InputError, TrainingError
from elliptic_loss.extrapolation.correction import ShiftCorrection
from elliptic_loss.features.featurizer import Featurizer
from elliptic_loss.features.novelty import Novelty
from elliptic_loss.features.profile import Profile
from elliptic_loss.features.scaling import VectorScaling
from elliptic_loss.features.time_order import TimeOrder
from elliptic_loss.forecast.conformal import Conformal
from elliptic_loss.forecast.loss import LossForecast
from elliptic_loss.forecast.outlook import Scatter
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.model.fitted import FittedModel
from elliptic_loss.model.migrations.format_2 import Stacking, StackingDescription
from elliptic_loss.networks.devices import torch_defaults
from elliptic_loss.networks.mlp import BlendConfig, LinearConfig, MLPConfig
from elliptic_loss.settings import Settings
from elliptic_loss.stored import Record
from elliptic_loss.training.readout import Readout
from elliptic_loss.training.trial import Trial


class ModelDescription(Record):
    """The JSON of a model file: the fields of a `FittedModel`, without its tensors."""

    settings: dict[str, Any]
    featurizer: Featurizer
    network: MLPConfig | LinearConfig | BlendConfig
    readout: Readout
    trials: tuple[Trial, ...]
    labels: list[str | bool | int | float] | None
    flat: bool
    profile: Profile
    named: bool = True
    usual_variance: Annotated[float, msgspec.Meta(ge=0)] = 0.0
    forecast_scaling: VectorScaling | None = None
    novelty: Novelty = msgspec.field(default_factory=lambda: Novelty(()))
    conformal: Conformal | None = None
    time: TimeOrder | None = None
    shift_correction: ShiftCorrection | None = None
    extrapolation: StackingDescription | None = None
    scatter: Scatter | None = None
    importances: dict[str, float] | None = None


@torch_defaults()
def save_model(model: FittedModel, path: str | Path) -> None:
    labels = None if model.labels is None else model.labels.tolist()
    if model.labels is not None and model.labels.dtype.kind not in "biufUO":
        raise InputError(f"Labels of type {model.labels.dtype} cannot be saved. Fit on their text instead.")
    names = set(ModelDescription.__struct_fields__) - {"extrapolation"}
    fields = {name: getattr(model, name) for name in names}
    fields |= {"settings": model.settings.to_json(), "network": model.network.config, "labels": labels}
    tensors = filed("network", model.network.state_dict())
    tensors |= filed("forecast", {name: torch.tensor(a) for name, a in model.forecast.arrays().items()})
    if model.background is not None:
        tensors["background"] = torch.tensor(model.background)
    if isinstance(stacking := model.shift_correction, Stacking):
        fields |= {"shift_correction": None, "extrapolation": stacking.described}
        tensors |= filed("extrapolation", stacking.tensors())
    for position, encoder in enumerate(model.featurizer.encoders):
        tensors |= filed(encoder.stored_under(position), encoder.tensors())
    write_archive(path, "model", ModelDescription(**fields), tensors)


@torch_defaults()
def load_model(path: str | Path) -> FittedModel:
    """Read a model file of any format so far, and refuse one whose parts do not fit together."""
    description, tensors, version = read_archive(path, "model")
    try:
        if version == 1:
            from elliptic_loss.model.migrations.format_1 import (
                model_from_format_1,
            )  # It loads all of training.

            description, tensors = model_from_format_1(description, tensors)
        model = _restored(msgspec.convert(description, ModelDescription), tensors)
        # On the CPU, so that no trouble with a GPU is taken for damage.
        _try_out(replace(model, settings=replace(model.settings, device="cpu")))
    except TrainingError:  # It ran out of memory.
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RuntimeError) as error:
        raise InputError(f"{path} is damaged: its description does not fit its contents.") from error
    return model


def _restored(described: ModelDescription, tensors: dict[str, Tensor]) -> FittedModel:
    for position, encoder in enumerate(described.featurizer.encoders):
        encoder.restore(under(encoder.stored_under(position), tensors))
    if described.featurizer.width != described.network.inputs:
        raise ValueError("the features are not those of the network")
    labels = described.labels
    fields: dict[str, Any] = msgspec.structs.asdict(described) | {
        "settings": Settings.from_json(described.settings),
        "network": described.network.restore(under("network", tensors)).eval(),
        "forecast": LossForecast.from_arrays({k: t.numpy() for k, t in under("forecast", tensors).items()}),
        "labels": labels and np.array(labels, dtype=object if isinstance(labels[0], str) else None),
    }
    if (background := tensors.get("background")) is not None:
        if background.ndim != 2 or background.shape[1] != described.network.inputs or not len(background):
            raise ValueError("the background is not that of the network")
        fields["background"] = background.float().numpy()
    if (stacking := fields.pop("extrapolation")) is not None:
        fields["shift_correction"] = Stacking.restore(
            stacking, fields["network"], under("extrapolation", tensors)
        )
    return FittedModel(**fields)


def _try_out(model: FittedModel) -> None:
    """Any whole model can answer a row with next to nothing in it."""
    schema = model.featurizer.schema
    black, gaps = Pictures.of(np.zeros((1, 8, 8, 3), np.uint8)), pd.DataFrame(np.nan, [0], list(schema.kinds))
    typed = model.read(black.as_frame() if schema.is_image_set else gaps)
    for name in (column.name for column in schema.used if column.kind == "text"):
        typed[name] = pd.Series(["a"], dtype=object)  # A gap would not be shown to the sentence encoder.
    model.profile.shift(typed)
    prediction = model.predict_typed(typed)
    classes = {None if part is None else part.shape[-1] for part in (prediction.proba, model.labels)}
    if len(classes) > 1 or not np.isfinite(np.c_[prediction.outputs, prediction.distance]).all():
        raise ValueError("the outputs are not those of the target")
    tails = 1 if model.labels is not None else 2 * prediction.values.shape[1]
    if model.conformal and {len(model.conformal.tails), len(model.conformal.far) or tails} != {tails}:
        raise ValueError("the intervals are not those of the target")
