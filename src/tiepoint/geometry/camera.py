"""Cameras under COLMAP's model names and parameter order."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.arrays import Floats
from tiepoint.checks import as_numbers
from tiepoint.errors import InputError
from tiepoint.geometry.algebra import row3, set_row3
from tiepoint.geometry.lens import FX, FY, IS_FISHEYE, LENS_SIZE, TERMS, project, unproject
from tiepoint.jit import kernel

PARAM_NAMES = {
    "SIMPLE_PINHOLE": ("f", "cx", "cy"),
    "PINHOLE": ("fx", "fy", "cx", "cy"),
    "SIMPLE_RADIAL": ("f", "cx", "cy", "k"),
    "RADIAL": ("f", "cx", "cy", "k1", "k2"),
    "OPENCV": ("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2"),
    "OPENCV_FISHEYE": ("fx", "fy", "cx", "cy", "k1", "k2", "k3", "k4"),
    "FULL_OPENCV": ("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"),
    "SIMPLE_RADIAL_FISHEYE": ("f", "cx", "cy", "k"),
    "RADIAL_FISHEYE": ("f", "cx", "cy", "k1", "k2"),
    "THIN_PRISM_FISHEYE": ("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3", "k4", "sx1", "sy1"),
}


@cache
def lens_from_params(model: str) -> Floats:
    """The matrix that spreads a model's parameters over the general lens's terms."""
    renamed = {"f": ("fx", "fy"), "k": ("k1",), "sx1": ("sx",), "sy1": ("sy",)}
    if model == "FULL_OPENCV":
        renamed |= {"k4": ("d1",), "k5": ("d2",), "k6": ("d3",)}
    return np.array([[term in renamed.get(name, (name,)) for name in PARAM_NAMES[model]] for term in TERMS], float)


@cache
def params_from_lens(model: str) -> Floats:
    return (lens_from_params(model) / lens_from_params(model).sum(axis=0)).T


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
    def focal_length(self) -> float:
        """In pixels; the mean where the two axes differ."""
        return float(self.lens[FX] + self.lens[FY]) / 2

    @cached_property
    def lens(self) -> Floats:
        """This camera as the general lens that kernels take."""
        lens = np.empty(LENS_SIZE)
        lens[:IS_FISHEYE], lens[IS_FISHEYE] = lens_from_params(self.model) @ self.params, self.is_fisheye
        return lens

    def with_params(self, params: ArrayLike) -> "Camera":
        return Camera(self.model, self.width, self.height, params)

    def as_model(self, model: str) -> "Camera":
        """The nearest camera of another model: terms that it lacks are dropped, and those that it ties averaged."""
        return Camera.from_lens(model, self.width, self.height, self.lens)

    @staticmethod
    def from_lens(model: str, width: int, height: int, lens: Floats) -> "Camera":
        return Camera(model, width, height, params_from_lens(_known(model)) @ lens[:IS_FISHEYE])

    def project(self, points_in_cam: ArrayLike) -> Floats:
        """Pixels (…×2) of points (…×3) in the camera's frame."""
        points = np.require(as_numbers(points_in_cam, "points_in_cam"), float, ("C", "A", "W", "E"))
        pixels = np.empty((*points.shape[:-1], 2))
        _project_all(self.lens, _rows(points, 3), _rows(pixels, 2))
        return pixels

    def unproject(self, pixels: ArrayLike) -> Floats:
        """Unit rays (…×3) through pixels (…×2); NaN where the lens maps no ray to the pixel."""
        pixels = np.require(as_numbers(pixels, "pixels"), float, ("C", "A", "W", "E"))
        rays = np.empty((*pixels.shape[:-1], 3))
        _unproject_all(self.lens, _rows(pixels, 2), _rows(rays, 3))
        return rays


def _rows(array: Floats, columns: int) -> Floats:
    if array.shape[-1:] != (columns,):
        raise InputError(f"Expected {columns} coordinates in the last axis, not an array of shape {array.shape}.")
    return array.reshape(-1, columns)


@kernel
def _project_all(lens: Floats, points_in_cam: Floats, pixels: Floats) -> None:
    for row in range(len(pixels)):
        pixels[row, 0], pixels[row, 1] = project(lens, row3(points_in_cam, row))


@kernel
def _unproject_all(lens: Floats, pixels: Floats, rays: Floats) -> None:
    for row in range(len(pixels)):
        set_row3(rays, row, unproject(lens, pixels[row, 0], pixels[row, 1]))
