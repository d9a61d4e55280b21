"""Resampling photos to a pinhole camera whose principal point is their centre."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from tiepoint.arrays import Bytes, Floats, Mask
from tiepoint.errors import InputError
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.shutter import pixels_as_read

MAX_HALF_ANGLE_DEG = 60.0  # along either axis: a pinhole spends nearly all its pixels on whatever lies beyond
SIZE_MULTIPLE = 8  # so that trainers' halvings are exact
MAX_MARGIN_SHARE = 0.1  # of a side, so that one wild frame does not crop all the others
MIN_SIZE = 64  # the least that the longer side may be limited to


@dataclass(frozen=True)
class Undistortion:
    camera: Camera
    pinhole: Camera
    new_from_cam: Floats
    source_size: tuple[int, int]  # to which a photo is first reduced, so that a smaller picture does not alias
    source_pixels: Floats  # 2×H×W: x and y in that photo of each new pixel, in OpenCV's convention

    @staticmethod
    def of(camera: Camera, new_from_cam: Floats, max_size: int | None, motions: Sequence[Floats]) -> "Undistortion":
        """The view is turned by right angles, has no side longer than `max_size`, and leaves room for `motions`."""
        full = _cube_face(camera) if camera.is_spherical else _inscribed_pinhole(camera, _margins_px(camera, motions))
        longest = max(full.width, full.height)
        scale = min(longest, (max_size or longest) // SIZE_MULTIPLE * SIZE_MULTIPLE) / longest
        sides = np.maximum((np.multiply(scale, (full.width, full.height)) + 1e-6) // SIZE_MULTIPLE, 1) * SIZE_MULTIPLE
        width, height = sides.astype(int).tolist()[:: 1 if new_from_cam[0, 0] else -1]
        pinhole = Camera("PINHOLE", width, height, [*2 * [scale * full.focal_length], width / 2, height / 2])
        source_size = max(round(scale * camera.width), 1), max(round(scale * camera.height), 1)
        made = Undistortion(camera, pinhole, new_from_cam, source_size, np.empty((2, height, width), np.float32))
        for top in range(0, height, SIZE_MULTIPLE):
            rays = made._rays(np.arange(width) + 0.5, np.arange(top, top + SIZE_MULTIPLE) + 0.5)
            made.source_pixels[:, top : top + SIZE_MULTIPLE] = np.moveaxis(camera.project(rays), 2, 0)
        made.source_pixels[:] *= made._zoom
        made.source_pixels[:] -= 0.5
        if camera.is_spherical:  # which continues across its seam, but not over its poles
            made.source_pixels[1].clip(0, source_size[1] - 1, out=made.source_pixels[1])
        return made

    def with_readout(self, motion: Floats) -> "Undistortion":
        """For a photo with a rolling shutter, whose `motion` is in units of its usual depth. The change is smooth."""
        step, sides = SIZE_MULTIPLE, (self.pinhole.width, self.pinhole.height)
        rays = self._rays(*(np.arange(-step / 2, side + step, step) for side in sides))  # a cell beyond each edge
        coarse = np.moveaxis(_readout_shifts(self.camera, rays, motion), 2, 0).astype(np.float32) * self._zoom
        shifts = np.array([cv2.resize(each, None, fx=step, fy=step)[step:-step, step:-step] for each in coarse])
        return replace(self, source_pixels=self.source_pixels + shifts)

    @property
    def _zoom(self) -> Floats:
        return np.divide(self.source_size, (self.camera.width, self.camera.height)).astype(np.float32)[:, None, None]

    def _rays(self, x: Floats, y: Floats) -> Floats:
        """Through a grid of the new pixels, in the camera's frame."""
        (focal, _, centre_x, centre_y), (right, down, forward) = self.pinhole.params, self.new_from_cam
        return (x[:, None] - centre_x) / focal * right + forward + (y[:, None, None] - centre_y) / focal * down

    def reduced(self, photo: Bytes) -> Bytes:
        if photo.shape[1::-1] == self.source_size:
            return photo
        return np.asarray(cv2.resize(photo, self.source_size, interpolation=cv2.INTER_AREA))

    def pixels(self, photo: Bytes) -> Bytes:
        (x, y), border = self.source_pixels, cv2.BORDER_WRAP if self.camera.is_spherical else cv2.BORDER_REPLICATE
        return np.asarray(cv2.remap(self.reduced(photo), x, y, cv2.INTER_LINEAR, borderMode=border))

    def mask(self, usable: Mask | None) -> Bytes:
        if usable is None:
            return np.full(self.source_pixels.shape[1:], 255, np.uint8)
        return _wholly_white(self.pixels(usable * np.uint8(255)))


