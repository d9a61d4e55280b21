"""COLMAP's rig configuration: a JSON list of rigs, each with its cameras."""

from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from tiepoint.arrays import Floats
from tiepoint.errors import InputError
from tiepoint.formats.colmap.model import poses_from_records


class RigCamera(msgspec.Struct, forbid_unknown_fields=True):
    image_prefix: str
    ref_sensor: bool = False
    cam_from_rig_rotation: tuple[float, float, float, float] | None = None  # w, x, y, z
    cam_from_rig_translation: tuple[float, float, float] | None = None
    camera_model_name: str | None = None
    camera_params: list[float] | None = None

    @property
    def cam_from_rig(self) -> Floats | None:
        if self.cam_from_rig_rotation and self.cam_from_rig_translation:
            return poses_from_records(np.array([self.cam_from_rig_rotation + self.cam_from_rig_translation]))[0]
        return np.eye(3, 4) if self.ref_sensor else None


class Rig(msgspec.Struct):
    cameras: Annotated[list[RigCamera], msgspec.Meta(min_length=1)]


def read_rig_file(path: Path) -> list[Rig]:
    try:
        rigs = msgspec.json.decode(path.read_text("utf-8-sig"), type=list[Rig], strict=False)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give --rig a JSON file, or `folders`.") from error
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is not a rig file as COLMAP reads it: {error}.") from error
    for camera in (camera for rig in rigs for camera in rig.cameras):
        if (camera.cam_from_rig_rotation is None) != (camera.cam_from_rig_translation is None):
            raise InputError(f"{path}: give {camera.image_prefix!r} both a rotation and a translation, or neither.")
        if (mounting := camera.cam_from_rig) is not None and not np.isfinite(mounting).all():
            raise InputError(f"{path}: the mounting of {camera.image_prefix!r} is not a quaternion and a translation.")
        if camera.camera_params and not camera.camera_model_name:
            raise InputError(f"{path}: {camera.image_prefix!r} has camera_params but no camera_model_name.")
    return rigs
