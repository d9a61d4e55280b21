"""What travels with a 360° camera: a tripod, a helmet, a car's roof, the operator.

It matches between any two photos, and would say that they were taken from one spot.
"""

import math

import numpy as np

from tiepoint.arrays import Floats, Mask

FIXED_RAD, SWAYING_RAD = 0.002, math.radians(3)  # how far it moves from photo to photo
UNDERFOOT = math.sin(math.radians(50))  # below this latitude it may also turn, where photos are levelled or steadied
SECTORS, BELOW_HORIZON = 12, math.sin(math.radians(15))


def carried_matches(rays1: Floats, rays2: Floats) -> tuple[Mask, Mask]:
    """The matches that are taken to be carried, and those that may be, which must not decide a pair's geometry.

    Where what hardly moves surrounds the camera, it is the distance, and the camera has not turned. The ground
    underfoot is then the nearest thing, and moves more than most.
    """
    moves = np.linalg.norm(rays1 - rays2, axis=1)
    is_steady, depths = moves < SWAYING_RAD, np.maximum(rays1[:, 1], rays2[:, 1])
    x, _, z = rays1[is_steady & (depths < BELOW_HORIZON)].T
    is_surrounded = 2 * len(np.unique(np.arctan2(x, z) * SECTORS // (2 * np.pi))) > SECTORS
    is_carried, is_underfoot = is_steady, depths > UNDERFOOT
    if is_surrounded:
        is_carried = (moves < FIXED_RAD) | is_steady & is_underfoot & (moves < np.median(moves))
    return is_carried, is_carried | is_underfoot
