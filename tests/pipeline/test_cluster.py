"""Workers elsewhere: a real Dask scheduler and worker processes on loopback, and other executors."""

import multiprocessing
import os
import socket
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster
from photographs import CAMERA, position_errors
from PIL import Image

import tiepoint as tp
from tiepoint.cli import run
from tiepoint.demo.captures import loop, write_photos
from tiepoint.demo.renderer import World
from tiepoint.pipeline import cluster, feature_cache, tasks

ON_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1, "silence_logs": 60}


@pytest.fixture(scope="module")
def workers(village_job):
    """After a local job, so that they find the kernels compiled."""
    with LocalCluster(n_workers=2, **ON_LOOPBACK) as started:
        yield started


def assert_same(result, expected):
    np.testing.assert_array_equal(result.scene.points, expected.scene.points)
    np.testing.assert_array_equal(result.scene.cam_from_world, expected.scene.cam_from_world)


def test_the_command_gives_the_local_model(workers, village, village_job, tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "extract_features", None)  # here, but not on the workers
    monkeypatch.setattr(tasks, "match_edge", None)
    assert run(["reconstruct", str(village), str(tmp_path), "--scheduler", workers.scheduler_address]) == 0
    assert_same(tp.read_reconstruction(tmp_path), village_job)


def test_workers_need_no_shared_disk(photos, tmp_path):
    class Elsewhere(ThreadPoolExecutor):
        def submit(self, *task):
            hidden = photos.rename(tmp_path / "hidden")
            (future := super().submit(*task)).exception()
            hidden.rename(photos)
            return future

    (photos / "masks").mkdir()
    Image.fromarray(np.tile(np.arange(480) > 120, (360, 1))).save(photos / "masks" / "0001.png")
    (photos / "cut.jpg").write_bytes((photos / "0002.jpg").read_bytes()[:9000])
    with Elsewhere(1) as executor:
        result = tp.reconstruct(photos, tmp_path / "out", masks=photos / "masks", executor=executor)
    assert result.scene.photo_count == 8 and result.scene.keypoints[1][:, 0].min() > 120
    assert result.report["photos"][8]["left_out"].startswith("cut.jpg cannot be decoded")


def test_mapping_in_parts_is_as_accurate(workers, tmp_path):
    camera = tp.Camera(CAMERA.model, 320, 240, CAMERA.params * (2 / 3, 2 / 3, 2 / 3, 1))
    write_photos(tmp_path / "photos", World(), camera, poses := loop(48))
    whole = tp.reconstruct(tmp_path / "photos", tmp_path / "out").scene
    with Client(workers) as client:
        parts = tp.reconstruct(tmp_path / "photos", tmp_path / "out", executor=client, photos_per_part=16).scene
    assert parts.photo_count == whole.photo_count == 48
    assert position_errors(parts, poses).mean() < 1.1 * position_errors(whole, poses).mean()


def test_a_killed_worker_costs_only_time(workers, village, village_job, tmp_path):
    victims = [next(iter(workers.workers.values())).process.process]

    def kill_once(stage, done, total):
        if victims:
            victims.pop()._process.kill()

    assert_same(tp.reconstruct(village, tmp_path, executor=workers.scheduler_address, progress=kill_once), village_job)
    assert not victims


def test_a_lost_scheduler_is_an_error_and_the_rerun_resumes(village, village_job, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    with pytest.raises(tp.InputError, match="No Dask scheduler answers"):
        tp.reconstruct(village, tmp_path, executor=address)

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler = subprocess.Popen([*dask, "scheduler", "--port", str(port), *local], **quiet)
    worker = subprocess.Popen([*dask, "worker", address, "--nthreads", "1", "--no-nanny", *local], **quiet)
    try:
        with Client(address, timeout=60) as client:
            client.wait_for_workers(1)
        with pytest.raises(tp.InputError, match="was lost"):
            tp.reconstruct(
                village, tmp_path, executor=address, progress=lambda _, done, __: done < 3 or scheduler.kill()
            )
    finally:
        for process in scheduler, worker:
            process.kill()
            process.wait()
    steps = []
    assert_same(tp.reconstruct(village, tmp_path, progress=lambda *step: steps.append(step)), village_job)
    assert steps[0][1] > 3


def test_a_pool_of_processes_and_its_death(village, village_job, tmp_path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(tp.reconstruct(village, tmp_path / "a", executor=pool), village_job)
        pool.submit(os._exit, 1)
        with pytest.raises(tp.InputError, match="resume"):
            tp.reconstruct(village, tmp_path / "b", executor=pool)


def test_a_worker_with_other_code_is_refused(village, tmp_path, monkeypatch):
    versions = iter(["ours"])
    monkeypatch.setattr(cluster, "code_version", lambda _: next(versions, os.urandom(4)))
    with ThreadPoolExecutor(1) as executor, pytest.raises(tp.InputError, match="another version"):
        tp.reconstruct(village, tmp_path, executor=executor)


def test_features_stream_from_the_store_within_their_budget(village, village_job, tmp_path, monkeypatch):
    monkeypatch.setattr(feature_cache, "MAX_BYTES", budget := 1_500_000)
    held, remember = [], feature_cache.FeatureCache._remember

    def noting(cache, *given):
        remember(cache, *given)
        with cache._lock:
            held.append(sum(map(feature_cache.size_of, cache._recent.values())))

    monkeypatch.setattr(feature_cache.FeatureCache, "_remember", noting)
    assert_same(tp.reconstruct(village, tmp_path), village_job)
    assert max(held) <= budget < (tmp_path / "database.db").stat().st_size / 2


def test_without_the_flag_dask_is_not_even_imported(village, tmp_path):
    code = "import sys, tiepoint; tiepoint.reconstruct(*sys.argv[1:]); assert 'dask' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, village, tmp_path], check=True)
