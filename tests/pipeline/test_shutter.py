"""Rolling shutters, on photos that are rendered a band of rows at a time."""

import numpy as np
import pytest
from photographs import POSES, VILLAGE, in_crs, position_errors
from scipy.spatial.transform import Rotation

import tiepoint as tp
from tiepoint.demo.captures import survey
from tiepoint.demo.renderer import World, render
from tiepoint.geometry.pose import centres_of, poses_from
from tiepoint.photos.pixels import write_pixels

CAMERA = tp.Camera("SIMPLE_PINHOLE", 480, 360, [420, 240, 180])
BAND = 12


def pose_at(pose, motion, row):
    time = row / CAMERA.height - 0.5
    rotation = Rotation.from_rotvec(-time * motion[:3]).as_matrix() @ pose[:, :3]
    return poses_from(rotation, centres_of(pose) + time * motion[3:] @ pose[:, :3])


def write_rolled(folder, world, poses, motions):
    folder.mkdir()
    for number, (pose, motion) in enumerate(zip(poses, motions, strict=True)):
        bands = [
            render(
                world,
                tp.Camera("SIMPLE_PINHOLE", 480, BAND, [420, 240, 180 - top]),
                pose_at(pose, motion, top + BAND / 2),
            )
            for top in range(0, CAMERA.height, BAND)
        ]
        write_pixels(np.vstack(bands), folder / f"{number:04d}.jpg")
    return folder


def test_a_shaky_hand(tmp_path, rng, village_job):
    motions = rng.normal(0, 0.012, (len(POSES), 6)) * [1, 1, 1, 0, 0, 0]
    result = tp.reconstruct(write_rolled(tmp_path / "photos", VILLAGE, POSES, motions), tmp_path / "out")
    assert len(result.scene.cameras) == 1 and position_errors(result.scene).mean() < 0.05
    np.testing.assert_allclose(list(result.readout_motions().values()), motions, atol=0.005)
    assert result.scene.readout_motions is None and result.scene.reprojection_errors().mean() < 0.25
    assert not village_job.readout_motions()


def check_point_error(folder, travel_m, shake_deg, house_height_m, rng):
    poses, motion = survey(3, 8, step_m=9, shake_deg=shake_deg), np.array([0, 0, 0, 0, -travel_m, 0])
    write_rolled(folder, World(house_height_m=house_height_m), poses, [motion] * len(poses))
    targets = np.array(
        [(-30, -15, 0), (30, -15, 0), (30, 15, 0), (-30, 15, 0), (0, 0, 0), (-24, 2, 0), (26, -4, 0), (4, 17, 0)], float
    )
    lines = ["EPSG:32719"]
    for label, (target, place) in enumerate(zip(targets, in_crs(targets), strict=True)):
        for number, pose in enumerate(poses):
            pixel = np.array([0, 180.0])
            for _ in range(4):
                pixel = CAMERA.project(pose_at(pose, motion, pixel[1]) @ np.r_[target, 1])
            if (np.abs(pixel / (480, 360) - 0.5) < 0.48).all():
                lines.append(" ".join(map(str, [*place, *rng.normal(pixel - 0.5, 0.3), f"{number:04d}.jpg", label])))
    (gcp := folder.with_suffix(".txt")).write_text("\n".join(lines))
    model = tp.reconstruct(folder, folder.with_suffix(".out"), gcp=gcp, check=["5", "6", "7"]).report["models"][0]
    return model["rms_m"]["check"], model.get("has_rolling_shutter", False)


@pytest.mark.parametrize(("shake_deg", "house_height_m"), [(0.2, 6), (3, 1)])
def test_a_drone_at_speed_meets_its_check_points(tmp_path, rng, shake_deg, house_height_m):
    (still_m, is_still_rolling), (fast_m, _) = (
        check_point_error(tmp_path / name, travel_m, shake_deg, house_height_m, rng)
        for name, travel_m in (("still", 0), ("fast", 0.4))
    )
    assert not is_still_rolling and fast_m < 2 * still_m
