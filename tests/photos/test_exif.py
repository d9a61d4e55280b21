import math

import numpy as np
import pytest
from photographs import add_xmp, make_exif
from PIL import Image
from PIL.TiffImagePlugin import IFDRational

from tiepoint.photos.exif import read_photo


@pytest.fixture
def photo_with(tmp_path):
    def read(size=(600, 400), xmp=None, gps_tags=None, **tags):
        exif = make_exif(**tags)
        exif.get_ifd(0x8825).update(gps_tags or {})
        Image.new("RGB", size).save(tmp_path / "a.jpg", exif=exif)
        add_xmp(tmp_path / "a.jpg", **xmp or {})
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


@pytest.mark.parametrize("model", ["FC6310", "a later one"])
@pytest.mark.parametrize("size", [(684, 456), (608, 456), (684, 385), (385, 684)])
def test_cropped_modes_keep_the_focal_length_of_the_whole_sensor(photo_with, model, size):
    """An eighth of a one-inch sensor's 5472×3648, behind a lens of 8.8 mm."""
    photo = photo_with(size, Make="DJI", Model=model, FocalLength=8.8, FocalLengthIn35mmFilm=24)
    assert photo.focal_length == pytest.approx(8.8 / 13.2 * 684, rel=0.002)
    assert (photo.focal_sigma > 0.031) == (model != "FC6310" and size != (684, 456))


@pytest.mark.parametrize("size", [(684, 456), (608, 456), (684, 385)])
def test_a_calibrated_focal_length_comes_first(photo_with, size):
    xmp = {"CalibratedFocalLength": 3720, "CalibratedOpticalCenterX": 2736, "CalibratedOpticalCenterY": 1824}
    assert photo_with(size, xmp, FocalLengthIn35mmFilm=24).focal_length == pytest.approx(465, rel=0.001)


def test_gps_and_its_accuracy_from_xmp_alone(photo_with):
    xmp = {"GpsLatitude": "-33.5", "GpsLongtitude": "+151.25", "AbsoluteAltitude": "-2.50", "RtkFlag": 50}
    photo = photo_with(xmp=xmp | {"RtkStdLon": 0.011, "RtkStdLat": 0.012, "RtkStdHgt": 0.03})
    assert (photo.gps, photo.gps_sigmas_m) == ((-33.5, 151.25, -2.5), (0.012, 0.03))
    assert photo_with(xmp=xmp | {"RtkStdLon": 0, "RtkStdLat": 0, "RtkStdHgt": 0}).gps_sigmas_m is None
    assert photo_with(xmp=xmp, gps_tags={2: (33.0, 30.0, 0.0), 4: (151.0, 15.0, 0.0)}).gps == photo.gps


def test_gps_as_a_photo_editor_writes_it(tmp_path):
    packet = (
        "<a> <exif:GPSLatitude>33,30.6S</exif:GPSLatitude> <b exif:GPSLongitude='70,15,36W' exif:GPSAltitude='25/10'/>"
    )
    Image.new("RGB", (60, 40)).save(tmp_path / "a.jpg", xmp=packet.encode())
    assert read_photo(tmp_path / "a.jpg", "a").gps == pytest.approx((-33.51, -70.26, 2.5))


@pytest.mark.parametrize(
    ("tags", "place", "flaw"),
    [
        ({1: "s", 3: "West"}, (-33.5, -70.25), None),
        ({1: "N", 3: "E", 9: "V"}, (33.5, 70.25), "void"),
        ({1: "N", 3: "E", 4: (289.0, 45.0, 0.0)}, (33.5, -70.25), None),
        ({}, (33.5, 70.25), "unsigned"),
        ({1: "S"}, (-33.5, 70.25), "unsigned"),
        ({1: "N", 3: "E", 2: (133.0, 0.0, 0.0)}, None, "unusable"),
    ],
)
def test_flawed_gps_tags(photo_with, tags, place, flaw):
    photo = photo_with(gps_tags={2: (33.0, 30.0, 0.0), 4: (70.0, 15.0, 0.0)} | tags)
    assert (photo.gps and photo.gps[:2], photo.gps_flaw) == (place, flaw)


def test_the_vertical_by_a_gimbal(photo_with):
    np.testing.assert_allclose(photo_with(xmp={"GimbalPitchDegree": "-30.0"}).vertical, (0, -(0.75**0.5), -0.5))
    assert photo_with(xmp={"GimbalPitchDegree": "+0.00"}).vertical is None
