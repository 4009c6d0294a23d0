import io
import shutil
import zipfile
from functools import partial

import image_layouts
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from elliptic_loss.data.keys import key_columns, read_keys
from elliptic_loss.data.targets import read_target
from elliptic_loss.errors import InputError
from elliptic_loss.io.images import medmnist
from elliptic_loss.io.images.layouts import find_images, images_in_table, is_image_source
from elliptic_loss.io.tables.reading import read_table


def write(folder, names):
    """Each image's grey level is its position in `names`."""
    for level, name in enumerate(names.split()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (6, 5), level).save(folder / name, "PNG")
    return folder


def levels(found):
    return found.pictures.read(range(len(found.table)), 4)[:, 0, 0, 0].tolist()


def table(folder, text):
    (folder / "list.csv").write_text(text)
    return folder / "list.csv"


@pytest.mark.parametrize(
    ("names", "labels", "split"),
    [
        ("cat/a.png cat/deep/b.PNG dog/a.JPEG", "cat cat dog", None),
        ("test/dog/a.png train/cat/a.png train/dog/a.png val/cat/a.png", "dog cat dog cat", [2, 0, 0, 1]),
        ("Training/cat/a.png Validation/dog/a.png", "cat dog", [0, 1]),
        ("seg_test/seg_test/cat/a.png seg_train/seg_train/cat/a.png", "cat cat", [2, 0]),
        ("bus/a.png train/a.png", "bus train", None),
        ("invalid/a.png valid/a.png", "invalid valid", None),
        ("unpacked/cat/a.png unpacked/dog/a.png", "cat dog", None),
        ("cat/a.png", "cat", None),
    ],
)
def test_folders_give_classes_and_splits(tmp_path, names, labels, split):
    found = find_images(write(tmp_path, names))
    assert found.table[found.target].tolist() == labels.split()
    assert (found.split if split is None else found.split.tolist()) == split
    assert levels(found) == list(range(len(names.split())))


@pytest.mark.parametrize("loose", ["test/a.png", "test/unknown/a.png", "a.png", "extra/cat/a.png"])
def test_unlabelled_images_are_noted_or_kept(tmp_path, loose):
    write(tmp_path, f"{loose} train/cat/a.png val/dog/a.png")
    found = find_images(tmp_path)
    assert (levels(found), found.split.tolist()) == ([1, 2], [0, 1])
    assert loose in found.notes[0]
    assert find_images(tmp_path, keep_unlabelled=True).table["label"].tolist() == ["", "cat", "dog"]


def test_a_flat_folder_and_one_file_have_no_target(tmp_path):
    flat, one = find_images(write(tmp_path, "b.png a.png")), find_images(tmp_path / "a.png")
    assert (flat.table["image"].tolist(), levels(flat), flat.target) == (["a.png", "b.png"], [1, 0], None)
    assert (one.table["image"].tolist(), levels(one), one.target) == (["a.png"], [1], None)
    assert [is_image_source(tmp_path / name) for name in ("", "a.png", "a.NPZ", "a.csv")] == [1, 1, 1, 0]


def test_stray_files_are_skipped_with_a_note(tmp_path):
    strays = ".DS_Store cat/._a.jpg cat/Thumbs.db __MACOSX/cat/a.jpg cat/.ipynb_checkpoints/a.png notes.txt"
    found = find_images(write(tmp_path, f"cat/a.png dog/a.png {strays}"))
    assert levels(found) == [0, 1]
    assert "Skipped 6 " in found.notes[0]


