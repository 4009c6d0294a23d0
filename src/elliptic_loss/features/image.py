"""Columns of images. torch is imported only once there is one, so that an audit never loads it."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from elliptic_loss.features.base import QUANTITIES, Column, Encoder, RawColumn, Workspace
from elliptic_loss.features.scaling import VectorScaling
from elliptic_loss.io.images.pictures import Picture, Pictures
from elliptic_loss.networks.backbone import Backbone

if TYPE_CHECKING:
    from torch import Tensor, nn


class ImageEmbedding(Encoder, tag="image-embedding", dict=True):
    """An encoder that gives a backbone's features of an image.

    A frozen backbone's features have a `scaling`. Those of a backbone that is trained whole have none, and
    go to its linear head as they are; it has no `dimensions` until it has been trained.
    """

    section = QUANTITIES

    backbone: Backbone
    dimensions: int = 0
    scaling: VectorScaling | None = None

    @cached_property
    def body(self) -> "nn.Module":
        """The network. Unless it was restored or trained, it has its published weights."""
        from elliptic_loss.networks.bodies import published_body

        return published_body(self.backbone)

    @property
    def width(self) -> int:
        return self.dimensions if self.scaling is None else max(len(self.scaling.dimensions), 1)

    def embed(self, values: pd.Series, workspace: Workspace) -> np.ndarray:
        from elliptic_loss.features.embedding import embed_images

        return embed_images(Pictures(values), self.backbone, self.body, workspace)

    def fill(self, block: np.ndarray, values: pd.Series, workspace: Workspace) -> None:
        if self.scaling is None:  # Only published weights give features that another run can reuse.
            block[:] = self.embed(values, Workspace(workspace.settings))
        else:
            block[:] = self.scaling(self.embed(values, workspace))

    def tensors(self) -> "dict[str, Tensor]":
        return self.body.state_dict()

    def restore(self, tensors: "dict[str, Tensor]") -> None:
        from elliptic_loss.networks.bodies import restored_body

        self.body = restored_body(self.backbone, tensors)

    def __reduce__(self) -> Any:
        """msgspec would copy and pickle the fields alone, without the body."""
        return type(self), (self.column, self.backbone, self.dimensions, self.scaling), self.__dict__


class ImageColumn(Column, tag="image"):
    """A column of `Picture` cells."""

    encoders = (ImageEmbedding,)

    @classmethod
    def infer(cls, raw: RawColumn) -> Column | None:
        return cls(raw.name) if isinstance(raw.cells.iloc[0], Picture) else None

    def read(self, raw: RawColumn) -> np.ndarray:
        return raw.cells.to_numpy()

    @classmethod
    def fit_encoders(cls, typed: pd.DataFrame, workspace: Workspace) -> list[Encoder]:
        from elliptic_loss.features.embedding import choose_backbone

        encoders: list[Encoder] = []
        for name, cells in typed.items():
            backbone, frozen = choose_backbone(Pictures(cells), workspace.settings)
            encoders.append(encoder := ImageEmbedding(name, backbone))
            if frozen:
                vectors = encoder.embed(cells, workspace)
                encoder.dimensions, encoder.scaling = vectors.shape[1], VectorScaling.fit(vectors)
        return encoders
