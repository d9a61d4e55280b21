"""`reconstruct` inside other programs' threads and forked workers."""

import multiprocessing
import warnings
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import tiepoint as tp


def centres(photos, out):
    return tp.reconstruct(photos, out).scene.centres


def test_overlapping_calls_give_the_same_model_and_leave_the_process_as_it_was(village, village_job, tmp_path):
    def settings():
        return cv2.getNumThreads(), threadpool_info(), list(warnings.filters)

    before = settings()
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda name: centres(village, tmp_path / name), "abc"):
            np.testing.assert_array_equal(found, village_job.scene.centres)
    assert settings() == before


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_after_opencv_started_its_threads_gets_the_same_model(village, village_job, tmp_path):
    cv2.GaussianBlur(np.zeros((2000, 2000), np.uint8), (9, 9), 2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(
            pool.apply_async(centres, [village, tmp_path]).get(120), village_job.scene.centres
        )
