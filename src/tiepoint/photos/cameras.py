"""The camera that a photo's header suggests."""

from dataclasses import replace

from tiepoint.geometry.camera import Camera
from tiepoint.photos.photo import Photo
from tiepoint.photos.tags import Tags, number, text

USUAL_FOCAL, USUAL_FISHEYE_FOCAL = 1.0, 0.42  # in units of the photo's longest side
SHAPE_TOLERANCE = 0.005  # as a share: scaling rounds the sides


def first_guess(photo: Photo) -> Camera:
    """The given camera, or one from the photo's header alone."""
    model = photo.camera_model or "SIMPLE_RADIAL"
    usual = (USUAL_FISHEYE_FOCAL if model.endswith("FISHEYE") else USUAL_FOCAL) * photo.longest_side
    params = photo.focal_length or usual, photo.width / 2, photo.height / 2
    return photo.camera or Camera("SIMPLE_PINHOLE", photo.width, photo.height, params).as_model(model)


def has_shape_of_sphere(photo: Photo) -> bool:
    return _is_close(photo.width, 2 * photo.height)


def as_sphere(photo: Photo) -> Photo:
    """A 360° photo, whose size is all its calibration."""
    camera = Camera.sphere(photo.width, photo.height)
    return replace(photo, camera=camera, camera_model=camera.model, camera_is_fixed=True, focal_length=None)


def with_tagged_projection(photo: Photo, tags: Tags) -> Photo:
    """By Google's Photo Sphere XMP. Editors keep it: a scaled photo is still a sphere, and a reframed one is not."""
    if text(tags.get("GPano:ProjectionType")).lower() != "equirectangular":
        return photo
    width, height, full_width = (
        number(tags.get(f"GPano:{name}Pixels"))
        for name in ("CroppedAreaImageWidth", "CroppedAreaImageHeight", "FullPanoWidth")
    )
    is_cropped = min(width, 2 * height) < (1 - SHAPE_TOLERANCE) * full_width
    if is_cropped and _is_close(photo.width * height, photo.height * width):
        return replace(photo, is_partial_panorama=True)
    return as_sphere(photo) if has_shape_of_sphere(photo) else photo


def _is_close(one: float, other: float) -> bool:
    return abs(one - other) <= SHAPE_TOLERANCE * other
