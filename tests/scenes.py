"""Small scenes with known truth, and a naive dense version of the adjuster's least-squares problem."""

from dataclasses import replace

import numpy as np
from photographs import distances_after_similarity
from scipy.spatial.transform import Rotation

import tiepoint as tp
from tiepoint.geometry.camera import PARAM_NAMES
from tiepoint.geometry.pose import poses_from

TYPICAL = {"f": 800, "fx": 800, "fy": 810, "cx": 505, "cy": 395, "k": -0.05, "k1": -0.05, "k2": 0.02}
TYPICAL |= {"omega": 0.8, "alpha": 0.6, "beta": 1.1, "w": 1000, "h": 800}


def camera_of(model, **values):
    return tp.Camera(model, 1000, 800, [(TYPICAL | values).get(name, 0.002) for name in PARAM_NAMES[model]])


def project(scene):
    pixels, poses = np.empty((len(scene.photo_index), 2)), scene.cam_from_world[scene.photo_index]
    in_cam = np.einsum("nij,nj->ni", poses[:, :, :3], scene.points[scene.point_index]) + poses[:, :, 3]
    for index, camera in enumerate(scene.cameras):
        rows = scene.camera_of_photo[scene.photo_index] == index
        pixels[rows] = camera.project(in_cam[rows])
    return pixels


def make_scene(rng, models=("SIMPLE_RADIAL",), photos=6, points=60, track=4, noise=0.5, reach=None):
    """Photos on a circle look at a ball of points. With `reach`, only that many neighbours can share a point."""
    angles = np.linspace(0, 2 * np.pi, photos, endpoint=False)
    turns = Rotation.from_rotvec(np.outer(angles, [0, 1, 0])) * Rotation.from_rotvec(rng.normal(0, 0.25, (photos, 3)))
    centres = turns.apply([0, 0, -6]) + rng.normal(0, 0.4, (photos, 3))
    offsets = rng.permuted(np.tile(np.arange(reach or photos), (points, 1)), axis=1)
    point_index, column = np.nonzero(np.arange(offsets.shape[1]) < rng.integers(track - 1, track + 2, (points, 1)))
    order = rng.permutation(len(point_index))
    scene = tp.Scene(
        cameras=[camera_of(model) for model in models],
        camera_of_photo=np.arange(photos) % len(models),
        cam_from_world=poses_from(turns.inv().as_matrix(), centres),
        points=rng.uniform(-1.8, 1.8, (points, 3)),
        photo_index=((point_index + offsets[point_index, column]) % photos)[order],
        point_index=point_index[order],
        pixels=np.zeros((len(order), 2)),
    )
    return replace(scene, pixels=project(scene) + rng.normal(0, noise, (len(order), 2)))


def disturbed(scene, rng, size=0.01):
    turns = Rotation.from_rotvec(rng.normal(0, size / 3, (scene.photo_count, 3))).as_matrix()
    poses = poses_from(turns @ scene.cam_from_world[:, :, :3], scene.centres + rng.normal(0, size, (len(turns), 3)))
    return replace(scene, cam_from_world=poses, points=scene.points + rng.normal(0, 2 * size, scene.points.shape))


def similarity(rng, scale=1.0, shift=(0, 0, 0)):
    return np.column_stack([scale * Rotation.random(random_state=rng).as_matrix(), shift])


def centre_error(scene, truth):
    """The RMS distance of the camera centres from the true ones, after the best similarity."""
    return np.sqrt(np.mean(distances_after_similarity(scene.centres, truth.centres) ** 2))


def stepped(scene, step):
    """The step holds each pose's left rotation and translation, then each camera's params, then the points."""
    sizes = [6 * scene.photo_count, *(len(camera.params) for camera in scene.cameras)]
    of_poses, *of_cameras, of_points = np.split(step, np.cumsum(sizes))
    poses, of_poses = scene.cam_from_world.copy(), of_poses.reshape(-1, 6)
    poses[:, :, :3] = Rotation.from_rotvec(of_poses[:, :3]).as_matrix() @ poses[:, :, :3]
    poses[:, :, 3] += of_poses[:, 3:]
    cameras = [camera.with_params(camera.params + each) for camera, each in zip(scene.cameras, of_cameras, strict=True)]
    return replace(scene, cameras=cameras, cam_from_world=poses, points=scene.points + of_points.reshape(-1, 3))


def dense_system(scene, fixed_poses=(), fixed_points=(), fixed_names=("cx", "cy"), more_residuals=lambda scene: []):
    """Residuals, their Jacobian by the free entries of a step from central differences, and which those are."""

    def residuals(step):
        moved = stepped(scene, step)
        sigmas = 1 if scene.sigmas is None else scene.sigmas[:, None]
        return np.concatenate([((project(moved) - scene.pixels) / sigmas).ravel(), np.ravel(more_residuals(moved))])

    free = np.concatenate(
        [
            np.repeat(~np.isin(range(scene.photo_count), fixed_poses), 6),
            *(~np.isin(camera.param_names, fixed_names) for camera in scene.cameras),
            np.repeat(~np.isin(range(len(scene.points)), fixed_points), 3),
        ]
    )
    jacobian = np.array([residuals(step) - residuals(-step) for step in 1e-5 * np.eye(len(free))[free]]).T / 2e-5
    return residuals(np.zeros(len(free))), jacobian, free


def remaining_gain(residuals, jacobian):
    """What one more Gauss-Newton step would take off the cost."""
    unit = jacobian / np.linalg.norm(jacobian, axis=0)
    return np.sum((unit @ np.linalg.lstsq(unit, residuals, rcond=1e-7)[0]) ** 2) / 2
