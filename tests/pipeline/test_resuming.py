"""No work is lost, and nothing of anyone else's is touched."""

import multiprocessing
import os
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pycolmap
import pytest
from photographs import CAMERA, POSES, VILLAGE, position_errors

import tiepoint as tp
from tiepoint.demo.captures import write_photos
from tiepoint.demo.renderer import World
from tiepoint.formats.store import Store
from tiepoint.pipeline import tasks


@pytest.fixture
def out(village_job, tmp_path):
    return shutil.copytree(village_job.folder, tmp_path / "out")


@pytest.fixture
def work(monkeypatch):
    """The names of the photos that are extracted, and the pairs that are matched."""
    done = {"photos": [], "pairs": []}
    extract, write_pairs = tasks.extract_features, Store.write_pairs
    monkeypatch.setattr(tasks, "extract_features", lambda each: done["photos"].append(each.name) or extract(each))
    monkeypatch.setattr(Store, "write_pairs", lambda *given: done["pairs"].extend(given[2]) or write_pairs(*given))
    return done


def contents(folder, pattern="[!.]*"):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob(pattern) if path.is_file()}


def test_a_rerun_with_nothing_changed_writes_nothing(village, out):
    before = contents(out)
    assert tp.reconstruct(village, out).was_current
    assert contents(out) == before


def test_a_lost_model_is_rebuilt_from_the_database(village, village_job, out, work):
    shutil.rmtree(out / "sparse")
    tp.reconstruct(village, out)
    assert work == {"photos": [], "pairs": []}
    assert contents(out, "*.bin") == contents(village_job.folder, "*.bin")


def test_only_added_and_replaced_photos_are_redone(photos, village_job, tmp_path, work):
    (photos / "0003.jpg").rename(tmp_path / "0003.jpg")
    tp.reconstruct(photos, out := tmp_path / "out")
    work["photos"].clear(), work["pairs"].clear()
    (tmp_path / "0003.jpg").rename(photos / "0003.jpg")
    scene = tp.reconstruct(photos, out).scene
    assert work["photos"] == ["0003.jpg"] and all(3 in (pair.first, pair.second) for pair in work["pairs"])
    assert scene.photo_count == 8 and position_errors(scene).mean() < 0.02

    write_photos(photos, World(seed=1), CAMERA, POSES[:1])
    (photos / "0007.jpg").unlink()
    assert sorted(tp.reconstruct(photos, out).scene.names) == [f"000{number}.jpg" for number in range(1, 7)]
    assert work["photos"] == ["0003.jpg", "0000.jpg"]


# Dies, with no chance to tidy up, on the given call of the given function.
DYING = """
import itertools, os, pkgutil, sys, tiepoint
owner, calls = pkgutil.resolve_name(sys.argv[1]), itertools.count(1)
original = getattr(owner, sys.argv[2])
def dying(*given):
    result = original(*given)
    return os._exit(9) if next(calls) == int(sys.argv[3]) else result
setattr(owner, sys.argv[2], dying)
tiepoint.reconstruct(*sys.argv[4:])
"""


def test_a_killed_run_resumes_to_the_same_model(village, village_job, tmp_path):
    store = "tiepoint.formats.store:Store"
    for moment in (store, "_write_features", "3"), (store, "_write_pairs", "1"), ("shutil", "move", "2"):
        assert subprocess.run([sys.executable, "-c", DYING, *moment, village, tmp_path]).returncode == 9
    tp.reconstruct(village, tmp_path)
    assert contents(tmp_path, "*.bin") == contents(village_job.folder, "*.bin")
    assert contents(tmp_path).keys() == contents(village_job.folder).keys()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize("keep_database", [True, False])
def test_a_full_disk_leaves_the_earlier_results(village, out, keep_database):
    if not keep_database:
        (out / "database.db").unlink()
    before = {name: content for name, content in contents(out).items() if name.suffix != ".db"}
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20)); import tiepoint.__main__"
    command = [sys.executable, "-c", limited, "reconstruct", village, out, "--no-gps"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 2 and ended.stderr.startswith("Cannot") and "Traceback" not in ended.stderr
    assert before.items() <= contents(out).items()
    assert tp.reconstruct(village, out, gps=False).scene.photo_count == 8


def test_a_failed_rerun_leaves_the_earlier_results(photos, out, tmp_path):
    tp.reconstruct(photos, out)
    before = contents(out, "[prci]*.*")
    for seed, path in enumerate(list(photos.iterdir())):
        write_photos(tmp_path, VILLAGE._replace(seed=seed + 1), CAMERA, POSES[seed:][:1])
        (tmp_path / "0000.jpg").replace(path)
    with pytest.raises(tp.EstimationError):
        tp.reconstruct(photos, out)
    assert contents(out, "[prci]*.*") == before


@pytest.mark.parametrize("name", ["sparse/0/images.txt", "sparse/3/cameras.bin", "report.html", "database.db"])
def test_the_files_of_others_need_overwrite(village, tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / "notes.txt").write_text("mine")
    pycolmap.Database.open(tmp_path / name).close() if name.endswith(".db") else (tmp_path / name).write_text("theirs")
    before = contents(tmp_path)
    with pytest.raises(tp.InputError, match="--overwrite"):
        tp.reconstruct(village, tmp_path)
    assert contents(tmp_path) == before
    assert tp.reconstruct(village, tmp_path, overwrite=True).scene.photo_count == 8
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_another_format_version_is_refused(village, out):
    with closing(sqlite3.connect(out / "database.db")) as connection, connection:
        connection.execute("UPDATE tiepoint SET format_version = 99")
    with pytest.raises(tp.InputError, match="format 99"):
        tp.reconstruct(village, out, seed=1)


def test_colmap_maps_from_the_database_and_the_job_goes_on(village, village_job, out, tmp_path):
    with pycolmap.Database.open(out / "database.db") as database:
        for image in pycolmap.Reconstruction(out / "sparse" / "0").images.values():
            stored = database.read_image(image.image_id)
            assert (stored.name, stored.camera_id) == (image.name, image.camera_id)
            pixels = [point.xy for point in image.points2D]
            shifts = np.abs(database.read_keypoints(image.image_id)[:, :2] - pixels)  # tracks are refined afterwards
            assert np.quantile(shifts, 0.95) < 1
    options = pycolmap.IncrementalPipelineOptions(ba_global_max_refinements=1, ba_local_max_refinements=1)
    (model,) = pycolmap.incremental_mapping(out / "database.db", village, tmp_path / "theirs", options).values()
    assert model.num_reg_images() == 8
    assert tp.reconstruct(village, out, seed=1).scene.photo_count == 8


def test_jobs_run_side_by_side_in_threads_but_not_in_one_folder(village, village_job, tmp_path):
    def attempt(name):
        try:
            return tp.reconstruct(village, tmp_path / name).scene.points
        except tp.InputError as error:
            assert "Another run" in str(error)

    with ThreadPoolExecutor(3) as threads:
        first, second, apart = threads.map(attempt, "aab")
    np.testing.assert_array_equal(apart, village_job.scene.points)
    np.testing.assert_array_equal(second if first is None else first, village_job.scene.points)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_can_reconstruct(village, village_job, tmp_path):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        result = pool.apply_async(tp.reconstruct, (village, tmp_path)).get(timeout=120)
    np.testing.assert_array_equal(result.scene.points, village_job.scene.points)
