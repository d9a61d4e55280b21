"""A local east-north-up frame in metres, and the ways into it from GPS and from any coordinate reference system.

Heights keep the vertical datum that they were given in: no geoid is applied, on the way in or out.
"""

import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.errors import InputError

if TYPE_CHECKING:
    from pyproj import CRS

WGS84_RADIUS_M, WGS84_FLATTENING = 6378137.0, 1 / 298.257223563


@dataclass(frozen=True)
class LocalFrame:
    """Tangent to the WGS 84 ellipsoid at this origin."""

    latitude_deg: float
    longitude_deg: float
    height_m: float

    @staticmethod
    def amid(geodetic: Floats) -> "LocalFrame":
        """At the most central of some places (n×3 latitude, longitude and height), of which a few may be far off."""
        places = verticals(geodetic)
        central = np.linalg.norm(places - np.median(places, axis=0), axis=1).argmin()
        heights = geodetic[np.isfinite(geodetic[:, 2]), 2]
        latitude, longitude, _ = geodetic[central].tolist()
        return LocalFrame(latitude, longitude, float(np.median(heights)) if len(heights) else 0.0)

    @property
    def proj(self) -> str:
        """The PROJ pipeline from longitude and latitude in degrees and height to this frame."""
        return (
            "+proj=pipeline +step +proj=unitconvert +xy_in=deg +xy_out=rad +step +proj=cart +ellps=WGS84 "
            "+step +proj=topocentric +ellps=WGS84 "
            f"+lat_0={self.latitude_deg} +lon_0={self.longitude_deg} +h_0={self.height_m}"
        )

    @property
    def utm(self) -> str:
        return _utm(int((self.longitude_deg + 180) // 6 % 60) + 1, self.latitude_deg >= 0)

    def from_geodetic(self, geodetic: Floats) -> Floats:
        """In closed form, as loading PROJ would be a tenth of a small job. A height of NaN gives a z of NaN."""
        origin = np.array([[self.latitude_deg, self.longitude_deg, self.height_m]])
        longitude = np.radians(self.longitude_deg)
        east, up = np.array([-np.sin(longitude), np.cos(longitude), 0]), verticals(origin)[0]
        places = _earth_centred(np.column_stack([geodetic[:, :2], np.nan_to_num(geodetic[:, 2], nan=self.height_m)]))
        local = (places - _earth_centred(origin)) @ np.column_stack([east, np.cross(up, east), up])
        local[np.isnan(geodetic[:, 2]), 2] = np.nan
        return local

    def to_crs(self, points: Floats, crs: str) -> Floats:
        """Easting or longitude first."""
        from pyproj import Transformer

        x, y, z = points.T
        geodetic = Transformer.from_pipeline(self.proj).transform(x, y, z, direction="INVERSE")
        return _convert(np.column_stack(geodetic), crs, to_wgs84=False)


def geodetic_from_crs(coordinates: Floats, crs: str) -> Floats:
    """Latitude, longitude and height in metres, of coordinates that have easting or longitude first."""
    return _convert(coordinates, crs, to_wgs84=True)[:, [1, 0, 2]]


@cache
def reference_system(crs: str) -> "CRS":
    """Anything that PROJ knows, and OpenDroneMap's "WGS84 UTM 16N"."""
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    utm = re.fullmatch(r"WGS ?84 UTM (\d+) ?([NS])", " ".join(crs.upper().split()))
    try:
        system = CRS(_utm(int(utm[1]), utm[2] == "N") if utm and 1 <= int(utm[1]) <= 60 else crs)
    except CRSError as error:
        raise InputError(f"{crs!r} is not a coordinate reference system. Give one like EPSG:32611.") from error
    if not (system.is_projected or system.is_geographic or system.is_geocentric):
        raise InputError(f"{crs!r} does not say where on the Earth a place is. Give a system like EPSG:32611.")
    return system


def _convert(coordinates: Floats, crs: str, *, to_wgs84: bool) -> Floats:
    from pyproj import Transformer

    system, direction = reference_system(crs), "FORWARD" if to_wgs84 else "INVERSE"
    x, y, z = coordinates.T
    if system.is_geocentric:
        transformer = Transformer.from_crs(system, "EPSG:4979", always_xy=True)
        converted = np.column_stack(transformer.transform(x, y, z, direction=direction))
    else:
        transformer = Transformer.from_crs(system.to_2d(), "EPSG:4326", always_xy=True)
        has_length_unit = system.is_projected or len(system.axis_info) == 3
        unit_m = system.axis_info[-1].unit_conversion_factor if has_length_unit else 1.0
        heights = z * (unit_m if to_wgs84 else 1 / unit_m)
        converted = np.column_stack([*transformer.transform(x, y, direction=direction), heights])
    if np.isinf(converted).any() or (to_wgs84 and (np.abs(converted[:, 1]) > 90).any()):
        raise InputError(f"The coordinates lie outside the area of {crs!r}. Check it, and that east comes first.")
    return converted


def _utm(zone: int, is_north: bool) -> str:
    return f"EPSG:{(32600 if is_north else 32700) + zone}"


def verticals(geodetic: Floats) -> Floats:
    """Unit vectors in the Earth's frame, for rows that begin with latitude and longitude."""
    latitude, longitude = np.radians(geodetic[:, :2]).T
    return np.column_stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    )


def _earth_centred(geodetic: Floats) -> Floats:
    normals, squashing = verticals(geodetic), (1 - WGS84_FLATTENING) ** 2
    prime_vertical = WGS84_RADIUS_M / np.sqrt(1 - (1 - squashing) * normals[:, 2:] ** 2)
    return normals * (prime_vertical * (1, 1, squashing) + geodetic[:, 2:])
