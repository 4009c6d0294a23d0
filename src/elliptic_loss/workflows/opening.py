"""From the files that a command names to an `Experiment`, whether they hold a table or images."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from elliptic_loss.cells.names import (
    ColumnFinder,
    as_names,
    find_column,
    name_key,
    possible_names,
    split_names,
)
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.keys import key_columns, spellings_of, spelt_as
from elliptic_loss.data.split import Split, copies_in
from elliptic_loss.data.targets import Target, read_target, refuse_constant
from elliptic_loss.errors import InputError, prefixed, setting
from elliptic_loss.features.base import Workspace
from elliptic_loss.features.embedding import choose_backbone
from elliptic_loss.features.profile import Profile
from elliptic_loss.io.images.layouts import find_images, images_in_table, is_image_source
from elliptic_loss.io.images.sets import TEST, TRAIN, VALIDATION, ImageSet
from elliptic_loss.io.tables.layout import Layout
from elliptic_loss.io.tables.reading import read_table
from elliptic_loss.model.checkpoint import read_checkpoint
from elliptic_loss.model.near_copies import thumbnails, with_near_copies
from elliptic_loss.model.plan import IMAGE_PARTS
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.settings import ImageSettings, Settings
from elliptic_loss.workflows.diagnosis import diagnose
from elliptic_loss.workflows.experiment import Experiment


@dataclass(frozen=True)
class DataFiles:
    """The files to train and to test on, and what the user said about them beside the model's settings."""

    data: Path
    test: Path | None = None
    layout: Layout = field(default_factory=Layout)
    target: str | None = None
    image_column: str | None = None


def open_images(
    path: Path, column: str | None, layout: Layout, expected: Collection[str], unlabelled: bool = False
) -> ImageSet:
    images = find_images(path, column, layout, expected, unlabelled)
    if images is None:
        raise InputError(f"{path} has no column of image paths. Name one with --image-column.")
    return images


def open_experiment(files: DataFiles, workspace: Workspace, checkpoint: Path | None = None) -> Experiment:
    """Read and check all the data. To resume a `checkpoint`, its columns are read as that run read them."""
    settings, notes = workspace.settings, list[str]()
    keys = as_names(settings.groups) + as_names(settings.split_by)
    named = [*filter(None, [files.target, files.image_column, settings.time_column]), *possible_names(keys)]
    if is_image_source(files.data):
        images: ImageSet | None = open_images(files.data, files.image_column, files.layout, named)
    else:
        frame = read_table(files.data, files.layout, named, notes)
        dropped = frame.columns.map(name_key).isin(map(name_key, split_names(frame, settings.drop)))
        images = images_in_table(frame.loc[:, ~dropped], files.data, files.image_column, notes)
    if images is None:
        workspace = replace(workspace, settings=settings.with_lists_split(frame))
        return _table_experiment(frame, notes, files, workspace, checkpoint)
    if files.test is not None:
        images = images.tested_on(open_images(files.test, files.image_column, files.layout, named))
    # A dropped column may be gone from the images' table, but its name still has to be told from a list.
    listing = images.table if is_image_source(files.data) else frame
    workspace = replace(workspace, settings=settings.with_lists_split(listing))
    return image_experiment(images, files, workspace, checkpoint)


def _target(column: pd.Series, table: pd.DataFrame, settings: Settings) -> Target:
    return read_target(column, settings.hints, settings.task, as_names(settings.positive), table)


def _dataset(inputs: pd.DataFrame, target: Target, table: pd.DataFrame, settings: Settings) -> Dataset:
    declared = settings.hints.categorical
    keys = (key_columns(table, as_names(names), declared) for names in (settings.groups, settings.split_by))
    return Dataset(inputs, target, *keys)


def _training_data(dataset: Dataset, workspace: Workspace, checkpoint: Path | None) -> TrainingData:
    refuse_constant(dataset.target)
    if run := read_checkpoint(checkpoint, dataset, workspace):
        return TrainingData(dataset, workspace, run.plan.featurizer, run.plan.target, run.plan.time)
    return TrainingData(dataset, workspace)


def _table_experiment(
    frame: pd.DataFrame, private: list[str], files: DataFiles, workspace: Workspace, checkpoint: Path | None
) -> Experiment:
    settings = workspace.settings
    if files.target is None:
        raise InputError("Name the column to predict with --target.")
    if given := settings.changed(ImageSettings):
        raise InputError(f"{setting(given[0])} is for images, and {files.data} is a table.")
    name = find_column(frame, files.target)
    if name_key(name) in map(
        name_key, as_names(settings.split_by) + as_names(settings.drop) + as_names(settings.time_column)
    ):
        raise InputError(f"The target {name!r} cannot also be given to --drop, --split-by or --time.")
    target = _target(frame[name], frame, settings)
    dataset = _dataset(frame.drop(columns=name), target, frame, settings)
    own = replace(settings.without_columns([name]), task=target.reading.task)
    data = _training_data(dataset, replace(workspace, settings=own), checkpoint)
    test, notes = None, list(data.dataset.target.notes)
    if files.test is not None:
        tested = read_table(files.test, files.layout, list(frame.columns), private)
        with prefixed(files.test):
            test = _test_table(tested, data, settings, notes)

    digest = " ".join(map(_sha256, filter(None, [files.data, files.test])))
    columns = _roles(data.schema.kinds, settings)
    experiment = Experiment(
        data=data, test=test, digest=digest, columns=columns, notes=notes, private_notes=private
    )
    if data.typed.shape[1] == 0:
        raise InputError("No column is left to learn from. Keep one with --numeric or --categorical.")
    notes += diagnose(data.dataset, data.typed, data.schema)
    return experiment


