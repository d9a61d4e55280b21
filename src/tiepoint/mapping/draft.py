"""A scene while it is being mapped."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.mapping.calibration.record import Calibration, Intrinsics
from tiepoint.scene.scene import Scene


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Draft(Scene):
    """Some of a capture's photos. Its observations are sorted by point, and remember where they came from."""

    calibrations: list[Calibration]  # for each camera
    photo_ids: Integers = field()  # positions in the list of all photos
    keypoint_index: Integers = field()  # rows of the table of all keypoints
    sigmas: Floats = field()

    @classmethod
    def posed(cls, photo_ids: Integers, intrinsics: Sequence[Intrinsics], cam_from_world: Floats) -> "Draft":
        """Without points."""
        nothing = np.empty(0, int)
        return cls(
            **_camera_fields(intrinsics),
            cam_from_world=cam_from_world,
            photo_ids=photo_ids,
            points=np.empty((0, 3)),
            photo_index=nothing,
            point_index=nothing,
            pixels=np.empty((0, 2)),
            keypoint_index=nothing,
            sigmas=np.empty(0),
        )

    @classmethod
    def from_scene(cls, scene: Scene, photo_ids: Integers) -> "Draft":
        """The poses and cameras of a finished model."""
        of_cameras = [Intrinsics(camera, Calibration(camera)) for camera in scene.cameras]
        return cls.posed(photo_ids, [of_cameras[each] for each in scene.camera_of_photo], scene.cam_from_world)

    @property
    def intrinsics(self) -> list[Intrinsics]:
        """For each photo."""
        return [Intrinsics(self.cameras[each], self.calibrations[each]) for each in self.camera_of_photo.tolist()]

    def with_intrinsics(self, intrinsics: Sequence[Intrinsics]) -> "Draft":
        return replace(self, **_camera_fields(intrinsics))

    def as_scene(self) -> Scene:
        return Scene(**{name: value for name, value in vars(self).items() if name != "calibrations"})

    def _rows(self, kind: str, rows: Integers) -> dict[str, Any]:
        own = {"calibrations": [self.calibrations[row] for row in rows]} if kind == "camera" else {}
        return super()._rows(kind, rows) | own


def _camera_fields(intrinsics: Sequence[Intrinsics]) -> dict[str, Any]:
    """One camera for each calibration, or for each of its photos if some terms vary."""
    first_users: dict[object, int] = {}
    keys = (row if calibration.varying else calibration for row, (_, calibration) in enumerate(intrinsics))
    rows, index = np.unique([first_users.setdefault(key, row) for row, key in enumerate(keys)], return_inverse=True)
    used = [intrinsics[row] for row in rows]
    cameras, calibrations = [each.camera for each in used], [each.calibration for each in used]
    return {"cameras": cameras, "calibrations": calibrations, "camera_of_photo": index}


NO_SCENE = Draft.posed(np.empty(0, int), [], np.empty((0, 3, 4)))
