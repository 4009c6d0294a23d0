"""What a report says about the groups that were inferred."""

import io
from collections.abc import Sequence

import numpy as np
import pandas as pd
from PIL import Image

from elliptic_loss.data.sampling import at_most
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.privacy import FEWEST_ROWS
from elliptic_loss.report.contents import FoundGroup
from elliptic_loss.shortcuts.marks import marks_of
from elliptic_loss.workflows.experiment import Experiment

_MOST_CLASSES, _EXAMPLES, _ROWS_READ, _THUMBNAIL_SIDE = 12, 6, 2_000, 96


def as_png(cells: pd.Series) -> list[bytes]:
    """Return small copies of a column's images."""
    files = []
    for pixels in Pictures(cells).read(slice(None), _THUMBNAIL_SIDE):
        Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
        files.append(png.getvalue())
    return files


def found_groups(experiment: Experiment, groups: np.ndarray | None) -> Sequence[FoundGroup]:
    """Describe the minorities of the classes that have the most rows in one, the rarest first."""
    if groups is None or not groups.any():
        return []
    data, y = experiment.data, experiment.train.y
    numbers = np.arange(len(y)) + 1 if experiment.listing is None else experiment.listing.numbers
    images = next((data.typed[column.name] for column in data.schema.used if column.kind == "image"), None)
    sizes, found = np.bincount(y, groups).astype(int), []
    for k in (k for k in np.argsort(-sizes, kind="stable")[:_MOST_CLASSES] if sizes[k] >= FEWEST_ROWS):
        parts = [np.flatnonzero((y == k) & (groups == group)) for group in (1, 0)]
        read = np.concatenate([at_most(rows, _ROWS_READ) for rows in parts])
        marks = marks_of(data.schema, data.typed.iloc[read], groups[read] == 1, data.words)
        if images is not None:
            parts = [rows[images.notna().to_numpy()[rows]] for rows in parts]
        parts = [at_most(rows, _EXAMPLES) for rows in parts]
        shown, usual = ([] if images is None else as_png(images.iloc[rows]) for rows in parts)
        share, examples = float(sizes[k] / (y == k).sum()), numbers[parts[0]].tolist()
        found.append(
            FoundGroup(experiment.train.classes[k], int(sizes[k]), share, marks, examples, shown, usual)
        )
    return sorted(found, key=lambda group: group.share)
