"""COLMAP 4's rigs and frames. Where they are present they decide the poses, and those in the images file are stale."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.errors import InputError
from tiepoint.formats.colmap.model import poses_from_records
from tiepoint.formats.colmap.text import filled_lines
from tiepoint.formats.cursors import BinaryCursor, in_any_case
from tiepoint.formats.numbers import Numbers
from tiepoint.geometry.pose import composed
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
    records, shares_frame = np.full((scene.photo_count, 2, 7), np.nan), False
    for record in _records(frames_file):
        (_, rig_id), rig_from_world, (count,) = record.values("II"), record.values("d" * 7), record.values("I")
        members = [record.values("iIQ") for _ in range(count)]
        photos = [
            (camera, row_of_id[photo]) for kind, camera, photo in members if kind == CAMERA and photo in row_of_id
        ]
        for camera, row in photos:
            if camera not in rigs.get(rig_id, {}):
                raise record.error(f"rig {rig_id} has no pose for camera {camera} in {rigs_file.name}.")
            records[row] = rigs[rig_id][camera], rig_from_world
        shares_frame |= len(photos) > 1
    if not (posed := np.isfinite(records).all(axis=(1, 2))).all():
        raise InputError(
            f"{frames_file} has no pose for the image {scene.photo_names()[posed.argmin()]!r}. If the file is left "
            f"over from an older model, delete it and {rigs_file.name}."
        )
    if shares_frame:
        logging.getLogger(__name__).warning(
            "%s has rigs of several cameras, which are read as independent photos.", folder
        )
    return replace(scene, cam_from_world=composed(poses_from_records(records[:, 0]), poses_from_records(records[:, 1])))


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
