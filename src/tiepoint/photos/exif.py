"""What a photo's header says: its size, and hints from EXIF (CIPA DC-008), any of which may be missing or wrong."""

import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from tiepoint.photos.photo import Photo
from tiepoint.photos.pixels import opened, orientation_applied

FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
MM_PER_RESOLUTION_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
PLAUSIBLE_FOCAL_IN_DIAGONALS = (0.1, 50.0)

Tags = Mapping[int, Any]


def read_photo(path: Path, name: str) -> Photo:
    """Read a photo's header, and none of its pixels."""
    with warnings.catch_warnings(action="ignore"), opened(path) as image:  # Pillow warns of each malformed tag
        exif = Image.Image.getexif(image)  # the PNG plugin's own method decodes every pixel first
        tags = {**exif, **exif.get_ifd(IFD.Exif)}
        applied = orientation_applied(image)
        orientation = applied if applied > 1 else _number(tags.get(Base.Orientation))
        width, height = image.size[::-1] if applied > 4 else image.size
        return Photo(
            name,
            path,
            width,
            height,
            focal_length=_focal_length_px(tags, width, height),
            device=_device(tags),
            serial=_text(tags, Base.BodySerialNumber),
            orientation=int(orientation) if orientation in range(1, 9) else 1,
            gps=_gps(exif.get_ifd(IFD.GPSInfo)),
            has_alpha=image.has_transparency_data,
        )


def _focal_length_px(tags: Tags, width: int, height: int) -> float | None:
    """Both routes give a share of the photo's size, and so survive a resize made after the EXIF was written."""
    diagonal = math.hypot(width, height)
    from_equivalent = _number(tags.get(Base.FocalLengthIn35mmFilm)) / FULL_FRAME_DIAGONAL_MM * diagonal
    unit_mm = MM_PER_RESOLUTION_UNIT.get(tags.get(Base.FocalPlaneResolutionUnit, 2), math.nan)
    on_sensor = _number(tags.get(Base.FocalLength)) * _number(tags.get(Base.FocalPlaneXResolution)) / unit_mm
    first_size = max(_number(tags.get(Base.ExifImageWidth)), _number(tags.get(Base.ExifImageHeight)))
    from_sensor = on_sensor * max(width, height) / first_size if first_size > 0 else on_sensor
    least, most = PLAUSIBLE_FOCAL_IN_DIAGONALS
    return next((focal for focal in (from_equivalent, from_sensor) if least < focal / diagonal < most), None)


def _device(tags: Tags) -> str:
    words = [_text(tags, tag) for tag in (Base.Make, Base.Model, Base.LensModel)]
    if words[1].startswith(words[0]):  # many models repeat their make
        del words[0]
    if (focal_mm := _number(tags.get(Base.FocalLength))) > 0:
        words.append(f"{focal_mm:.3g} mm")
    if (zoom := _number(tags.get(Base.DigitalZoomRatio))) > 1.005:
        words.append(f"×{zoom:.3g}")
    return " ".join(filter(None, words))


def _text(tags: Tags, tag: int) -> str:
    return str(tags.get(tag, "")).split("\0")[0].strip()


def _gps(tags: Tags) -> tuple[float, float, float] | None:
    latitude = _degrees(tags.get(GPS.GPSLatitude), tags.get(GPS.GPSLatitudeRef))
    longitude = _degrees(tags.get(GPS.GPSLongitude), tags.get(GPS.GPSLongitudeRef))
    has_no_fix = latitude == longitude == 0 or tags.get(GPS.GPSStatus) == "V"
    if has_no_fix or not (abs(latitude) <= 90 and abs(longitude) <= 180):
        return None
    is_below_sea = tags.get(GPS.GPSAltitudeRef) in (1, 3, b"\1", b"\3", "1")
    height = _number(tags.get(GPS.GPSAltitude))
    return latitude, longitude, -abs(height) if is_below_sea else height


def _degrees(parts: Any, hemisphere: Any) -> float:
    degrees, *finer = map(_number, parts if isinstance(parts, tuple) and parts else (parts,))
    angle = abs(degrees) + sum(part / 60**power for power, part in enumerate(finer, 1) if math.isfinite(part))
    return -angle if degrees < 0 or str(hemisphere).upper().startswith(("S", "W")) else angle


def _number(value: Any) -> float:
    """NaN for a tag that is missing, is not a number or has a zero denominator."""
    try:
        return float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return math.nan
