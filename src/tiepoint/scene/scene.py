"""The Scene: cameras, poses, points and the observations that tie them, as a structure of arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.arrays import Bytes, Floats, Integers, Mask
from tiepoint.checks import MAX_MAGNITUDE, as_numbers
from tiepoint.errors import InputError
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.lens import LENS_SIZE
from tiepoint.geometry.pose import centres_of, composed, inverted, poses_from
from tiepoint.geometry.shutter import MOTION_SIZE, all_at_times, readout_gradients
from tiepoint.scene.reprojection import reprojection_errors
from tiepoint.scene.rigs import Rigs

MAX_ROTATION_DEFECT = 1e-4  # in any entry of RᵀR − I: passes rotations printed with six digits

# For each kind of row, its fields: their type (None for a list) and the shape of one row. The first sets the count.
_FIELDS: dict[str, dict[str, tuple[Any, tuple[int, ...]]]] = {
    "camera": {"cameras": (None, ()), "camera_ids": (np.int64, ()), "cam_from_rig": (np.float64, (3, 4))},
    "photo": {
        "cam_from_world": (np.float64, (3, 4)),
        "camera_of_photo": (np.int32, ()),
        "names": (None, ()),
        "photo_ids": (np.int64, ()),
        "keypoints": (None, ()),
        "frame_of_photo": (np.int64, ()),
        "readout_motions": (np.float64, (MOTION_SIZE,)),
    },
    "point": {"points": (np.float64, (3,)), "colours": (np.uint8, (3,)), "point_ids": (np.int64, ())},
    "observation": {
        "pixels": (np.float64, (2,)),
        "photo_index": (np.int32, ()),
        "point_index": (np.int32, ()),
        "sigmas": (np.float64, ()),
        "keypoint_index": (np.int32, ()),
    },
}
_REFERENCE_TO = {"camera": "camera_of_photo", "photo": "photo_index", "point": "point_index"}


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Scene:
    """A reconstruction. Arrays that already have the right type and layout are shared, not copied."""

    cameras: list[Camera]
    camera_of_photo: Integers
    cam_from_world: Floats  # photos×3×4
    points: Floats  # points×3
    photo_index: Integers  # this and the next two hold one row for each observation, in any order
    point_index: Integers
    pixels: Floats
    names: list[str] | None = None  # of the photos
    colours: Bytes | None = None  # points×3, RGB
    sigmas: Floats | None = None  # each observation's standard deviation in pixels

    # Rigs. Each camera is a sensor, and photos that one rig took at one instant have the same number for their frame.
    frame_of_photo: Integers | None = None
    cam_from_rig: Floats | None = None  # cameras×3×4; by default, as the first frames show them
    # Photos×6: how a rolling shutter's camera turns and moves, along its own axes, from its first line to its last.
    readout_motions: Floats | None = None

    # What ties a COLMAP model to its database.
    camera_ids: Integers | None = None
    photo_ids: Integers | None = None
    point_ids: Integers | None = None
    keypoints: list[Floats] | None = None  # for each photo, the pixels of all its keypoints, triangulated or not
    keypoint_index: Integers | None = None  # each observation's row in its photo's keypoints

    def __post_init__(self) -> None:
        for fields in _FIELDS.values():
            for name, (dtype, row_shape) in fields.items():
                if (given := getattr(self, name)) is None and hasattr(Scene, name):  # optional fields have a default
                    continue
                vars(self)[name] = _as_list(name, given) if dtype is None else _as_array(name, given, dtype, row_shape)
        self._check_references()

    def _check_references(self) -> None:
        """Kernels trust indices, and a scene's arrays and lists can be edited in place. So each use checks again."""
        if not all(isinstance(camera, Camera) for camera in self.cameras):
            raise InputError("cameras must be a list of tiepoint.Camera.")
        for kind, fields in _FIELDS.items():
            count = self._count(kind)
            for name, (dtype, row_shape) in fields.items():
                if (value := getattr(self, name)) is not None and len(value) != count:
                    raise InputError(f"{name} has {len(value)} rows, but there are {count} {kind}s.")
                if value is not None and dtype and (value.shape[1:] != row_shape or value.dtype != dtype):
                    raise InputError(f"{name} was changed in place to {value.dtype} of shape {value.shape}.")
        for kind, name in _REFERENCE_TO.items():
            index, count = getattr(self, name), self._count(kind)
            if index.view(np.uint32).max(initial=0) >= count and len(index):
                row = np.argmax((index < 0) | (index >= count))
                raise InputError(f"{name}[{row}] is {index[row]}, but there are {count} {kind}s, numbered from 0.")

    def __repr__(self) -> str:
        return f"Scene({', '.join(f'{self._count(kind)} {kind}s' for kind in _FIELDS)})"

    def _count(self, kind: str) -> int:
        return len(getattr(self, next(iter(_FIELDS[kind]))))

    @property
    def photo_count(self) -> int:
        return len(self.cam_from_world)

    @property
    def centres(self) -> Floats:
        """Where each photo was taken."""
        return centres_of(self.cam_from_world)

    @property
    def rig_from_world(self) -> Floats:
        """For each photo, the pose of its frame."""
        return composed(inverted(self.mountings[self.camera_of_photo]), self.cam_from_world)

    @property
    def mountings(self) -> Floats:
        """`cam_from_rig`, or else what the poses show of it, with the first camera of each rig as its frame."""
        alone = np.tile(np.eye(3, 4), (len(self.cameras), 1, 1))
        if self.cam_from_rig is not None or self.frame_of_photo is None:
            return alone if self.cam_from_rig is None else self.cam_from_rig
        self._check_references()
        everything, no_camera = np.ones(self.photo_count, bool), np.zeros(len(alone), bool)
        rigs = Rigs.of(self.frame_of_photo, self.camera_of_photo, alone, no_camera, everything, ~everything)
        return rigs.mountings(self.cam_from_world[:, :, :3], self.centres)

    @property
    def readout_gradients(self) -> Floats:
        """For each photo."""
        sizes = np.array([(camera.width, camera.height) for camera in self.cameras], float).reshape(-1, 2)
        return readout_gradients(sizes)[self.camera_of_photo]

    @property
    def lenses(self) -> Floats:
        """Each camera as the general lens that kernels take."""
        return np.array([camera.lens for camera in self.cameras]).reshape(-1, LENS_SIZE)

    @property
    def track_lengths(self) -> Integers:
        """How many observations each point has."""
        self._check_references()
        return np.bincount(self.point_index, minlength=len(self.points))

    @property
    def observations_per_photo(self) -> Integers:
        self._check_references()
        return np.bincount(self.photo_index, minlength=self.photo_count)

    @property
    def viewing_distance(self) -> float:
        """The median distance from a camera to a point that it sees."""
        self._check_references()
        rows = np.s_[:: len(self.pixels) // 2000 + 1]
        sight_lines = self.points[self.point_index[rows]] - self.centres[self.photo_index[rows]]
        return float(np.median(np.linalg.norm(sight_lines, axis=1)))

    def photo_names(self) -> list[str]:
        """The names, or numbers in their place."""
        return self.names or [f"{photo:06d}" for photo in range(self.photo_count)]

    def one_line_names(self, format_name: str) -> list[str]:
        """`photo_names`, for a text format that ends each at the end of a line."""
        if awkward := [name for name in self.photo_names() if name.strip().splitlines() != [name]]:
            raise InputError(f"{format_name} cannot hold the photo name {awkward[0]!r}. Write a binary COLMAP folder.")
        return self.photo_names()

    def point_colours(self) -> Bytes:
        """The colours, or grey in their place."""
        return np.full((len(self.points), 3), 128, np.uint8) if self.colours is None else self.colours

    def observations_by_photo(self) -> Sequence[Integers]:
        narrow = self.photo_index.astype(np.min_scalar_type(self.photo_count))  # 16 bits get a radix sort
        return np.split(np.argsort(narrow, kind="stable"), self.observations_per_photo.cumsum())[:-1]

    def rows_within_photos(self) -> Integers:
        """Each observation's number among those of its photo."""
        rows = np.empty(len(self.pixels), np.int32)
        for own in self.observations_by_photo():
            rows[own] = np.arange(len(own))
        return rows

    def reprojection_errors(self) -> Floats:
        """Each observation's distance in pixels from its point's projection; infinite where the point is behind."""
        self._check_references()
        poses, points, point_index = self.cam_from_world, self.points, self.point_index
        if self.readout_motions is not None:  # each observation gets a point of its own, in its camera's frame
            poses, points = np.tile(np.eye(3, 4), (len(poses), 1, 1)), self._points_as_read()[1]
            point_index = np.arange(len(points), dtype=np.int32)
        lenses = self.lenses[self.camera_of_photo]
        return reprojection_errors(lenses, poses, points, self.photo_index, point_index, self.pixels)

    def with_global_shutter(self) -> Self:
        """Without `readout_motions`: each observation is moved to where the pose of the middle line would see it."""
        if self.readout_motions is None:
            return self
        pixels, (at_once, as_read) = self.pixels.copy(), self._points_as_read()
        for rows, camera in zip(self.observations_by_photo(), self.camera_of_photo, strict=True):
            project = self.cameras[camera].project
            pixels[rows] += np.nan_to_num(project(at_once[rows]) - project(as_read[rows]), posinf=0, neginf=0)
        return replace(self, pixels=pixels, readout_motions=None)

    def _points_as_read(self) -> tuple[Floats, Floats]:
        """Each observation's point in its camera's frame: at the middle line, and when its own line was read."""
        assert self.readout_motions is not None
        at_once, as_read, gradients = (
            np.empty((len(self.pixels), 3)),
            np.empty((len(self.pixels), 3)),
            self.readout_gradients,
        )
        for photo, rows in enumerate(self.observations_by_photo()):
            pose, times = self.cam_from_world[photo], self.pixels[rows] @ gradients[photo] - 0.5
            at_once[rows] = in_cam = self.points[self.point_index[rows]] @ pose[:, :3].T + pose[:, 3]
            as_read[rows] = all_at_times(in_cam, self.readout_motions[photo], times)
        return at_once, as_read

    def check_values(self) -> None:
        """Refuse numbers that no scene can hold. Building a scene checks only shapes and indices."""
        self._check_references()
        for name in "cam_from_world", "points", "pixels", "cam_from_rig", "readout_motions":
            values = getattr(self, name)
            if (
                values is not None
                and not -MAX_MAGNITUDE < values.min(initial=0) <= values.max(initial=0) < MAX_MAGNITUDE
            ):
                row = np.argwhere(~(np.abs(values) < MAX_MAGNITUDE))[0, 0]
                raise InputError(f"{name}[{row}] is not finite, or too large to work with: {values[row].tolist()}.")
        if self.sigmas is not None and not (valid := (self.sigmas > 0) & (self.sigmas < np.inf)).all():
            raise InputError(f"sigmas[{valid.argmin()}] is {self.sigmas[valid.argmin()]}, not a positive number.")
        for name in "cam_from_world", "cam_from_rig":
            if (poses := getattr(self, name)) is not None and not (proper := are_rotations(poses[:, :, :3])).all():
                raise InputError(f"{name}[{proper.argmin()}] is not [R | t] with R a rotation.")
        if self.frame_of_photo is not None:
            pairs, counts = np.unique([self.frame_of_photo, self.camera_of_photo], axis=1, return_counts=True)
            if counts.max(initial=0) > 1:
                frame, camera = pairs[:, counts.argmax()]
                raise InputError(f"Frame {frame} has several photos of camera {camera}. Give each sensor a camera.")
        elif self.cam_from_rig is not None:
            raise InputError("cam_from_rig needs frame_of_photo, which says which photos were taken together.")

    def select_observations(self, chosen: Mask | Integers) -> Self:
        """Keep these observations (a mask, or indices in their new order), and every photo and point."""
        return self._select("observation", chosen)

    def select_points(self, chosen: Mask | Integers) -> Self:
        """Keep these points, renumbered, with their observations."""
        return self._select("point", chosen)

    def select_photos(self, chosen: Mask | Integers) -> Self:
        """Keep these photos, renumbered, with their observations, and every camera and point."""
        return self._select("photo", chosen)

    def pruned(self, min_track_length: int = 2) -> Self:
        """Without points that are seen too seldom, and without cameras that no photo uses."""
        is_kept = self.track_lengths >= min_track_length
        used = np.bincount(self.camera_of_photo, minlength=len(self.cameras)) > 0
        return self._select("point", is_kept)._select("camera", used)

    def transformed(self, new_from_old: ArrayLike) -> Self:
        """The scene in another frame. `new_from_old` is a similarity, `[s·R | t]`, as a 3×4 or 4×4 matrix."""
        matrix = as_numbers(new_from_old, "new_from_old")
        if matrix.shape not in ((3, 4), (4, 4)) or not np.isfinite(matrix).all():
            raise InputError(f"new_from_old must be a finite 3×4 or 4×4 matrix; its shape is {matrix.shape}.")
        linear, shift = matrix[:3, :3], matrix[:3, 3]
        scale = np.cbrt(np.linalg.det(linear))
        if not (scale > 0 and are_rotations(linear[None] / scale).all()):
            raise InputError("A scene can be transformed only by a similarity: a rotation, one scale and a shift.")
        rotations = self.cam_from_world[:, :, :3] @ linear.T / scale
        poses = poses_from(rotations, self.centres @ linear.T + shift)
        return replace(
            self,
            cam_from_world=poses,
            points=self.points @ linear.T + shift,
            cam_from_rig=None if self.cam_from_rig is None else self.cam_from_rig * (1, 1, 1, scale),
            readout_motions=None if self.readout_motions is None else self.readout_motions * np.repeat([1, scale], 3),
        )

    def _select(self, kind: str, chosen: Mask | Integers) -> Self:
        self._check_references()
        try:
            rows = np.arange(count := self._count(kind))[chosen].reshape(-1)
        except (IndexError, ValueError) as error:
            raise InputError(f"Choose {kind}s by their indices, or by a mask of {count} booleans: {error}.") from error
        changes = self._rows(kind, rows)
        if name := _REFERENCE_TO.get(kind):
            new_row = np.full(self._count(kind), -1, np.int32)
            new_row[rows] = np.arange(len(rows))
            changes[name] = index = new_row[getattr(self, name)]
            if index.min(initial=0) < 0:
                kept = np.flatnonzero(index >= 0)
                changes |= self._rows("observation", kept) | {name: index[kept]}
        return replace(self, **changes)

    def _rows(self, kind: str, rows: Integers) -> dict[str, Any]:
        present = {name: values for name in _FIELDS[kind] if (values := getattr(self, name)) is not None}
        return {
            name: [values[row] for row in rows] if isinstance(values, Sequence) else values.take(rows, axis=0)
            for name, values in present.items()
        }


def check_scene(given: object, taken_by: str) -> None:
    """Refuse what is not a sound scene."""
    if not isinstance(given, Scene):
        raise InputError(
            f"{taken_by} takes a Scene first, not {type(given).__name__}. Give a result's `.scene`, or use read_scene."
        )
    given.check_values()


def are_rotations(matrices: Floats) -> Mask:
    bounded = matrices.clip(-2, 2)
    defects = np.abs(bounded.mT @ bounded - np.eye(3)).max(axis=(1, 2))
    return (defects <= MAX_ROTATION_DEFECT) & (np.linalg.det(bounded) > 0)


def _as_list(name: str, given: Any) -> list[Any]:
    if isinstance(given, Camera):
        return [given]
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(f"{name} must be a list, not {type(given).__name__}.")
    return list(map(str, given) if name == "names" else given)


def _as_array(name: str, given: ArrayLike, dtype: Any, row_shape: tuple[int, ...]) -> Any:
    """The one type and layout that kernels are compiled for."""
    try:
        source = np.asarray(given)
        with np.errstate(invalid="ignore"):
            array = np.require(source, dtype, ("C", "A", "W"))
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}.") from error
    if array.dtype.kind != "f" and array.dtype != source.dtype and not np.array_equal(array, source):
        raise InputError(f"{name} must hold whole numbers that fit {array.dtype}.")
    if array.size == 0:
        return array.reshape(0, *row_shape)
    if array.ndim == 0 or array.shape[1:] != row_shape:
        raise InputError(f"{name} must have shape {'×'.join(map(str, ('n', *row_shape)))}, not {array.shape}.")
    return array
