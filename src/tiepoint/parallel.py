"""The one thread pool. Kernels release the GIL, so plain threads use every core."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import pairwise
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from tiepoint.errors import InputError
from tiepoint.machine import usable_cpus
from tiepoint.process import held

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_ITEMS_PER_TASK = 16

_this_thread = threading.local()


def thread_count() -> int:
    """How many threads work started from here may use: the process's CPUs, or NUMBA_NUM_THREADS."""
    return getattr(_this_thread, "limit", None) or int(os.environ.get("NUMBA_NUM_THREADS") or usable_cpus())


@contextmanager
def limit_threads(threads: int | None) -> Iterator[None]:
    """Use at most this many threads for work that this thread starts inside the block."""
    if threads is not None and threads < 1:
        raise InputError(f"threads must be 1 or more, not {threads}.")
    before = thread_count()
    _this_thread.limit = min(threads or before, before)
    try:
        yield
    finally:
        _this_thread.limit = before


@contextmanager
def serial_blas() -> Iterator[None]:
    """A block in which BLAS starts no threads of its own, because the pool already fills the cores."""
    libraries = ThreadpoolController().select(user_api="blas")
    with ExitStack() as stack:
        for path in [each.filepath for each in libraries.lib_controllers]:
            stack.enter_context(held(path, partial(_serial_in_process, libraries.select(filepath=path))))
        with libraries.limit(limits=1):  # some builds have a limit for each thread
            yield


@contextmanager
def _serial_in_process(library: ThreadpoolController) -> Iterator[None]:
    """Only the thread that set a limit may lift it while that thread lives, so a short-lived one does each."""
    with ThreadPoolExecutor(1) as setter:
        limit = setter.submit(library.limit, limits=1).result()
    try:
        yield
    finally:
        with ThreadPoolExecutor(1) as lifter:
            lifter.submit(limit.restore_original_limits).result()


def imap(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on the pool, in order. Inside a worker it runs inline, so nested use cannot deadlock."""
    threads = thread_count()
    if threads == 1:
        return map(function, items)
    return _results(deque(_pool(threads).submit(function, item) for item in items))


def _results(tasks: deque[Future[Result]]) -> Iterator[Result]:
    """When a task fails, those that have started end first: the caller may go on to remove what they are writing."""
    try:
        while tasks:
            yield tasks.popleft().result()
    except Exception:
        wait([task for task in tasks if not task.cancel()])
        raise
    finally:
        for task in tasks:
            task.cancel()


def run(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`imap`, waited for."""
    items = list(items)
    if len(items) == 1:
        return [function(items[0])]
    size = min(len(items) // (64 * thread_count()) + 1, MAX_ITEMS_PER_TASK)  # handing over a task takes 50 µs
    tasks = (items[start : start + size] for start in range(0, len(items), size))
    return [result for results in imap(lambda task: list(map(function, task)), tasks) for result in results]


def run_ranges(function: Callable[[int, int], Result], count: int, *, grain: int) -> list[Result]:
    """Call `function(start, stop)` on pieces of `range(count)` that hold at most `grain` items.

    The pieces do not depend on the number of threads, so sums over them are repeatable.
    """
    pieces = max(-(-count // grain), 1)
    bounds = [count * piece // pieces for piece in range(pieces + 1)]
    return run(lambda piece: function(*piece), pairwise(bounds))


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "tiepoint", initializer=lambda: setattr(_this_thread, "limit", 1))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool but not its threads
