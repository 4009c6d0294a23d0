"""Tiny sets in the official layouts. Class 1 is red and class 0 is blue; group 1 has a green band."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

COUNT, SIDE = 100, 32
ROWS = np.arange(COUNT)
# Every part of the split holds every pair of label and group.
LABELS, GROUPS = ROWS % 2, ROWS // 2 % 2
SPLIT = np.repeat([0, 1, 2], [60, 20, 20])


def _write_images(folder, names, mode="RGB"):
    noise = np.random.default_rng(0)
    for name, label, group in zip(names, LABELS, GROUPS, strict=True):
        pixels = noise.integers(0, 80, (SIDE, SIDE, 3), np.uint8)
        pixels[..., 0 if label else 2] += 150
        pixels[: SIDE // 4, :, 1] += 150 * np.uint8(group)
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).convert(mode).save(path)


def waterbirds(folder):
    names = [f"00{row % 3}.Bird/Bird_{row:04}.jpg" for row in ROWS]
    _write_images(folder, names)
    columns = {"img_id": ROWS + 1, "img_filename": names, "y": LABELS, "split": SPLIT, "place": GROUPS}
    table = pd.DataFrame(columns).assign(place_filename=[f"/o/ocean/{row:08}.jpg" for row in ROWS])
    table.to_csv(Path(folder, "metadata.csv"), index=False)
    return Path(folder)


def celeba(folder, form="txt"):
    """`form` is "txt" as torchvision has it, or "csv" as WILDS has it."""
    names = pd.Index([f"{row + 1:06}.jpg" for row in ROWS], name="image_id")
    _write_images(Path(folder, "img_align_celeba"), names)
    signs = 2 * pd.DataFrame({"Blond_Hair": LABELS, "Male": GROUPS, "Young": ROWS // 4 % 2}, names) - 1
    partition = pd.DataFrame({"partition": SPLIT}, names)
    if form == "csv":
        attributes, parts = signs.to_csv(), partition.to_csv()
    else:
        lines = [name + "".join(f"{sign:3}" for sign in row) for name, *row in signs.itertuples()]
        attributes = "\n".join([str(COUNT), " ".join(signs.columns) + " ", *lines, ""])
        parts = partition.to_csv(sep=" ", header=False)
    Path(folder, f"list_attr_celeba.{form}").write_text(attributes)
    Path(folder, f"list_eval_partition.{form}").write_text(parts)
    return Path(folder)


def camelyon17(folder):
    centers = np.repeat([0, 3, 4, 1, 2], 20)
    patients = [f"{row // 10:03}" for row in ROWS]
    places = {"patient": patients, "node": ROWS // 10 % 5, "x_coord": 96 * ROWS, "y_coord": 32 * ROWS}
    table = pd.DataFrame(places)
    names = [
        f"patches/patient_{p}_node_{n}/patch_patient_{p}_node_{n}_x_{x}_y_{y}.png"
        for p, n, x, y in table.itertuples(index=False)
    ]
    _write_images(folder, names, "RGBA")
    table = table.assign(tumor=LABELS, slide=ROWS // 10, center=centers, split=(ROWS % 10 == 9).astype(int))
    table.to_csv(Path(folder, "metadata.csv"))
    return Path(folder)
