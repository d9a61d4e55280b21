"""What the two pose models share: pixels as rays with their derivatives, and poses as parameters."""

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.errors import InputError
from tiepoint.estimation.table import UNSCALED
from tiepoint.geometry.algebra import inverse, scaled, transposed
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.lens import CX, CY, FX, FY, K1, PERSPECTIVE, PROJECTION, project_near, unproject
from tiepoint.geometry.rotation import vectors_from_rotations
from tiepoint.jit import kernel
from tiepoint.models.image_matches import ImageMatches
from tiepoint.models.small_algebra import set_matrix

_MATRIX_ORDER = np.array([[0, 1, 2, 9], [3, 4, 5, 10], [6, 7, 8, 11]])


class PoseModel(ImageMatches):
    """Inside the engine a pose is its rotation, row by row, and then its translation."""

    scaling = UNSCALED

    def difference(self, params: Floats, reference: Floats) -> Floats:
        turn = vectors_from_rotations((params[:, :3] @ reference[:, :3].T)[None])[0]
        return np.concatenate([turn, params[:, 3] - reference[:, 3]])

    def param_names(self, params: Floats) -> list[str]:
        return [f"{part} {axis}" for part in ("rotation", "translation") for axis in "xyz"]


def pose_matrix(params: Floats) -> Floats:
    return params[_MATRIX_ORDER]


def check_cameras(*cameras: Camera) -> None:
    for camera in cameras:
        if not isinstance(camera, Camera):
            raise InputError(f"A pose model takes tiepoint.Camera(model, width, height, params), not {camera!r}.")


def ray_table(camera: Camera, pixels: Floats, *, by_pixel: bool) -> Floats:
    """n×9: each pixel's ray, then its derivatives by the pixel's x and y, or else their gradients by the ray.

    A perspective camera's rays end at z = 1, and others have unit length.
    """
    table = np.empty((len(pixels), 9))
    _fill_rays(camera.lens, pixels, by_pixel, table)
    return table


@kernel
def _fill_rays(lens: Floats, pixels: Floats, by_pixel: bool, table: Floats) -> None:
    is_pinhole = True
    for term in range(K1, len(lens)):
        is_pinhole &= lens[term] == 0
    fx, fy, is_wide = lens[FX], lens[FY], lens[PROJECTION] != PERSPECTIVE
    for row in range(len(pixels)):
        if is_pinhole:
            ray = (pixels[row, 0] - lens[CX]) / fx, (pixels[row, 1] - lens[CY]) / fy, 1.0
            by_x, by_y = (fx, 0.0, -fx * ray[0]), (0.0, fy, -fy * ray[1])
            if by_pixel:
                by_x, by_y = (1 / fx, 0.0, 0.0), (0.0, 1 / fy, 0.0)
        else:
            ray = unproject(lens, pixels[row, 0], pixels[row, 1])
            ray = ray if is_wide else scaled(ray, 1 / ray[2])
            _, _, by_x, by_y = project_near(lens, ray, pixels[row, 0], pixels[row, 1])
            if by_pixel:
                by_x, by_y, _ = transposed(inverse((by_x, by_y, ray if is_wide else (0.0, 0.0, 1.0))))
        set_matrix(table[row], (ray, by_x, by_y))
