"""A focal length in pixels from a photo's tags, and how far to trust it.

Each route gives a share of the photo's size, and so survives a resize made after the tags were written. A camera's
cropped modes keep its sensor's whole width or its whole height, and keep the tags of the whole sensor.
"""

import math
from collections.abc import Iterator

from PIL.ExifTags import Base

from tiepoint.photos.photo import EXIF_FOCAL_SIGMA
from tiepoint.photos.tags import Tags, number, text

FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
MM_PER_RESOLUTION_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
PLAUSIBLE_FOCAL_IN_DIAGONALS = (0.1, 50.0)
CALIBRATED_FOCAL_SIGMA = 0.01  # DJI's "calibrated" figure is the design value, not the lens's own
# Sensors with these diagonals in mm are 3:2: the one-inch type, and APS-C to full frame. The others are 4:3.
THREE_BY_TWO_DIAGONALS_MM = ((14.5, 18.5), (24.5, 48.0))
# The long and the short side in mm, for drones' cameras by their EXIF model.
SENSORS_MM = {
    **dict.fromkeys(("FC220", "FC300C", "FC300S", "FC300X", "FC330", "FC350", "FC7203", "FC7303"), (6.17, 4.63)),
    **dict.fromkeys(("FC3411", "FC6310", "FC6310R", "FC6310S", "FC6510", "L1D-20c"), (13.2, 8.8)),
    **dict.fromkeys(("FC550", "L2D-20c"), (17.3, 13.0)),
}

Sides = tuple[float, float]  # the long one, then the short one


def focal_hint(tags: Tags, width: int, height: int) -> tuple[float | None, float]:
    """The focal length, and its standard deviation as a share of it."""
    least, most = (math.hypot(width, height) * each for each in PLAUSIBLE_FOCAL_IN_DIAGONALS)
    hints = _hints(tags, (max(width, height), min(width, height)))
    return next((hint for hint in hints if least < hint[0] < most), (None, EXIF_FOCAL_SIGMA))


def _hints(tags: Tags, sides: Sides) -> Iterator[tuple[float, float]]:
    """The best first, with NaN where a route lacks its tags."""
    first_sides = _sides(tags.get(Base.ExifImageWidth), tags.get(Base.ExifImageHeight)) or sides
    centre = _sides(*(tags.get(f"drone-dji:CalibratedOpticalCenter{axis}") for axis in "XY"))
    calibrated_sides = (2 * centre[0], 2 * centre[1]) if centre else first_sides
    yield number(tags.get("drone-dji:CalibratedFocalLength")) * _scale(sides, calibrated_sides), CALIBRATED_FOCAL_SIGMA

    focal_mm, equivalent_mm = number(tags.get(Base.FocalLength)), number(tags.get(Base.FocalLengthIn35mmFilm))
    if sensor := SENSORS_MM.get(text(tags.get(Base.Model))):
        zoom = number(tags.get(Base.DigitalZoomRatio))
        yield focal_mm * _scale(sides, sensor) * (zoom if zoom > 1 else 1), EXIF_FOCAL_SIGMA
    if equivalent_mm > 0:
        yield _from_equivalent(equivalent_mm, focal_mm, sides)
    unit_mm = MM_PER_RESOLUTION_UNIT.get(tags.get(Base.FocalPlaneResolutionUnit, 2), math.nan)
    on_sensor = focal_mm * number(tags.get(Base.FocalPlaneXResolution)) / unit_mm
    yield on_sensor * sides[0] / first_sides[0], EXIF_FOCAL_SIGMA


def _from_equivalent(equivalent_mm: float, focal_mm: float, sides: Sides) -> tuple[float, float]:
    """A few makers restate the 35 mm figure for a cropped photo, so the crop adds to the doubt."""
    in_diagonals = equivalent_mm / FULL_FRAME_DIAGONAL_MM
    if not focal_mm > 0:
        return in_diagonals * math.hypot(*sides), EXIF_FOCAL_SIGMA
    is_wide = any(least < focal_mm / in_diagonals < most for least, most in THREE_BY_TWO_DIAGONALS_MM)
    shape = (3, 2) if is_wide else (4, 3)
    diagonal = math.hypot(*shape) * _scale(sides, shape)
    return in_diagonals * diagonal, math.hypot(EXIF_FOCAL_SIGMA, math.log(diagonal / math.hypot(*sides)) / 2)


def _sides(width: object, height: object) -> Sides | None:
    short, long = sorted((number(width), number(height)))
    return (long, short) if short > 0 and long > 0 else None


def _scale(sides: Sides, whole: Sides) -> float:
    """Pixels of a photo for each unit of the frame that it was cut from."""
    return max(sides[0] / whole[0], sides[1] / whole[1])