def test_links_are_followed_but_never_twice(tmp_path):
    root = write(tmp_path, "set/cat/a.png set/dog/a.png elsewhere/a.png") / "set"
    links = {"cat/loop": ".", "cat/up": "../..", "cat/dog": "../dog", "self": "self", "fox": "../elsewhere"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    found = find_images(root)
    assert (found.table["label"].tolist(), levels(found)) == (["cat", "dog", "fox"], [0, 1, 2])
    assert "Skipped 4 " in found.notes[0]


def test_no_images_is_an_error(tmp_path):
    table(tmp_path, "a,b\n1,2\n")
    with pytest.raises(InputError, match=r"no images.*list\.csv"):
        find_images(tmp_path)
    with pytest.raises(InputError, match="no such file"):
        find_images(tmp_path / "absent.npz")


def test_a_table_of_paths(tmp_path):
    write(tmp_path, "in/a.png in/b.PNG c.png")
    rows = f"in\\b.PNG,1.5,Train\ngone.png,2,val\nin/a.png,3,test\n,4,test\n{tmp_path}/c.png,5,valid\n"
    path = table(tmp_path, f"file,age,Split\n{rows}")
    for found in find_images(path), images_in_table(read_table(path), path):
        assert (levels(found), found.split.tolist()) == ([1, 0, 2], [0, 2, 1])
        assert found.table["image"].tolist()[:2] == ["in/b.PNG", "in/a.png"]
        assert read_target(found.table["age"]).values.tolist() == [1.5, 3, 5]
        assert found.notes[0].startswith("2 of the 5 listed images are absent")


def test_two_columns_of_paths_need_a_choice(tmp_path):
    path = table(write(tmp_path, "a.png m.png"), "image,mask,y\na.png,m.png,1\n")
    with pytest.raises(InputError, match="--image-column"):
        find_images(path)
    found = find_images(path, image_column="Mask")
    assert (levels(found), found.table["image_original"].tolist()) == ([1], ["a.png"])


def test_ordinary_tables_hold_no_images(tmp_path):
    assert find_images(table(tmp_path, "x,photo\n1,https://example.org/a.png\n")) is None
    assert images_in_table(pd.DataFrame({0: [1.5], "name": ["png"]}), tmp_path / "metadata.csv") is None


def test_tables_that_cannot_be_followed_say_why(tmp_path):
    write(tmp_path, "a.png")
    with pytest.raises(InputError, match=r"None of the 1 listed.*b\.png"):
        find_images(table(tmp_path, "file,y\nb.png,1\n"))
    with pytest.raises(InputError, match="line 3 has 'tset'"):
        find_images(table(tmp_path, "file,y,split\na.png,1,train\na.png,2,tset\n"))
    numbered = find_images(table(tmp_path, "file,y,split\na.png,1,0\n"))
    assert numbered.split is None
    assert "'split' is not used" in numbered.notes[0]


@pytest.mark.parametrize(
    ("build", "index", "target", "group"),
    [
        (image_layouts.waterbirds, "metadata.csv", "y", "place"),
        (image_layouts.celeba, "list_attr_celeba.txt", "Blond_Hair", "Male"),
        (partial(image_layouts.celeba, form="csv"), "list_attr_celeba.csv", "Blond_Hair", "Male"),
        (image_layouts.camelyon17, "metadata.csv", "tumor", "center"),
    ],
)
def test_official_layouts(tmp_path, build, index, target, group):
    folder = build(tmp_path / "set")
    for path in folder, folder / index, tmp_path:
        found = find_images(path)
        assert (found.target, found.groups) == (target, (group,))
        np.testing.assert_array_equal(found.split, image_layouts.SPLIT)
    colour = found.pictures.read(range(100), 1)[:, 0, 0]
    np.testing.assert_array_equal(read_target(found.table[target]).values, colour[:, 0] > colour[:, 2])
    assert set(read_keys(key_columns(found.table, found.groups))) >= {"0", "1"}


def test_a_subset_of_celeba_keeps_its_rows_aligned(tmp_path):
    images = image_layouts.celeba(tmp_path) / "img_align_celeba"
    for path in sorted(images.iterdir())[:59]:
        path.unlink()
    partition = tmp_path / "list_eval_partition.txt"
    partition.write_text("\n".join(reversed(partition.read_text().splitlines())))
    found = find_images(tmp_path)
    np.testing.assert_array_equal(found.split, image_layouts.SPLIT[59:])
    np.testing.assert_array_equal(found.table["Blond_Hair"], image_layouts.LABELS[59:])
    assert found.notes[0].startswith("59 of the 100")
    partition.write_text("000001.jpg 0\n")
    with pytest.raises(InputError, match="99 images have no split"):
        find_images(tmp_path)
    partition.unlink()
    with pytest.raises(InputError, match="needs list_eval_partition"):
        find_images(tmp_path)


def test_the_real_waterbirds_table(tmp_path, shared_data):
    shutil.copyfile(shared_data / "waterbirds" / "metadata.csv", tmp_path / "metadata.csv")
    found = find_images(write(tmp_path, "001.Black_footed_Albatross/Black_Footed_Albatross_0046_18.jpg"))
    assert (found.table["y"].tolist(), found.split.tolist()) == ([1], [2])
    assert "11,787 of the 11,788" in found.notes[0]


def test_the_real_breastmnist(shared_data):
    found = find_images(path := shared_data / "medmnist" / "breastmnist.npz")
    assert np.bincount(found.split).tolist() == [546, 78, 156]
    with np.load(path) as arrays:
        np.testing.assert_array_equal(found.pictures.read(found.split == 1, 28)[..., 2], arrays["val_images"])
        np.testing.assert_array_equal(found.table["label"][found.split == 2], arrays["test_labels"][:, 0])


def arrays(images=(2, 8, 8, 3), labels=(2, 1)):
    return {"train_images": np.full(images, 7, np.uint8), "train_labels": np.ones(labels, np.uint8)}


def test_an_npz_may_lack_parts(tmp_path):
    np.savez(tmp_path / "a.npz", **arrays(), test_images=np.zeros((1, 6, 6), np.uint8), test_labels=[0])
    found = find_images(tmp_path / "a.npz")
    assert (levels(found), found.split.tolist()) == ([7, 7, 0], [0, 0, 2])
    assert found.table.to_dict("list") == {"image": ["train/0", "train/1", "test/0"], "label": [1, 1, 0]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (arrays(labels=(2, 14)), "multi-label"),
        (arrays(images=(2, 8, 8, 8)), "3-D"),
        (arrays(labels=(3, 1)), "but train_labels has shape"),
        (arrays() | {"train_labels": np.array([{}, {}])}, "pickled"),
        ({"x": np.zeros(3)}, "holds 'x'"),
    ],
)
def test_other_npz_files_are_refused(tmp_path, content, message):
    np.savez(tmp_path / "a.npz", **content)
    with pytest.raises(InputError, match=message):
        find_images(tmp_path / "a.npz")


def test_an_npz_is_measured_before_it_is_unpacked(tmp_path, monkeypatch):
    declared = {"descr": "|u1", "fortran_order": False, "shape": (10**6, 10**3, 10**3)}
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), declared)
    with zipfile.ZipFile(path := tmp_path / "a.npz", "w") as archive:
        for key in arrays():
            archive.writestr(f"{key}.npy", header.getvalue())
    with pytest.raises(InputError, match="more than it holds"):
        find_images(path)
    monkeypatch.setattr(medmnist, "MAX_UNPACKED_BYTES", 10_000)
    np.savez_compressed(path, **arrays(images=(2, 100, 100)))
    with pytest.raises(InputError, match="the limit is 10,000"):
        find_images(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="damaged"):
        find_images(path)
