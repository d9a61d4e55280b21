"""How far observations lie from the projections of their points."""

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.geometry.algebra import row3
from tiepoint.geometry.lens import reprojection_error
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
    """Distances in pixels; infinite where a point is not in its camera's view."""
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
        errors[row] = reprojection_error(lens, point_in_cam, pixels[row, 0], pixels[row, 1])
