"""VisualSFM's NVM, version 3.

Its one radial term r bends measurements towards the pinhole image, m(1 + r|m|²/f²), where COLMAP's k bends the other
way. A camera becomes SIMPLE_RADIAL with k = −r, and measurements move by what that leaves over, of second order in r,
so that each keeps its ray exactly.

COLMAP writes a dialect that nothing in the header marks. Its measurements are its own pixels, from the top-left corner,
the principal point is left out, and r is just −k.
"""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.errors import InputError
from tiepoint.formats.centred import (
    centred_scene,
    centred_view,
    check_focal_lengths,
    points_as_text,
    read_points,
    write_pieces,
)
from tiepoint.formats.numbers import Numbers, as_text, line_error, lines_of, without_comments
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.pose import poses_from
from tiepoint.geometry.rotation import quaternions_from_rotations, rotations_from_quaternions
from tiepoint.scene.scene import Scene

HEADER = b"NVM_V3"
MIN_POSITIVE_SHARE = 0.9  # of coordinates that are measured from the corner
MIN_PRINCIPAL_POINT_PX, MIN_SHIFT_IN_SCATTERS, SAME_CENTRE_IN_SCATTERS = 16.0, 4.0, 4.0
_FAR_PX = 1e9
_SPACE_IN_NAMES = '"'


def read_nvm(text: bytes, path: Path) -> Scene:
    """The first model, which VisualSFM makes the largest."""
    lines = without_comments(text).split(b"\n")
    filled = (number for number, line in enumerate(lines) if line.strip())

    def next_line(what: str) -> int:
        if (number := next(filled, None)) is None:
            raise line_error(path, len(lines), f"the file ends before {what}. It is cut off.")
        return number

    columns = 15 if b"R9T" in lines[next_line("its header")].upper() else 10
    line = next_line("the count of cameras")
    (photo_count,) = Numbers(lines[line], path, line + 1).counts(1, "the count of cameras")
    names, rows = [], []
    for _ in range(photo_count):
        line = next_line(f"its {photo_count} cameras")
        name, *words = lines[line].strip().rsplit(maxsplit=columns)
        numbers = Numbers(b" ".join(words), path, line + 1)
        rows.append(numbers.finite(numbers.take(1, columns, "a camera"), "a camera's parameter"))
        check_focal_lengths(numbers, np.zeros(1, int))
        names.append(name.decode(errors="surrogateescape").replace(_SPACE_IN_NAMES, " "))
    cameras = np.reshape(rows, (-1, columns))

    rest = b"\n".join(lines[line + 1 :])
    next_model = re.search(rb"\n[ \t]*+[\d.eE+-]*+\S++[ \t]", rest)  # a line that begins with a name
    numbers = Numbers(rest[: next_model.start()] if next_model else rest, path, line + 2)
    photo_index, measured, fields = read_points(numbers, numbers.counts(1, "the count of points")[0], photo_count)
    if numbers.values[numbers.taken : numbers.taken + 1].any():
        if not next_model:
            numbers.finish()
        logging.getLogger(__name__).warning("%s holds more than one model. Only the first was read.", path)

    if columns == 10:
        poses = poses_from(rotations_from_quaternions(cameras[:, 1:5]), cameras[:, 5:8])
    else:
        poses = np.concatenate([cameras[:, 1:10].reshape(-1, 3, 3), cameras[:, 10:13, None]], axis=2)
    lenses, fields = cameras[:, [0, -2]] * (1, -1), fields | {"cam_from_world": poses}
    if np.count_nonzero(measured >= 0) > MIN_POSITIVE_SHARE * measured.size:
        scene = centred_scene("SIMPLE_RADIAL", lenses, photo_index, np.zeros_like(measured), names=names, **fields)
        if from_corner := _with_pixels_from_the_corner(scene, measured):
            return from_corner
    per_pixel = (cameras[:, -2] / cameras[:, 0] ** 2)[photo_index]
    centred = _bent(_bent(measured, per_pixel), -per_pixel)
    return centred_scene("SIMPLE_RADIAL", lenses, photo_index, centred, names=names, **fields)


