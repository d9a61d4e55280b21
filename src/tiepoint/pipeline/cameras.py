"""The calibration that the user gives."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from tiepoint.errors import InputError
from tiepoint.geometry.camera import SPHERE, Camera
from tiepoint.photos.cameras import as_sphere, first_guess
from tiepoint.photos.photo import Photo
from tiepoint.pipeline.options import Options


def with_known_camera(photos: list[Photo], options: Options) -> list[Photo]:
    """Give the user's camera, or its model, to the photos of its size."""
    if (camera := options.camera) is None:
        return photos
    is_whole = True
    if isinstance(camera, str):
        camera, is_whole = _parsed(camera, photos, options.fix_camera)
    size = camera.width, camera.height
    if not any(_size(photo) == size for photo in photos):
        raise InputError(
            f"The camera is {camera.width}×{camera.height}, but no photo is: "
            f"{photos[0].name} is stored as {photos[0].width}×{photos[0].height}."
        )
    if camera.is_spherical:
        return [replace(as_sphere(photo), camera=camera) if _size(photo) == size else photo for photo in photos]
    return [
        replace(
            photo, camera=camera if is_whole else None, camera_model=camera.model, camera_is_fixed=options.fix_camera
        )
        if _size(photo) == size
        else photo
        for photo in photos
    ]


def _parsed(text: str, photos: list[Photo], is_fixed: bool) -> tuple[Camera, bool]:
    """A camera for the commonest size of photo, and whether the text gave its parameters or just its model."""
    model, *numbers = text.upper().replace(",", " ").split() or [""]
    size = Counter(map(_size, photos)).most_common(1)[0][0]
    if is_fixed and not numbers and model != SPHERE:
        raise InputError(f"To fix a camera, give its parameters after {model}.")
    try:
        if numbers:
            return Camera(model, *size, [float(number) for number in numbers]), True
        return first_guess(Photo("", Path(), *size)).as_model(model), False
    except (ValueError, KeyError) as error:
        raise InputError(f'Give the camera like "PINHOLE 1200,1200,960,540" or "OPENCV_FISHEYE": {error}') from error


def _size(photo: Photo) -> tuple[int, int]:
    return photo.width, photo.height
