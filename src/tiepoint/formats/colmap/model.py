"""A COLMAP model as its files hold it, whether binary or text, and the way between that and a Scene."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.errors import InputError
from tiepoint.geometry.camera import PARAM_NAMES, Camera
from tiepoint.geometry.rotation import quaternions_from_rotations, rotations_from_quaternions
from tiepoint.scene.scene import Scene

MODEL_NAMES = tuple(PARAM_NAMES)  # in the order of their IDs
PHOTO = np.dtype([("id", "<u4"), ("pose", "<f8", 7), ("camera", "<u4")])  # a pose is a quaternion and a translation
KEYPOINT = np.dtype([("pixel", "<f8", 2), ("point", "<i8")])
POINT = np.dtype([("id", "<i8"), ("position", "<f8", 3), ("colour", "u1", 3), ("error", "<f8"), ("length", "<u8")])
NO_POINT = -1
ID_LIMIT = 2**32 - 1  # of cameras and photos


@dataclass(frozen=True)
class Model:
    camera_ids: Integers
    cameras: list[Camera]
    photos: np.ndarray  # of PHOTO
    names: list[str]
    keypoints: list[np.ndarray]  # of KEYPOINT, for each photo
    points: np.ndarray  # of POINT
    tracks: Integers  # photo ID and keypoint of every observation, point after point


def poses_from_records(records: Floats) -> Floats:
    """n×7 quaternions and translations to n×3×4 poses. A zero quaternion gives NaN."""
    with np.errstate(all="ignore"):
        return np.concatenate([rotations_from_quaternions(records[:, :4]), records[:, 4:, None]], axis=2)


def records_of(poses: Floats) -> Floats:
    return np.hstack([quaternions_from_rotations(poses[:, :, :3]), poses[:, :, 3]])


def scene_from_model(model: Model, folder: Path, suffix: str) -> Scene:
    """Photos are put in the order of their IDs. Points keep the file's order."""
    cameras_file, photos_file, points_file = (folder / (stem + suffix) for stem in ("cameras", "images", "points3D"))
    order = np.argsort(model.photos["id"], kind="stable")
    photos, keypoints = model.photos[order], [model.keypoints[photo] for photo in order]
    for path, ids in (cameras_file, model.camera_ids), (photos_file, photos["id"]), (points_file, model.points["id"]):
        if (repeated := _repeated(ids)) is not None:
            raise InputError(f"{path}: ID {repeated} is used twice.")
    for path, records, field in (photos_file, photos, "pose"), (points_file, model.points, "position"):
        if not (finite := np.isfinite(records[field]).all(axis=1)).all():
            raise InputError(f"{path}: the {field} with ID {records['id'][finite.argmin()]} is not finite.")

    point_index = np.repeat(np.arange(len(model.points), dtype=np.int32), model.points["length"].astype(np.intp))
    photo_index = _rows_of(model.tracks[:, 0], photos["id"], points_file, "image")
    starts = np.cumsum([0, *map(len, keypoints)])
    every_keypoint = np.concatenate([np.empty((0, 3)), *(each.view("<f8").reshape(-1, 3) for each in keypoints)])
    rows = starts[photo_index] + model.tracks[:, 1]
    if (beyond := rows >= starts[1:][photo_index]).any():
        (photo, keypoint), point = model.tracks[beyond.argmax()], model.points["id"][point_index[beyond.argmax()]]
        raise InputError(f"{points_file}: point {point} names keypoint {keypoint} of image {photo}, which has fewer.")
    return Scene(
        cameras=model.cameras,
        camera_of_photo=_rows_of(photos["camera"], model.camera_ids, photos_file, "camera"),
        cam_from_world=poses_from_records(photos["pose"]),
        points=model.points["position"],
        photo_index=photo_index,
        point_index=point_index,
        pixels=every_keypoint.take(rows, axis=0)[:, :2],
        names=[model.names[photo] for photo in order],
        colours=model.points["colour"],
        camera_ids=model.camera_ids,
        photo_ids=photos["id"],
        point_ids=model.points["id"],
        keypoints=np.split(every_keypoint[:, :2], starts[1:])[:-1],
        keypoint_index=model.tracks[:, 1],
    )


