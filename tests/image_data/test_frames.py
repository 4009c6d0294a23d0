import numpy as np
import pytest
from PIL import Image

from elliptic_loss.errors import InputError
from elliptic_loss.io.images.layouts import find_images
from elliptic_loss.io.images.pictures import Pictures

RED, BLUE = (Image.new("RGB", (16, 16), colour) for colour in ("red", "blue"))


def is_red(source):
    return np.allclose(Pictures.of([source]).read([0], 4), [255, 0, 0], atol=4)


def test_avif_is_read(tmp_path):
    RED.save(tmp_path / "a.avif")
    assert find_images(tmp_path).table["image"].tolist() == ["a.avif"]
    assert is_red(tmp_path / "a.avif")


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp", "avif"])
def test_several_frames_are_refused(tmp_path, suffix):
    RED.save(path := tmp_path / f"a.{suffix}", save_all=True, append_images=[BLUE])
    with pytest.raises(InputError, match=f"a.{suffix}: It has several pages or frames"):
        Pictures.of([path]).check()
    with Image.open(path) as image:
        with pytest.raises(InputError, match="several pages or frames"):
            Pictures.of([image])
        assert is_red(image.copy())


def test_a_preview_is_not_a_page(tmp_path):
    preview = BLUE.resize((4, 4))
    RED.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[preview])
    preview = BLUE.resize((4, 4))
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    RED.save(tmp_path / "a.tif", save_all=True, append_images=[preview])
    assert is_red(tmp_path / "a.jpg")
    assert is_red(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("text", "way_out"),
    [
        ("photo,y\na.jpg,1\nb.jpg,2\n", "--drop photo"),
        ("scan file,y\nin/a.tif,1\n,2\n", "--drop 'scan file'"),
        ("front,back,y\na.png,b.png,1\n", "--drop"),
    ],
)
def test_names_of_absent_images_can_be_dropped(tmp_path, text, way_out):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=way_out):
        find_images(tmp_path / "t.csv")
