import math

import pytest
from photographs import make_exif
from PIL import Image
from PIL.TiffImagePlugin import IFDRational

from tiepoint.photos.exif import read_photo


@pytest.fixture
def photo_with(tmp_path):
    def read(**tags):
        Image.new("RGB", (600, 400)).save(tmp_path / "a.jpg", exif=make_exif(**tags))
        return read_photo(tmp_path / "a.jpg", "a.jpg")

    return read


def test_focal_length_survives_a_resize(photo_with):
    assert photo_with(FocalLengthIn35mmFilm=36, ExifImageWidth=6000).focal_length == pytest.approx(600)
    sensor = {"FocalLength": 20.0, "FocalPlaneXResolution": 2500.0, "FocalPlaneResolutionUnit": 3}
    assert photo_with(**sensor, ExifImageWidth=6000, ExifImageHeight=4000).focal_length == pytest.approx(500)


@pytest.mark.parametrize(
    "tags", [{}, {"FocalLengthIn35mmFilm": 0}, {"FocalLength": IFDRational(5, 0), "FocalPlaneXResolution": 900.0}]
)
def test_an_unusable_focal_length_is_no_hint(photo_with, tags):
    assert photo_with(**tags).focal_length is None


def test_zoom_makes_another_device(photo_with):
    wide, long = (photo_with(Make="Acme\0\0", Model="X", FocalLength=mm).device for mm in (18.0, 35.0))
    assert (wide, long) == ("Acme X 18 mm", "Acme X 35 mm")


@pytest.mark.parametrize("fix", [(35.5, 31.25, -420.5), (-68.3, -49.51, 0), (0, 51.48, 45)])
def test_gps(photo_with, fix):
    longitude, latitude, height = fix
    assert photo_with(gps=fix).gps == pytest.approx((latitude, longitude, height), abs=1e-8)


def test_gps_without_a_fix_or_a_height(photo_with):
    assert photo_with(gps=(0, 0, 10)).gps is None
    assert photo_with().gps is None
    exif = make_exif(gps=(8, 47, 400))
    del exif.get_ifd(0x8825)[6]
    Image.new("RGB", (60, 40)).save(path := photo_with().path, exif=exif)
    assert math.isnan(read_photo(path, "a.jpg").gps[2])
