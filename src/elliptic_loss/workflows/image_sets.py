"""From a set of images, with any columns that come with them, to an `Experiment`."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from elliptic_loss.cells.names import (
    ColumnFinder,
    as_names,
    find_column,
    listed,
    name_key,
)
from elliptic_loss.data.split import Split
from elliptic_loss.data.targets import Target
from elliptic_loss.errors import InputError
from elliptic_loss.features.base import Workspace
from elliptic_loss.features.embedding import choose_backbone
from elliptic_loss.features.image import ImageEmbedding
from elliptic_loss.features.schema import Schema
from elliptic_loss.io.images.sets import TEST, TRAIN, VALIDATION, ImageSet
from elliptic_loss.model.migrations.format_1 import began_with_images_alone
from elliptic_loss.model.near_copies import thumbnails, with_near_copies
from elliptic_loss.model.plan import IMAGE_PARTS
from elliptic_loss.networks.backbone import SMALL_CNN
from elliptic_loss.settings import Settings
from elliptic_loss.workflows.diagnosis import giveaway_columns
from elliptic_loss.workflows.experiment import Experiment
from elliptic_loss.workflows.review import Listing
from elliptic_loss.workflows.sources import (
    DataFiles,
    column_roles,
    dataset_of,
    table_notes,
    target_of,
    training_data_of,
)


def image_experiment(
    images: ImageSet, files: DataFiles, workspace: Workspace, checkpoint: Path | None = None
) -> Experiment:
    """The columns of the images' table can be the target, groups, units, or features beside the image."""
    settings, table, split = workspace.settings, images.table, images.parts()
    hints, digests = settings.hints, images.pictures.digests()
    if (name := files.target or images.target) is None:
        raise InputError("Name the column to predict with --target, or sort the images into class folders.")
    for named in (
        *hints.drop,
        *hints.numeric,
        *hints.categorical,
        *hints.text,
        *(column for column, _ in hints.missing),
    ):
        find_column(table, named)
    column = table[find_column(table, name)]
    trained = target_of(column[split != TEST], table[split != TEST], settings)
    # The classes that come with a set of images are no guess.
    reading, notes = trained.reading, list(trained.notes if files.target else ())
    groups = as_names(settings.groups) or [g for g in images.groups if find_column(table, g) != column.name]
    target = reading.read(column, hints, table)
    beside = (
        None if began_with_images_alone(checkpoint) else _with_other_columns(images, target, settings, notes)
    )
    inputs = images.pictures.as_frame() if beside is None else beside
    whole = dataset_of(inputs, target, table, replace(settings, groups=groups))

    wanted = settings if beside is None else replace(settings, freeze=True)
    backbone, frozen = choose_backbone(images.pictures.take(split != TEST), wanted)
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
    settings, listing = (
        replace(_about(beside, images, settings), task=reading.task),
        Listing(dataset, table.iloc[train], images.row_numbers[train], digests[train]),
    )
    data = training_data_of(listing, files, replace(workspace, settings=settings), checkpoint, notes)
    if checkpoint is not None:  # A run goes on with the backbone that it began with.
        backbone = next(e.backbone for e in data.featurizer.encoders if isinstance(e, ImageEmbedding))
    seen = f"at {backbone.size} pixels, to {backbone.name}, {'frozen' if frozen else 'trained whole'}."
    if beside is None:
        notes.append(f"The only input is the image, {seen}")
        columns = [("image", "image"), *((group, "group") for group in groups)]
    else:
        notes += [f"Beside the other columns, the image goes, {seen}", *table_notes(data)]
        columns = column_roles(data.schema.kinds, settings)
    described = pd.util.hash_pandas_object(table.astype(str), index=False).to_numpy()
    return Experiment(
        data=data,
        test=whole.take(tested).with_reading(data.dataset.target.reading, hints) if len(tested) else None,
        digest=hashlib.sha256(digests.tobytes() + described.tobytes() + split.tobytes()).hexdigest(),
        columns=columns,
        listing=listing,
        notes=notes,
        private_notes=list(images.notes),
        row_numbers=images.row_numbers[tested if len(tested) else train],
    )


def _with_other_columns(
    images: ImageSet, target: Target, settings: Settings, notes: list[str]
) -> pd.DataFrame | None:
    """Return the images among the other columns of their listing, if any of those is a feature."""
    others = [name for name in images.others if name_key(name) != name_key(target.reading.name)]
    if not others or settings.freeze is False or not settings.pretrained or settings.backbone == SMALL_CNN:
        return None
    frame = images.table[others].assign(**{images.path_column: images.pictures.cells})
    hints = _about(frame, images, settings).hints
    rows = np.random.default_rng(0).permutation(np.flatnonzero(images.parts() != TEST))
    schema = Schema.infer(frame.iloc[np.sort(rows)], hints)
    # A listing often has its label twice, as a number and as a name.
    typed, y = schema.read(frame.iloc[rows], hints), target.values[rows]
    twins, classes = giveaway_columns(typed, y, not target.reading.classes), len(target.reading.classes)
    renamed = (
        n for n, cells in typed.items() if cells.nunique() == classes == len(set(zip(cells, y, strict=True)))
    )
    if twins := list(dict.fromkeys([*twins, *renamed])):
        notes.append(f"The target can be read almost exactly from {listed(twins)}, so that is no feature.")
    return frame.drop(columns=twins) if len(schema.used) - len(twins) > 1 else None


def _about(inputs: pd.DataFrame | None, images: ImageSet, settings: Settings) -> Settings:
    """Forget what was said of the listing's columns that are not among the `inputs`."""
    find, named = ColumnFinder(pd.DataFrame(inputs)), (*images.table.columns, *as_names(settings.drop))
    return settings.without_columns(name for name in named if name not in find)
