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


@dataclass(frozen=True)
class Undistortion:
    pinhole: Camera
    source_pixels: Floats  # 2×H×W: x and y in the photo of each new pixel, in OpenCV's convention

    @staticmethod
    def of(camera: Camera) -> "Undistortion":
        pinhole = _inscribed_pinhole(camera)
        focal, _, centre_x, centre_y = pinhole.params
        source_pixels = np.empty((2, pinhole.height, pinhole.width), np.float32)
        rays = np.ones((SIZE_MULTIPLE, pinhole.width, 3))
        rays[..., 0] = (np.arange(pinhole.width) + 0.5 - centre_x) / focal
        for top in range(0, pinhole.height, SIZE_MULTIPLE):
            rays[..., 1] = (np.arange(top, top + SIZE_MULTIPLE)[:, None] + 0.5 - centre_y) / focal
            source_pixels[:, top : top + SIZE_MULTIPLE] = np.moveaxis(camera.project(rays) - 0.5, 2, 0)
        return Undistortion(pinhole, source_pixels)

    def pixels(self, photo: Bytes) -> Bytes:
        x, y = self.source_pixels
        return np.asarray(cv2.remap(photo, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))

    def mask(self, usable: Mask | None) -> Bytes:
        """White where every pixel that was blended is usable."""
        if usable is None:
            return np.full(self.source_pixels.shape[1:], 255, np.uint8)
        return (self.pixels(usable * np.uint8(255)) == 255) * np.uint8(255)


def halved(pixels: Bytes) -> Bytes:
    return np.asarray(cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))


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