def _with_pixels_from_the_corner(scene: Scene, pixels: Floats) -> Scene | None:
    """None unless the pixels miss the points' projections by a shift in each photo, which is its principal point."""
    rows_of, shifts = scene.observations_by_photo(), np.empty_like(pixels)
    seen = np.flatnonzero(scene.observations_per_photo)
    centres = np.full((scene.photo_count, 2), np.nan)
    for photo in seen.tolist():
        rows, camera, pose = rows_of[photo], scene.cameras[photo], scene.cam_from_world[photo]
        projected = camera.project(scene.points[scene.point_index[rows]] @ pose[:, :3].T + pose[:, 3])
        shifts[rows] = np.nan_to_num(pixels[rows] - projected + camera.params[1:3]).clip(-_FAR_PX, _FAR_PX)
        centres[photo] = np.median(shifts[rows], axis=0)
    usual, scatter = np.median(centres[seen], axis=0), np.median(np.hypot(*(shifts - centres[scene.photo_index]).T))
    if usual.min() < max(MIN_PRINCIPAL_POINT_PX, MIN_SHIFT_IN_SCATTERS * scatter):
        return None

    for members in _sharing_a_camera(scene, centres, SAME_CENTRE_IN_SCATTERS * scatter):
        rows = np.concatenate([rows_of[photo] for photo in members])
        centres[members] = np.median(shifts[rows], axis=0) if len(rows) else usual
    cameras = []
    for camera, centre, rows in zip(scene.cameras, centres, rows_of, strict=True):
        size = np.maximum((2 * centre).round(), pixels[rows].max(axis=0, initial=1).round().clip(max=_FAR_PX))
        cameras.append(Camera(camera.model, size[0], size[1], [camera.params[0], *centre, camera.params[3]]))
    return replace(scene, cameras=cameras, pixels=pixels)


def _sharing_a_camera(scene: Scene, centres: Floats, tolerance_px: float) -> Iterator[list[int]]:
    """Such photos have the same f and k to the last digit, and together fix the principal point better than each."""
    with_lens: dict[Camera, list[int]] = {}
    for photo in np.argsort(-scene.observations_per_photo, kind="stable").tolist():
        with_lens.setdefault(scene.cameras[photo], []).append(photo)
    for photos in map(np.array, with_lens.values()):
        while len(photos):
            is_apart = np.hypot(*(centres[photos] - centres[photos[0]]).T) > tolerance_px
            yield photos[~is_apart].tolist()
            photos = photos[is_apart]


def write_nvm(scene: Scene, path: Path) -> None:
    lenses, centred = centred_view(scene, "SIMPLE_RADIAL", "NVM", names_photos=True)
    per_pixel = (-lenses[:, 1] / lenses[:, 0] ** 2)[scene.photo_index]
    measured = _unbent(_unbent(centred, -per_pixel), per_pixel).round(10)
    if not np.isfinite(measured).all():
        raise InputError("NVM's radial model cannot hold distortion this strong. Write a COLMAP folder instead.")
    names = scene.one_line_names("NVM")
    if awkward := [name for name in names if re.search(f"^#|[\t{_SPACE_IN_NAMES}]", name)]:
        raise InputError(f"NVM cannot hold the photo name {awkward[0]!r}. Rename it, or write a COLMAP folder.")
    quaternions, zeros = quaternions_from_rotations(scene.cam_from_world[:, :, :3]), np.zeros(len(names))
    rows = b"".join(as_text(lines_of(lenses[:, 0], quaternions, scene.centres, -lenses[:, 1], zeros))).splitlines()
    words = (name.replace(" ", _SPACE_IN_NAMES).encode(errors="surrogateescape") for name in names)
    pieces = chain(
        [b"%b\n\n%d\n" % (HEADER, len(names))],
        (b"%b %b\n" % pair for pair in zip(words, rows, strict=True)),
        [b"\n%d\n" % len(scene.points)],
        points_as_text(scene, measured, lambda points, colours: [points, colours]),
        [b"\n0\n"],
    )
    write_pieces(path, pieces)


def _bent(pixels: Floats, per_pixel: Floats) -> Floats:
    return pixels * (1 + per_pixel * np.einsum("ni,ni->n", pixels, pixels))[:, None]


def _unbent(pixels: Floats, per_pixel: Floats) -> Floats:
    """The inverse, from the root of g + c·g³ = 1 that is 1 for c = 0. NaN where there is none."""
    c = per_pixel * np.einsum("ni,ni->n", pixels, pixels)
    x = np.sqrt(6.75 * np.abs(c)).clip(1e-100)
    with np.errstate(invalid="ignore"):
        return pixels * (3 / x * np.where(c > 0, np.sinh(np.arcsinh(x) / 3), np.sin(np.arcsin(x) / 3)))[:, None]
