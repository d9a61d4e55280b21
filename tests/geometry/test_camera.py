import numpy as np
import pycolmap
import pytest

import tiepoint as tp
from tiepoint.geometry import lens
from tiepoint.geometry.camera import PARAM_NAMES


@pytest.fixture(params=PARAM_NAMES)
def camera(request, rng):
    typical = {"f": 700, "fx": 700, "fy": 720, "cx": 500, "cy": 390}
    return tp.Camera(
        request.param, 1000, 800, [typical.get(n, rng.normal(0, 0.02)) for n in PARAM_NAMES[request.param]]
    )


def test_projection_agrees_with_colmap_and_inverts(camera, rng):
    points = rng.uniform([-1, -1, 2], [1, 1, 4], (50, 3))
    peer = pycolmap.Camera(model=camera.model, width=1000, height=800, params=camera.params)
    pixels = camera.project(points)
    np.testing.assert_allclose(pixels, peer.img_from_cam(points), atol=1e-9)
    np.testing.assert_allclose(camera.unproject(pixels), points / np.linalg.norm(points, axis=1)[:, None], atol=1e-11)


def test_gradients_match_finite_differences(camera):
    def differences(function, at, count):
        steps = 1e-6 * np.eye(len(at))[:count]
        return np.transpose([np.subtract(function(at + step), function(at - step)) / 2e-6 for step in steps])

    point = np.array([0.7, -0.9, 1.6])
    by_point = differences(lambda moved: lens.project(camera.lens, moved), point, 3)
    np.testing.assert_allclose(lens.project_with_gradient(camera.lens, point)[2:], by_point, atol=1e-5)
    by_lens = differences(lambda moved: lens.project(moved, point), camera.lens, len(lens.TERMS))
    u, v, *_ = lens.to_plane(camera.lens, point)
    np.testing.assert_allclose(lens.gradient_by_lens(camera.lens, u, v), by_lens, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "params", "message"),
    [("FOV", [1] * 5, "FOV"), ("PINHOLE", [1] * 3, "4 finite"), ("PINHOLE", [0, 1, 1, 1], "positive")],
)
def test_bad_cameras_are_refused(model, params, message):
    with pytest.raises(tp.InputError, match=message):
        tp.Camera(model, 10, 10, params)
