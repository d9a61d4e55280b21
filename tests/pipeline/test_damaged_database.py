"""A job's own database, damaged after the job ended."""

import json
import shutil

import numpy as np
import pytest
from damage import flip_a_bit, query

import tiepoint as tp
from tiepoint.formats.store import Store
from tiepoint.formats.store_file import is_intact


@pytest.fixture
def out(village_job, tmp_path):
    return shutil.copytree(village_job.folder, tmp_path / "out")


def test_a_rerun_makes_again_just_what_is_damaged(village, village_job, out, monkeypatch):
    database, photos, pairs = out / "database.db", [], []
    of_photos = ("keypoints", "data"), ("descriptors", "data"), ("tiepoint_photos", "colours")
    of_pairs = ("matches", "data"), ("two_view_geometries", "data"), ("two_view_geometries", "F")
    damaged_photos = [flip_a_bit(database, *blob, row) for row, blob in enumerate(of_photos)]
    damaged_pairs = [flip_a_bit(database, *blob, row) for row, blob in enumerate(of_pairs)]
    write_features, write_pairs = Store.write_features, Store.write_pairs
    monkeypatch.setattr(Store, "write_features", lambda *given: photos.append(given[1]) or write_features(*given))
    monkeypatch.setattr(Store, "write_pairs", lambda *given: pairs.extend(given[2]) or write_pairs(*given))
    np.testing.assert_array_equal(tp.reconstruct(village, out).scene.points, village_job.scene.points)
    assert photos == damaged_photos and len(pairs) == len(set(damaged_pairs)) == 3
    assert is_intact(database)


@pytest.mark.parametrize("damage", ["cut", "table", "empty"])
def test_localize_names_a_remedy_that_works(village, village_job, out, damage):
    database = out / "database.db"
    if damage == "table":
        query(database, "DROP TABLE descriptors")
    else:
        database.write_bytes(database.read_bytes()[: database.stat().st_size // 2 if damage == "cut" else 0])
    with pytest.raises(tp.InputError, match="Run the same reconstruct again"):
        tp.Localizer(out)
    np.testing.assert_allclose(tp.reconstruct(village, out).scene.centres, village_job.scene.centres, atol=1e-6)
    found = tp.Localizer(out).locate(village / "0003.jpg")
    np.testing.assert_allclose(found.position, village_job.scene.centres[3], atol=0.01)


def test_localize_passes_over_a_damaged_photo_and_changes_nothing(village, village_job, out, caplog):
    flip_a_bit(out / "database.db", "keypoints", "data", 3)
    before = (out / "database.db").read_bytes()
    found = tp.Localizer(out).locate(village / "0003.jpg")
    np.testing.assert_allclose(found.position, village_job.scene.centres[3], atol=0.01)
    assert "lost the features of 0003.jpg" in caplog.text and (out / "database.db").read_bytes() == before


def test_a_file_that_cannot_be_recognised_takes_overwrite(village, out, rng):
    (out / "database.db").write_bytes(garbage := rng.bytes(50_000))
    with pytest.raises(tp.InputError, match="--overwrite"):
        tp.reconstruct(village, out)
    assert (out / "database.db").read_bytes() == garbage
    assert tp.reconstruct(village, out, overwrite=True).scene.photo_count == 8


def test_localize_refuses_a_report_of_other_cameras(out):
    report = json.loads((out / "report.json").read_bytes())
    report["models"][0]["cameras"].clear()
    (out / "report.json").write_text(json.dumps(report))
    with pytest.raises(tp.InputError, match="reconstruct again"):
        tp.Localizer(out)
