"""Coordinate reference systems, through PROJ: the ways to and from WGS 84, and how far each can be trusted.

Heights keep the vertical datum that they were given in: no geoid is applied, on the way in or out.
"""

import math
import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.errors import InputError
from tiepoint.geometry.geodesy import WGS84_RADIUS_M, utm_code
from tiepoint.process import ignored_warnings

if TYPE_CHECKING:
    from pyproj import CRS, Transformer

MAX_OUTSIDE_AREA_DEG = 6.0  # a site may be mapped in the next UTM zone
MAX_SCALE_ERROR = 0.02  # of a projection that states no area
EARTH_CENTRED_DATUM_M = 2.0  # how far modern datums lie from WGS 84, where PROJ knows no transformation
_UTM = re.compile(r"WGS\W?84\W+UTM\W*(?:ZONE )?(\d+) ?(NORTH|SOUTH|[C-HJ-NP-X])?")


@cache
def reference_system(crs: str) -> "CRS":
    """Anything that PROJ knows, and OpenDroneMap's "WGS84 UTM 16N", where S is south and other letters are bands."""
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    name = re.sub(r"(?i)^epsg\W+", "EPSG:", crs.strip())
    if (utm := _UTM.fullmatch(" ".join(name.upper().split()))) and 1 <= int(utm[1]) <= 60:
        letter = (utm[2] or "N")[0]
        name = utm_code(int(utm[1]), letter >= "N" and letter != "S")
    try:
        system = CRS(name)
    except CRSError as error:
        raise InputError(f"{crs!r} is not a coordinate reference system. Give one like EPSG:32611.") from error
    if not (system.is_projected or system.is_geographic or system.is_geocentric):
        raise InputError(f"{crs!r} does not say where on the Earth a place is. Give a system like EPSG:32611.")
    return system


def height_datum(system: "CRS") -> str | None:
    """What the system's heights are measured from, if it says."""
    if system.is_compound:
        return (system.sub_crs_list[1].datum or system).name
    return "the ellipsoid" if len(system.axis_info) == 3 else None


def share_a_datum(one: "CRS", other: "CRS") -> bool:
    first, second = ((each.geodetic_crs or each).datum for each in (one, other))
    return first == second


@dataclass(frozen=True)
class Transformation:
    """The best that PROJ can do at one site, between WGS 84 and a system. Coordinates have east first."""

    system: "CRS"
    accuracy_m: float  # infinite where PROJ does not know the datum
    missing_grids: list[str]  # of a better transformation
    _transformer: "Transformer"

    @staticmethod
    def at(latitude_deg: float, longitude_deg: float, system: "CRS") -> "Transformation":
        """Refuses a site far outside the system's area."""
        from pyproj.transformer import AreaOfInterest, TransformerGroup

        wgs84, target = _ends(system)
        _check_area(latitude_deg, longitude_deg, target)
        site = AreaOfInterest(longitude_deg, latitude_deg, longitude_deg, latitude_deg)
        with ignored_warnings(message="Best transformation is not available"):
            group = TransformerGroup(wgs84, target, always_xy=True, area_of_interest=site)
        grids = [
            grid.short_name for each in group.unavailable_operations[:1] for grid in each.grids if not grid.available
        ]
        if not group.transformers:
            raise InputError(f"PROJ has no way from WGS 84 to {system.name} here. {remedy(grids)}")
        best = group.transformers[0]
        return Transformation(system, _accuracy_m(best, target), [] if group.best_available else grids, best)

    def from_geodetic(self, geodetic: Floats) -> Floats:
        return _converted(geodetic[:, [1, 0, 2]], self.system, self._transformer, "FORWARD")

    def to_geodetic(self, coordinates: Floats) -> Floats:
        return _converted(coordinates, self.system, self._transformer, "INVERSE")[:, [1, 0, 2]]


def geodetic_from_crs(coordinates: Floats, crs: str) -> Floats:
    """Latitude, longitude and height in metres, by the one transformation that also takes results back."""
    from pyproj import Transformer

    system = reference_system(crs)
    anywhere = Transformer.from_crs(*_ends(system), always_xy=True)
    longitude, latitude, _ = np.median(_converted(coordinates, system, anywhere, "INVERSE"), axis=0).tolist()
    return Transformation.at(latitude, math.remainder(longitude, 360), system).to_geodetic(coordinates)


def remedy(missing_grids: list[str]) -> str:
    if not missing_grids:
        return "Give a system whose datum PROJ knows there, such as the site's UTM zone."
    commands = " and ".join(f"`pyproj sync --file {grid}`" for grid in missing_grids)
    return f"PROJ lacks the grid {', '.join(missing_grids)}. Fetch it with {commands}, or use the site's UTM zone."


def _ends(system: "CRS") -> tuple[str, "CRS"]:
    return ("EPSG:4979", system) if system.is_geocentric else ("EPSG:4326", system.to_2d())


def _converted(coordinates: Floats, system: "CRS", transformer: "Transformer", direction: str) -> Floats:
    x, y, z = coordinates.T
    if system.is_geocentric:
        converted = np.column_stack(transformer.transform(x, y, z, direction=direction))
    else:
        has_length_unit = system.is_projected or len(system.axis_info) == 3
        unit_m = system.axis_info[-1].unit_conversion_factor if has_length_unit else 1.0
        heights = z * (unit_m if direction == "INVERSE" else 1 / unit_m)
        converted = np.column_stack([*transformer.transform(x, y, direction=direction), heights])
    if not np.isfinite(converted[:, :2]).all() or (direction == "INVERSE" and (np.abs(converted[:, 1]) > 90).any()):
        raise InputError(f"The coordinates lie outside the area of {system.name}. Check it, and that east comes first.")
    return converted


def _accuracy_m(transformer: "Transformer", system: "CRS") -> float:
    """PROJ states none for a shift that the user gave, nor for a "ballpark" transformation, which ignores the datum."""
    if transformer.accuracy >= 0 or "ballpark" not in transformer.description.lower():
        return max(transformer.accuracy, 0.0)
    if not system.ellipsoid or system.ellipsoid.semi_major_metre != WGS84_RADIUS_M:
        return math.inf
    return 0.0 if system.name == "unknown" else EARTH_CENTRED_DATUM_M


def _check_area(latitude_deg: float, longitude_deg: float, system: "CRS") -> None:
    from pyproj import Proj

    if area := system.area_of_use:
        width = (area.east - area.west) % 360 or 360
        beside = abs(math.remainder(longitude_deg - area.west - width / 2, 360)) - width / 2
        is_outside = max(beside, area.south - latitude_deg, latitude_deg - area.north) > MAX_OUTSIDE_AREA_DEG
    else:
        scale = Proj(system).get_factors(longitude_deg, latitude_deg).meridional_scale if system.is_projected else 1
        is_outside = not abs(scale - 1) < MAX_SCALE_ERROR
    if is_outside:
        name = system.srs if system.name == "unknown" else system.name
        raise InputError(
            f"The site, at latitude {latitude_deg:.2f}° and longitude {longitude_deg:.2f}°, lies far outside the area "
            f"of {name}. Check the system, and that east comes first."
        )