def model_from_scene(scene: Scene) -> Model:
    camera_ids = _ids(scene.camera_ids, len(scene.cameras), "camera_ids", ID_LIMIT)
    photos = np.empty(scene.photo_count, PHOTO)
    photos["id"] = _ids(scene.photo_ids, scene.photo_count, "photo_ids", ID_LIMIT)
    photos["pose"] = records_of(scene.cam_from_world)
    photos["camera"] = camera_ids[scene.camera_of_photo]

    points, errors = np.empty(len(scene.points), POINT), scene.reprojection_errors()
    points["id"] = point_ids = _ids(scene.point_ids, len(points), "point_ids", 2**63 - 1)
    points["position"], points["colour"], points["length"] = scene.points, scene.point_colours(), scene.track_lengths
    mean_errors = np.bincount(scene.point_index, errors, len(points)) / np.maximum(points["length"], 1)
    points["error"] = np.where(np.isfinite(mean_errors), mean_errors, -1)

    keypoints, keypoint_index = _keypoints(scene, point_ids)
    tracks = np.column_stack([photos["id"][scene.photo_index], keypoint_index.astype("<u4")])
    tracks = tracks.take(np.argsort(scene.point_index, kind="stable"), axis=0)
    return Model(camera_ids, scene.cameras, photos, scene.photo_names(), keypoints, points, tracks)


def _keypoints(scene: Scene, point_ids: Integers) -> tuple[list[np.ndarray], Integers]:
    """Each photo's keypoints, numbered as in its database where the scene knows that, and each observation's row."""
    if scene.keypoints is not None and scene.keypoint_index is not None:
        pixels, index = [each[:, :2] for each in scene.keypoints], scene.keypoint_index
        counts = np.array([len(each) for each in pixels], int)
    else:
        pixels, index, counts = [], scene.rows_within_photos(), scene.observations_per_photo
    starts = np.cumsum([0, *counts])
    keypoints = np.empty(starts[-1], KEYPOINT)
    keypoints["point"] = NO_POINT
    for start, each in zip(starts, pixels, strict=False):
        keypoints["pixel"][start : start + len(each)] = each
    if ((index < 0) | (index >= counts[scene.photo_index])).any():
        raise InputError("keypoint_index names a keypoint that its photo does not have.")
    observed = np.column_stack([scene.pixels, point_ids[scene.point_index].view(float)])
    keypoints.view("V24")[starts[scene.photo_index] + index] = observed.view("V24")[:, 0]
    if np.count_nonzero(keypoints["point"] != NO_POINT) < len(index):
        raise InputError("keypoint_index gives one keypoint to two observations, which COLMAP cannot hold.")
    return np.split(keypoints, starts[1:])[:-1], index


def _ids(given: Integers | None, count: int, name: str, limit: int) -> Integers:
    if given is None:
        return np.arange(1, count + 1)
    if _repeated(given) is not None or ((given < 0) | (given >= limit)).any():
        raise InputError(f"{name} must be distinct numbers from 0 to {limit - 1}.")
    return given


def _repeated(ids: Integers) -> int | None:
    ordered = np.sort(ids)
    return next(iter(ordered[1:][ordered[1:] == ordered[:-1]]), None)


def _rows_of(wanted: Integers, ids: Integers, path: Path, kind: str) -> Integers:
    """Where each wanted ID stands in `ids`."""
    if (size := int(max(wanted.max(initial=0), ids.max(initial=0))) + 1) < 4 * len(wanted):
        table = np.full(size, -1, np.int32)
        table[ids] = np.arange(len(ids))
        rows = table[wanted]
    else:
        order = np.argsort(ids)
        nearest = np.searchsorted(ids[order], wanted)
        rows = np.where(np.append(ids[order], -1)[nearest] == wanted, np.append(order, -1)[nearest], -1)
    if rows.min(initial=0) < 0:
        raise InputError(f"{path} names {kind} {wanted[rows.argmin()]}, which the model does not have.")
    return rows
