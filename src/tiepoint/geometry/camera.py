"""Cameras under COLMAP's model names and parameter order."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.arrays import Floats, Mask
from tiepoint.checks import as_numbers
from tiepoint.errors import InputError
from tiepoint.geometry.algebra import row3, set_row3
from tiepoint.geometry.lens import (
    DIVISION,
    EQUIDISTANT,
    FIELD_OF_VIEW,
    FISHEYE624,
    FX,
    FY,
    PERSPECTIVE,
    PROJECTION,
    SPHERICAL,
    TERMS,
    UNIFIED,
    is_in_view,
    project,
    reprojection_error,
    unproject,
)
from tiepoint.jit import kernel

# Each model's projection and parameters, in the order of COLMAP's numbers for them.
_MODELS = {
    "SIMPLE_PINHOLE": (PERSPECTIVE, "f cx cy"),
    "PINHOLE": (PERSPECTIVE, "fx fy cx cy"),
    "SIMPLE_RADIAL": (PERSPECTIVE, "f cx cy k"),
    "RADIAL": (PERSPECTIVE, "f cx cy k1 k2"),
    "OPENCV": (PERSPECTIVE, "fx fy cx cy k1 k2 p1 p2"),
    "OPENCV_FISHEYE": (EQUIDISTANT, "fx fy cx cy k1 k2 k3 k4"),
    "FULL_OPENCV": (PERSPECTIVE, "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6"),
    "FOV": (FIELD_OF_VIEW, "fx fy cx cy omega"),
    "SIMPLE_RADIAL_FISHEYE": (EQUIDISTANT, "f cx cy k"),
    "RADIAL_FISHEYE": (EQUIDISTANT, "f cx cy k1 k2"),
    "THIN_PRISM_FISHEYE": (EQUIDISTANT, "fx fy cx cy k1 k2 p1 p2 k3 k4 sx1 sy1"),
    "RAD_TAN_THIN_PRISM_FISHEYE": (FISHEYE624, "fx fy cx cy k0 k1 k2 k3 k4 k5 p0 p1 s0 s1 s2 s3"),
    "SIMPLE_DIVISION": (DIVISION, "f cx cy k"),
    "DIVISION": (DIVISION, "fx fy cx cy k"),
    "SIMPLE_FISHEYE": (EQUIDISTANT, "f cx cy"),
    "FISHEYE": (EQUIDISTANT, "fx fy cx cy"),
    "EUCM": (UNIFIED, "fx fy cx cy alpha beta"),
    "EQUIRECTANGULAR": (SPHERICAL, "w h"),
}
PARAM_NAMES = {model: tuple(names.split()) for model, (_, names) in _MODELS.items()}
SPHERE = "EQUIRECTANGULAR"
_UNDISTORTED = {"omega": 0.01, "beta": 1.0}  # COLMAP's first values, where they are not zero


@cache
def lens_from_params(model: str) -> Floats:
    """The matrix that spreads a model's parameters over the general lens's terms."""
    projection, names = _MODELS[model][0], PARAM_NAMES[model]
    renamed = {"k": "division" if projection == DIVISION else "k1", "sx1": "sx", "sy1": "sy"}
    if model == "FULL_OPENCV":
        renamed |= {"k4": "d1", "k5": "d2", "k6": "d3"}
    if projection == FISHEYE624:
        renamed |= {name: f"fisheye624 {index}" for index, name in enumerate(names[4:])}
    shares: dict[str, dict[str, float]] = {
        "f": {"fx": 1, "fy": 1},
        "w": {"fx": 0.5 / np.pi, "cx": 0.5},
        "h": {"fy": 1 / np.pi, "cy": 0.5},
    }
    columns = [shares.get(name, {renamed.get(name, name): 1}) for name in names]
    return np.array([[column.get(term, 0) for column in columns] for term in TERMS], float)


@cache
def params_from_lens(model: str) -> Floats:
    return (lens_from_params(model) / np.square(lens_from_params(model)).sum(axis=0)).T


def _known(model: str) -> str:
    if (name := str(model).upper()) not in PARAM_NAMES:
        raise InputError(f"Camera model {model} is not supported. Use one of {', '.join(PARAM_NAMES)}.")
    return name


@dataclass(frozen=True, eq=False, init=False)
class Camera:
    """A lens and sensor. The centre of the top-left pixel is (0.5, 0.5); axes are right, down, forward."""

    model: str
    width: int
    height: int
    params: Floats

    def __init__(self, model: str, width: int, height: int, params: ArrayLike) -> None:
        model = _known(model)
        try:
            values, names = np.array(params, float), PARAM_NAMES[model]
            vars(self).update(model=model, width=int(width), height=int(height), params=values)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"A camera takes a width, a height and a list of numbers: {error}.") from error
        if values.shape != (len(names),) or not np.isfinite(values).all():
            raise InputError(f"A {model} camera takes {len(names)} finite numbers ({', '.join(names)}), not {values}.")
        values.flags.writeable = False
        if min(self.lens[FX], self.lens[FY], self.width, self.height) <= 0:
            raise InputError(f"A camera's focal length, width and height must be positive: {self}.")

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy's `params` are read-only too, since `lens` would not follow an edit."""
        return Camera, (self.model, self.width, self.height, self.params)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Camera) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[Any, ...]:
        return self.model, self.width, self.height, *self.params.tolist()

    @property
    def param_names(self) -> tuple[str, ...]:
        return PARAM_NAMES[self.model]

    @property
    def is_fisheye(self) -> bool:
        return self.model.endswith("FISHEYE")

    @property
    def is_spherical(self) -> bool:
        return self.model == SPHERE

    @property
    def focal_length(self) -> float:
        """In pixels; the mean where the two axes differ. A sphere's is its pixels per radian."""
        return float(self.lens[FX] + self.lens[FY]) / 2

    @cached_property
    def lens(self) -> Floats:
        """This camera as the general lens that kernels take."""
        lens = lens_from_params(self.model) @ self.params
        lens[PROJECTION] = _MODELS[self.model][0]
        return lens

    def with_params(self, params: ArrayLike) -> "Camera":
        return Camera(self.model, self.width, self.height, params)

    def as_model(self, model: str) -> "Camera":
        """The nearest camera of another model: terms that it lacks are dropped, and those that it ties averaged."""
        if (model := _known(model)) == SPHERE:
            return self if self.is_spherical else Camera.sphere(self.width, self.height)
        added = {name: _UNDISTORTED.get(name, 0) for name in PARAM_NAMES[model] if name not in self.param_names}
        return Camera.from_lens(model, self.width, self.height, self.lens + [added.get(term, 0) for term in TERMS])

    @staticmethod
    def sphere(width: int, height: int) -> "Camera":
        """That of a 360° photo."""
        return Camera(SPHERE, width, height, [width, height])

    @staticmethod
    def from_lens(model: str, width: int, height: int, lens: Floats) -> "Camera":
        return Camera(model, width, height, params_from_lens(_known(model)) @ lens)

    def project(self, points_in_cam: ArrayLike) -> Floats:
        """Pixels (…×2) of points (…×3) in the camera's frame."""
        points = np.require(as_numbers(points_in_cam, "points_in_cam"), float, ("C", "A", "W", "E"))
        pixels = np.empty((*points.shape[:-1], 2))
        _project_all(self.lens, _rows(points, 3), _rows(pixels, 2))
        return pixels

    def distances(self, points_in_cam: Floats, pixels: Floats) -> Floats:
        """Reprojection errors of points (n×3) at pixels (n×2). A sphere's are angles, in pixels of its equator."""
        points, pixels = _rows(_plain(points_in_cam), 3), _rows(_plain(pixels), 2)
        if len(points) != len(pixels):
            raise InputError(f"There are {len(points)} points for {len(pixels)} pixels.")
        _measure_all(self.lens, points, pixels, distances := np.empty(len(pixels)))
        return distances

    def sees(self, points_in_cam: ArrayLike) -> Mask:
        """Which points (…×3) are ahead of the camera, or behind it where its projection reaches."""
        points = _plain(points_in_cam)
        is_seen = np.empty(points.shape[:-1], bool)
        _see_all(self.lens, _rows(points, 3), is_seen.reshape(-1))
        return is_seen

    def unproject(self, pixels: ArrayLike) -> Floats:
        """Unit rays (…×3) through pixels (…×2); NaN where the lens maps no ray to the pixel."""
        pixels = np.require(as_numbers(pixels, "pixels"), float, ("C", "A", "W", "E"))
        rays = np.empty((*pixels.shape[:-1], 3))
        _unproject_all(self.lens, _rows(pixels, 2), _rows(rays, 3))
        return rays


