"""A dataset with its inputs read and encoded."""

import warnings
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from msgspec import structs

from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.extremes import winsorised
from elliptic_loss.data.keys import codes_of
from elliptic_loss.data.split import Split, copies_in, joined, repeats_by_chance
from elliptic_loss.data.targets import TargetReading
from elliptic_loss.errors import InputError, TrainingWarning, setting
from elliptic_loss.features.base import GAPS, INDICATORS, POINT_MASSES, Workspace
from elliptic_loss.features.category import OneHot
from elliptic_loss.features.drift import drifts
from elliptic_loss.features.featurizer import Featurizer
from elliptic_loss.features.image import ImageEmbedding
from elliptic_loss.features.schema import Schema
from elliptic_loss.features.time_order import TimeOrder, find_time
from elliptic_loss.features.timeline import Timeline
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.model.interpolated import originals
from elliptic_loss.model.learnt import INNER_FOLDS, LearntFeatures
from elliptic_loss.model.near_copies import thumbnails, with_near_copies
from elliptic_loss.networks.backbone import SMALL_CNN
from elliptic_loss.shortcuts.search import ShortcutSearch
from elliptic_loss.shortcuts.words import CommonWords
from elliptic_loss.training.inputs import ImageInputs, TableInputs

_MOST_CASES = 1_000_000


