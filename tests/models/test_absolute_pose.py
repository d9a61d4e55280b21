import numpy as np
import pytest
from fitting_data import PINHOLE, turn

import tiepoint as tp

MODEL = tp.models.AbsolutePose(PINHOLE)
SQUARE = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])


def sightings(rng, points, distance, count):
    for _ in range(count):
        pose = np.column_stack([turn(rng, 0.35), [0.1, 0.1, distance]])
        yield pose, rng.normal(PINHOLE.project(points @ pose[:, :3].T + pose[:, 3]), 0.3)


@pytest.mark.parametrize("thickness", [None, 0, 0.02])
@pytest.mark.parametrize(
    ("solve", "options"),
    [(tp.fit, {}), (tp.fit, {"sigma": 0.3}), (tp.fit, {"loss": "cauchy", "scale": 1}), (tp.ransac, {"threshold": 2})],
)
def test_the_second_pose_of_a_far_marker_is_offered_and_within_the_error_bars(rng, thickness, solve, options):
    points = 0.025 * (SQUARE if thickness is None else rng.uniform(-1, 1, (12, 3)) * [1, 1, thickness])
    flipped = uncovered = 0
    for pose, pixels in sightings(rng, points, 2, 150):
        fit = solve(MODEL, pixels, points, **options)
        misses = [np.linalg.norm(MODEL.difference(each, pose)[:3]) for each in (fit.params, *fit.alternatives)]
        assert bool(fit.ambiguity) == bool(fit.alternatives)
        flipped += misses[0] > min(misses)
        uncovered += misses[0] > max(0.25, 3 * np.linalg.norm(fit.standard_errors[:3]))
    assert flipped > 10
    assert uncovered <= 2


def test_a_near_board_has_one_pose(rng):
    points = rng.uniform(-0.2, 0.2, (30, 3)) * [1, 1, 0]
    for pose, pixels in sightings(rng, points, 1, 40):
        for fit in tp.fit(MODEL, pixels, points), tp.ransac(MODEL, pixels, points):
            assert fit.ambiguity is None
            np.testing.assert_allclose(fit.params, pose, atol=0.02)
