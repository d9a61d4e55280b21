"""Adjustment problems of any size: a rough start, half a pixel of noise, and tracks of about four photos."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

import tiepoint as tp
from tiepoint.geometry.camera import PARAM_NAMES
from tiepoint.geometry.pose import poses_from

NEIGHBOURS = 25  # the photos that might see a point


def street(photos: int, points: int, model: str = "RADIAL", shared: bool = False, sensors: int = 1) -> tp.Scene:
    """A loop of photos that face its outer wall: a banded system. With more `sensors`, they are a rig's."""
    rng, radius = np.random.default_rng(0), max(photos / 12, 8)
    turns = Rotation.from_rotvec(np.outer(np.arange(photos) * 2 * np.pi / photos, (0, 1, 0)))
    home, reach = np.sort(rng.integers(photos, size=points)), min(NEIGHBOURS // 2, photos // 16 + 1)
    cloud = turns[home].apply(rng.uniform((-1, -4, radius + 10), (1, 4, radius + 22), (points, 3)))
    point_index, choice = _tracks(rng, points, 2 * reach + 1)
    photo_index = (home[point_index] + choice - reach) % photos
    scene = _observed(rng, turns, turns.apply((0, 0, radius)), cloud, photo_index, point_index, model, shared, sensors)
    if sensors == 1:
        return scene
    frames, cameras = np.divmod(np.arange(photos), sensors)
    rig = replace(scene, cameras=scene.cameras[:sensors], camera_of_photo=cameras, frame_of_photo=frames)
    return tp.adjust(rig, max_iterations=0).scene  # which makes the frames rigid


def survey(photos: int, points: int) -> tp.Scene:
    """A square grid of aerial photos from one camera, in no order: a system whose factor fills in."""
    rng, side = np.random.default_rng(0), round(photos**0.5)
    number = rng.permutation(side**2).reshape(side, side)
    centres = np.zeros((side**2, 3))
    centres[number.ravel(), :2] = 2 * np.argwhere(number >= 0)
    home = rng.integers(side - 4, size=(points, 2))
    cloud = np.column_stack([2 * home + 4, np.zeros(points)]) + rng.uniform((-1, -1, 10), (1, 1, 16), (points, 3))
    point_index, choice = _tracks(rng, points, NEIGHBOURS)
    photo_index = number[home[point_index, 0] + choice // 5, home[point_index, 1] + choice % 5]
    return _observed(rng, Rotation.identity(side**2), centres, cloud, photo_index, point_index, "RADIAL", shared=True)


def landmark(photos: int, points: int) -> tp.Scene:
    """Tourists around one object, any of whom may share a point: a system without a band."""
    rng = np.random.default_rng(0)
    turns = Rotation.from_rotvec(np.outer(rng.uniform(-1.5, 1.5, photos), (0, 1, 0)))
    centres = turns.apply(np.outer(rng.uniform(-20, -9, photos), (0, 0, 1)))
    point_index, choice = _tracks(rng, points, NEIGHBOURS)
    circles = np.array([rng.choice(photos, NEIGHBOURS, replace=False) for _ in range(photos // 2)])
    photo_index = circles[point_index % len(circles), choice]
    return _observed(rng, turns, centres, rng.uniform(-3, 3, (points, 3)), photo_index, point_index, "RADIAL", False)


def _tracks(rng: np.random.Generator, points: int, choices: int) -> tuple[np.ndarray, np.ndarray]:
    lengths = 1 + rng.geometric(0.3, (points, 1))
    return np.nonzero(rng.permuted(np.arange(choices) < lengths, axis=1))


def _observed(
    rng, turns, centres, cloud, photo_index, point_index, model: str, shared: bool, sensors: int = 1
) -> tp.Scene:
    def posed(turns: Rotation, centres: np.ndarray, angle: float, distance: float) -> tuple[Rotation, np.ndarray]:
        wobble = Rotation.from_rotvec(rng.normal(0, angle, centres.shape))
        return turns * wobble, centres + rng.normal(0, distance, centres.shape)

    def camera(focal_length: float) -> tp.Camera:
        typical = dict.fromkeys(("f", "fx", "fy"), focal_length) | {"cx": 1000, "cy": 750, "k": -0.01, "k1": -0.01}
        typical |= {"omega": 0.3, "alpha": 0.1, "beta": 1, "w": 2000, "h": 1500}
        return tp.Camera(model, 2000, 1500, [typical.get(name, 0) for name in PARAM_NAMES[model]])

    turns, centres = posed(turns, centres, 0.1, 0.3)
    if sensors > 1:  # each frame is like the first
        first = np.arange(len(centres)) - (own := np.arange(len(centres)) % sensors)
        from_first = turns[first] * turns[0].inv()
        turns, centres = from_first * turns[own], centres[first] + from_first.apply(centres[own] - centres[0])
    rotations, pixels = turns.inv().as_matrix(), rng.normal(0, 0.5, (len(photo_index), 2))
    for rows in np.array_split(np.arange(len(pixels)), 100):
        offsets = cloud[point_index[rows]] - centres[photo_index[rows]]
        pixels[rows] += camera(900).project(np.einsum("nij,nj->ni", rotations[photo_index[rows]], offsets))
    turns, centres = posed(turns, centres, 0.003, 0.03)
    scene = tp.Scene(
        cameras=[camera(each) for each in rng.normal(900, 9, 1 if shared else len(centres))],
        camera_of_photo=np.arange(len(centres)) * (not shared),
        cam_from_world=poses_from(turns.inv().as_matrix(), centres),
        points=cloud,
        photo_index=photo_index,
        point_index=point_index,
        pixels=pixels,
    )
    return replace(scene, points=cloud + rng.normal(0, 0.08, cloud.shape))
