import numpy as np
import pytest
from scipy.ndimage import map_coordinates

import tiepoint as tp
from tiepoint.demo.captures import survey
from tiepoint.demo.renderer import World, render


@pytest.mark.parametrize(
    "camera",
    [
        tp.Camera("RADIAL", 320, 240, [300, 165, 118, -0.1, 0.02]),
        tp.Camera("OPENCV_FISHEYE", 320, 240, [200, 200, 160, 120, 0.02, 0, 0, 0]),
    ],
)
def test_a_ground_point_looks_the_same_wherever_it_projects(camera, rng):
    points = np.column_stack([rng.uniform(-5, 5, (4000, 2)), np.zeros(4000)])

    def brightness(pose, shift=0.0):
        x, y = camera.project(points @ pose[:, :3].T + pose[:, 3]).T - 0.5 + shift
        return map_coordinates(render(World(house_height_m=0), camera, pose)[..., 1].astype(float), [y, x])

    first, second = survey(2, 1, step_m=4)  # opposite headings, so that a shift of the pixel grid cannot cancel
    difference = np.std(brightness(first) - brightness(second))
    assert difference < 0.1 * brightness(first).std()
    assert difference < 0.7 * np.std(brightness(first, 0.1) - brightness(second, 0.1))
