"""Pixels of any depth, colour mode and axis order into 8-bit grey or RGB, channels last."""

import numpy as np
from PIL import Image, ImageOps, ImageSequence
from PIL.TiffImagePlugin import TiffImageFile

from elliptic_loss.errors import InputError
from elliptic_loss.limits import MAX_IMAGE_PIXELS

CHANNELS = (1, 3, 4)
# The TIFF tag NewSubfileType, and its bits for a smaller copy and for a mask.
_SUBFILE_TYPE, _COPY_OR_MASK = 254, 0b101


def check_area(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_IMAGE_PIXELS:
        raise InputError(f"An image must have 1 to {MAX_IMAGE_PIXELS:,} pixels, not {width:,} × {height:,}.")


def check_one_frame(image: Image.Image) -> None:
    """Refuse a stack of pages or an animation, for which no one frame can stand."""
    # Cameras append previews and depth maps to a JPEG, which Pillow then calls MPO.
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return
    if isinstance(image, TiffImageFile):
        shown, later_pages = image.tell(), ImageSequence.Iterator(image)
        next(later_pages)
        alone = all(image.tag_v2.get(_SUBFILE_TYPE, 0) & _COPY_OR_MASK for _ in later_pages)
        image.seek(shown)
        if alone:
            return
    raise InputError("It has several pages or frames. Give the one that you mean as an image of its own.")


def eight_bit(values: np.ndarray) -> np.ndarray:
    """Scale by the range of the type, never by the values seen, so that brightness stays comparable."""
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind == "u" and values.itemsize == 2:
        # The high byte, which is what Pillow keeps of a 16-bit colour file.
        return (values >> 8).astype(np.uint8)
    if values.dtype.kind not in "fb":
        raise InputError(
            f"Pixels of type {values.dtype} have no known range. Give uint8, uint16, or floats from 0 to 1."
        )
    if not 0 <= values.min() <= values.max() <= 1:
        raise InputError(
            f"Float pixels must lie from 0 to 1, but these run from {values.min():g} to {values.max():g}. "
            "Give them before any normalisation, or as uint8."
        )
    return np.rint(values * np.float32(255)).astype(np.uint8)


def upright_rgb(image: Image.Image) -> Image.Image:
    """The image as a viewer shows it on a white page. `image` is left as it is."""
    check_area(*image.size)
    # Pillow opens a 16-bit PGM in its 32-bit mode.
    sixteen_bit_pgm = image.mode == "I" and image.format == "PPM"
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips these at 255.
        image = Image.fromarray(eight_bit(np.asarray(image, np.uint16 if sixteen_bit_pgm else None)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def image_stack(array: np.ndarray) -> np.ndarray:
    """(N, H, W), (N, H, W, C) or (N, C, H, W) into uint8 (N, H, W, 1 or 3)."""
    if array.ndim == 3 and array.shape[2] in CHANNELS:
        raise InputError(
            f"An array of shape {array.shape} may be one image or many. Give one image as array[None], "
            "and grey images as array[..., None]."
        )
    if array.ndim == 3:
        array = array[..., None]
    elif array.ndim != 4 or (array.shape[1] in CHANNELS) == (array.shape[3] in CHANNELS):
        raise InputError(
            "Images must have the shape (N, H, W), (N, H, W, C) or (N, C, H, W), where only C is 1, 3 or 4, "
            f"but the shape is {array.shape}."
        )
    elif array.shape[1] in CHANNELS:
        array = np.moveaxis(array, 1, 3)
    check_area(array.shape[2], array.shape[1])
    if len(array) == 0:
        raise InputError("There are no images.")
    array = eight_bit(array)
    if array.shape[3] == 4:
        return np.stack([np.asarray(upright_rgb(Image.fromarray(pixels))) for pixels in array])
    return array
