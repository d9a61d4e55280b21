"""Decoding and encoding. Pixels come as stored: 8 bits a channel, and never turned by the EXIF orientation."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base

from tiepoint.arrays import Bytes, Mask
from tiepoint.errors import InputError
from tiepoint.photos.heif import APPLIED_ORIENTATION, is_heif, open_heif
from tiepoint.photos.photo import Photo

try:
    import simplejpeg  # up to twice as fast as Pillow, but its wheels come late for a new Python
except ImportError:
    simplejpeg = None

JPEG_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"}
HEIF_SUFFIXES = {".heic", ".heif", ".hif"}
PHOTO_SUFFIXES = JPEG_SUFFIXES | HEIF_SUFFIXES | {".png", ".tif", ".tiff", ".webp", ".avif", ".bmp", ".ppm", ".pgm"}
# Whatever the suffix says. Pillow knows more formats, some of which any file may resemble.
_FORMATS = "JPEG", "PNG", "TIFF", "WEBP", "AVIF", "BMP", "PPM", "GIF", "JPEG2000"
JPEG_QUALITY = 95
_UNDOING = dict(
    enumerate(
        ("FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_90", "TRANSVERSE", "ROTATE_270"), 2
    )
)


def read_pixels(photo: Photo) -> Bytes:
    """H×W×3 RGB."""
    return _decode(photo, "RGB")


def read_grey(photo: Photo) -> Bytes:
    """H×W luma."""
    return _decode(photo, "L")


def read_mask(photo: Photo) -> Mask | None:
    """H×W, True where the pixel may be used: not black in the mask file, and not transparent in the photo."""
    usable = None
    if photo.has_alpha:
        with opened(photo.path) as image:
            usable = np.asarray(_as_stored(image).convert("RGBA").getchannel("A")) > 127
    if photo.mask_path:
        with opened(photo.mask_path) as image:
            kept = _kept_by(image, photo)
        usable = kept if usable is None else usable & kept
    return None if usable is None or usable.all() else usable


def write_pixels(pixels: Bytes, path: Path) -> None:
    """Save RGB or grey pixels, without metadata, in the format that the suffix names."""
    Image.fromarray(pixels).save(path, quality=JPEG_QUALITY, compress_level=1)


def stored_format(path: Path) -> str:
    """Pillow's name for the format of a photo's content, such as JPEG, PNG or HEIF."""
    with opened(path) as image:
        return "JPEG" if image.format == "MPO" else str(image.format)


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """An image whose header has been read. Whatever goes wrong in decoding it becomes an `InputError`."""
    try:
        with open_heif(path) if is_heif(path) else Image.open(path, formats=_FORMATS) as image:
            yield image
    except InputError:
        raise
    except UnidentifiedImageError as error:
        raise InputError(f"{path.name} is empty or not an image. Copy it from the camera again.") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"{path.name} is too large. Scale it down to under 178 megapixels.") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        if cause := getattr(error, "strerror", None):
            raise InputError(f"{path.name} cannot be read: {cause}. Check the file and its drive.") from error
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"{path.name} cannot be decoded: {cause}. Copy it from the camera again.") from error


def _decode(photo: Photo, mode: str) -> Bytes:
    if simplejpeg and photo.path.suffix.lower() in JPEG_SUFFIXES:
        with suppress(OSError, ValueError):  # Pillow then tells a harmless oddity from real damage
            pixels = simplejpeg.decode_jpeg(photo.path.read_bytes(), "RGB" if mode == "RGB" else "GRAY")
            return pixels if mode == "RGB" else pixels[..., 0]
    with opened(photo.path) as image:
        return np.array(_eight_bit(_as_stored(image)).convert(mode))


def orientation_applied(image: Image.Image) -> int:
    """Pillow turns TIFF and HEIF photos upright unasked, which would split one camera in two."""
    tag = image.getexif().get(Base.Orientation) if image.format == "TIFF" else image.info.get(APPLIED_ORIENTATION)
    return tag if tag in _UNDOING else 1


def _as_stored(image: Image.Image) -> Image.Image:
    orientation = orientation_applied(image)
    return image if orientation == 1 else image.transpose(Image.Transpose[_UNDOING[orientation]])


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow clips deep greyscale to 255. Scale it by the bits in use, as 12-bit cameras leave the top four empty.

    Temperatures lie in a narrow band far from zero, or below it, and are stretched instead.
    """
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.asarray(image, np.float32)
    known = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    black, white = 0.0, 2 ** np.ceil(np.log2(max(known.max(), 1)))
    low, high = np.quantile(known[:: len(known) // 100_000 + 1], [0.001, 0.999])  # a dead pixel sets no range
    if high > low and (low < -0.1 * (high - low) or high - low < white / 4):
        black, white = low, high
    return Image.fromarray(
        ((np.nan_to_num(values, nan=black).clip(black, white) - black) * (256 / (white - black)))
        .clip(0, 255)
        .astype(np.uint8)
    )


def _kept_by(mask: Image.Image, photo: Photo) -> Mask:
    """A mask may be a cut-out, hold 0 and 1 or 0 and 255, have another resolution, or be drawn on the upright photo."""
    if mask.has_transparency_data and (alpha := mask.convert("RGBA").getchannel("A")).getextrema() != (255, 255):
        mask = alpha
    values = np.asarray(_eight_bit(mask).convert("L"))
    kept = values > values.max() // 2
    if (mask.width > mask.height) != (photo.width > photo.height) and photo.orientation in (6, 8):
        kept = np.rot90(kept, 1 if photo.orientation == 6 else -1)
    if abs(kept.shape[1] * photo.height / (kept.shape[0] * photo.width) - 1) > 0.02:
        raise InputError(
            f"The mask of {photo.name} is {mask.width}×{mask.height}, but the photo is {photo.width}×{photo.height}. "
            "Give it the photo's shape."
        )
    return np.asarray(Image.fromarray(kept).resize((photo.width, photo.height), Image.Resampling.NEAREST))
