"""A local east-north-up frame in metres, tangent to the Earth."""

from dataclasses import dataclass

import numpy as np

from tiepoint.arrays import Floats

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
        return utm_code(int((self.longitude_deg + 180) // 6 % 60) + 1, self.latitude_deg >= 0)

    def from_geodetic(self, geodetic: Floats) -> Floats:
        """In closed form, as loading PROJ would be a tenth of a small job. A height of NaN gives a z of NaN."""
        origin = np.array([[self.latitude_deg, self.longitude_deg, self.height_m]])
        longitude = np.radians(self.longitude_deg)
        east, up = np.array([-np.sin(longitude), np.cos(longitude), 0]), verticals(origin)[0]
        places = _earth_centred(np.column_stack([geodetic[:, :2], np.nan_to_num(geodetic[:, 2], nan=self.height_m)]))
        local = (places - _earth_centred(origin)) @ np.column_stack([east, np.cross(up, east), up])
        local[np.isnan(geodetic[:, 2]), 2] = np.nan
        return local

    def to_geodetic(self, points: Floats) -> Floats:
        from pyproj import Transformer

        x, y, z = points.T
        longitude, latitude, height = Transformer.from_pipeline(self.proj).transform(x, y, z, direction="INVERSE")
        return np.column_stack([latitude, longitude, height])


def utm_code(zone: int, is_north: bool) -> str:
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
