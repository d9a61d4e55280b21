"""A rolling shutter: a photo's lines are read one after another, while the camera turns and moves at a steady rate.

A motion is six numbers along the camera's own axes: the rotation vector by which it turns between the first line and
the last, and the way that it moves. The pose is that of the middle line. Sensors read lines that run along their long
side, so those of an upright photo are its columns.
"""

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.geometry.algebra import Vector3, add, cross, scaled, subtract
from tiepoint.geometry.camera import Camera
from tiepoint.jit import inlined

MOTION_SIZE = 6
TURN, SHIFT = slice(0, 3), slice(3, MOTION_SIZE)


def readout_gradients(sizes: Floats) -> Floats:
    """For widths and heights: how the time of reading, from −½ to ½, grows with a pixel's x and y."""
    return np.where(sizes[..., :1] < sizes[..., 1:], (1, 0), (0, 1)) / sizes


@inlined
def turned(vector: Vector3, turn: Vector3) -> Vector3:
    """By a small rotation vector, to the second order."""
    first = cross(turn, vector)
    return add(add(vector, first), scaled(cross(turn, first), 0.5))


@inlined
def at_time(point_in_cam: Vector3, turn: Vector3, shift: Vector3, time: float) -> Vector3:
    """Where the camera sees a point then."""
    return turned(subtract(point_in_cam, scaled(shift, time)), scaled(turn, 0 - time))


def all_at_times(points_in_cam: Floats, motions: Floats, times: Floats) -> Floats:
    """`at_time` for arrays that have the coordinates last."""
    point, motion = np.moveaxis(points_in_cam, -1, 0), np.moveaxis(motions, -1, 0)
    return np.stack(at_time(point, motion[TURN], motion[SHIFT], times), axis=-1)  # type: ignore[arg-type]


def pixels_as_read(camera: Camera, points_in_cam: Floats, motion: Floats) -> Floats:
    """Where a photo shows points that are given in the frame of its middle line."""
    gradient, pixels = readout_gradients(np.array([camera.width, camera.height])), camera.project(points_in_cam)
    for _ in range(3):  # a pixel's time depends on its place
        pixels = camera.project(all_at_times(points_in_cam, motion, pixels @ gradient - 0.5))
    return pixels
