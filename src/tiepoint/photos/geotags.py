"""Where a photo was taken, by EXIF's GPS tags or by XMP's."""

import math
import re
from typing import Any

from PIL.ExifTags import GPS

from tiepoint.photos.photo import GpsFlaw
from tiepoint.photos.tags import Tags, number, text

Place = tuple[float, float, float]  # latitude and longitude in degrees, and a height in metres or NaN


def read_place(gps: Tags, xmp: Tags) -> tuple[Place | None, GpsFlaw | None]:
    """From the first set of tags that is sound, or else from the first that can be used at all."""
    readings = [each for each in (_from_exif(gps), _from_dji(xmp), _from_xmp(xmp)) if each != (None, None)]
    place, flaw = min(readings, key=lambda each: (each[0] is None, each[1] == "unsigned"), default=(None, None))
    if place and math.isnan(place[2]):
        place = *place[:2], number(xmp.get("drone-dji:AbsoluteAltitude"))
    return place, flaw


def rtk_sigmas_m(xmp: Tags) -> tuple[float, float] | None:
    """Horizontal and vertical. A drone without a solution writes zeros."""
    east, north, up = (number(xmp.get(f"drone-dji:RtkStd{axis}")) for axis in ("Lon", "Lat", "Hgt"))
    is_solved = east > 0 and north > 0 and up > 0 and number(xmp.get("drone-dji:RtkFlag")) != 0
    return (max(east, north), up) if is_solved else None


def gimbal_vertical(xmp: Tags) -> tuple[float, float, float] | None:
    """The direction that is up, in the camera's frame. Some drones write a pitch of 0 whatever it is."""
    pitch, roll = (math.radians(number(xmp.get(f"drone-dji:Gimbal{axis}Degree", 0))) for axis in ("Pitch", "Roll"))
    if pitch == 0 or math.isnan(pitch + roll):
        return None
    return -math.cos(pitch) * math.sin(roll), -math.cos(pitch) * math.cos(roll), math.sin(pitch)


def _from_exif(gps: Tags) -> tuple[Place | None, GpsFlaw | None]:
    if GPS.GPSLatitude not in gps and GPS.GPSLongitude not in gps:
        return None, None
    north, east = text(gps.get(GPS.GPSLatitudeRef)).upper()[:1], text(gps.get(GPS.GPSLongitudeRef)).upper()[:1]
    latitude, longitude = _degrees(gps.get(GPS.GPSLatitude), north), _degrees(gps.get(GPS.GPSLongitude), east)
    height = _height(number(gps.get(GPS.GPSAltitude)), gps.get(GPS.GPSAltitudeRef))
    flaw: GpsFlaw | None = "void" if text(gps.get(GPS.GPSStatus)) == "V" else None
    # A writer that gives one negative angle has signed both.
    is_signed = (north in ("N", "S") and east in ("E", "W")) or (not (north or east) and min(latitude, longitude) < 0)
    return _checked(latitude, longitude, height, flaw if is_signed else "unsigned")


def _from_dji(xmp: Tags) -> tuple[Place | None, GpsFlaw | None]:
    """Signed degrees, under names that vary with the firmware. One of them is misspelt."""
    latitude, longitude = (
        next((xmp[name] for each in names if (name := f"drone-dji:{each}") in xmp), None)
        for names in (("GpsLatitude", "Latitude"), ("GpsLongitude", "GpsLongtitude", "Longitude"))
    )
    return _checked(number(latitude), number(longitude), math.nan) if latitude else (None, None)


def _from_xmp(xmp: Tags) -> tuple[Place | None, GpsFlaw | None]:
    """Angles read "46,50.556N", and heights "1983/10"."""
    if "exif:GPSLatitude" not in xmp:
        return None, None
    angles = (xmp.get(name, "").strip().upper() for name in ("exif:GPSLatitude", "exif:GPSLongitude"))
    latitude, longitude = (_degrees(each.rstrip("NSEW"), each[-1:]) for each in angles)
    numerator, _, denominator = xmp.get("exif:GPSAltitude", "").partition("/")
    height = number(numerator) / (number(denominator or 1) or math.nan)
    return _checked(latitude, longitude, _height(height, xmp.get("exif:GPSAltitudeRef")))


def _checked(
    latitude: float, longitude: float, height: float, flaw: GpsFlaw | None = None
) -> tuple[Place | None, GpsFlaw | None]:
    if latitude == longitude == 0 or not (abs(latitude) <= 90 and abs(longitude) <= 360):
        return None, "unusable"
    return (latitude, math.remainder(longitude, 360), height), flaw


def _degrees(parts: Any, hemisphere: str) -> float:
    if isinstance(parts, str):
        parts = tuple(re.split(r"[,\s]+", parts.strip()))
    degrees, *finer = map(number, parts[:3] if isinstance(parts, tuple) and parts else (parts,))
    angle = abs(degrees) + sum(abs(part) / 60**power for power, part in enumerate(finer, 1) if math.isfinite(part))
    return -angle if math.copysign(1, degrees) < 0 or hemisphere in ("S", "W") else angle


def _height(metres: float, reference: Any) -> float:
    return -abs(metres) if reference in (1, 3, b"\1", b"\3", "1", "3") else metres