class TrainingData:
    """A dataset as training sees it. What is slow is computed on first use, and once for all fits.

    A resumed run gives the `featurizer`, the reading of the `target` and the `time` that it began with.

    Attributes:
        dataset: The rows. A table of counts is expanded into its cases.
        schema: The reading of the columns.
        typed: The used columns, as the schema reads them.
        pictures: The images of a set of images, or None for a table.
        source: For a table of counts, the row that each case came from.
    """

    def __init__(
        self,
        dataset: Dataset,
        workspace: Workspace,
        featurizer: Featurizer | None = None,
        target: TargetReading | None = None,
        time: TimeOrder | None = None,
    ) -> None:
        self._resumed, self._time = featurizer is not None, time
        hints, self.workspace = workspace.settings.hints, replace(workspace, training=True)
        if featurizer is not None:
            self.featurizer = featurizer
        self.dataset = dataset if target is None else dataset.with_reading(target, hints)
        self.schema = (
            featurizer.schema if featurizer else Schema.infer(dataset.frame, hints, target=dataset.target)
        )
        self.typed = self.schema.read(dataset.frame, hints)
        self.pictures = Pictures(self.typed["image"]) if self.schema.is_image_set else None
        self.source: np.ndarray | None = None
        self._undid_interpolation = False
        if self.dataset.classes and (featurizer is None or featurizer.undid_interpolation):
            self._undo_interpolation()
        # In a table of counts, holding out a row would hide all the cases that it stands for.
        if (
            (cases := _cases(dataset.weights)) is not None
            and not self.pictures
            and repeats_by_chance(self.typed)
        ):
            self.dataset, self.typed = replace(dataset.take(cases), weights=None), self.typed.iloc[cases]
            self.source = cases

    def _undo_interpolation(self) -> None:
        source = originals(self.typed, self.dataset.y)
        if made := int((source != np.arange(len(source))).sum()):
            self.typed, self._undid_interpolation = self.typed.iloc[source].set_axis(self.typed.index), True
            warnings.warn(
                f"{made:,} rows lie exactly between two others of their class, as SMOTE makes them. So that "
                "held-out rows stay unseen, each counts as a copy of the nearest original.",
                TrainingWarning,
                stacklevel=2,
            )

    @cached_property
    def featurizer(self) -> Featurizer:
        classes = len(self.dataset.classes)
        outputs = classes if classes > 2 else self.dataset.y.size // len(self.dataset)
        fitted = Featurizer.fit(self.schema, self.typed, self.workspace, outputs)
        return structs.replace(fitted, undid_interpolation=self._undid_interpolation)

    @cached_property
    def features(self) -> np.ndarray:
        """Those that are learnt from the targets are zeros here, since they depend on the folds."""
        return self.featurizer.transform(self.typed, self.workspace)

    @cached_property
    def learnt(self) -> LearntFeatures:
        dataset = self.dataset
        y = dataset.y if dataset.classes else winsorised(dataset.y.reshape(len(dataset), -1))
        weights = np.ones(len(dataset)) if dataset.weights is None else dataset.weights
        return LearntFeatures(self.featurizer, self.typed, y, weights / weights[weights > 0].mean())

    def inputs_knowing(
        self, known: np.ndarray, seed: int, blind_to: np.ndarray | None = None
    ) -> TableInputs | ImageInputs:
        """Return the inputs of S sets of members, each of which may know only some rows' labels: (S, N)."""
        if not self.featurizer.target_encoders:
            return self.inputs()
        inner = Split.of(self.dataset, self.copies, INNER_FOLDS, seed).fold
        return TableInputs(
            torch.from_numpy(self.features), torch.from_numpy(self.learnt.for_sets(known, inner, blind_to))
        )

    @cached_property
    def copies(self) -> np.ndarray:
        """A number for each row, which copies and near copies of one row share."""
        equal = copies_in(self.typed) if self.pictures is None else pd.factorize(self.pictures.digests())[0]
        return with_near_copies(equal, self.descriptors, self.dataset)

    @cached_property
    def timeline(self) -> Timeline | None:
        """The rows in time, if anything orders them and there are later ones to hold out."""
        settings, frame = self.workspace.settings, self.dataset.frame
        if self.pictures is not None:
            if settings.time_rule in ("column", "rows"):
                raise InputError(f"{setting('time')} is for tables, and not for images.")
            return None
        if self.dataset.validation is not None:  # The user has said which rows to hold out.
            return None
        order = self._time if self._resumed else find_time(settings, frame, self.typed, self._drifts)
        if order is None:
            return None
        cells = order.cells(frame, self.typed, settings.hints)
        return Timeline.of(order, cells, self.inseparable, self.dataset.units is not None)

    def _drifts(self) -> bool:
        # Copies that were added at the end, as by oversampling, say nothing about time.
        rows, dataset = np.sort(np.unique(self.copies, return_index=True)[1]), self.dataset
        keys = [pd.Series(keys) for keys in (dataset.groups, dataset.units) if keys is not None]
        columns = pd.concat([self.typed.reset_index(drop=True), *keys], axis=1).iloc[rows]
        return drifts(columns, self.features[rows], dataset.y[rows], bool(dataset.classes))

    @cached_property
    def inseparable(self) -> np.ndarray:
        """A number that the rows of one unit, and copies, share. It is -1 for rows of no weight."""
        units, weights = codes_of(self.dataset.units), self.dataset.weights
        together = self.copies if units is None else joined(units, self.copies, folds=3)
        return together if weights is None else np.where(weights > 0, together, -1)

    @cached_property
    def descriptors(self) -> np.ndarray:
        """What is known of each row before training: its features, or a few pixels of its image."""
        return thumbnails(self.pictures) if self.pictures and self.fine_tuned else self.features

    @property
    def fine_tuned(self) -> ImageEmbedding | None:
        """The encoder whose backbone is to be trained whole. If there is one, there are no `features`."""
        encoders = self.featurizer.encoders
        return next((e for e in encoders if isinstance(e, ImageEmbedding) and e.scaling is None), None)

    @cached_property
    def spreads(self) -> np.ndarray:
        """The standard deviation of each indicator, and 1 for the other features."""
        spreads = np.ones(self.featurizer.width, np.float32)
        for encoder, block in self.featurizer.blocks():
            if encoder.section in (GAPS, POINT_MASSES, INDICATORS):
                spreads[block] = self.features[:, block].std(0).clip(0.01, 1)
        return spreads

    @cached_property
    def words(self) -> CommonWords:
        return CommonWords(self.typed[[column.name for column in self.schema.used if column.kind == "text"]])

    @cached_property
    def shortcuts(self) -> ShortcutSearch:
        """It reads one of each row's copies, which would else vouch for each other's labels."""
        counts = self.inseparable >= 0
        usable = np.flatnonzero(counts)[np.sort(np.unique(self.copies[counts], return_index=True)[1])]
        levels = [block for encoder, block in self.featurizer.blocks() if isinstance(encoder, OneHot)]
        return ShortcutSearch(
            self.appearance(self.typed, self.workspace), self.dataset.relabelled().y, usable, levels
        )

    def appearance(self, typed: pd.DataFrame, workspace: Workspace) -> np.ndarray:
        """Return the features in which shortcuts are sought. None of them is learnt from the targets."""
        if encoder := self.fine_tuned:
            pretrained = workspace.settings.pretrained and encoder.backbone.name != SMALL_CNN
            if not pretrained:
                return thumbnails(Pictures(typed["image"]))
            return encoder.embed(typed["image"], workspace)
        features = self.features if typed is self.typed else self.featurizer.transform(typed, workspace)
        features = features[:, : self.featurizer.width - self.learnt.width or 1]
        if not self.words.names:
            return features
        embedded = self.featurizer.continuous > self.featurizer.quantities
        return np.hstack([features, self.words(typed), *([] if embedded else self.words.topics(typed))])

    def inputs(self) -> TableInputs | ImageInputs:
        if self.pictures is None or self.fine_tuned is None:
            return TableInputs(torch.from_numpy(self.features))
        # A shift changes no class, but it may well change a value such as a position.
        shift, flip = bool(self.dataset.classes), self.workspace.settings.flip
        return ImageInputs(self.pictures, self.fine_tuned.backbone, shift, flip)


def _cases(weights: np.ndarray | None) -> np.ndarray | None:
    """Return each row's number as often as its weight says, if the weights could be counts."""
    if weights is None or (weights % 1).any() or not len(weights) < weights.sum() <= _MOST_CASES:
        return None
    return np.repeat(np.arange(len(weights)), weights.astype(np.int64))
