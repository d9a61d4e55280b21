import numpy as np
import pycolmap
import pytest

import tiepoint as tp
from tiepoint.geometry import lens
from tiepoint.geometry.camera import PARAM_NAMES, lens_from_params


@pytest.fixture(params=PARAM_NAMES)
def camera(request, rng):
    typical = {"f": 700, "fx": 700, "fy": 720, "cx": 500, "cy": 390, "omega": 0.9, "alpha": 0.6, "beta": 1.1}
    typical |= {"w": 1000, "h": 800}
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
    by_lens = differences(lambda moved: lens.project(moved, point), camera.lens, lens.PROJECTION)
    u, v, *_ = lens.to_plane(camera.lens, point)
    np.testing.assert_allclose(lens.gradient_by_lens(camera.lens, u, v), by_lens, atol=1e-5)
    near = differences(lambda moved: lens.project_near(camera.lens, moved, 600, 200)[:2], point, 3)
    np.testing.assert_allclose(lens.project_near(camera.lens, point, 600, 200)[2:], near, atol=1e-5)
    by_params = differences(lambda moved: camera.with_params(moved).project(point), camera.params, len(camera.params))
    for term, expected in zip(lens_from_params(camera.model).argmax(axis=0), by_params.T, strict=True):
        if term > lens.PROJECTION:
            np.testing.assert_allclose(lens.gradient_by_shape(camera.lens, point, term), expected, atol=1e-5)


def test_the_models_are_those_of_colmap():
    theirs = [pycolmap.CameraModelId(number) for number in range(len(pycolmap.CameraModelId.__members__) - 1)]
    assert [model.name for model in theirs] == list(PARAM_NAMES)
    for model in theirs:
        peer = pycolmap.Camera.create_from_model_id(1, model, 700, 1000, 800)
        ours = tp.Camera("SIMPLE_PINHOLE", 1000, 800, [700, 500, 400]).as_model(model.name)
        assert ours.param_names == tuple(peer.params_info.replace(" ", "").split(","))
        np.testing.assert_allclose(ours.params, peer.params)


@pytest.mark.parametrize(
    ("model", "params", "is_seen"),
    [
        ("SIMPLE_FISHEYE", [200, 500, 400], True),
        ("FOV", [200, 200, 500, 400, 0.9], True),
        ("EUCM", [200, 200, 500, 400, 0.6, 1.1], True),
        ("EUCM", [200, 200, 500, 400, 0.05, 1], False),
        ("SIMPLE_DIVISION", [200, 500, 400, -0.3], True),
        ("SIMPLE_DIVISION", [200, 500, 400, 0.1], False),
        ("EQUIRECTANGULAR", [1000, 800], True),
        ("SIMPLE_PINHOLE", [200, 500, 400], False),
    ],
)
def test_wide_lenses_look_backwards(model, params, is_seen):
    camera, ray = tp.Camera(model, 1000, 800, params), np.array([0.8, -0.48, -0.36])
    assert camera.sees(ray) == is_seen
    assert np.allclose(camera.unproject(camera.project(ray)), ray) == is_seen


@pytest.mark.parametrize(
    ("model", "params", "message"),
    [("BROWN", [1] * 5, "BROWN"), ("PINHOLE", [1] * 3, "4 finite"), ("PINHOLE", [0, 1, 1, 1], "positive")],
)
def test_bad_cameras_are_refused(model, params, message):
    with pytest.raises(tp.InputError, match=message):
        tp.Camera(model, 10, 10, params)
