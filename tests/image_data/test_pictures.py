import io
import struct
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from elliptic_loss.errors import InputError
from elliptic_loss.io.images.pictures import Pictures

RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)
SIXTEEN_BIT = np.full((9, 7), 0x8080, np.uint16)


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def saved(folder, arrays, suffix="png"):
    paths = [folder / f"{row}.{suffix}" for row in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        Image.fromarray(array).save(path)
    return paths


def palette(**info):
    image = Image.new("P", (9, 7), 1)
    image.putpalette([*RED, *BLUE])
    image.info.update(info)
    return image


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        ("grey.png", Image.new("L", (9, 7), 90), 90),
        ("bilevel.png", Image.new("1", (9, 7), 1), 255),
        ("UPPER.JPG", Image.new("RGB", (300, 200), (200, 40, 90)), (200, 40, 90)),
        ("clear.png", Image.new("RGBA", (9, 7), (*RED, 0)), WHITE),
        ("half.png", Image.new("RGBA", (9, 7), (*RED, 128)), (255, 127, 127)),
        ("half_grey.png", Image.new("LA", (9, 7), (0, 128)), 127),
        ("palette.png", palette(), BLUE),
        ("clear_palette.gif", palette(transparency=1), WHITE),
        ("half_palette.png", palette(transparency=b"\xff\x80"), (127, 127, 255)),
        ("cmyk.jpg", Image.new("CMYK", (90, 70), (0, 255, 255, 0)), RED),
        ("cmyk.tif", Image.new("CMYK", (9, 7), (255, 255, 0, 0)), BLUE),
        ("deep.png", Image.fromarray(SIXTEEN_BIT), 128),
        ("deep.pgm", Image.fromarray(SIXTEEN_BIT), 128),
        ("big_endian.tif", Image.fromarray(np.full((9, 7), 0x8010, ">u2")), 128),
        ("float.tif", Image.new("F", (9, 7), 0.2), 51),
        ("plain.bmp", Image.new("RGB", (9, 7), BLUE), BLUE),
        ("plain.webp", Image.new("RGB", (9, 7), (90, 90, 90)), 90),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_pixel_format_gives_its_colour(tmp_path, name, image, colour):
    image.save(tmp_path / name)
    pictures = Pictures.of([tmp_path / name, image])
    pixels = pictures.read([0, 1], 8)
    assert pixels.shape == (2, 8, 8, 3)
    assert np.abs(pixels.astype(int) - colour).max() <= (2 if name.lower().endswith(("jpg", "webp")) else 0)
    assert pictures.check() == round((image.width * image.height) ** 0.5)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_exif_rotation_is_applied_once(tmp_path, suffix):
    image = Image.new("RGB", (128, 64), BLUE)
    image.paste(RED, (0, 0, 64, 64))
    exif = Image.Exif()
    exif[0x0112] = 6  # A quarter turn clockwise brings the left half to the top.
    image.save(path := tmp_path / f"turned.{suffix}", exif=exif)
    with Image.open(path) as opened:
        pixels = Pictures.of([path, opened]).read([0, 1], 8).astype(int)
    assert np.abs(pixels[:, 0] - RED).max() < 8
    assert np.abs(pixels[:, -1] - BLUE).max() < 8


def test_resizing_crops_nothing_and_does_not_alias():
    wide = np.zeros((1, 16, 160), np.uint8)
    wide[..., ::2] = 255
    wide[..., :30], wide[..., -30:] = 0, 255
    row = Pictures.of(wide).read([0], 16)[0, 8, :, 0].astype(int)
    assert (row[0], row[-1]) == (0, 255)
    assert np.abs(row[6:10] - 128).max() <= 2


@pytest.mark.parametrize("size", [5, 12, 20])
@pytest.mark.parametrize("channels", [(), (3,), (4,)])
def test_files_and_arrays_give_the_same_pixels(tmp_path, size, channels):
    array = noise(6, 12, 12, *channels)
    files, rows = Pictures.of(pd.Series(saved(tmp_path, array), index=range(9, 15))), [5, 0, 0, 2]
    np.testing.assert_array_equal(files.read(rows, size), Pictures.of(array).read(rows, size))


@pytest.mark.parametrize(
    "change",
    [
        lambda array: array.transpose(0, 3, 1, 2).copy(),
        lambda array: array / 255,
        lambda array: (array / 255).astype(np.float16),
        lambda array: array.astype(np.uint16) * 257,
        list,
    ],
)
def test_every_form_of_array_is_the_same_images(change):
    array = noise(5, 8, 8, 3)
    pictures = Pictures.of(change(array))
    pixels = pictures.read(range(5), 8)
    np.testing.assert_array_equal(pixels, array)
    np.testing.assert_array_equal(pictures.digests(), Pictures.of(array).digests())
    assert pixels.flags.c_contiguous
    assert not np.shares_memory(pixels, array)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (noise(8, 8, 3), "one image or many"),
        (noise(2, 3, 8, 3), "only C is"),
        (noise(2, 8, 8, 8), "only C is"),
        (noise(2, 64), "shape"),
        (noise(0, 8, 8), "no images"),
        (noise(2, 0, 8), "not 8 × 0"),
        (noise(2, 8, 8).astype(float), "from 0 to 1"),
        (np.full((2, 8, 8), np.nan), "nan"),
        (noise(2, 8, 8).astype(np.int64), "int64"),
        ([Image.new("I", (4, 4), 70_000)], "Image 0: .*int32"),
        (["a.png", None], "Image 1 must be"),
        ("folder", "not a str"),
        ([], "no images"),
    ],
)
def test_ambiguous_sources_are_refused(source, message):
    with pytest.raises(InputError, match=message):
        Pictures.of(source)


