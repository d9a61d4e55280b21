"""Which camera of which rig took each photo, and at which instant."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.errors import InputError
from tiepoint.formats.rig_file import Rig, RigCamera
from tiepoint.geometry.camera import Camera
from tiepoint.photos.photo import Photo

NO_SENSOR = -1


@dataclass(frozen=True)
class RigPlan:
    prefixes: list[str]  # of each sensor's photos
    cam_from_rig: Floats  # for each sensor; NaN where it is not known
    sensor_of_photo: Integers
    frame_of_photo: Integers  # a photo outside the rigs has a frame of its own


def rig_of_folders(photos: Sequence[Photo]) -> list[Rig]:
    folders = sorted({photo.name.rpartition("/")[0] for photo in photos} - {""})
    if len(folders) < 2:
        raise InputError(
            f"--rig folders needs a subfolder for each of two or more cameras, and there are {len(folders)}."
        )
    return [Rig([RigCamera(f"{folder}/") for folder in folders])]


def plan_rigs(photos: Sequence[Photo], rigs: Sequence[Rig]) -> tuple[list[Photo], RigPlan]:
    """Also the photos, with a calibration for each sensor."""
    sensors = [(number, camera) for number, rig in enumerate(rigs) for camera in rig.cameras]
    prefixes = [camera.image_prefix.replace("\\", "/") for _, camera in sensors]
    longest_first = sorted(range(len(sensors)), key=lambda sensor: -len(prefixes[sensor]))
    sensor_of_photo = np.array(
        [next((each for each in longest_first if photo.name.startswith(prefixes[each])), NO_SENSOR) for photo in photos]
    )
    own_photos, instants = list(photos), [(NO_SENSOR, photo.name) for photo in photos]
    for sensor, ((rig, camera), prefix) in enumerate(zip(sensors, prefixes, strict=True)):
        if not len(rows := np.flatnonzero(sensor_of_photo == sensor).tolist()):
            raise InputError(
                f"The rig has a camera {prefix!r}, but no photo's name begins so: one is {photos[0].name}."
            )
        if len(sizes := {(photos[row].width, photos[row].height) for row in rows}) > 1:
            raise InputError(f"The photos of the rig's camera {prefix!r} have several sizes: {sorted(sizes)}.")
        for row, instant in zip(
            rows, _instants([photos[row].name[len(prefix) :] for row in rows], prefix), strict=True
        ):
            own_photos[row], instants[row] = _of_sensor(photos[row], photos[rows[0]], prefix, camera), (rig, instant)
    numbers: dict[tuple[int, str], int] = {}
    frames = np.array([numbers.setdefault(each, len(numbers)) for each in instants])
    if len(numbers) == len(photos):
        examples = " and ".join(photos[sensor_of_photo.tolist().index(each)].name for each in range(len(sensors))[:2])
        raise InputError(
            f"No two cameras of the rig have a photo of the same name: {examples}. Name each instant alike."
        )
    mountings = [np.full((3, 4), np.nan) if (each := camera.cam_from_rig) is None else each for _, camera in sensors]
    return own_photos, RigPlan(prefixes, np.array(mountings), sensor_of_photo, frames)


def _instants(names: list[str], prefix: str) -> list[str]:
    """Names without their suffix, their letter case, or a repeat of their folder's name."""
    folder = re.escape(PurePosixPath(prefix).name.casefold())
    stems = [name.rpartition(".")[0].casefold() or name for name in names]
    if all(re.search(own := rf"^{folder}[-_ ]|[-_ ]{folder}$", stem) for stem in stems):
        stems = [re.sub(own, "", stem) for stem in stems]
    if (commonest := Counter(stems).most_common(1)[0])[1] > 1:
        raise InputError(f"The rig's camera {prefix!r} has two photos of the instant {commonest[0]!r}. Keep one.")
    return stems


def _of_sensor(photo: Photo, first: Photo, prefix: str, sensor: RigCamera) -> Photo:
    photo = replace(photo, device=first.device, serial=prefix)
    if not (model := sensor.camera_model_name) or (photo.camera and not sensor.camera_params):
        return photo
    camera = Camera(model, photo.width, photo.height, sensor.camera_params) if sensor.camera_params else None
    return replace(photo, camera=camera, camera_model=model.upper())
