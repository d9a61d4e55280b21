"""Rigid poses as 3×4 arrays `[R | t]`, named `target_from_source`. The Python functions take stacks of them."""

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.geometry.algebra import Vector3, add, matrix3, multiply
from tiepoint.jit import inlined


@inlined
def transform(target_from_source: Floats, point: Vector3) -> Vector3:
    translation = target_from_source[0, 3], target_from_source[1, 3], target_from_source[2, 3]
    return add(multiply(matrix3(target_from_source), point), translation)


def centres_of(cam_from_world: Floats) -> Floats:
    """Where the cameras stand in the world."""
    return -(cam_from_world[..., :3].mT @ cam_from_world[..., 3:])[..., 0]


def poses_from(rotations: Floats, centres: Floats) -> Floats:
    """`cam_from_world` for cameras with these rotations that stand at `centres`."""
    return np.concatenate([rotations, -rotations @ centres[..., None]], axis=-1)


def inverted(target_from_source: Floats) -> Floats:
    return poses_from(target_from_source[..., :3].mT, target_from_source[..., 3])


def composed(c_from_b: Floats, b_from_a: Floats) -> Floats:
    c_from_a = c_from_b[..., :3] @ b_from_a
    c_from_a[..., 3] += c_from_b[..., 3]
    return c_from_a
