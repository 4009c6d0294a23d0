"""The files that a command names, and the steps that tables and images share on their way to training."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from elliptic_loss.cells.names import (
    as_names,
    listed,
    name_key,
)
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.keys import key_columns
from elliptic_loss.data.targets import Target, read_target, refuse_constant
from elliptic_loss.features.base import Workspace
from elliptic_loss.features.text import SentenceEmbedding
from elliptic_loss.io.tables.layout import Layout
from elliptic_loss.model.checkpoint import read_checkpoint
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.settings import Settings
from elliptic_loss.workflows.diagnosis import diagnose
from elliptic_loss.workflows.review import Listing, read_reviews

_WITHOUT_ENCODER = " A sentence encoder often does better: install the extra `text`."


@dataclass(frozen=True)
class DataFiles:
    """The files to train and to test on, and what the user said about them beside the model's settings."""

    data: Path
    test: Path | None = None
    layout: Layout = field(default_factory=Layout)
    target: str | None = None
    image_column: str | None = None
    checked: tuple[Path, ...] = ()
    more: tuple[Path, ...] = ()  # further tables, with the columns of `data`


def target_of(column: pd.Series, table: pd.DataFrame, settings: Settings) -> Target:
    return read_target(column, settings.hints, settings.task, as_names(settings.positive), table)


def dataset_of(inputs: pd.DataFrame, target: Target, table: pd.DataFrame, settings: Settings) -> Dataset:
    declared = settings.hints.categorical
    keys = (key_columns(table, as_names(names), declared) for names in (settings.groups, settings.split_by))
    return Dataset(inputs, target, *keys)


def training_data_of(
    listing: Listing, files: DataFiles, workspace: Workspace, checkpoint: Path | None, notes: list[str]
) -> TrainingData:
    refuse_constant((dataset := listing.dataset).target)
    if files.checked:
        dataset = replace(
            dataset, checked=read_reviews(files.checked, listing, workspace.settings.hints, notes)
        )
    if run := read_checkpoint(checkpoint, dataset, workspace):
        return TrainingData(dataset, workspace, run.plan.featurizer, run.plan.target, run.plan.time)
    return TrainingData(dataset, workspace)


def table_notes(data: TrainingData) -> list[str]:
    notes = diagnose(data.dataset, data.typed, data.schema)
    if prose := [column.name for column in data.schema.used if column.kind == "text"]:
        models = [
            encoder.model for encoder in data.featurizer.encoders if isinstance(encoder, SentenceEmbedding)
        ]
        how = f" and by the sentence encoder {Path(models[0]).name}." if models else " alone."
        hint = "" if models or data.workspace.settings.text_model != "auto" else _WITHOUT_ENCODER
        notes.append(f"The prose in {listed(prose)} is read as hashed word and character n-grams{how}{hint}")
    return notes


def column_roles(kinds: dict[str, str], settings: Settings) -> list[tuple[str, str]]:
    """Each column's kind or role. A group that is a feature has both."""
    groups, units = (set(map(name_key, as_names(names))) for names in (settings.groups, settings.split_by))

    def role(name: str, kind: str) -> str:
        if name_key(name) in groups:
            return "group" if kind == "dropped" else f"{kind} and group"
        return "split-by" if name_key(name) in units else kind

    return [(name, role(name, kind)) for name, kind in kinds.items()]
