"""Images whose class, and perhaps whose part of the split, is the name of their folder."""

import os
from collections import deque
from pathlib import Path

import numpy as np
import pandas as pd

from elliptic_loss.cells.names import listed
from elliptic_loss.errors import InputError
from elliptic_loss.files import LOCK_FILE
from elliptic_loss.io.images.decoding import SUFFIXES, names_an_image
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.io.images.sets import TEST, TRAIN, ImageSet, split_named

_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__"}


def _is_stray(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def wrapped_folder(folder: Path) -> Path | None:
    """The one subfolder that holds all the others, as unpacking an archive leaves it."""
    inner = _subfolders(folder)
    if len(inner) != 1 or inner[0].is_symlink() or not _subfolders(inner[0]):
        return None
    is_image_set = any(names_an_image(path.name) and not _is_stray(path.name) for path in folder.iterdir())
    return None if is_image_set else inner[0]


def _subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return [Path(e) for e in entries if not _is_stray(e.name) and _is_folder(e) and not _is_out(e)]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    # DirEntry raises on a link that leads to itself.
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()


def _is_out(entry: os.DirEntry[str]) -> bool:
    """Whether a run is writing to this folder, which then is no class."""
    return Path(entry, LOCK_FILE).exists()


def read_folder(folder: Path, keep_unlabelled: bool) -> ImageSet:
    names, skipped = _walk(folder)
    if not names:
        others = f" It holds {listed(skipped)}; to use a table, name its file." if skipped else ""
        raise InputError(f"It holds no images ({' '.join(SUFFIXES)}).{others}")
    notes = []
    if skipped:
        notes.append(f"Skipped {len(skipped):,} stray file(s) or folder(s): {listed(skipped, 3)}.")
    split, labels = _split_and_labels([name.split("/")[:-1] for name in names])
    table, target = pd.DataFrame({"image": names}), None
    if (labelled := labels != "").any():
        table["label"], target = labels, "label"
        if not labelled.all() and not keep_unlabelled:
            notes.append(
                f"{(~labelled).sum():,} image(s) are in no class's folder and are left out: "
                f"{listed(table['image'][~labelled], 3)}."
            )
            table, split = table[labelled].reset_index(drop=True), split[labelled]
    pictures = Pictures.of([folder / name for name in table["image"]])
    return ImageSet(pictures, table, None if (split < 0).any() else split, target, notes=tuple(notes))


def _walk(root: Path) -> tuple[list[str], list[str]]:
    """The relative names of the images, and of all else. Each folder is read once, by its shortest path."""
    names, skipped = [], []
    seen = set(root.resolve().parents)
    queue = deque([(root, "")])
    while queue:
        folder, prefix = queue.popleft()
        if (real := folder.resolve()) in seen:
            skipped.append(prefix)
            continue
        seen.add(real)
        with os.scandir(folder) as entries:
            for entry in sorted(entries, key=lambda entry: (entry.is_symlink(), entry.name)):
                name = prefix + entry.name
                if _is_stray(entry.name):
                    skipped.append(name)
                elif _is_folder(entry):
                    if not _is_out(entry):
                        queue.append((Path(entry), f"{name}/"))
                elif names_an_image(name) and (entry.is_symlink() or entry.is_file()):
                    names.append(name)
                else:
                    skipped.append(name)
    return sorted(names), sorted(skipped)


def _split_and_labels(parents: list[list[str]]) -> tuple[np.ndarray, np.ndarray]:
    """From the folders above each image: its part of the split or -1, and its class or ''."""
    parts = {top: split_named(top) for top in {above[0] for above in parents if above}}
    named = {part for part in parts.values() if part is not None}
    # A lone `train` among other folders is a class, as in a set of vehicles.
    train_has_classes = any(len(above) > 1 and parts[above[0]] == TRAIN for above in parents)
    if not named or (None in parts.values() and not (len(named) > 1 and train_has_classes)):
        return np.full(len(parents), -1), np.array([above[0] if above else "" for above in parents], object)

    split, labels = np.full(len(parents), -1), np.full(len(parents), "", object)
    for row, above in enumerate(parents):
        if above and (part := parts[above[0]]) is not None:
            # Archives often unpack as train/train/class.
            below = above[2:] if len(above) > 2 and above[1] == above[0] else above[1:]
            split[row], labels[row] = part, below[0] if below else ""
    # Unlabelled test images often sit in one dummy class, such as test/unknown.
    tested, trained = set(labels[split == TEST]), set(labels[split == TRAIN])
    if trained and len(tested) == 1 and not tested & trained:
        labels[split == TEST] = ""
    return split, labels
