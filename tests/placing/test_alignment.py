import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import tiepoint as tp
from tiepoint.demo.captures import looking_at, loop, orbit, survey
from tiepoint.geometry.pose import centres_of
from tiepoint.placing.alignment import aligning, upright

ALONG = np.outer(np.arange(12), (1, 0, 0)) + np.array([0, 0, 1.6])
PATHS = {
    "orbit": orbit(12),
    "loop": loop(30),
    "survey": survey(3, 5),
    "drive": looking_at(ALONG, ALONG + np.array([10, 0, -2])),
    "along a wall": looking_at(ALONG, ALONG + np.array([0, 10, 0])),
}


@pytest.mark.parametrize("path", PATHS)
def test_upright_finds_the_vertical(path, rng):
    poses, orientations = PATHS[path].copy(), np.resize([1, 6, 1, 8, 3], len(PATHS[path]))
    for orientation, degrees in (6, -90), (8, 90), (3, 180):  # the turn of the sensor's content about the axis
        turn = Rotation.from_euler("z", degrees, degrees=True).as_matrix()
        poses[orientations == orientation] = turn @ poses[orientations == orientation]
    scene = tp.Scene(
        cameras=[tp.Camera("SIMPLE_PINHOLE", 4, 4, [4, 2, 2])], camera_of_photo=[0] * len(poses), cam_from_world=poses,
        points=[[0, 0, 0], [0, 0, 1]], photo_index=[0], point_index=[0], pixels=[[0, 0]],
    )  # fmt: skip
    tumbled = scene.transformed(np.column_stack([3 * Rotation.random(rng=rng).as_matrix(), (5, 6, 7)]))
    vertical = np.diff(upright(tumbled, orientations).points, axis=0)[0]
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
