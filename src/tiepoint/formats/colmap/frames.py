"""COLMAP 4's rigs and frames. Where they are present they decide the poses, and those in the images file are stale."""

import logging
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.errors import InputError
from tiepoint.formats.colmap.model import Model, poses_from_records, records_of
from tiepoint.formats.colmap.text import filled_lines
from tiepoint.formats.cursors import BinaryCursor, in_any_case
from tiepoint.formats.numbers import Numbers
from tiepoint.geometry.pose import composed, inverted
from tiepoint.scene.rigs import first_in_frame, rig_of_cameras
from tiepoint.scene.scene import Scene

CAMERA = 0  # among the kinds of sensor
_IDENTITY = (1.0, 0, 0, 0, 0, 0, 0)


class _Line:
    """A line of text that answers as a `BinaryCursor` does."""

    def __init__(self, path: Path, number: int, line: bytes) -> None:
        self.numbers = Numbers(line.upper().replace(b"CAMERA", b"%d" % CAMERA).replace(b"IMU", b"1"), path, number)

    def values(self, layout: str) -> tuple[Any, ...]:
        (places,) = self.numbers.take(1, len(layout), "this record")
        read = self.numbers.finite if "d" in layout else self.numbers.whole
        return tuple(read(places, "this value").tolist())

    def error(self, cause: str) -> InputError:
        return self.numbers.error(0, cause)


def posed_by_frames(scene: Scene, folder: Path, suffix: str) -> Scene:
    rigs_file, frames_file = (in_any_case(folder / f"{stem}{suffix}") for stem in ("rigs", "frames"))
    if not frames_file.exists():
        return scene
    rigs = dict(map(_read_rig, _records(rigs_file)))
    row_of_id = {photo_id: row for row, photo_id in enumerate(np.asarray(scene.photo_ids).tolist())}
    records, frames = np.full((scene.photo_count, 2, 7), np.nan), np.zeros(scene.photo_count, np.int64)
    for record in _records(frames_file):
        (frame_id, rig_id), rig_from_world, (count,) = record.values("II"), record.values("d" * 7), record.values("I")
        members = [record.values("iIQ") for _ in range(count)]
        photos = [
            (camera, row_of_id[photo]) for kind, camera, photo in members if kind == CAMERA and photo in row_of_id
        ]
        for camera, row in photos:
            if camera not in rigs.get(rig_id, {}):
                raise record.error(f"rig {rig_id} has no pose for camera {camera} in {rigs_file.name}.")
            records[row], frames[row] = (rigs[rig_id][camera], rig_from_world), frame_id
    if not (posed := np.isfinite(records).all(axis=(1, 2))).all():
        raise InputError(
            f"{frames_file} has no pose for the image {scene.photo_names()[posed.argmin()]!r}. If the file is left "
            f"over from an older model, delete it and {rigs_file.name}."
        )
    mountings, cam_from_rig = poses_from_records(records[:, 0]), scene.mountings
    scene = replace(scene, cam_from_world=composed(mountings, poses_from_records(records[:, 1])))
    if len(np.unique(frames)) == scene.photo_count:
        return scene
    cam_from_rig[scene.camera_of_photo] = mountings
    if not np.array_equal(cam_from_rig[scene.camera_of_photo], mountings, equal_nan=True):
        logging.getLogger(__name__).warning("%s has a camera in several rigs, so photos are read singly.", folder)
        return scene
    return replace(scene, frame_of_photo=frames, cam_from_rig=cam_from_rig)


def rig_files(scene: Scene, model: Model, suffix: str) -> dict[str, Iterator[bytes]]:
    """None for a scene without rigs, which older versions of COLMAP can then read too."""
    if (frames := scene.frame_of_photo) is None:
        return {}
    cameras, mountings, firsts = scene.camera_of_photo, scene.mountings, first_in_frame(frames)
    rigs = rig_of_cameras(frames, cameras, len(mountings))
    references = first_in_frame(rigs, np.abs(mountings - np.eye(3, 4)).sum(axis=(1, 2)))
    mountings = composed(mountings, inverted(mountings[references]))
    rig_from_world = composed(inverted(mountings[cameras]), scene.cam_from_world)
    if (is_loose := ~np.isclose(rig_from_world, rig_from_world[firsts], 1e-9, 1e-6).all(axis=(1, 2))).any():
        raise InputError(
            f"{scene.photo_names()[is_loose.argmax()]} is not where its rig puts it, and COLMAP would move it there. "
            "Adjust the scene first, or write it without frame_of_photo."
        )
    ids, of_mountings, of_frames = model.camera_ids.tolist(), records_of(mountings), records_of(rig_from_world)
    rig_records: list[list[tuple[Any, ...]]] = []
    for reference in np.unique(references).tolist():
        others = [each for each in np.flatnonzero(references == reference).tolist() if each != reference]
        rig_records.append([("II", ids[reference], 1 + len(others)), ("iI", CAMERA, ids[reference])])
        rig_records[-1] += [("iIB7d", CAMERA, ids[each], 1, *of_mountings[each].tolist()) for each in others]
    photos_of_frames: dict[int, list[tuple[Any, ...]]] = {first: [] for first in np.unique(firsts).tolist()}
    for first, camera, photo_id in zip(firsts.tolist(), cameras.tolist(), model.photos["id"].tolist(), strict=True):
        photos_of_frames[first].append(("iIQ", CAMERA, ids[camera], photo_id))
    frame_records = [
        [("II7dI", number, ids[references[cameras[first]]], *of_frames[first].tolist(), len(photos)), *photos]
        for number, (first, photos) in enumerate(photos_of_frames.items(), 1)
    ]
    return {f"rigs{suffix}": _written(rig_records, suffix), f"frames{suffix}": _written(frame_records, suffix)}


def _written(records: Sequence[Sequence[tuple[Any, ...]]], suffix: str) -> Iterator[bytes]:
    """A record is made of groups of values, each after its layout. One that begins with "i" names a camera."""
    if suffix == ".bin":
        yield struct.pack("<Q", len(records))
        yield from (struct.pack(f"<{layout}", *values) for record in records for layout, *values in record)
        return
    for record in records:
        groups = (["CAMERA", *values[1:]] if layout[0] == "i" else values for layout, *values in record)
        yield " ".join(str(value) for group in groups for value in group).encode() + b"\n"


def _records(path: Path) -> Iterator[BinaryCursor | _Line]:
    if path.suffix.lower() == ".txt":
        yield from (_Line(path, number, line) for number, line in filled_lines(path))
        return
    file = BinaryCursor(path)
    for _ in range(file.count(8)):
        yield file
    file.finish()


def _read_rig(record: BinaryCursor | _Line) -> tuple[int, dict[int, Floats]]:
    """The rig's ID, and the `cam_from_rig` of each of its cameras that has one."""
    rig_id, count = record.values("II")
    cameras = {}
    for index in range(count):
        kind, sensor = record.values("iI")
        pose = _IDENTITY if index == 0 else record.values("d" * 7) if record.values("B")[0] else None
        if kind == CAMERA and pose:
            cameras[sensor] = np.array(pose)
    return rig_id, cameras
