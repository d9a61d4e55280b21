import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pillow_heif
import pytest
from photographs import make_exif
from PIL import Image

import tiepoint as tp
from tiepoint.photos.exif import read_photo
from tiepoint.photos.pixels import read_grey, read_mask, read_pixels, stored_format

pillow_heif.register_heif_opener()  # to write the files, which pi_heif cannot
ROWS, COLUMNS = np.mgrid[:96, :128]
RGB = np.dstack([2 * COLUMNS, 2 * ROWS, 255 - ROWS - COLUMNS]).astype(np.uint8)
GREY = np.asarray(Image.fromarray(RGB).convert("L"))


def read(path):
    return read_photo(path, path.name)


def assert_close(pixels, expected):
    assert pixels.dtype == np.uint8 and pixels.shape == expected.shape
    assert np.abs(pixels.astype(int) - expected).mean() < 2.5


@pytest.mark.parametrize("suffix", [".JPG", ".png", ".tif", ".webp", ".heic", ".avif"])
@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_pixels_come_as_stored(tmp_path, suffix, orientation):
    Image.fromarray(RGB).save(path := tmp_path / f"a{suffix}", exif=make_exif(orientation=orientation).tobytes())
    photo = read(path)
    assert (photo.width, photo.height, photo.orientation) == (128, 96, orientation)
    assert_close(read_pixels(photo), RGB)
    assert_close(read_grey(photo), GREY)
    assert read_mask(photo) is None


@pytest.mark.parametrize(("mode", "name"), [("CMYK", "a.jpg"), ("CMYK", "a.tif"), ("RGBA", "a.png"), ("L", "a.jpg")])
def test_colour_modes(tmp_path, mode, name):
    Image.fromarray(RGB).convert(mode).save(tmp_path / name)
    assert_close(read_pixels(read(tmp_path / name)), np.dstack(3 * [GREY]) if mode == "L" else RGB)
    assert_close(read_grey(read(tmp_path / name)), GREY)
    assert read_mask(read(tmp_path / name)) is None


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize(("pixels", "gain"), [(RGB, 257), (GREY, 257), (GREY, 16)])
def test_deep_pixels(tmp_path, name, pixels, gain):
    cv2.imwrite(tmp_path / name, np.atleast_3d(pixels)[..., ::-1] * np.uint16(gain))
    assert_close(read_grey(read(tmp_path / name)), GREY)


@pytest.mark.parametrize("name", ["a.jpg", "a.heic", "a.png", "a"])
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF", "AVIF"])
def test_the_content_decides_and_not_the_suffix(tmp_path, name, format):
    Image.fromarray(RGB).save(tmp_path / name, format=format, exif=make_exif(orientation=6).tobytes())
    assert_close(read_pixels(read(tmp_path / name)), RGB)
    assert (stored_format(tmp_path / name), read(tmp_path / name).orientation) == (format, 6)


@pytest.mark.parametrize("stated_by", ["both", "container", "exif"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_heic_may_state_its_orientation_in_either_place(tmp_path, orientation, stated_by):
    """The encoder gives the container the orientation that EXIF has, which is then edited in the file."""
    written, edited = (
        make_exif(orientation=1 if stated_by == other else orientation).tobytes() for other in ("exif", "container")
    )
    Image.fromarray(RGB).save(path := tmp_path / "a.heic", exif=written)
    content = path.read_bytes()
    assert written in content
    path.write_bytes(content.replace(written, edited))
    photo = read(path)
    assert (photo.width, photo.height, photo.orientation) == (128, 96, orientation)
    assert_close(read_pixels(photo), RGB)


def test_only_the_primary_image_of_a_heic_gives_its_orientation(tmp_path):
    other = Image.new("RGB", (64, 64))
    other.info["exif"] = make_exif(orientation=6).tobytes()
    other.save(tmp_path / "a.heic", save_all=True, append_images=[Image.fromarray(RGB)], primary_index=1)
    assert b"irot" in (tmp_path / "a.heic").read_bytes()
    assert_close(read_pixels(read(tmp_path / "a.heic")), RGB)


def test_heic_is_decoded_without_the_encoders_package(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.heic")
    code = """import pathlib, sys
sys.modules["pillow_heif"] = None
from tiepoint.photos import exif, pixels
sys.stdout.buffer.write(pixels.read_pixels(exif.read_photo(pathlib.Path(sys.argv[1]), "")).tobytes())"""
    decoded = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.heic"])
    assert_close(np.frombuffer(decoded, np.uint8).reshape(RGB.shape), RGB)


def test_a_heic_with_a_damaged_header_gives_pixels_or_an_input_error(tmp_path, rng):
    Image.fromarray(RGB).save(path := tmp_path / "a.heic", exif=make_exif(orientation=5).tobytes())
    content, refusals = path.read_bytes(), 0
    for place in range(content.index(b"pitm") - 4, content.index(b"mdat")):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1 << rng.integers(8)]) + content[place + 1 :])
        try:
            assert read_pixels(read(path)).shape[2] == 3
        except tp.InputError:
            refusals += 1
    assert refusals > 20


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".heic"])
@pytest.mark.parametrize("share", [0, 0.05, 0.5, 0.9])
def test_a_truncated_file_is_refused(tmp_path, suffix, share):
    Image.fromarray(RGB).save(path := tmp_path / f"cut{suffix}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(tp.InputError, match="cut"):
        read_pixels(read(path))


def test_masks_as_people_draw_them(tmp_path):
    usable = (COLUMNS < 80) & (ROWS >= 32)
    Image.fromarray(RGB).save(tmp_path / "a.jpg", exif=make_exif(orientation=6))
    cut_out = np.dstack([RGB, usable * np.uint8(255)])
    for mask in usable, usable * np.uint8(1), usable[::2, ::2] * np.uint8(255), np.rot90(usable, -1), cut_out:
        Image.fromarray(mask).save(tmp_path / "mask.png")
        photo = replace(read(tmp_path / "a.jpg"), mask_path=tmp_path / "mask.png")
        np.testing.assert_array_equal(read_mask(photo), usable)
    np.testing.assert_array_equal(read_mask(read(tmp_path / "mask.png")), usable)

    Image.new("L", (50, 50)).save(tmp_path / "mask.png")
    with pytest.raises(tp.InputError, match="50×50"):
        read_mask(photo)
