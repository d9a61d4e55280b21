"""A 360° photo laid out without stretching, so that a blob keeps its shape wherever on the sphere it appears.

The atlas has three conformal maps: Mercator's of the belt about the equator, continued across the seam, and beside it a
stereographic one of each pole. Each reaches a margin beyond the part of the sphere whose features it gives.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from tiepoint.arrays import Bytes, Floats, Mask

BELT_RAD = math.radians(60)  # the latitude at which the belt ends
MARGIN_RAD = 0.14  # as at the equator
_BELT_REACH = math.asinh(math.tan(BELT_RAD))
_CAP_REACH = 2 * math.tan(math.pi / 4 - BELT_RAD / 2)
ENLARGEMENT = (2 * math.pi + 3 * MARGIN_RAD + _BELT_REACH) * (_BELT_REACH + MARGIN_RAD) / math.pi**2  # in pixels


@dataclass(frozen=True)
class Atlas:
    equator_px: int
    margin_px: int
    cap_px: int  # the side of a pole's map, and half the atlas's height
    source: tuple[np.ndarray, np.ndarray]  # as cv2.remap takes them
    is_own: Mask  # not in a margin

    @staticmethod
    @lru_cache(2)
    def of(equator_px: int) -> "Atlas":
        """For an even number of pixels round the equator."""
        per_rad = equator_px / (2 * math.pi)
        margin_px, cap_px = round(MARGIN_RAD * per_rad), round((_BELT_REACH + MARGIN_RAD) * per_rad)
        bare = Atlas(equator_px, margin_px, cap_px, (np.empty(0), np.empty(0)), np.empty(0, bool))
        x, y = (np.arange(side, dtype=np.float32) + 0.5 for side in (bare.belt_px + cap_px, 2 * cap_px))
        places, is_own = np.empty((len(y), len(x), 2), np.float32), np.empty((len(y), len(x)), bool)
        for columns, chart in (np.s_[: bare.belt_px], bare._belt), (np.s_[bare.belt_px :], bare._caps):
            longitude, latitude, is_own[:, columns] = chart(x[columns], y[:, None])
            places[:, columns, 0] = (longitude + np.pi) * per_rad - 0.5
            places[:, columns, 1] = ((latitude + np.pi / 2) * per_rad - 0.5).clip(0, equator_px / 2 - 1)
        return Atlas(equator_px, margin_px, cap_px, cv2.convertMaps(places, None, cv2.CV_16SC2), is_own)  # type: ignore[call-overload]

    @property
    def belt_px(self) -> int:
        return self.equator_px + 2 * self.margin_px

    def picture(self, grey: Bytes) -> Bytes:
        size = self.equator_px, self.equator_px // 2
        if grey.shape[::-1] != size:
            grey = np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_AREA))
        return np.asarray(cv2.remap(grey, *self.source, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP))

    def in_photo(self, keypoints: Floats, width: int, height: int) -> Floats:
        """The atlas's keypoints in the photo's pixels, with scales as at the equator and orientations from the east."""
        x, y, scales, orientations = keypoints.T.astype(float)
        is_cap = x > self.belt_px
        longitude, latitude, _ = np.where(is_cap, self._caps(x, y), self._belt(x, y))
        shrink = np.where(is_cap, (1 + abs(np.sin(latitude))) / 2, np.cos(latitude)) * width / self.equator_px
        orientations = (orientations - is_cap * np.sign(latitude) * longitude) % (2 * np.pi)
        pixels = (longitude / (2 * np.pi) + 0.5) * width, (latitude / np.pi + 0.5) * height
        return np.column_stack([*pixels, scales * shrink, orientations]).astype(np.float32)

    def _belt(self, x: Floats, y: Floats) -> tuple[Floats, Floats, Mask]:
        """Longitude, latitude, and whether the place is the map's own."""
        per_px = 2 * math.pi / self.equator_px
        longitude, down = (x - self.belt_px / 2) * per_px, (y - self.cap_px) * per_px
        return longitude, np.arctan(np.sinh(down)), (abs(longitude) < np.pi) & (abs(down) < _BELT_REACH)

    def _caps(self, x: Floats, y: Floats) -> tuple[Floats, Floats, Mask]:
        """The zenith above the nadir, each as a camera sees it that is tilted from the photo's middle."""
        per_px, side = 2 * math.pi / self.equator_px, np.sign(y - self.cap_px)
        right = (x - self.belt_px - self.cap_px / 2) * per_px
        ahead = (self.cap_px / 2 - abs(y - self.cap_px)) * per_px
        radius = np.hypot(right, ahead)
        return np.arctan2(right, ahead), side * (np.pi / 2 - 2 * np.arctan(radius / 2)), radius < _CAP_REACH
