"""A study of a set of images."""

import hashlib
import io
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from PIL import Image

from elliptic_loss.cells.names import find_column
from elliptic_loss.data.targets import read_target
from elliptic_loss.errors import InputError
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.io.images.sets import TEST, TRAIN, VALIDATION, ImageSet
from elliptic_loss.models.base import Model
from elliptic_loss.models.image import EllipticImageModel
from elliptic_loss.models.labels import Labels
from elliptic_loss.networks.backbones import Backbone
from elliptic_loss.training.devices import choose_device
from elliptic_loss.training.frozen import Embedded, embed
from elliptic_loss.training.job import Watch
from elliptic_loss.workflows.study import Observer, Request, Rows, Study

# One of this many parts is held out for the scores, where the data has no test part.
_PARTS = 6
_THUMBNAIL_SIDE = 96


@dataclass(kw_only=True)
class ImageStudy(Study):
    """`pictures` are those for training, validation included, and those for the test."""

    pictures: tuple[Pictures, Pictures | None]
    vision: Mapping[str, Any]
    frozen: Backbone | None
    device: str
    cache: Path
    observer: Observer

    @classmethod
    def read(
        cls,
        request: Request,
        options: Mapping[str, Any],
        images: ImageSet,
        test: ImageSet | None,
        cache: Path,
        observer: Observer,
    ) -> Self:
        notes = [*images.notes, *(test.notes if test else ())]
        if (name := request.target or images.target) is None:
            raise InputError(
                "Name the column to predict with --target, or sort the images into class folders."
            )
        pictures, table, split = _joined(images, test, notes)
        for named in (*request.hints.drop, *request.hints.numeric, *request.hints.categorical):
            find_column(table, named)
        column = table[find_column(table, name)]
        target = read_target(column[split != TEST], request.hints, request.task, request.positive, table)
        groups = request.groups or tuple(
            group for group in images.groups if find_column(table, group) != column.name
        )
        rows = Rows.of(target.reading.read(column, request.hints, table), table, groups, request.split_by)

        device = options.get("device", "auto")
        planner = EllipticImageModel(device=device, **request.vision)
        backbone, frozen = planner._plan(pictures.take(split != TEST))
        mode = "frozen" if frozen else "trained whole"
        notes.append(f"The only input is the image, at {backbone.size} pixels, to {backbone.name}, {mode}.")
        digests = pictures.digests()
        if TEST not in split and (VALIDATION in split or not frozen):
            split[_test_rows(rows, split, digests, target.task == "classification")] = TEST
            notes.append(
                f"With no test part, {(split == TEST).sum():,} training images are set aside for scores."
            )
        tested = split == TEST
        if repeated := np.isin(digests[tested], digests[~tested]).sum():
            notes.append(f"{repeated:,} of the {tested.sum():,} test images are copies of a training image.")
        described = pd.util.hash_pandas_object(table.astype(str), index=False).to_numpy()
        return cls(
            target=target.reading,
            train=rows.take(~tested),
            test=rows.take(tested) if tested.any() else None,
            digest=hashlib.sha256(digests.tobytes() + described.tobytes() + split.tobytes()).hexdigest(),
            validation=split[~tested] == VALIDATION if VALIDATION in split else None,
            row_numbers=np.flatnonzero(tested) + 1 if tested.any() and test is None else None,
            columns=[("image", "image"), *((group, "group") for group in groups)],
            notes=notes,
            pictures=(pictures.take(~tested), pictures.take(tested) if tested.any() else None),
            vision=request.vision,
            frozen=backbone if frozen else None,
            device=device,
            cache=cache,
            observer=observer,
        )

    @cached_property
    def _inputs(self) -> list[Any]:
        if self.frozen is None:
            return list(self.pictures)
        device = choose_device(self.device)
        return [
            part
            and embed(
                part,
                self.frozen,
                device,
                self.cache,
                self.observer.task(f"{name} features"),
                name == "training",
            )
            for part, name in zip(self.pictures, ("training", "test"), strict=True)
        ]

    def model(self, options: Mapping[str, Any]) -> Model:
        return EllipticImageModel(**options, **self.vision, task=self.target.task)

    def fit(self, model: Model, watch: Watch) -> None:
        assert isinstance(model, EllipticImageModel)
        model._fit(self.inputs(False), self.labels, watch)

    def inputs(self, test: bool) -> Pictures | Embedded:
        return self._inputs[test]

    def plain_features(self) -> tuple[np.ndarray, np.ndarray | None, np.ndarray] | None:
        if self.frozen is None:
            return None
        train, test = self._inputs
        return train.features, test and test.features, pd.factorize(train.pictures.digests())[0]

    def thumbnail(self, scored_row: int) -> bytes:
        pixels = (self.pictures[1] or self.pictures[0]).read([scored_row], _THUMBNAIL_SIDE)[0]
        Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
        return png.getvalue()


def _joined(
    images: ImageSet, test: ImageSet | None, notes: list[str]
) -> tuple[Pictures, pd.DataFrame, np.ndarray]:
    """Return all the pictures, their table and their split. --test takes the place of any test part."""
    split = np.full(len(images.pictures), TRAIN) if images.split is None else images.split.copy()
    if TRAIN not in split:
        raise InputError("None of the images is in the training part.")
    if test is None:
        return images.pictures, images.table, split
    if TEST in split:
        notes.append(
            f"--test replaces the data's own {(split == TEST).sum():,} test images, which are not used."
        )
    kept = split != TEST
    scored = (
        np.ones(len(test.pictures), bool)
        if test.split is None or TEST not in test.split
        else test.split == TEST
    )
    return (
        Pictures.join([images.pictures.take(kept), test.pictures.take(scored)]),
        pd.concat([images.table[kept], test.table[scored]]),
        np.concatenate([split[kept], np.full(scored.sum(), TEST)]),
    )


def _test_rows(rows: Rows, split: np.ndarray, digests: np.ndarray, classification: bool) -> np.ndarray:
    """The same rows for every seed and method, so that their scores can be paired."""
    train = np.flatnonzero(split == TRAIN)
    part = rows.take(train)
    labels = (Labels.of_classes if classification else Labels.of_values)(part.y)
    labels = labels.described(len(train), None, part.groups, part.units, None)
    return train[labels.folds(pd.factorize(digests[train])[0], _PARTS, seed=0) == 0]