def halved(pixels: Bytes) -> Bytes:
    return np.asarray(cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))


def halved_mask(mask: Bytes) -> Bytes:
    return _wholly_white(halved(mask))


def _wholly_white(blended: Bytes) -> Bytes:
    """A pixel is usable only if every pixel that went into it is."""
    return (blended == 255) * np.uint8(255)


def _cube_face(sphere: Camera) -> Camera:
    """A right angle wide, with the sphere's resolution in its middle."""
    side = max(round(2 * sphere.focal_length / SIZE_MULTIPLE), 1) * SIZE_MULTIPLE
    return Camera("SIMPLE_PINHOLE", side, side, [side / 2] * 3)


def _readout_shifts(camera: Camera, rays: Floats, motion: Floats) -> Floats:
    return pixels_as_read(camera, rays, motion) - camera.project(rays)


def _margins_px(camera: Camera, motions: Sequence[Floats]) -> Floats:
    """Along x and y: how far a rolling shutter moves what a photo shows at its edges."""
    size, margins = np.array([camera.width, camera.height]), np.zeros(2)
    rays = camera.unproject(np.dstack(np.meshgrid(*2 * [np.linspace(0, 1, 5)])) * size)
    rays = rays[rays[..., 2] > math.cos(math.radians(MAX_HALF_ANGLE_DEG + 10))]
    for motion in motions:
        margins = np.fmax(margins, abs(_readout_shifts(camera, rays / rays[:, 2:], motion)).max(axis=0, initial=0))
    return np.minimum(margins, MAX_MARGIN_SHARE * size)


def _inscribed_pinhole(camera: Camera, margins_px: Floats) -> Camera:
    """The widest centred view with no blank pixel, at the camera's own resolution unless that would enlarge it."""

    def fits(half_extent: Floats) -> bool:
        along = np.linspace(-1, 1, 33)
        grid = np.stack(np.meshgrid(along, along), axis=-1) * half_extent
        pixels = camera.project(np.dstack([grid, np.ones(grid.shape[:2])]))
        is_unfolded = (np.diff(pixels[..., 0], axis=1) > 0).all() and (np.diff(pixels[..., 1], axis=0) > 0).all()
        return bool(is_unfolded and (abs(pixels - size / 2) < size / 2 - margins_px + 1e-6).all())

    size = np.array([camera.width, camera.height])
    limit = math.tan(math.radians(MAX_HALF_ANGLE_DEG))
    half_extent = np.zeros(2)
    for direction in size / size.max(), np.array([1.0, 0.0]), np.array([0.0, 1.0]):  # grow evenly, then each way
        for step in limit * 0.5 ** np.arange(32):
            if (wider := half_extent + step * direction).max() <= limit and fits(wider):
                half_extent = wider
    if not half_extent.min() * camera.focal_length > SIZE_MULTIPLE:
        raise InputError(f"The principal point of {camera} lies outside the photo, so no centred view of it exists.")
    focal = min(camera.focal_length, *(size / (2 * half_extent)))
    width, height = (2 * half_extent * focal + 1e-3) // SIZE_MULTIPLE * SIZE_MULTIPLE
    return Camera("PINHOLE", int(width), int(height), [focal, focal, width / 2, height / 2])
