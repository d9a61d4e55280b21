"""tiepoint inside other programs' threads and forked workers."""

import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fitting_data import CASES
from scenes import disturbed, make_scene

import tiepoint as tp
from tiepoint import parallel


def solve(seed):
    """Both are large enough to use the pool."""
    rng = np.random.default_rng(seed)
    cloud, scene = CASES["plane"](rng, 200_000).spoilt(rng, 0.3), disturbed(make_scene(rng, points=5000), rng)
    return np.r_[tp.ransac(cloud.model, cloud.a).params, tp.adjust(scene).final_cost]


@pytest.fixture(scope="module")
def expected():
    return [solve(seed) for seed in range(4)]


def test_callers_threads_get_the_same_results(expected):
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(solve, range(4))), expected)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_after_the_pool_was_used_gets_the_same_results(expected):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(solve, [0]).get(120), expected[0])


def test_no_task_is_still_running_when_the_failure_of_another_is_raised(monkeypatch):
    monkeypatch.setattr(parallel, "thread_count", lambda: 2)
    both_run, started, ended = threading.Barrier(2), [], []

    def task(index):
        if index < 2:
            both_run.wait(60)
        if index == 0:
            raise ZeroDivisionError
        started.append(index)
        time.sleep(0.1)
        ended.append(index)

    with pytest.raises(ZeroDivisionError):
        parallel.run(task, range(100))
    assert 1 in ended and sorted(ended) == sorted(started) and len(started) < 99
