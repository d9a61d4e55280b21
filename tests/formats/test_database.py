"""Databases that COLMAP filled."""

import shutil

import numpy as np
import pytest
from damage import damage_a_cell, flipped, query

import tiepoint as tp
from tiepoint.formats.database import read_correspondences

pycolmap = pytest.importorskip("pycolmap")
TABLES = "cameras", "images", "keypoints", "matches", "two_view_geometries", "pose_priors"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    options = pycolmap.SyntheticDatasetOptions(num_rigs=2, num_frames_per_rig=2, num_points3D=30, prior_position=True)
    options.prior_position_coordinate_system = pycolmap.PosePriorCoordinateSystem.WGS84
    pycolmap.set_random_seed(0)
    with pycolmap.Database.open(path := tmp_path_factory.mktemp("colmap") / "database.db") as database:
        pycolmap.synthesize_dataset(options, database)
    return path


@pytest.fixture
def path(sound, tmp_path):
    return shutil.copy(sound, tmp_path / "database.db")


def fixes(path):
    return [image.gps for image in read_correspondences(path).images]


def test_gps_is_read_for_cameras_alone(path):
    with pycolmap.Database.open(path) as database:
        assert fixes(path) == [tuple(prior.position) for prior in database.read_all_pose_priors()]
    query(path, "UPDATE pose_priors SET corr_sensor_type = 1")
    assert fixes(path) == [None] * 4


@pytest.mark.parametrize(
    ("positions", "expected"),
    [
        ([(0, 7.5, 30), (1e-4, 7.5, None), (0, 0, 0), (None,) * 3], [(0, 7.5, 30), (1e-4, 7.5, np.nan), None, None]),
        ([(1, 2, 0), (2, 2, 0), (3, 2.5, 0), (4, 3, 0)], [None] * 4),
        ([(500_000 + east, 4e6, 0) for east in range(4)], [None] * 4),
    ],
    ids=["degrees", "local metres", "UTM"],
)
def test_gps_in_the_columns_of_colmap_3_8(path, positions, expected):
    query(path, "DROP TABLE pose_priors")
    for axis, values in zip("xyz", zip(*positions, strict=True), strict=True):
        query(path, f"ALTER TABLE images ADD COLUMN prior_t{axis} REAL")
        for image_id, value in enumerate(values, 1):
            query(path, f"UPDATE images SET prior_t{axis} = ? WHERE image_id = ?", value, image_id)
    np.testing.assert_equal(fixes(path), expected)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("DELETE FROM cameras WHERE camera_id = 2", "camera 2, of .*missing"),
        ("UPDATE cameras SET model = -1", "number -1 is not supported"),
        ("UPDATE cameras SET width = width / 4, height = height / 4", "far outside its 256×192 pixels"),
        ("UPDATE two_view_geometries SET rows = -1", "the pair of .* and .*Match again"),
        ("UPDATE matches SET data = x'00000000ffffffff'", "names a keypoint that one of them lacks"),
    ],
)
def test_damage_is_named(path, statement, message):
    query(path, statement)
    with pytest.raises(tp.InputError, match=message):
        read_correspondences(path)


def test_a_file_that_lacks_its_last_bytes_is_refused(path):
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(tp.InputError, match="cut off"):
        read_correspondences(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["cell", "bytes"])
def test_any_damage_gives_sound_arrays_or_an_input_error(sound, path, rng, kind):
    content, refusals = sound.read_bytes(), 0
    filled = np.flatnonzero(np.frombuffer(content, np.uint8))
    for _ in range(300):
        for each in path.parent.iterdir():
            each.unlink()
        path.write_bytes(flipped(content, rng.choice(filled), rng.integers(8)) if kind == "bytes" else content)
        if kind == "cell":
            damage_a_cell(path, rng, TABLES)
        try:
            read = read_correspondences(path)
        except tp.InputError as error:
            assert str(path) in str(error)
            refusals += 1
            continue
        assert all(np.abs(each.keypoints[:, :2]).max(initial=0) < 2000 for each in read.features)
        for pair in read.pairs:
            matches, counts = np.r_[pair.matches, pair.unverified], [len(each.keypoints) for each in read.features]
            assert matches.min() >= 0 and (matches.max(axis=0) < [counts[pair.first], counts[pair.second]]).all()
            assert pair.first < pair.second and np.isfinite(pair.fundamental).all()
    assert refusals > 15
