from types import SimpleNamespace

import numpy as np
import pytest

from tiepoint.demo.captures import orbit
from tiepoint.geometry.pose import centres_of
from tiepoint.placing.georeference import _gps_alignment


def share_believed(count, radius_m, noise_m, rng):
    scene = SimpleNamespace(centres=centres_of(orbit(count, radius_m=1, height_m=0.1, arc_deg=270)))
    trials = [radius_m * scene.centres + rng.normal(0, noise_m, (count, 3)) for _ in range(100)]
    return np.mean([_gps_alignment(scene, fixes, None)[0] is not None for fixes in trials])


@pytest.mark.parametrize("count", [3, 4, 5, 8, 30])
def test_noise_does_not_pass_for_a_scale_but_a_flight_does(count, rng):
    assert share_believed(count, radius_m=1, noise_m=15, rng=rng) <= 0.01
    assert share_believed(count, radius_m=50, noise_m=0.5, rng=rng) >= 0.95


def test_a_few_rough_geotags_give_no_scale_but_many_do(rng):
    assert share_believed(9, radius_m=150, noise_m=40, rng=rng) <= 0.1
    assert share_believed(90, radius_m=150, noise_m=40, rng=rng) >= 0.9
