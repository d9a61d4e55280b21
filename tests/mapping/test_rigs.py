"""Rigs whose cameras share no view, on made matches."""

from dataclasses import replace

import numpy as np
import pytest
from photographs import distances_after_similarity
from scipy.spatial.transform import Rotation
from synthetic import capture

from tiepoint.demo.captures import looking_at
from tiepoint.formats.rig_file import Rig, RigCamera
from tiepoint.geometry.pose import centres_of, composed, poses_from
from tiepoint.mapping.mapper import map_photos
from tiepoint.mapping.rigs.plan import plan_rigs

MOUNTING = poses_from(Rotation.from_euler("y", 180, degrees=True).as_matrix(), np.array([0.3, 0.1, -1.0]))


def back_to_back(rng, shake, is_known):
    """A walk along a street, with a camera for each side."""
    centres = np.outer(np.arange(12), (1.2, 0, 0)) + rng.normal(0, shake, (12, 3))
    frames = looking_at(centres, centres + rng.normal((0, 1, 0), shake, (12, 3)))
    sides = rng.uniform((-8, 9, -5), (22, 16, 5), (5000, 3)) * np.resize([(1, 1, 1), (1, -1, 1)], (5000, 3))
    made = capture(np.vstack([frames, composed(MOUNTING, frames)]), sides, rng)
    photos, features, pairs = made.inputs()
    photos = [replace(photo, name=f"{'ab'[row // 12]}/{row % 12:02d}.jpg") for row, photo in enumerate(photos)]
    second = RigCamera("b/", False, (0, 0, 1, 0), tuple(MOUNTING[:, 3])) if is_known else RigCamera("b/")
    photos, plan = plan_rigs(photos, [Rig([RigCamera("a/", True), second])])
    return map_photos(photos, features, pairs, rigs=plan), centres_of(made.poses)


@pytest.mark.parametrize("is_known", [False, True])
def test_the_shared_motion_joins_two_models(rng, is_known):
    mapping, truth = back_to_back(rng, 0.15, is_known)
    (scene,) = mapping.scenes
    assert scene.photo_count == 24 and distances_after_similarity(scene.centres, truth).mean() < 0.02
    assert list(mapping.in_metres) == [is_known]
    if is_known:
        assert np.linalg.norm(scene.centres[11] - scene.centres[0]) == pytest.approx(
            np.linalg.norm(truth[11] - truth[0]), rel=0.02
        )


def test_a_straight_path_joins_them_only_with_a_mounting_and_gives_no_scale(rng):
    assert len(back_to_back(rng, 0, False)[0].scenes) == 2
    mapping, _ = back_to_back(rng, 0, True)
    assert len(mapping.scenes) == 1 and not any(mapping.in_metres) and "no scale" in mapping.warnings[0]