def _plain(values: ArrayLike) -> Floats:
    return np.require(values, float, ("C", "A", "W", "E"))


def _rows(array: Floats, columns: int) -> Floats:
    if array.shape[-1:] != (columns,):
        raise InputError(f"Expected {columns} coordinates in the last axis, not an array of shape {array.shape}.")
    return array.reshape(-1, columns)


@kernel
def _project_all(lens: Floats, points_in_cam: Floats, pixels: Floats) -> None:
    for row in range(len(pixels)):
        pixels[row, 0], pixels[row, 1] = project(lens, row3(points_in_cam, row))


@kernel
def _measure_all(lens: Floats, points_in_cam: Floats, pixels: Floats, distances: Floats) -> None:
    for row in range(len(distances)):
        distances[row] = reprojection_error(lens, row3(points_in_cam, row), pixels[row, 0], pixels[row, 1])


@kernel
def _see_all(lens: Floats, points_in_cam: Floats, is_seen: Mask) -> None:
    for row in range(len(is_seen)):
        is_seen[row] = is_in_view(lens, row3(points_in_cam, row))


@kernel
def _unproject_all(lens: Floats, pixels: Floats, rays: Floats) -> None:
    for row in range(len(pixels)):
        set_row3(rays, row, unproject(lens, pixels[row, 0], pixels[row, 1]))
