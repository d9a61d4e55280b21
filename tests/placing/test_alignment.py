from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import tiepoint as tp
from tiepoint.demo.captures import looking_at, loop, orbit, survey
from tiepoint.geometry.pose import centres_of
from tiepoint.photos.photo import Photo
from tiepoint.placing.alignment import aligning, upright

ALONG = np.outer(np.arange(12), (1, 0, 0)) + np.array([0, 0, 1.6])
PATHS = {
    "orbit": orbit(12),
    "loop": loop(30),
    "survey": survey(3, 5),
    "drive": looking_at(ALONG, ALONG + np.array([10, 0, -2])),
    "along a wall": looking_at(ALONG, ALONG + np.array([0, 10, 0])),
}


def photos_with(**column):
    ((name, values),) = column.items()
    return [Photo("", Path(), 4, 4, **{name: value}) for value in values]


def tumbled_scene(poses, points, rng):
    scene = tp.Scene(
        cameras=[tp.Camera("SIMPLE_PINHOLE", 4, 4, [4, 2, 2])], camera_of_photo=[0] * len(poses), cam_from_world=poses,
        points=points, photo_index=[0], point_index=[0], pixels=[[0, 0]],
    )  # fmt: skip
    return scene.transformed(np.column_stack([3 * Rotation.random(rng=rng).as_matrix(), (5, 6, 7)]))


def tilt_deg(model):
    vertical = model.scene.points[1] - model.scene.points[0]
    return np.degrees(np.arccos(min(vertical[2] / np.linalg.norm(vertical), 1)))


@pytest.mark.parametrize(("pitch_deg", "surface"), [(-43, "road"), (-15, "road"), (20, "wall"), (-10, "wall")])
def test_a_sideways_drive_is_levelled_by_its_main_surface(pitch_deg, surface, rng):
    gaze = np.array([0, np.cos(np.radians(pitch_deg)), np.sin(np.radians(pitch_deg))])
    cloud = rng.uniform((0, 1, 0), (12, 5, 4), (600, 3))
    cloud[:400, 2 if surface == "road" else 1] = rng.normal(0 if surface == "road" else 5, 0.01, 400)
    askew = Rotation.from_euler("z", 4 * (surface == "road"), degrees=True).as_matrix()
    scene = tumbled_scene(askew @ looking_at(ALONG, ALONG + gaze), np.vstack([(0, 3, 0), (0, 3, 1), cloud]), rng)
    model = upright(scene, photos_with(orientation=[1] * 12))
    assert tilt_deg(model) < 1 and model.sigma_deg > 10


def test_a_gimbal_gives_the_vertical_unless_its_angles_disagree(rng):
    poses = looking_at(ALONG, ALONG + np.array([0, 1, -3]))
    scene = tumbled_scene(poses, [[0, 0, 0], [0, 0, 1]], rng)
    assert tilt_deg(upright(scene, photos_with(vertical=map(tuple, poses[:, :, 2])))) < 0.01
    scene = tumbled_scene(PATHS["orbit"], [[0, 0, 0], [0, 0, 1]], rng)
    assert tilt_deg(upright(scene, photos_with(vertical=[(0, 0, -1)] * 12))) < 2


@pytest.mark.parametrize("path", PATHS)
def test_upright_finds_the_vertical(path, rng):
    poses, orientations = PATHS[path].copy(), np.resize([1, 6, 1, 8, 3], len(PATHS[path]))
    for orientation, degrees in (6, -90), (8, 90), (3, 180):  # the turn of the sensor's content about the axis
        turn = Rotation.from_euler("z", degrees, degrees=True).as_matrix()
        poses[orientations == orientation] = turn @ poses[orientations == orientation]
    tumbled = tumbled_scene(poses, [[0, 0, 0], [0, 0, 1]], rng)
    vertical = np.diff(upright(tumbled, photos_with(orientation=orientations)).scene.points, axis=0)[0]
    assert vertical[2] / np.linalg.norm(vertical) > np.cos(np.radians(2))


@pytest.mark.parametrize("path", ["orbit", "survey", "drive"])
@pytest.mark.parametrize("heights", ["all", "half", "none"])
def test_aligning_ignores_blunders_and_keeps_a_line_upright(path, heights, rng):
    source = centres_of(PATHS[path])
    linear = 7 * Rotation.from_euler("z", 2.5).as_matrix()
    target = source @ linear.T + (100, -50, 20) + rng.normal(0, 0.05, source.shape)
    target[[1, 6], 0] += 100, 5e6
    target[{"all": slice(0), "half": slice(0, None, 2), "none": slice(None)}[heights], 2] = np.nan
    np.testing.assert_allclose(aligning(source, target)[:, :3], linear, atol=0.03)
