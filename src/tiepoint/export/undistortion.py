"""Resampling photos to a pinhole camera whose principal point is their centre."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from tiepoint.arrays import Bytes, Floats, Mask
from tiepoint.errors import InputError
from tiepoint.geometry.camera import Camera

MAX_HALF_ANGLE_DEG = 60.0  # along either axis: a pinhole spends nearly all its pixels on whatever lies beyond
SIZE_MULTIPLE = 8  # so that trainers' halvings are exact
MIN_SIZE = 64  # the least that the longer side may be limited to


@dataclass(frozen=True)
class Undistortion:
    pinhole: Camera
    source_size: tuple[int, int]  # to which a photo is first reduced, so that a smaller picture does not alias
    source_pixels: Floats  # 2×H×W: x and y in that photo of each new pixel, in OpenCV's convention
    border: int  # how OpenCV continues the photo

    @staticmethod
    def of(camera: Camera, new_from_cam: Floats, max_size: int | None = None) -> "Undistortion":
        """The view is turned by right angles, and has no side longer than `max_size`."""
        full = _cube_face(camera) if camera.is_spherical else _inscribed_pinhole(camera)
        longest = max(full.width, full.height)
        scale = min(longest, (max_size or longest) // SIZE_MULTIPLE * SIZE_MULTIPLE) / longest
        sides = np.maximum((np.multiply(scale, (full.width, full.height)) + 1e-6) // SIZE_MULTIPLE, 1) * SIZE_MULTIPLE
        width, height = sides.astype(int).tolist()[:: 1 if new_from_cam[0, 0] else -1]
        focal = scale * full.focal_length
        source_size = max(round(scale * camera.width), 1), max(round(scale * camera.height), 1)
        zoom = np.divide(source_size, (camera.width, camera.height))

        source_pixels = np.empty((2, height, width), np.float32)
        right, down, forward = new_from_cam
        row = (np.arange(width)[:, None] + 0.5 - width / 2) / focal * right + forward
        for top in range(0, height, SIZE_MULTIPLE):
            rays = row + (np.arange(top, top + SIZE_MULTIPLE)[:, None, None] + 0.5 - height / 2) / focal * down
            source_pixels[:, top : top + SIZE_MULTIPLE] = np.moveaxis(camera.project(rays), 2, 0)
        source_pixels *= zoom[:, None, None].astype(np.float32)
        source_pixels -= 0.5
        pinhole = Camera("PINHOLE", width, height, [focal, focal, width / 2, height / 2])
        source_pixels[1].clip(0, source_size[1] - 1, out=source_pixels[1])
        border = cv2.BORDER_WRAP if camera.is_spherical else cv2.BORDER_REPLICATE
        return Undistortion(pinhole, source_size, source_pixels, border)

    def reduced(self, photo: Bytes) -> Bytes:
        if photo.shape[1::-1] == self.source_size:
            return photo
        return np.asarray(cv2.resize(photo, self.source_size, interpolation=cv2.INTER_AREA))

    def pixels(self, photo: Bytes) -> Bytes:
        x, y = self.source_pixels
        return np.asarray(cv2.remap(self.reduced(photo), x, y, cv2.INTER_LINEAR, borderMode=self.border))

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


def _inscribed_pinhole(camera: Camera) -> Camera:
    """The widest centred view with no blank pixel, at the camera's own resolution unless that would enlarge it."""

    def fits(half_extent: Floats) -> bool:
        along = np.linspace(-1, 1, 33)
        grid = np.stack(np.meshgrid(along, along), axis=-1) * half_extent
        pixels = camera.project(np.dstack([grid, np.ones(grid.shape[:2])]))
        is_unfolded = (np.diff(pixels[..., 0], axis=1) > 0).all() and (np.diff(pixels[..., 1], axis=0) > 0).all()
        return bool(is_unfolded and (pixels > -1e-6).all() and (pixels < size + 1e-6).all())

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
