"""Columns of images. torch is imported only once there is one, so that an audit never loads it."""

import os
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from elliptic_loss.features.base import VECTORS, Column, Encoder, RawColumn, Workspace
from elliptic_loss.features.coded import CodedRows
from elliptic_loss.features.scaling import VectorScaling
from elliptic_loss.io.images.listings import are_image_paths
from elliptic_loss.io.images.pictures import Picture, Pictures
from elliptic_loss.networks.backbone import Backbone

if TYPE_CHECKING:
    from torch import Tensor, nn

_SAMPLE_ROWS = 100


class ImageEmbedding(Encoder, tag="image-embedding", dict=True):
    """An encoder that gives a backbone's features of an image.

    A frozen backbone's features have a `scaling`. Those of a backbone that is trained whole have none, and
    go to its linear head as they are; it has no `dimensions` until it has been trained. With `patches`, a
    vision transformer's mean patch token follows its class token, as in DINOv2's own linear probe.
    """

    section = VECTORS

    backbone: Backbone
    dimensions: int = 0
    scaling: VectorScaling | None = None
    patches: bool = False

    @classmethod
    def frozen(cls, column: str, backbone: Backbone) -> Self:
        """Return the encoder of a backbone's published weights, which has yet to get its scaling."""
        from elliptic_loss.networks.bodies import pools_by_class_token

        encoder = cls(column, backbone)
        encoder.patches = pools_by_class_token(encoder.body)
        return encoder

    @cached_property
    def body(self) -> "nn.Module":
        """The network. Unless it was restored or trained, it has its published weights."""
        from elliptic_loss.networks.bodies import published_body

        return published_body(self.backbone)

    @property
    def width(self) -> int:
        return self.dimensions if self.scaling is None else self.scaling.width

    def embed(self, values: pd.Series, workspace: Workspace) -> np.ndarray:
        from elliptic_loss.features.embedding import embed_images

        return embed_images(Pictures(values), self.backbone, self.body, workspace, self.patches)

    def encode(self, rows: CodedRows, workspace: Workspace) -> np.ndarray:
        values = rows.contents[self.column]
        if self.scaling is None:  # Only published weights give features that another run can reuse.
            return self.embed(values, Workspace(workspace.settings))
        block = np.zeros((len(values), self.width), np.float32)
        if (present := values.notna().to_numpy()).any():
            block[present] = self.scaling(self.embed(values[present], workspace))
        return block

    def tensors(self) -> "dict[str, Tensor]":
        return self.body.state_dict()

    def restore(self, tensors: "dict[str, Tensor]") -> None:
        from elliptic_loss.networks.bodies import restored_body

        self.body = restored_body(self.backbone, tensors)


class ImageColumn(Column, tag="image"):
    """A column of `Picture` cells, or of the `paths` of image files. A blank path is a gap."""

    encoders = (ImageEmbedding,)

    paths: bool = False

    @classmethod
    def infer(cls, raw: RawColumn) -> Column | None:
        if isinstance(raw.cells.iloc[0], Picture):
            return cls(raw.name)
        if raw.cells.dtype.kind != "O":
            return None
        cells = raw.cells.dropna()
        sample = cells.iloc[:: len(cells) // _SAMPLE_ROWS + 1]
        names = [str(cell) if isinstance(cell, PathLike) else cell for cell in sample]
        found = are_image_paths(names) and any(os.path.isfile(str(name).strip()) for name in names)  # noqa: PTH113
        return cls(raw.name, raw.missing, paths=True) if found else None

    def read(self, raw: RawColumn) -> np.ndarray:
        if len(raw.cells) and isinstance(raw.cells.iloc[0], Picture):
            return raw.cells.to_numpy()
        text = raw.text.as_categories(keeps_na=False)
        paths = text.texts.to_pylist()
        if paths:
            (pictures := Pictures.of(paths)).check()
        return text.spread(pictures.cells if paths else np.empty(0, object), None)

    @classmethod
    def fit_encoders(cls, typed: pd.DataFrame, workspace: Workspace) -> list[Encoder]:
        from elliptic_loss.features.embedding import choose_backbone

        encoders: list[Encoder] = []
        for name, cells in typed.items():
            backbone, frozen = choose_backbone(Pictures(cells.dropna()), workspace.settings)
            encoders.append(encoder := (ImageEmbedding.frozen if frozen else ImageEmbedding)(name, backbone))
            if frozen:
                vectors = encoder.embed(cells.dropna(), workspace)
                encoder.dimensions = vectors.shape[1]
                encoder.scaling = VectorScaling.fit_as_block(vectors, workspace.vector_spread)
        return encoders