def _roles(kinds: dict[str, str], settings: Settings) -> list[tuple[str, str]]:
    """Each column's kind or role. A group that is a feature has both."""
    groups, units = (set(map(name_key, as_names(names))) for names in (settings.groups, settings.split_by))

    def role(name: str, kind: str) -> str:
        if name_key(name) in groups:
            return "group" if kind == "dropped" else f"{kind} and group"
        return "split-by" if name_key(name) in units else kind

    return [(name, role(name, kind)) for name, kind in kinds.items()]


def _test_table(frame: pd.DataFrame, data: TrainingData, settings: Settings, notes: list[str]) -> Dataset:
    train, reading = data.dataset, data.dataset.target.reading
    if not all(name in ColumnFinder(frame) for name in as_names(settings.split_by)):
        settings = replace(settings, split_by=None)
    target = reading.read(frame[find_column(frame, reading.name)], settings.hints, frame)
    test, typed = _dataset(frame, target, frame, settings), data.schema.read(frame, settings.hints)
    groups, units = (
        own if own is None or trained is None else spelt_as(own, spellings_of(trained))
        for own, trained in ((test.group_cells, train.group_cells), (test.unit_cells, train.unit_cells))
    )
    notes.append(Profile.of(data.typed).shift(typed))
    trained, tested = np.split(copies_in(pd.concat([data.typed, typed])), [len(data.typed)])
    if repeated := np.isin(tested, trained).sum():
        notes.append(f"{repeated:,} of the {len(frame):,} test rows repeat a training row's features.")
    return replace(test, group_cells=groups, unit_cells=units)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def image_experiment(
    images: ImageSet, files: DataFiles, workspace: Workspace, checkpoint: Path | None = None
) -> Experiment:
    """The only input is the image. The other columns of its table can be the target, groups or units."""
    settings, table, split = workspace.settings, images.table, images.parts()
    hints, digests = settings.hints, images.pictures.digests()
    if (name := files.target or images.target) is None:
        raise InputError("Name the column to predict with --target, or sort the images into class folders.")
    for named in (*hints.drop, *hints.numeric, *hints.categorical, *(column for column, _ in hints.missing)):
        find_column(table, named)
    column = table[find_column(table, name)]
    trained = _target(column[split != TEST], table[split != TEST], settings)
    # The classes that come with a set of images are no guess.
    reading, notes = trained.reading, list(trained.notes if files.target else ())
    groups = as_names(settings.groups) or [g for g in images.groups if find_column(table, g) != column.name]
    target = reading.read(column, hints, table)
    whole = _dataset(images.pictures.as_frame(), target, table, replace(settings, groups=groups))

    backbone, frozen = choose_backbone(images.pictures.take(split != TEST), settings)
    mode = "frozen" if frozen else "trained whole"
    notes.append(f"The only input is the image, at {backbone.size} pixels, to {backbone.name}, {mode}.")
    if TEST not in split and (VALIDATION in split or not frozen):
        # The same rows for every seed and method, so that their scores can be paired.
        train = np.flatnonzero(split == TRAIN)
        pool, pixels = whole.take(train), thumbnails(images.pictures.take(train))
        copies = with_near_copies(pd.factorize(digests[train])[0], pixels, pool)
        aside = Split.of(pool, copies, IMAGE_PARTS, seed=0).held_out()[0]
        split[train[aside]] = TEST
        notes.append(f"With no test part, {len(aside):,} training images are set aside for scores.")
    train, tested = np.flatnonzero(split != TEST), np.flatnonzero(split == TEST)
    if repeated := np.isin(digests[tested], digests[train]).sum():
        notes.append(f"{repeated:,} of the {len(tested):,} test images are copies of a training image.")

    validation = split[train] == VALIDATION if VALIDATION in split else None
    dataset = replace(whole.take(train), validation=validation)
    settings = replace(settings.without_columns(table.columns), task=reading.task)
    data = _training_data(dataset, replace(workspace, settings=settings), checkpoint)
    described = pd.util.hash_pandas_object(table.astype(str), index=False).to_numpy()
    return Experiment(
        data=data,
        test=whole.take(tested).with_reading(data.dataset.target.reading, hints) if len(tested) else None,
        digest=hashlib.sha256(digests.tobytes() + described.tobytes() + split.tobytes()).hexdigest(),
        columns=[("image", "image"), *((group, "group") for group in groups)],
        notes=notes,
        private_notes=list(images.notes),
        row_numbers=tested + 1 if len(tested) and files.test is None else None,
    )
