import numpy as np
import pytest

import tiepoint as tp
from tiepoint.geometry.geodesy import LocalFrame
from tiepoint.placing.destination import Destination

# Ordnance Survey's worked example for OSTN15.
CAISTER, ON_THE_GRID = LocalFrame(52.658007833, 1.716073973, 100), (651409.804, 313177.450)
CALIFORNIA = LocalFrame(34.4, -119.9, 100)


def test_the_stated_accuracy_covers_the_transformation():
    destination = Destination.of("EPSG:27700", CAISTER, None, None)
    miss_m = np.linalg.norm(destination.coordinates_of(np.zeros((1, 3)))[0, :2] - ON_THE_GRID)
    if destination.transformation.missing_grids:
        assert miss_m < destination.accuracy_m and "OSTN15" in destination.warnings[0]
        for control_crs, accuracy_m in (None, 0.02), ("EPSG:32631", None):
            with pytest.raises(tp.InputError, match="OSTN15"):
                Destination.of("EPSG:27700", CAISTER, control_crs, accuracy_m)
    else:
        assert miss_m < 0.01


def test_control_in_the_same_datum_needs_no_grid():
    destination = Destination.of("EPSG:4277", CAISTER, "EPSG:27700", 0.02)
    assert (destination.accuracy_m, destination.warnings) == (0.02, [])


def test_a_datum_that_no_grid_would_improve_is_stated():
    destination = Destination.of("EPSG:25831", CAISTER, None, 0.02)
    assert destination.accuracy_m == pytest.approx(1, abs=0.01) and "1 m" in destination.warnings[0]


@pytest.mark.parametrize(
    ("crs", "message"),
    [
        ("EPSG:27700", "far outside"),
        ("EPSG:32616", "far outside"),
        ("EPSG:32711", "far outside"),
        ("+proj=utm +zone=17 +datum=WGS84", "far outside"),
        ("+proj=utm +zone=11 +ellps=intl", "datum"),
    ],
)
def test_systems_that_do_not_reach_the_site(crs, message):
    with pytest.raises(tp.InputError, match=message):
        Destination.of(crs, CALIFORNIA, None, None)


def test_an_area_across_the_date_line():
    assert Destination.of("EPSG:3460", LocalFrame(-16.8, -179.9, 0), "EPSG:3460", None).accuracy_m < 0.1


@pytest.mark.parametrize(
    ("control_crs", "is_claimed"),
    [(None, False), ("EPSG:32611", False), ("EPSG:32611+5703", False), ("EPSG:32610+5773", True)],
)
def test_a_vertical_datum_is_claimed_only_where_the_heights_are_in_it(control_crs, is_claimed):
    destination = Destination.of("EPSG:32611+5773", CALIFORNIA, control_crs, None)
    assert ("EGM96" in destination.transformation.system.to_wkt()) == is_claimed
    assert bool(destination.warnings) != is_claimed
    assert destination.coordinates_of(np.zeros((1, 3)))[0, 2] == pytest.approx(100)
