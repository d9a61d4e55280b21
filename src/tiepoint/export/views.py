"""The perspective views that stand for a scene's photos: one for an ordinary photo, and a cube's faces for a sphere."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.geometry.camera import Camera
from tiepoint.photos.photo import Photo
from tiepoint.scene.scene import Scene

QUARTER_TURN = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])  # of a camera's axes, as its picture turns anticlockwise
QUARTER_TURNS_UPRIGHT = {8: 1, 3: 2, 6: 3}  # anticlockwise, for each EXIF orientation
_TURN_RIGHT, _TILT_UP = np.array([[0, 0, -1], [0, 1, 0], [1, 0, 0]]), np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
FACES = {
    "_front": np.eye(3),
    "_right": _TURN_RIGHT,
    "_back": _TURN_RIGHT @ _TURN_RIGHT,
    "_left": _TURN_RIGHT.T,
    "_up": _TILT_UP,
    "_down": _TILT_UP.T,
}
# Where hardly any observations lie so near the nadir, it shows the tripod or the operator, and no view is made of it.
NADIR_RAD, MIN_NADIR_SHARE = math.radians(15), 0.003


@dataclass(frozen=True, eq=False)
class Group:
    """Photos whose views are made in the same way. One camera held two ways gives two, as each is turned upright."""

    camera: Camera
    photos: Integers
    observations: Integers
    view_from_cam: dict[str, Floats]  # by the end of the view's name


def view_groups(scene: Scene, photos: Sequence[Photo]) -> list[Group]:
    turns = np.array([QUARTER_TURNS_UPRIGHT.get(photo.orientation, 0) for photo in photos])
    keys, group_of_photo = np.unique(4 * scene.camera_of_photo + turns, return_inverse=True)
    members, observations = (_rows_by(each, len(keys)) for each in (group_of_photo, group_of_photo[scene.photo_index]))
    groups = []
    for key, own, rows in zip(keys.tolist(), members, observations, strict=True):
        camera, upright = scene.cameras[key // 4], np.linalg.matrix_power(QUARTER_TURN, key % 4).astype(float)
        views = {"": upright}
        if camera.is_spherical:
            views = {name: face @ upright for name, face in FACES.items()}
            near_nadir = camera.unproject(scene.pixels[rows]) @ views["_down"][2] > math.cos(NADIR_RAD)
            if near_nadir.sum() < MIN_NADIR_SHARE * len(rows):
                del views["_down"]
        groups.append(Group(camera, own, rows, views))
    return groups


def seen_through(scene: Scene, groups: list[Group], pinholes: list[Camera]) -> tuple[Scene, list[tuple[int, str]]]:
    """The scene of the views, and for each the photo that it is cut from and the end of its name.

    An observation goes to the view that faces it. One that is cropped away stays, outside it, so tracks stay whole.
    """
    views = sorted(
        (photo, place, number, name)
        for number, group in enumerate(groups)
        for photo in group.photos.tolist()
        for place, name in enumerate(group.view_from_cam)
    )
    sources = np.array([photo for photo, *_ in views])
    view_index, pixels = np.searchsorted(sources, scene.photo_index), np.empty_like(scene.pixels)
    for group, pinhole in zip(groups, pinholes, strict=True):
        rows, turns = group.observations, np.array(list(group.view_from_cam.values()))
        rays = group.camera.unproject(scene.pixels[rows])
        facing = (rays @ turns[:, 2].T).argmax(axis=1)
        rays = np.einsum("nij,nj->ni", turns[facing], rays)
        pixels[rows] = np.where(rays[:, 2:] > 0, pinhole.project(rays), np.nan)
        view_index[rows] += facing
    turns = np.array([groups[number].view_from_cam[name] for _, _, number, name in views])
    scene = replace(
        scene,
        cameras=pinholes,
        camera_ids=None,
        camera_of_photo=np.array([number for _, _, number, _ in views]),
        cam_from_world=turns @ scene.cam_from_world[sources],
        names=None,
        photo_ids=scene.photo_ids if len(views) == scene.photo_count else None,
        photo_index=view_index,
        pixels=pixels,
        keypoints=None,
        keypoint_index=None,
        frame_of_photo=None,
        cam_from_rig=None,
        readout_motions=None,
    )
    return scene.select_observations(np.isfinite(pixels[:, 0])).pruned(), [(photo, name) for photo, _, _, name in views]


def _rows_by(labels: Integers, count: int) -> list[Integers]:
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels, minlength=count).cumsum()[:-1])
