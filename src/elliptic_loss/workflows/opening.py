"""Deciding whether DATA is a table or a set of images, and reading it."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from elliptic_loss.cells.names import name_key
from elliptic_loss.errors import InputError
from elliptic_loss.io.images.layouts import ImageSet, find_images, images_in_table, is_image_source
from elliptic_loss.io.tables.layout import Layout
from elliptic_loss.io.tables.reading import read_table
from elliptic_loss.workflows.image_study import ImageStudy
from elliptic_loss.workflows.study import Observer, Request, Study
from elliptic_loss.workflows.table_study import TableStudy


def open_images(
    path: Path, column: str | None, layout: Layout, expected: Collection[str], unlabelled: bool = False
) -> ImageSet:
    images = find_images(
        path, image_column=column, layout=layout, expected=expected, keep_unlabelled=unlabelled
    )
    if images is None:
        raise InputError(f"{path} has no column of image paths. Name one with --image-column.")
    return images


def open_study(request: Request, options: Mapping[str, Any], cache: Path, observer: Observer) -> Study:
    """Read and check all the data. `cache` is a folder for what is slow to compute from it."""
    named = [*filter(None, [request.target, request.image_column]), *request.groups, *request.split_by]
    if is_image_source(request.data):
        images = open_images(request.data, request.image_column, request.layout, named)
    else:
        frame = read_table(request.data, request.layout, named)
        kept = frame.loc[
            :, [name_key(name) not in map(name_key, request.hints.drop) for name in frame.columns]
        ]
        if (found := images_in_table(kept, request.data, request.image_column)) is None:
            return TableStudy.read(request, frame)
        images = found
    test = (
        None
        if request.test is None
        else open_images(request.test, request.image_column, request.layout, named)
    )
    return ImageStudy.read(request, options, images, test, cache, observer)
