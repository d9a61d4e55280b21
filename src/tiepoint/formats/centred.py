"""What BAL, Bundler and NVM share: a radial camera for each photo, pixels measured from its axis, and no size."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.errors import InputError
from tiepoint.files import replacing
from tiepoint.formats.cursors import COMPRESSORS
from tiepoint.formats.numbers import Numbers, as_text, lines_with_lists
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.lens import CX, CY, FX, K1
from tiepoint.scene.scene import Scene

Y_UP_Z_BACK = np.array([1.0, -1.0, -1.0])  # the camera axes of BAL and Bundler, in ours
MAX_OFF_CENTRE_PX = 0.5
MAX_HALF_SIZE_PX = 1e9
_REMEDY = "Write a COLMAP folder, or undistort the photos with `tiepoint export`."


def centred_scene(model: str, lens_rows: Floats, photo_index: Integers, centred: Floats, **fields: object) -> Scene:
    """Each photo gets the smallest even size that holds its observations. `lens_rows` hold f and then the k's."""
    halves = np.ones((len(lens_rows), 2))
    for axis in range(2):
        np.maximum.at(halves[:, axis], photo_index, np.abs(centred[:, axis]))
    halves = np.ceil(halves.clip(max=MAX_HALF_SIZE_PX))
    cameras = [Camera(model, 2 * x, 2 * y, [f, x, y, *ks]) for (x, y), (f, *ks) in zip(halves, lens_rows, strict=True)]
    return Scene(
        cameras=cameras,
        camera_of_photo=np.arange(len(cameras)),
        photo_index=photo_index,
        pixels=centred + halves.take(photo_index, axis=0),
        **fields,  # type: ignore[arg-type]
    )


def check_focal_lengths(numbers: Numbers, places: Integers) -> None:
    if len(wrong := places[numbers.values[places] <= 0]):
        raise numbers.error(wrong[0], f"a focal length must be positive, not {numbers.values[wrong[0]]:g}.")


def centred_view(scene: Scene, model: str, format_name: str, *, names_photos: bool) -> tuple[Floats, Floats]:
    """Each photo's f, k1 and k2, and the pixels from the principal point. Refuses what the format would change.

    A format that names the photos takes the principal point to be their centre.
    """
    for index in np.unique(scene.camera_of_photo):
        camera = scene.cameras[index]
        if not np.allclose(camera.as_model(model).lens, camera.lens, rtol=1e-12, atol=0):
            raise InputError(
                f"{format_name} holds only {model} cameras, so writing camera {index} ({camera.model}) would change "
                f"the geometry. {_REMEDY}"
            )
        offset = np.abs(camera.lens[[CX, CY]] - (camera.width / 2, camera.height / 2)).max()
        if names_photos and scene.names and offset > MAX_OFF_CENTRE_PX:
            raise InputError(
                f"{format_name} puts the principal point at a photo's centre, but that of camera {index} is "
                f"{offset:.1f} px away, so writing it would change the geometry. {_REMEDY}"
            )
    lenses = scene.lenses[scene.camera_of_photo]
    centred = scene.pixels - lenses[:, [CX, CY]].take(scene.photo_index, axis=0)
    return lenses[:, [FX, K1, K1 + 1]], centred.round(10)  # the subtraction leaves dust in the last digits


def read_points(numbers: Numbers, count: int, photo_count: int) -> tuple[Integers, Floats, dict[str, np.ndarray]]:
    """Bundler's and NVM's points: a position, a colour, and a list of photo, keypoint and pixel."""
    points, sightings, point_index = numbers.take_with_lists(count, 7, 4, f"{count} points")
    fields = {
        "points": numbers.finite(points[:, :3], "a point's position"),
        "colours": numbers.finite(points[:, 3:6], "a colour").clip(0, 255).round(),
        "point_index": point_index,
        "keypoint_index": numbers.whole(sightings[:, 1], "a keypoint's index", 2**31, -1),
    }
    return (
        numbers.whole(sightings[:, 0], "a camera's index", photo_count),
        numbers.finite(sightings[:, 2:], "a pixel"),
        fields,
    )


def points_as_text(scene: Scene, centred: Floats, head: Callable[[Floats, Floats], list[Floats]]) -> Iterable[bytes]:
    """`head` lays out the columns for position and colour."""
    keypoints = scene.rows_within_photos() if scene.keypoint_index is None else scene.keypoint_index
    sightings = np.column_stack([scene.photo_index, keypoints, centred])
    heads = np.column_stack([*head(scene.points, scene.point_colours().astype(float)), scene.track_lengths])
    by_point = sightings.take(np.argsort(scene.point_index, kind="stable"), axis=0)
    return as_text(lines_with_lists(heads, scene.track_lengths, by_point))


def write_pieces(path: Path, pieces: Iterable[bytes]) -> None:
    """Packed, if the suffix says so."""
    compressor = COMPRESSORS.get(path.suffix.lower())
    with replacing(path) as draft, compressor.open(draft, "wb") if compressor else draft.open("wb") as file:
        file.writelines(pieces)
