"""Random problems with known answers, for every model."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

import tiepoint as tp

PINHOLE = tp.Camera("PINHOLE", 1280, 960, [1000, 1010, 640, 480])
DISTORTED = tp.Camera("OPENCV", 1280, 960, [1000, 1010, 640, 480, -0.15, 0.04, 0.001, -0.002])
FISHEYE = tp.Camera("OPENCV_FISHEYE", 1280, 960, [420, 425, 640, 480, 0.03, -0.01, 0.002, 0.0])


class Case(NamedTuple):
    model: object
    a: np.ndarray
    b: np.ndarray | None
    truth: np.ndarray
    noise: float  # a usual size for it

    @property
    def data(self):
        return (self.a,) if self.b is None else (self.a, self.b)

    def spoilt(self, rng, outliers=0.0, noise=1.0):
        """With noise on the measured input, and the first rows of it scattered over a box."""
        side = "a" if self.b is None or isinstance(self.model, tp.models.AbsolutePose) else "b"
        clean = getattr(self, side)
        values, count = clean + rng.normal(0, noise * self.noise, clean.shape), int(outliers * len(clean))
        reach = np.ptp(clean, axis=0).max() / 2
        values[:count] = clean.mean(axis=0) + rng.uniform(-reach, reach, values[:count].shape)
        return self._replace(**{side: values})

    def error(self, params):
        return np.abs(params - self.truth).max() / np.abs(self.truth).max()


def turn(rng, size=0.15):
    return Rotation.from_rotvec(rng.normal(0, size, 3)).as_matrix()


def unit(vector):
    return vector / np.linalg.norm(vector, axis=-1, keepdims=True)


def largest_positive(array, among=slice(None)):
    entries = array.ravel()[among]
    return array * np.sign(entries[np.abs(entries).argmax()])


def cloud(rng, count):
    return rng.uniform([-2, -1.5, 4], [2, 1.5, 8], (count, 3))


def views(points, pose, camera=PINHOLE):
    return camera.project(points), camera.project(points @ pose[:, :3].T + pose[:, 3])


def motion(rng):
    return np.column_stack([turn(rng, 0.08), unit(rng.normal(size=3))])


def fundamental_of(pose):
    inverse = np.linalg.inv([[1000, 0, 640], [0, 1010, 480], [0, 0, 1]])
    return largest_positive(unit((inverse.T @ np.cross(pose[:, 3], pose[:, :3].T).T @ inverse).ravel())).reshape(3, 3)


def relative_pose(rng, count, camera=PINHOLE):
    pose = motion(rng)
    return Case(tp.models.RelativePose(camera, camera), *views(cloud(rng, count), pose, camera), pose, 0.3)


def fundamental(rng, count):
    case = relative_pose(rng, count)
    return case._replace(model=tp.models.Fundamental(), truth=fundamental_of(case.truth))


def absolute_pose(rng, count, camera=PINHOLE):
    in_cam, rotation, translation = cloud(rng, count), turn(rng, 2), rng.normal(0, 3, 3)
    pose = np.column_stack([rotation, translation])
    return Case(tp.models.AbsolutePose(camera), camera.project(in_cam), (in_cam - translation) @ rotation, pose, 0.3)


def transformed(model, matrix, source, noise):
    moved = np.column_stack([source, np.ones(len(source))]) @ matrix.T
    return Case(model, source, moved[:, :-1] / moved[:, -1:], matrix, noise)


def homography(rng, count):
    matrix = np.eye(3) + rng.normal(size=(3, 3)) * [[0.1, 0.1, 50], [0.1, 0.1, 50], [1e-4, 1e-4, 0]]
    return transformed(tp.models.Homography(), matrix, rng.uniform(0, 1000, (count, 2)), 0.3)


def similarity(rng, count, size=3, name="Similarity"):
    matrix = np.eye(size + 1)
    rotation = Rotation.from_rotvec(rng.normal(0, 2, 3) * [size - 2, size - 2, 1]).as_matrix()[:size, :size]
    matrix[:size, :size] = rotation * (rng.uniform(0.5, 2) if name == "Similarity" else 1)
    matrix[:size, size] = rng.normal(0, 5, size)
    return transformed(getattr(tp.models, name)(), matrix, rng.uniform(0, 10, (count, size)), 0.01)


CASES = {
    "rigid-2d": lambda rng, count: similarity(rng, count, 2, "Rigid"),
    "rigid-3d": lambda rng, count: similarity(rng, count, 3, "Rigid"),
    "similarity-2d": lambda rng, count: similarity(rng, count, 2),
    "similarity-3d": similarity,
    "homography": homography,
    "fundamental": fundamental,
    "relative": relative_pose,
    "relative-distorted": lambda rng, count: relative_pose(rng, count, DISTORTED),
    "relative-fisheye": lambda rng, count: relative_pose(rng, count, FISHEYE),
    "absolute": absolute_pose,
    "absolute-distorted": lambda rng, count: absolute_pose(rng, count, DISTORTED),
    "absolute-fisheye": lambda rng, count: absolute_pose(rng, count, FISHEYE),
}
