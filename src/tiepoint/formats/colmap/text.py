"""COLMAP's cameras.txt, images.txt and points3D.txt."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tiepoint.arrays import Integers
from tiepoint.errors import InputError
from tiepoint.formats.colmap.model import ID_LIMIT, KEYPOINT, NO_POINT, PHOTO, POINT, Model
from tiepoint.formats.cursors import in_any_case
from tiepoint.formats.numbers import (
    END_OF_LINE,
    MAX_WHOLE,
    Numbers,
    as_text,
    items_after,
    line_error,
    lines_with_lists,
    read_text,
    without_comments,
)
from tiepoint.geometry.camera import Camera

_LINE_MARK = -7e22  # stands for a line break among the numbers: no model holds it, and it is quick to parse
_FILE_NAME = re.compile(rb"\.[A-Za-z]{2}\w*\s*$")  # by its suffix


def read_text_model(folder: Path) -> Model:
    camera_ids, cameras = _read_cameras(in_any_case(folder / "cameras.txt"))
    photos, names, keypoints = _read_photos(in_any_case(folder / "images.txt"))
    points, tracks = _read_points(in_any_case(folder / "points3D.txt"))
    named = np.concatenate([np.empty(0, int), *(each["point"][each["point"] != NO_POINT] for each in keypoints)])
    if len(named) > len(tracks):
        raise InputError(
            f"{folder / 'points3D.txt'} holds {len(tracks)} observations, but images.txt has {len(named)}. "
            "It is cut off, or belongs to another model."
        )
    return Model(camera_ids, cameras, photos, names, keypoints, points, tracks)


def text_files(model: Model) -> dict[str, Iterator[bytes]]:
    """Each file's name, and its content in pieces."""
    if model.points["id"].max(initial=0) >= MAX_WHOLE:
        raise InputError(f"Point IDs in text must be below {MAX_WHOLE}. Write a binary model instead.")
    return {"cameras.txt": _cameras(model), "images.txt": _photos(model), "points3D.txt": _points(model)}


def filled_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Those that are neither empty nor comments, each after its number."""
    lines = enumerate(without_comments(read_text(path)).splitlines(), 1)
    return ((number, line) for number, line in lines if line.strip())


def _read_cameras(path: Path) -> tuple[Integers, list[Camera]]:
    ids, cameras = [], []
    for number, line in filled_lines(path):
        words = line.split()
        numbers = Numbers(b" ".join(words[:1] + words[2:]), path, number)
        camera_id, width, height = numbers.whole(numbers.take(1, 3, "a camera")[0], "an ID or size", ID_LIMIT)
        try:
            cameras.append(Camera(words[1].decode(errors="replace"), width, height, numbers.values[3:]))
        except InputError as error:
            raise line_error(path, number, str(error)) from error
        ids.append(camera_id)
    return np.array(ids, np.int64), cameras


def _read_photos(path: Path) -> tuple[np.ndarray, list[str], list[np.ndarray]]:
    """A photo's line is followed by one of keypoints, which may be empty or missing. A name may hold spaces."""
    photos, names = [], []
    keypoints: list[np.ndarray] = []
    expects_keypoints_at = 0
    for number, line in filled_lines(path):
        if expects_keypoints_at and not _is_photo(line, follows_photo=number == expects_keypoints_at):
            numbers, expects_keypoints_at = Numbers(line, path, number), 0
            places = numbers.take(-(-len(numbers.values) // 3), 3, "keypoints of three numbers each")
            keypoints[-1] = each = np.empty(len(places), KEYPOINT)
            each["pixel"] = numbers.finite(places[:, :2], "a keypoint's position")
            each["point"] = np.where(numbers.values[2::3] < MAX_WHOLE, numbers.values[2::3], NO_POINT).clip(NO_POINT)
            continue
        *words, name = line.strip().split(maxsplit=9)
        numbers, expects_keypoints_at = Numbers(b" ".join(words), path, number), number + 1
        (places,) = numbers.take(1, 9, "an image")
        photo_id, camera_id = numbers.whole(places[[0, 8]], "an ID", ID_LIMIT)
        photos.append((photo_id, numbers.finite(places[1:8], "a pose"), camera_id))
        names.append(name.decode(errors="surrogateescape"))
        keypoints.append(np.empty(0, KEYPOINT))
    return np.array(photos, PHOTO), names, keypoints


def _is_photo(line: bytes, *, follows_photo: bool) -> bool:
    """In the very next line only a file's name tells, as where a script left out the empty lines of keypoints."""
    if follows_photo:
        return _FILE_NAME.search(line[-40:]) is not None
    return len(line.split()) == 10 or re.search(rb"[^\s\d.eE+-]", line) is not None


def _read_points(path: Path) -> tuple[np.ndarray, Integers]:
    text = without_comments(read_text(path)).rstrip()
    numbers = Numbers(text.replace(b"\n", b" %r\n" % _LINE_MARK), path)
    ends = np.append(np.flatnonzero(numbers.values == _LINE_MARK), len(numbers.values))
    starts = np.append(0, ends[:-1] + 1)
    starts, sizes = starts[ends > starts], (ends - starts)[ends > starts]
    if len(wrong := starts[(sizes < 8) | (sizes % 2 == 1)]):
        raise numbers.error(wrong[0], "a point takes 8 numbers and then pairs. The file is cut off or damaged.")
    points = np.empty(len(starts), POINT)
    points["id"], points["length"] = numbers.whole(starts, "a point's ID"), (sizes - 8) // 2
    points["position"] = numbers.finite(starts[:, None] + np.arange(1, 4), "a point's position")
    points["colour"] = numbers.whole(starts[:, None] + np.arange(4, 7), "a colour", 256)
    elements, _ = items_after(starts + 8, (sizes - 8) // 2, 2)
    return points, numbers.whole(elements, "a track's image or keypoint", ID_LIMIT)


def _cameras(model: Model) -> Iterator[bytes]:
    yield b"# CAMERA_ID, MODEL, WIDTH, HEIGHT, PARAMS[]\n"
    for camera_id, camera in zip(model.camera_ids, model.cameras, strict=True):
        yield b"%d %b %d %d " % (camera_id, camera.model.encode(), camera.width, camera.height)
        yield from as_text(np.append(camera.params, END_OF_LINE))


def _photos(model: Model) -> Iterator[bytes]:
    yield b"# IMAGE_ID, QW, QX, QY, QZ, TX, TY, TZ, CAMERA_ID, NAME\n# POINTS2D[] as (X, Y, POINT3D_ID)\n"
    for photo, name, keypoints in zip(model.photos, model.names, model.keypoints, strict=True):
        (pose,) = as_text(np.array([photo["id"], *photo["pose"], photo["camera"], END_OF_LINE]))
        yield b"%b %b\n" % (pose.rstrip(), name.encode(errors="surrogateescape"))
        yield from as_text(np.append(np.column_stack([keypoints["pixel"], keypoints["point"]]), END_OF_LINE))


def _points(model: Model) -> Iterator[bytes]:
    yield b"# POINT3D_ID, X, Y, Z, R, G, B, ERROR, TRACK[] as (IMAGE_ID, POINT2D_IDX)\n"
    heads = np.column_stack([model.points[field] for field in ("id", "position", "colour", "error")])
    yield from as_text(lines_with_lists(heads, model.points["length"].astype(int), model.tracks))
