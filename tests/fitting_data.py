"""Random problems with known answers, for every model."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

import tiepoint as tp

PINHOLE = tp.Camera("PINHOLE", 1280, 960, [1000, 1010, 640, 480])
DISTORTED = tp.Camera("OPENCV", 1280, 960, [1000, 1010, 640, 480, -0.15, 0.04, 0.001, -0.002])
FISHEYE = tp.Camera("OPENCV_FISHEYE", 1280, 960, [420, 425, 640, 480, 0.03, -0.01, 0.002, 0.0])

# Twelve points near a line, and then an outlier.
EXAMPLE_X = np.array([4.75, 5.30, 5.20, 2.75, 4.59, 1.20, 4.94, 0.22, 1.94, 0.32, 0.68, 5.76, 5.70])
EXAMPLE_Y = np.array([9.39, 9.95, 10.52, 5.27, 8.96, 3.15, 9.71, 1.69, 4.19, 1.74, 2.23, 11.22, 2.10])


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


def affine(rng, count, size=2):
    matrix = np.eye(size + 1)
    matrix[:size] += rng.normal(0, 0.3, (size, size + 1))
    return transformed(tp.models.Affine(), matrix, rng.uniform(0, 10, (count, size)), 0.01)


def linear(rng, count, size=1):
    x, truth = rng.uniform(0, 10, (count, size)), rng.uniform(0.5, 2, size + 1)
    return Case(tp.models.Linear(), x[:, 0] if size == 1 else x, x @ truth[:-1] + truth[-1], truth, 0.02)


def polynomial(rng, count):
    x, truth = rng.uniform(-2, 3, count), rng.uniform(0.5, 2, 4)
    return Case(tp.models.Polynomial(3), x, np.polyval(truth, x), truth, 0.02)


def decay(x, params):
    return params[0] * np.exp(-params[1] * x) + params[2]


def curve(rng, count):
    x, truth = rng.uniform(0, 5, count), rng.uniform(0.8, 1.5, 3) * [5, 1, 1]
    return Case(tp.models.Curve(decay, [4, 0.7, 0]), x, decay(x, truth), truth, 0.01)


def flat(rng, count, size=2):
    normal, offset = largest_positive(unit(rng.normal(size=size))), rng.uniform(1, 3)
    points = rng.uniform(-5, 5, (count, size))
    points -= np.outer(points @ normal + offset, normal)
    return Case(tp.models.Line() if size == 2 else tp.models.Plane(), points, None, np.append(normal, offset), 0.01)


def round_shape(rng, count, size=2):
    centre, radius = rng.normal(0, 3, size), rng.uniform(2, 4)
    points = centre + radius * unit(rng.normal(size=(count, size)))
    return Case(tp.models.Circle() if size == 2 else tp.models.Sphere(), points, None, np.append(centre, radius), 0.003)


def solve_line(x, y):
    slope = (y[1] - y[0]) / (x[1] - x[0])
    return slope, y[0] - slope * x[0]


def line_residual(params, x, y):
    return y - params[0] * x - params[1]


def custom(rng, count, jit=True):
    return linear(rng, count)._replace(model=tp.models.Custom(solve_line, line_residual, 2, jit=jit))


CASES = {
    "linear": linear,
    "linear-3": lambda rng, count: linear(rng, count, 3),
    "polynomial": polynomial,
    "curve": curve,
    "custom": custom,
    "custom-interpreted": lambda rng, count: custom(rng, count, jit=False),
    "line": flat,
    "plane": lambda rng, count: flat(rng, count, 3),
    "circle": round_shape,
    "sphere": lambda rng, count: round_shape(rng, count, 3),
    "affine-2d": affine,
    "affine-3d": lambda rng, count: affine(rng, count, 3),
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
