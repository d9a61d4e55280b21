"""Mapping from a database that another tool filled, and the other way round."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pycolmap
import pytest
from photographs import CAMERA, POSES, VILLAGE, add_exif, position_errors

import tiepoint as tp
from tiepoint.demo.captures import write_photos
from tiepoint.formats.database import read_correspondences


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
        ("UPDATE cameras SET model = 18", [()], "number 18"),
    ],
)
def test_damage_is_named(database, tmp_path, statement, rows, message):
    change(database, statement, rows)
    with pytest.raises(tp.InputError, match=message):
        tp.reconstruct(database, tmp_path / "out")


def test_two_cameras_with_one_distorted_start_stay_two(tmp_path):
    zoomed, photos = CAMERA.with_params([470, 240, 180, -0.02]), tmp_path / "photos"
    for camera, folder in (CAMERA, photos), (zoomed, tmp_path / "zoomed"):
        names = write_photos(folder, VILLAGE, camera, POSES)
    for name in names[1::2]:
        (tmp_path / "zoomed" / name).replace(photos / name)
    database = tp.reconstruct(photos, tmp_path / "own").folder / "database.db"
    start = np.array([445, 240, 180, -0.03]).tobytes()
    change(database, "REPLACE INTO cameras VALUES (?, 2, 480, 360, ?, 1)", [(11, start), (12, start)])
    change(database, "UPDATE images SET camera_id = 12 - image_id % 2")
    scene = tp.reconstruct(database, tmp_path / "out").scene
    assert scene.camera_ids[scene.camera_of_photo].tolist() == [11, 12] * 4
    assert [camera.focal_length for camera in scene.cameras] == pytest.approx([420, 470], rel=0.01)
    assert position_errors(scene).mean() < 0.03


@pytest.mark.skipif(not shutil.which("colmap"), reason="needs the colmap command, such as Debian's 3.8")
def test_the_colmap_command_maps_from_a_jobs_database(photos, tmp_path):
    add_exif(photos / "0000.jpg", gps=(-68.3, -49.5, 12))
    database, theirs = tp.reconstruct(photos, tmp_path / "out").folder / "database.db", tmp_path / "theirs"
    theirs.mkdir()
    quick = "--Mapper.ba_global_max_refinements", "1", "--Mapper.ba_local_max_refinements", "1"
    command = "colmap", "mapper", "--database_path", database, "--image_path", photos, "--output_path", theirs, *quick
    subprocess.run(command, check=True, capture_output=True)
    scene = tp.read_scene(theirs)
    assert scene.photo_count == 8 and position_errors(scene).mean() < 0.05
    assert read_correspondences(database).images[0].gps == pytest.approx((-49.5, -68.3, 12))
    assert tp.reconstruct(photos, tmp_path / "out").was_current
