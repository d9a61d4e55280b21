"""The calibration that a photo starts from: the user's, or a guess."""

from collections import Counter
from dataclasses import replace

from tiepoint.errors import InputError
from tiepoint.geometry.camera import Camera
from tiepoint.mapping.calibration.focal_lengths import USUAL_FOCAL
from tiepoint.photos.photo import Photo
from tiepoint.pipeline.options import Options

USUAL_FISHEYE_FOCAL = 0.42  # in lengths of the longer side


def first_guess(photo: Photo, model: str = "SIMPLE_RADIAL") -> Camera:
    usual = (USUAL_FISHEYE_FOCAL if model.endswith("FISHEYE") else USUAL_FOCAL) * photo.longest_side
    params = photo.focal_length or usual, photo.width / 2, photo.height / 2
    return photo.camera or Camera("SIMPLE_PINHOLE", photo.width, photo.height, params).as_model(model)


def with_known_camera(photos: list[Photo], options: Options) -> list[Photo]:
    """Give the user's camera to the photos of its size."""
    if (camera := options.camera) is None:
        return photos
    if isinstance(camera, str):
        camera = _parsed(camera, photos, options.fix_camera)
    size = camera.width, camera.height
    if not any(_size(photo) == size for photo in photos):
        raise InputError(
            f"The camera is {camera.width}×{camera.height}, but no photo is: "
            f"{photos[0].name} is stored as {photos[0].width}×{photos[0].height}."
        )
    return [
        replace(photo, camera=camera, camera_is_fixed=options.fix_camera) if _size(photo) == size else photo
        for photo in photos
    ]


def _parsed(text: str, photos: list[Photo], is_fixed: bool) -> Camera:
    """A model's name and perhaps its parameters, for the commonest size of photo."""
    model, *numbers = text.upper().replace(",", " ").split() or [""]
    size = Counter(map(_size, photos)).most_common(1)[0][0]
    if is_fixed and not numbers:
        raise InputError(f"To fix a camera, give its parameters after {model}.")
    try:
        if numbers:
            return Camera(model, *size, [float(number) for number in numbers])
        return first_guess(replace(next(photo for photo in photos if _size(photo) == size), camera=None), model)
    except (ValueError, KeyError) as error:
        raise InputError(f'Give the camera like "PINHOLE 1200,1200,960,540" or "OPENCV_FISHEYE": {error}') from error


def _size(photo: Photo) -> tuple[int, int]:
    return photo.width, photo.height
