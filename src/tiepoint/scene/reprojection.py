"""How far observations lie from the projections of their points."""

import math

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.geometry.algebra import row3
from tiepoint.geometry.lens import IS_FISHEYE, project
from tiepoint.geometry.pose import transform
from tiepoint.jit import kernel
from tiepoint.parallel import run_ranges


def reprojection_errors(
    lens_of_photo: Floats,
    cam_from_world: Floats,
    points: Floats,
    photo_index: Integers,
    point_index: Integers,
    pixels: Floats,
) -> Floats:
    """Distances in pixels; infinite where a point is behind a camera that is not a fisheye."""
    errors = np.empty(len(pixels))

    def measure(start: int, stop: int) -> None:
        rows = slice(start, stop)
        _measure(
            lens_of_photo, cam_from_world, points, photo_index[rows], point_index[rows], pixels[rows], errors[rows]
        )

    run_ranges(measure, len(pixels), grain=40_000)
    return errors


@kernel
def _measure(
    lens_of_photo: Floats,
    cam_from_world: Floats,
    points: Floats,
    photo_index: Integers,
    point_index: Integers,
    pixels: Floats,
    errors: Floats,
) -> None:
    for row in range(len(errors)):
        lens = lens_of_photo[photo_index[row]]
        point_in_cam = transform(cam_from_world[photo_index[row]], row3(points, point_index[row]))
        x, y = project(lens, point_in_cam)
        error = math.sqrt((x - pixels[row, 0]) ** 2 + (y - pixels[row, 1]) ** 2)
        errors[row] = error if (point_in_cam[2] > 0 or lens[IS_FISHEYE]) and error < math.inf else math.inf
