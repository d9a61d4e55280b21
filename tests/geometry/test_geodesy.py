import numpy as np
import pyproj
import pytest

import tiepoint as tp
from tiepoint.geometry.geodesy import LocalFrame
from tiepoint.geometry.reference_systems import geodetic_from_crs, reference_system
from tiepoint.placing.destination import Destination


@pytest.mark.parametrize("origin", [(46.8, -92.0, 200), (-33.9, 179.999, -30), (89.9, 10, 0)])
def test_the_closed_form_agrees_with_the_recorded_pipeline(origin, rng):
    places = origin + rng.normal(0, (0.01, 0.01, 50), (20, 3))
    frame = LocalFrame.amid(places)
    expected = pyproj.Transformer.from_pipeline(frame.proj).transform(*places.T[[1, 0, 2]])
    np.testing.assert_allclose(frame.from_geodetic(places), np.transpose(expected), atol=1e-6)


@pytest.mark.parametrize(
    ("crs", "place", "height_m"),
    [
        ("WGS84 UTM 11N", (235269.88, 3811198.11, 12), 12),
        ("EPSG:2229", (6000000, 1980000, 100), 30.48006),  # US survey feet
        ("EPSG:2229+5703", (6000000, 1980000, 100), 100),  # with heights in metres
        ("EPSG:27700", (530000, 180000, 5), 5),
        ("EPSG:4326", (-119.88, 34.41, 3), 3),
        ("EPSG:4978", (6378147, 0, 0), 10),
    ],
)
def test_millimetres_survive_the_way_in_and_out(crs, place, height_m):
    geodetic = geodetic_from_crs(np.array([place], float), crs)
    assert geodetic[0, 2] == pytest.approx(height_m)
    frame = LocalFrame.amid(geodetic + 0.001)
    back = Destination.of(crs, frame, crs, None).coordinates_of(frame.from_geodetic(geodetic))
    np.testing.assert_allclose(back[0], place, rtol=0, atol=2e-3)


def test_unusable_systems_and_coordinates():
    with pytest.raises(tp.InputError, match="not a coordinate reference system"):
        reference_system("EPSG:1")
    with pytest.raises(tp.InputError, match="east comes first"):
        geodetic_from_crs(np.array([[34.41, -119.88, 0]]), "EPSG:4326")
