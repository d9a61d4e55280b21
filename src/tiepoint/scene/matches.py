"""Keypoints and the matches between them: what the front end hands to the mapper, and what the database holds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tiepoint.arrays import Bytes, Floats, Integers

MIN_MATCHES = 15  # fewer are too often chance


@dataclass(frozen=True, eq=False)
class Features:
    """One photo's keypoints."""

    keypoints: Floats  # n×4 float32: x, y and scale in pixels, orientation in radians
    descriptors: Bytes  # n×128; 0×128 where a database holds none
    colours: Bytes  # n×3 RGB


@dataclass(frozen=True, eq=False)
class Pair:
    """The verified matches of two photos, `first < second`. A pair that was tried and failed has none."""

    first: int
    second: int
    matches: Integers  # m×2 int32: a keypoint of the first photo, and one of the second
    fundamental: Floats  # 3×3, with x2ᵀ F x1 = 0; zeros where unknown
    # Distinct matches that it does not explain. A fisheye's are among them, to be judged again once the lens is known.
    unverified: Integers = field(default_factory=lambda: np.empty((0, 2), np.int32))
    essential: Floats | None = None  # of a pair that was verified on rays, for other tools that read the database


def tolerance_px(size_px: int | Integers) -> Any:
    """How far a match may lie from an uncalibrated geometry, in a photo whose longest side is `size_px`."""
    return np.maximum(3.0, size_px / 500)
