from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import tiepoint as tp
from tiepoint.demo.captures import orbit, survey
from tiepoint.geometry.pose import centres_of
from tiepoint.photos.photo import Photo
from tiepoint.placing.alignment import Upright, moved
from tiepoint.placing.flights import Vertical, fit_offsets
from tiepoint.placing.gps import align_to_gps


def aligned(poses, fixes, times=None, *, has_hemispheres=True, turn=(0, 0, 1)):
    """`turn` is the rotation vector by which the model stands wrongly."""
    rotation, names = Rotation.from_rotvec(turn).as_matrix(), list(map(str, range(len(poses))))
    scene = SimpleNamespace(centres=0.1 * centres_of(poses) @ rotation.T, cam_from_world=poses[:, :, :3] @ rotation.T)
    photos = [Photo(name, Path(), 4, 4, taken_at_s=times and times[int(name)]) for name in names]
    measured = SimpleNamespace(
        fixes=dict(zip(names, fixes, strict=True)), gps_accuracy_m=None, has_hemispheres=has_hemispheres
    )
    try:
        result = align_to_gps(Upright(scene, 3.0), photos, measured)
    except tp.EstimationError:
        return None, None, None
    up = result.similarity[:, :3] @ rotation[:, 2]
    return result, np.degrees(np.arccos(min(up[2] / np.linalg.norm(up), 1))), moved(scene.centres, result.similarity)


def share_believed(count, radius_m, noise_m, rng):
    poses = orbit(count, radius_m=1, height_m=0.1, arc_deg=270)
    trials = [radius_m * centres_of(poses) + rng.normal(0, noise_m, (count, 3)) for _ in range(100)]
    return np.mean([aligned(poses, fixes)[0] is not None for fixes in trials])


@pytest.mark.parametrize("count", [3, 4, 5, 8, 30])
def test_noise_does_not_pass_for_a_scale_but_a_flight_does(count, rng):
    assert share_believed(count, radius_m=1, noise_m=15, rng=rng) <= 0.01
    assert share_believed(count, radius_m=50, noise_m=0.5, rng=rng) >= 0.95


def test_a_few_rough_geotags_give_no_scale_but_many_do(rng):
    assert share_believed(9, radius_m=150, noise_m=40, rng=rng) <= 0.1
    assert share_believed(90, radius_m=150, noise_m=40, rng=rng) >= 0.9


@pytest.mark.parametrize("offset", [(0, 0, 15), (0, 0, -4), (2, -3, 120), (8, 5, 0)])
@pytest.mark.parametrize(("strips", "second"), [(3, slice(16, None)), (6, slice(27, None)), (5, slice(8, 20))])
def test_a_flight_with_an_offset_tilts_nothing(offset, strips, second, rng):
    poses = survey(strips, 8, step_m=20)
    fixes = centres_of(poses) + rng.normal(0, (0.5, 0.5, 0.2), (len(poses), 3))
    fixes[second] += offset
    fixes[3] += 60
    result, tilt_deg, centres = aligned(poses, fixes, turn=(0.01, -0.02, 1))
    assert tilt_deg < 1 and np.linalg.norm(centres - centres_of(poses), axis=1).mean() < 1.2
    assert len(set(result.flights[second])) == 1 and result.flights[second][0] > 0


def test_one_flight_stays_one(rng):
    poses = survey(6, 10, step_m=20)
    drifts = [rng.normal(0, 0.15, (60, 3)).cumsum(axis=0) + rng.normal(0, 0.4, (60, 3)) for _ in range(30)]
    assert not any(aligned(poses, centres_of(poses) + each)[0].flights.any() for each in drifts)


def test_where_an_offset_looks_like_a_tilt_the_photos_decide_and_the_doubt_is_kept(rng):
    poses = survey(2, 10, step_m=20)
    fixes = centres_of(poses) + rng.normal(0, 0.2, (20, 3)) + np.repeat([(0, 0, 0), (0, 0, 3)], 10, axis=0)
    result, tilt_deg, centres = aligned(poses, fixes, [5.0 * each + 600 * (each > 9) for each in range(20)])
    assert tilt_deg < 0.5
    fixes = result.fixes.judged(centres + np.repeat([(0, 0, 0), (0, 0, 3)], 10, axis=0))
    turns = fit_offsets(result.flights, centres, fixes, Vertical(np.eye(3)[2], 3.0)).pose_errors[0, :2]
    assert np.degrees(np.linalg.norm(turns)) == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize(
    ("poses", "has_hemispheres"), [(survey(3, 5, step_m=20), True), (orbit(12, height_m=2), False)]
)
def test_mirrored_fixes_leave_the_model_upright(poses, has_hemispheres, rng):
    fixes = centres_of(poses) * (1, -1, 1) + rng.normal(0, 0.3, (len(poses), 3))
    result, tilt_deg, _ = aligned(poses, fixes, has_hemispheres=has_hemispheres)
    assert result.is_mirrored and tilt_deg < 1


@pytest.mark.parametrize("turn_deg", [90, 180])
def test_gps_rights_a_camera_that_was_mounted_askew(turn_deg, rng):
    poses = orbit(12, height_m=2)
    fixes = centres_of(poses) + rng.normal(0, 0.3, (12, 3))
    result, tilt_deg, _ = aligned(poses, fixes, turn=(np.radians(turn_deg), 0, 0))
    assert not result.is_mirrored and tilt_deg < 2