@pytest.mark.parametrize("size", [0, 2.5, 5_000])
def test_unusable_sizes_are_refused(size):
    with pytest.raises(InputError, match="image size"):
        Pictures.of(noise(2, 8, 8)).read([0], size)


def test_take_and_join_mix_files_and_arrays(tmp_path):
    files = Pictures.of(saved(tmp_path, [np.full((side, side), side, np.uint8) for side in (10, 20, 30)]))
    array = Pictures.of(np.full((2, 6, 6, 3), 6, np.uint8))
    joined = Pictures.join([files.take([2, 0]), array.take([False, True]), files.take([])])
    assert joined.read(slice(None), 6)[:, 0, 0, 0].tolist() == [30, 10, 6]
    assert (len(joined), joined.check()) == (3, 10)
    assert joined.read([], 6).shape == (0, 6, 6, 3)


def test_digests_find_duplicates_and_are_remembered(tmp_path):
    paths = saved(tmp_path, noise(2, 8, 8)[[0, 1, 0]])
    pictures = Pictures.of(paths)
    pictures.check()
    for path in paths:
        path.unlink()
    digests = pictures.digests()
    assert digests.dtype == np.uint64
    assert digests[0] == digests[2] != digests[1]
    assert Pictures.join([pictures.take([1]), pictures]).digests().tolist() == [digests[1], *digests]


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "gif", "tif", "webp"])
def test_broken_files_are_counted_and_named(tmp_path, suffix):
    paths = saved(tmp_path, noise(5, 64, 64, 3), suffix)
    paths[1].write_bytes(paths[1].read_bytes()[:-500])
    paths[2].write_bytes(b"")
    paths[4].unlink()
    with pytest.raises(InputError, match=rf"3 of 5 images.*1\.{suffix}.*2\.{suffix}.*4\.{suffix}"):
        Pictures.of(paths).check()
    with pytest.raises(InputError, match=rf"1\.{suffix}"):
        Pictures.of(paths).read([0, 1], 8)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [9_000, 10_000, 100_000])
def test_a_huge_image_is_refused_by_its_header(tmp_path, side):
    Image.new("L", (1, 1)).save(file := io.BytesIO(), "PNG")
    data = bytearray(file.getvalue())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (path := tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(InputError, match=r"huge\.png.*80,000,000 pixels"):
        Pictures.of([path]).check()


def test_postscript_is_not_opened_under_any_name(tmp_path):
    Image.new("RGB", (4, 4)).save(path := tmp_path / "script.png", "EPS")
    with pytest.raises(InputError, match="none of JPEG, PNG"):
        Pictures.of([path]).check()
