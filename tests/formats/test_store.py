"""Whatever befalls the file, the store gives back what was written or nothing, and takes the rest anew."""

import shutil
from itertools import combinations

import numpy as np
import pytest
from damage import damage_a_cell, flipped, query

import tiepoint as tp
from tiepoint.formats.store import Entry, opened_store
from tiepoint.formats.store_file import is_intact
from tiepoint.scene.matches import Features, Pair

CAMERA = tp.Camera("SIMPLE_PINHOLE", 640, 480, [500, 320, 240])
ENTRIES = [Entry(f"{row}.jpg", "source", CAMERA, False, (-49.5, 68 + row / 1e4, 90.0)) for row in range(5)]
TABLES = "cameras", "images", "keypoints", "descriptors", "matches", "two_view_geometries", "pose_priors"
OWN_TABLES = "tiepoint", "tiepoint_photos", "tiepoint_checksums"
_rng = np.random.default_rng(0)
FEATURES = [
    Features(_rng.uniform(1, 480, (300, 4)).astype("f"), *(_rng.integers(0, 256, (300, n), "u1") for n in (128, 3)))
    for _ in ENTRIES
]
PAIRS = {
    edge: Pair(*edge, matches[:40], _rng.normal(size=(3, 3)), matches[40:])
    for edge in combinations(range(5), 2)
    for matches in [np.column_stack([_rng.permutation(300)[:50] for _ in edge]).astype("i4")]
}


def run_job(path, features=FEATURES):
    """Fill in what is missing, as a job does, and check what is not. Returns the photos and pairs that were made."""
    with opened_store(path) as store:
        ids, finished = store.register(ENTRIES, "pairs"), store.ids_with_features()
        photos = [row for row, image_id in enumerate(ids) if image_id not in finished]
        for row in photos:
            store.write_features(ids[row], features[row])
        known = store.read_pairs(ids)
        store.write_pairs(ids, [pair for edge, pair in PAIRS.items() if edge not in known])
        for stored, written in [
            *((store.read_features(image_id), each) for image_id, each in zip(ids, features, strict=True)),
            *((pair, PAIRS[edge]) for edge, pair in known.items()),
        ]:
            assert all(np.array_equal(value, vars(written)[name]) for name, value in vars(stored).items())
    return photos, sorted(PAIRS.keys() - known.keys())


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "database.db"
    assert run_job(path) == (list(range(5)), list(PAIRS))
    assert run_job(path) == ([], []) and is_intact(path)
    return path


@pytest.fixture
def path(sound, tmp_path):
    return shutil.copy(sound, tmp_path / "database.db")


@pytest.mark.parametrize(
    ("table", "photo_count", "pair_count"),
    [
        *((table, 0, 0) for table in ("cameras", "pose_priors")),
        *((table, 5, 0) for table in ("keypoints", "descriptors")),
        *((table, 0, 10) for table in ("matches", "two_view_geometries", "tiepoint")),
        *((table, 5, 10) for table in ("images", "tiepoint_photos", "tiepoint_checksums")),
    ],
)
def test_a_lost_table_costs_only_what_rested_on_it(path, table, photo_count, pair_count):
    query(path, f"DROP TABLE {table}")
    assert table == "pose_priors" or not is_intact(path)
    assert list(map(len, run_job(path))) == [photo_count, pair_count]
    assert is_intact(path)


def test_pairs_go_with_features_that_come_out_otherwise(path):
    query(path, "DELETE FROM keypoints WHERE image_id = 1")
    assert run_job(path, [FEATURES[1], *FEATURES[1:]]) == ([0], [(0, 1), (0, 2), (0, 3), (0, 4)])


def test_what_precedes_a_cut_is_kept(path):
    path.write_bytes(path.read_bytes()[:-40_000])
    assert not is_intact(path)
    assert run_job(path)[0] in ([4], [3, 4])
    assert is_intact(path) and [each.name for each in path.parent.iterdir()] == [path.name]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["cell", "bytes"])
def test_any_damage_is_mended_or_refused(sound, path, rng, kind):
    content, mended = sound.read_bytes(), 0
    structure = np.flatnonzero(np.frombuffer(content[: 14 * 16384], np.uint8))  # the schema, and the small rows
    for _ in range(60):
        path.write_bytes(flipped(content, rng.choice(structure), rng.integers(8)) if kind == "bytes" else content)
        if kind == "cell":
            damage_a_cell(path, rng, TABLES + OWN_TABLES)
        try:
            mended += any(run_job(path))
        except tp.InputError as error:
            assert str(path) in str(error) and (kind == "bytes" or "has format" in str(error))
        else:
            assert is_intact(path)
    assert mended > 15


def test_the_first_releases_tables_are_extended_in_place(path):
    for name in "qw", "qx", "qy", "qz", "tx", "ty", "tz":
        query(path, f"ALTER TABLE images DROP COLUMN prior_{name}")
    query(path, "DROP TABLE tiepoint_checksums"), query(path, "DROP TABLE pose_priors")
    with opened_store(path, read_only=True) as store:
        assert not store.fails_checksum(3) and np.array_equal(store.read_features(3).colours, FEATURES[2].colours)
    run_job(path)
    assert query(path, "SELECT * FROM images")[0] == (1, "0.jpg", 1, None, None, None, None, -49.5, 68, 90)


def test_pycolmap_reads_the_gps_and_leaves_the_store_intact(path):
    pycolmap = pytest.importorskip("pycolmap")
    for _ in range(2):  # it converts the table, which each run writes anew
        with pycolmap.Database.open(path) as database:
            priors = database.read_all_pose_priors()
        assert [(each.corr_data_id.id, tuple(each.position)) for each in priors] == [
            (row + 1, entry.gps) for row, entry in enumerate(ENTRIES)
        ]
        assert {each.coordinate_system for each in priors} == {pycolmap.PosePriorCoordinateSystem.WGS84}
        assert is_intact(path) and run_job(path) == ([], [])
