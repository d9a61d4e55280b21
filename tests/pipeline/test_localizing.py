import numpy as np
import pytest
from photographs import CAMERA, POSES, VILLAGE, similarity_onto

import tiepoint as tp
from tiepoint.demo.captures import looking_at, write_photos
from tiepoint.demo.renderer import World
from tiepoint.geometry.pose import centres_of

NEW_POSE = looking_at([(15, 12, 11)], [(1, 0, 0)])


@pytest.mark.parametrize(
    ("camera", "max_error_m"),
    [
        (CAMERA, 0.03),
        (CAMERA.with_params([520, 240, 180, -0.02]), 0.15),
        (tp.Camera("SIMPLE_RADIAL", 600, 800, [600, 300, 400, 0.03]), 0.15),
    ],
)
def test_a_new_photo_is_located_within_its_error_bar(village_job, tmp_path, camera, max_error_m):
    (name,) = write_photos(tmp_path, VILLAGE, camera, NEW_POSE)
    found = tp.Localizer(village_job.folder).locate(tmp_path / name)
    to_world = similarity_onto(village_job.scene.centres, centres_of(POSES))
    error_m = np.linalg.norm(to_world(found.position) - centres_of(NEW_POSE)[0])
    sigma_m = np.linalg.norm(
        to_world(found.position + np.array([found.position_sigma, 0, 0])) - to_world(found.position)
    )
    assert error_m < max_error_m and sigma_m < max_error_m and error_m < 3 * sigma_m
    assert found.camera.focal_length == pytest.approx(camera.focal_length, rel=0.01)
    assert found.covariance.shape == (6, 6) and np.linalg.eigvalsh(found.covariance).min() > 0


def test_a_photo_of_somewhere_else(village_job, tmp_path):
    (name,) = write_photos(tmp_path, World(seed=5), CAMERA, NEW_POSE)
    with pytest.raises(tp.EstimationError, match="not in this scene"):
        tp.Localizer(village_job.folder).locate(tmp_path / name)
