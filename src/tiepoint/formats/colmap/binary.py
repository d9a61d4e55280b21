"""COLMAP's cameras.bin, images.bin and points3D.bin."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tiepoint.arrays import Bytes, Integers
from tiepoint.errors import InputError
from tiepoint.formats.colmap.model import KEYPOINT, MODEL_NAMES, PHOTO, POINT, Model
from tiepoint.formats.cursors import BinaryCursor, in_any_case
from tiepoint.geometry.camera import PARAM_NAMES, Camera
from tiepoint.jit import inlined, kernel

_POINT_BYTES, _ELEMENT_BYTES = POINT.itemsize, 8


def read_binary(folder: Path) -> Model:
    camera_ids, cameras = _read_cameras(BinaryCursor(in_any_case(folder / "cameras.bin")))
    photos, names, keypoints = _read_photos(BinaryCursor(in_any_case(folder / "images.bin")))
    points, tracks = _read_points(BinaryCursor(in_any_case(folder / "points3D.bin")))
    return Model(camera_ids, cameras, photos, names, keypoints, points, tracks)


def binary_files(model: Model) -> dict[str, Iterator[Any]]:
    """Each file's name, and its content in pieces."""
    return {"cameras.bin": _cameras(model), "images.bin": _photos(model), "points3D.bin": _points(model)}


def _read_cameras(file: BinaryCursor) -> tuple[Integers, list[Camera]]:
    ids, cameras = [], []
    for _ in range(file.count(24)):
        camera_id, code, width, height = file.values("IIQQ")
        model = MODEL_NAMES[code] if code < len(MODEL_NAMES) else f"number {code}"
        params = file.array("<f8", len(PARAM_NAMES.get(model, ())))
        try:
            cameras.append(Camera(model, width, height, params))
        except InputError as error:
            raise file.error(str(error)) from error
        ids.append(camera_id)
    file.finish()
    return np.array(ids, np.int64), cameras


def _read_photos(file: BinaryCursor) -> tuple[np.ndarray, list[str], list[np.ndarray]]:
    photos, names, keypoints = np.empty(file.count(PHOTO.itemsize), PHOTO), [], []
    for row in range(len(photos)):
        photos[row] = file.array(PHOTO, 1)[0]
        names.append(file.until(b"\0").decode(errors="surrogateescape"))
        keypoints.append(file.array(KEYPOINT, file.count(KEYPOINT.itemsize)))
    file.finish()
    return photos, names, keypoints


def _read_points(file: BinaryCursor) -> tuple[np.ndarray, Integers]:
    points = np.empty(file.count(_POINT_BYTES), POINT)
    records = np.frombuffer(file.content, np.uint8, offset=file.offset)
    tracks = np.empty(((len(records) - points.nbytes) // _ELEMENT_BYTES, 2), "<u4")
    whole_points, size = _unzip(records, points.view(np.uint8), tracks.ravel().view(np.uint8))
    file.offset += size
    if whole_points < len(points):
        raise file.error("a track runs past the end of the file. It is cut off or damaged.")
    file.finish()
    return points, tracks


def _cameras(model: Model) -> Iterator[Any]:
    yield struct.pack("<Q", len(model.cameras))
    for camera_id, camera in zip(model.camera_ids, model.cameras, strict=True):
        yield struct.pack("<IIQQ", camera_id, MODEL_NAMES.index(camera.model), camera.width, camera.height)
        yield camera.params.astype("<f8")


def _photos(model: Model) -> Iterator[Any]:
    yield struct.pack("<Q", len(model.photos))
    for photo, name, keypoints in zip(model.photos, model.names, model.keypoints, strict=True):
        if "\0" in name:
            raise InputError(f"The photo name {name!r} holds a null character, which COLMAP cannot store.")
        yield photo.tobytes() + name.encode(errors="surrogateescape") + struct.pack("<xQ", len(keypoints))
        yield keypoints.view(np.uint8)


def _points(model: Model) -> Iterator[Any]:
    yield struct.pack("<Q", len(model.points))
    records = np.empty(model.points.nbytes + model.tracks.nbytes, np.uint8)
    _zip(model.points.view(np.uint8), model.tracks.ravel().view(np.uint8), records)
    yield records


@kernel
def _unzip(records: Bytes, points: Bytes, tracks: Bytes) -> tuple[int, int]:
    """Part the points from the tracks that follow each. Returns how many points were whole, and their bytes."""
    done = 0
    for point in range(len(points) // _POINT_BYTES):
        start = point * _POINT_BYTES
        size = _track_bytes(records, start + done)
        if size > len(tracks) - done:
            return point, start + done
        _copy(records, start + done, points, start, _POINT_BYTES)
        _copy(records, start + done + _POINT_BYTES, tracks, done, size)
        done += size
    return len(points) // _POINT_BYTES, len(points) + done


@kernel
def _zip(points: Bytes, tracks: Bytes, records: Bytes) -> None:
    done = 0
    for start in range(0, len(points), _POINT_BYTES):
        size = _track_bytes(points, start)
        _copy(points, start, records, start + done, _POINT_BYTES)
        _copy(tracks, done, records, start + done + _POINT_BYTES, size)
        done += size


@inlined
def _track_bytes(content: Bytes, point_start: int) -> int:
    """The size of a point's track, capped far above any file's so that it cannot overflow."""
    length = 0
    for byte in range(8):
        length = min(256 * length + int(content[point_start + _POINT_BYTES - 1 - byte]), 1 << 48)
    return length * _ELEMENT_BYTES


@inlined
def _copy(source: Bytes, source_start: int, target: Bytes, target_start: int, size: int) -> None:
    for byte in range(size):
        target[np.uint64(target_start + byte)] = source[np.uint64(source_start + byte)]
