"""Mapping from a database that another tool filled."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pycolmap
import pytest
from photographs import position_errors

import tiepoint as tp


@pytest.fixture(scope="module")
def filled(village, tmp_path_factory):
    path = tmp_path_factory.mktemp("colmap") / "database.db"
    options = pycolmap.FeatureExtractionOptions()
    options.sift.max_num_features = 1000
    pycolmap.extract_features(path, village, extraction_options=options)
    pycolmap.match_exhaustive(path)
    return path


@pytest.fixture
def database(filled, tmp_path):
    return shutil.copy(filled, tmp_path / "database.db")


def change(database, statement, rows=((),)):
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.executemany(statement, rows)


def test_colmaps_database_is_mapped_in_place_and_left_alone(village, database, tmp_path):
    before = database.read_bytes()
    scene = tp.reconstruct(village, tmp_path, database=database).scene
    assert database.read_bytes() == before
    assert scene.photo_count == 8 and position_errors(scene).mean() < 0.03
    assert scene.colours.std() > 20
    with pycolmap.Database.open(database) as opened:
        assert [opened.read_image(each).name for each in scene.photo_ids.tolist()] == scene.names


@pytest.mark.parametrize("verification", ["done", "skipped", "absent"])
def test_positions_alone_as_hloc_writes_them(database, tmp_path, verification):
    with pycolmap.Database.open(database) as opened:
        rows = [(opened.read_keypoints(each)[:, :2].tobytes(), each) for each in range(1, 9)]
    change(database, "UPDATE keypoints SET cols = 2, data = ? WHERE image_id = ?", rows)
    change(database, "DELETE FROM descriptors")
    if verification == "skipped":
        change(database, "UPDATE two_view_geometries SET F = ?", [(np.eye(3).tobytes(),)])
    if verification == "absent":
        change(database, "DELETE FROM two_view_geometries")
    scene = tp.reconstruct(database, tmp_path / "out").scene
    assert scene.photo_count == 8 and position_errors(scene).mean() < 0.03


@pytest.mark.parametrize(
    ("statement", "rows", "message"),
    [
        ("DROP TABLE keypoints", [()], "no table of keypoints"),
        ("UPDATE keypoints SET rows = 1000000000000", [()], "Cannot use"),
        ("UPDATE keypoints SET rows = 1, cols = 2, data = ?", [(np.ones(2, "f").tobytes(),)], "lacks"),
        ("UPDATE cameras SET model = 7", [()], "FOV"),
    ],
)
def test_damage_is_named(database, tmp_path, statement, rows, message):
    change(database, statement, rows)
    with pytest.raises(tp.InputError, match=message):
        tp.reconstruct(database, tmp_path / "out")
