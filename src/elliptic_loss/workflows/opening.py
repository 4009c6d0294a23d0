"""From the files that a command names to an `Experiment`, whether they hold a table or images."""

from collections.abc import Collection
from dataclasses import replace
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
from elliptic_loss.data.keys import spellings_of, spelt_as
from elliptic_loss.data.split import copies_in
from elliptic_loss.errors import InputError, prefixed, setting
from elliptic_loss.features.base import Workspace
from elliptic_loss.features.profile import Profile
from elliptic_loss.files import sha256_of
from elliptic_loss.io.images.layouts import find_images, images_in_table, is_image_source
from elliptic_loss.io.images.sets import ImageSet
from elliptic_loss.io.tables.layout import Layout
from elliptic_loss.io.tables.reading import read_table
from elliptic_loss.io.tables.several import FILE_COLUMN, read_tables, with_file_name
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.settings import ImageSettings, Settings
from elliptic_loss.workflows.experiment import Experiment
from elliptic_loss.workflows.image_sets import image_experiment
from elliptic_loss.workflows.review import Listing
from elliptic_loss.workflows.sources import (
    DataFiles,
    column_roles,
    dataset_of,
    table_notes,
    target_of,
    training_data_of,
)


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
    if files.more and (found := next(filter(is_image_source, (files.data, *files.more)), None)):
        raise _not_several(found)
    if is_image_source(files.data):
        images: ImageSet | None = open_images(files.data, files.image_column, files.layout, named)
    else:
        frame, sources = read_tables((files.data, *files.more), files.layout, named, notes)
        dropped = frame.columns.map(name_key).isin(map(name_key, split_names(frame, settings.drop)))
        images = images_in_table(frame.loc[:, ~dropped], files.data, files.image_column, notes)
        if images is not None:  # Flags may still name a dropped column, which is only no feature.
            gone = frame.loc[:, dropped & ~frame.columns.isin(images.table.columns)]
            images = replace(images, table=images.table.join(gone))
    if images is None:
        is_named = FILE_COLUMN in map(name_key, [*named, *possible_names(as_names(settings.categorical))])
        if adds := (is_named or bool(files.more)) and FILE_COLUMN not in ColumnFinder(frame):
            frame = frame.assign(**{FILE_COLUMN: sources})
            settings = (
                settings if is_named else replace(settings, drop=[*as_names(settings.drop), FILE_COLUMN])
            )
        workspace = replace(workspace, settings=settings.with_lists_split(frame))
        experiment = _table_experiment(frame, notes, files, workspace, checkpoint, adds)
        if files.more:
            ends = sources.groupby(sources, sort=False).size().cumsum()
            spans = ", ".join(f"{name} up to {end:,}" for name, end in ends.items())
            experiment.notes.append(f"Rows are numbered through the files in turn: {spans}.")
        return experiment
    if files.more:
        raise _not_several(files.data)
    if files.test is not None:
        images = images.tested_on(open_images(files.test, files.image_column, files.layout, named))
    workspace = replace(workspace, settings=settings.with_lists_split(images.table))
    return image_experiment(images, files, workspace, checkpoint)


def _not_several(path: Path) -> InputError:
    return InputError(f"Only tables can be given several at a time, and {path} holds or lists images.")


def _table_experiment(
    frame: pd.DataFrame,
    private: list[str],
    files: DataFiles,
    workspace: Workspace,
    checkpoint: Path | None,
    names_files: bool,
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
    target = target_of(frame[name], frame, settings)
    dataset = dataset_of(frame.drop(columns=name), target, frame, settings)
    own = replace(settings.without_columns([name]), task=target.reading.task)
    test, notes, listing = None, list[str](), Listing(dataset, frame, np.arange(len(frame)) + 1)
    data = training_data_of(listing, files, replace(workspace, settings=own), checkpoint, notes)
    notes += data.dataset.target.notes
    if files.test is not None:
        tested = read_table(files.test, files.layout, list(frame.columns), private)
        tested = with_file_name(tested, files.test.stem) if names_files else tested
        with prefixed(files.test):
            test = _test_table(tested, data, settings, notes)

    digest = " ".join(map(sha256_of, filter(None, [files.data, *files.more, files.test])))
    columns = column_roles(data.schema.kinds, settings)
    experiment = Experiment(
        data=data,
        test=test,
        digest=digest,
        columns=columns,
        notes=notes,
        private_notes=private,
        listing=listing,
    )
    if data.typed.shape[1] == 0:
        raise InputError("No column is left to learn from. Keep one with --numeric, --categorical or --text.")
    notes += table_notes(data)
    return experiment


def _test_table(frame: pd.DataFrame, data: TrainingData, settings: Settings, notes: list[str]) -> Dataset:
    train, reading = data.dataset, data.dataset.target.reading
    if not all(name in ColumnFinder(frame) for name in as_names(settings.split_by)):
        settings = replace(settings, split_by=None)
    target = reading.read(frame[find_column(frame, reading.name)], settings.hints, frame)
    test, typed = dataset_of(frame, target, frame, settings), data.schema.read(frame, settings.hints)
    groups, units = (
        own if own is None or trained is None else spelt_as(own, spellings_of(trained))
        for own, trained in ((test.group_cells, train.group_cells), (test.unit_cells, train.unit_cells))
    )
    notes.append(Profile.of(data.typed).shift(typed))
    trained, tested = np.split(copies_in(pd.concat([data.typed, typed])), [len(data.typed)])
    if repeated := np.isin(tested, trained).sum():
        notes.append(f"{repeated:,} of the {len(frame):,} test rows repeat a training row's features.")
    return replace(test, group_cells=groups, unit_cells=units)
