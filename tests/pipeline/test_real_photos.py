"""The whole job on real photos, against surveyed truth."""

import csv

import numpy as np
import pytest
from photographs import similarity_onto

import tiepoint as tp


@pytest.mark.parametrize(("name", "max_error_m"), [("fountain", 0.003), ("castle", 0.03)])
def test_surveyed_cameras_are_found(shared_data, tmp_path, name, max_error_m):
    folder = shared_data / "photos" / name
    rows = list(csv.reader((folder / "truth.csv").read_text().splitlines()))[1:]
    scene = tp.reconstruct(folder / "images", tmp_path).scene
    assert scene.names == [row[0] for row in rows]
    truth = np.array([row[-3:] for row in rows], float)
    assert np.linalg.norm(similarity_onto(scene.centres, truth)(scene.centres) - truth, axis=1).mean() < max_error_m
    assert [camera.focal_length for camera in scene.cameras] == [pytest.approx(2762, rel=0.003)]


def test_a_panorama_gives_no_model(shared_data, tmp_path):
    with pytest.raises(tp.EstimationError, match="all 6 photos were taken from one spot"):
        tp.reconstruct(shared_data / "photos" / "panorama" / "images", tmp_path)
    assert not (tmp_path / "sparse").exists()
