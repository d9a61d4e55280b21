"""Captures that could give a wrong model with small residuals: repeated structure, and turntables."""

import cv2
import numpy as np
import pytest
from photographs import write_video
from prisms import CAMERA, errors, picture, ring, texture, write

import tiepoint as tp

ROOM = texture(99, CAMERA.width, CAMERA.height)


def skins(*seeds):
    return [texture(seed) for seed in seeds]


@pytest.mark.parametrize("seeds", [(0, 1, 2, 3, 0, 1, 6, 7), (0, 1, 0, 1, 4, 5, 6, 7)], ids=["opposite", "beside"])
def test_a_print_that_repeats_does_not_fold_the_ring(seeds, tmp_path):
    poses = ring(24, 15)
    scene = tp.reconstruct(
        write(tmp_path / "p", [picture(skins(*seeds), pose) for pose in poses]), tmp_path / "out"
    ).scene
    assert scene.photo_count == 24 and errors(scene, poses).max() < 0.03


def test_exact_copies_in_no_order_are_refused_with_the_remedy(tmp_path, rng):
    pictures = [picture(skins(0, 1, 2, 3, 0, 1, 2, 7), pose) for pose in rng.permutation(ring(24, 15))]
    with pytest.raises(tp.EstimationError, match="order in which they were taken"):
        tp.reconstruct(write(tmp_path / "p", pictures), tmp_path / "out")


def test_a_photo_that_shares_only_a_copy_of_one_face_is_not_located(tmp_path):
    poses = ring(7, 12)
    tp.reconstruct(write(tmp_path / "p", [picture(skins(*range(8)), pose) for pose in poses]), tmp_path / "out")
    new = write(tmp_path / "new", [picture(skins(*seeds), poses[3]) for seeds in (range(8), (10, 1, *range(12, 18)))])
    localizer = tp.Localizer(tmp_path / "out")
    assert localizer.locate(new / "000.jpg").inliers > 200
    with pytest.raises(tp.EstimationError, match="repeated structure"):
        localizer.locate(new / "001.jpg")


@pytest.mark.parametrize("shake_px", [0, 6])
def test_a_turntable_needs_no_masks(shake_px, tmp_path, rng):
    poses = ring(12, 14)
    rooms = [cv2.warpAffine(ROOM, np.c_[np.eye(2), rng.normal(0, shake_px, 2)], ROOM.shape[::-1]) for _ in poses]
    folder = write(tmp_path / "p", [picture(skins(*range(8)), *each) for each in zip(poses, rooms, strict=True)])
    scene = tp.reconstruct(folder, tmp_path / "out").scene
    assert scene.photo_count == 12 and errors(scene, poses).max() < 0.03


def test_a_video_of_a_turntable(tmp_path):
    poses = ring(60, 2)
    write_video(tmp_path / "a.mp4", [np.dstack([picture(skins(*range(8)), pose, ROOM)] * 3) for pose in poses])
    scene = tp.reconstruct(tmp_path / "a.mp4", tmp_path / "out").scene
    assert scene.photo_count >= 8 and errors(scene, poses).max() < 0.05


def test_a_photo_that_is_mostly_masked_is_not_taken_for_a_misplaced_one(photos, tmp_path):
    (tmp_path / "masks").mkdir()
    cv2.imwrite(str(tmp_path / "masks/0003.png"), np.tile(np.uint8(255) * (np.arange(480) > 320), (360, 1)))
    assert tp.reconstruct(photos, tmp_path / "out", masks=tmp_path / "masks").scene.photo_count == 8
