"""Reaching workers elsewhere: a Dask scheduler by its address, a Dask client, or any executor."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import ExitStack, contextmanager
from typing import Any

from tiepoint.errors import InputError
from tiepoint.parallel import limit_threads
from tiepoint.pipeline.inputs import code_version
from tiepoint.pipeline.threads import serial_libraries
from tiepoint.process import held

CONNECT_SECONDS = 10  # for the first connection, and for a lost one to come back
_RESUME = "Run the same command again, with or without workers, to resume."


class _Workers(Executor):
    """Runs each task on one thread, as workers are started one a core, and only on the same code."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        return self._executor.submit(_on_worker, code_version("**/*.py"), function, arguments, keywords)


def _on_worker(version: str, function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    if version != code_version("**/*.py"):
        raise InputError("A worker has another version of tiepoint. Install the same one on every machine.")
    with limit_threads(1), serial_libraries():
        return function(*arguments, **keywords)


@contextmanager
def workers_of(executor: Any) -> Iterator[Executor | None]:
    """A failure of the workers inside the block becomes an error that says so. What was given is not shut down."""
    if executor is None:
        yield None
        return
    with ExitStack() as stack:
        lost: tuple[type[BaseException], ...] = (BrokenExecutor, CancelledError)
        if not isinstance(executor, Executor):
            client = stack.enter_context(_connected(executor))
            from distributed import KilledWorker
            from distributed.client import ClosedClientError
            from distributed.comm import CommClosedError

            executor, lost = client.get_executor(pure=False), (*lost, KilledWorker, ClosedClientError, CommClosedError)
        try:
            yield _Workers(executor)
        except lost as error:
            cause = "A task killed several workers in turn, perhaps for lack of memory"
            if type(error).__name__ != "KilledWorker":
                cause = "The connection to the scheduler or the workers was lost"
            raise InputError(f"{cause}. {_RESUME}") from error


@contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    try:
        import dask
        from distributed import Client
    except ImportError as error:
        raise InputError('A scheduler needs Dask. Install it in the checkout with pip install ".[dask]".') from error
    with ExitStack() as stack:
        # Tasks carry their data, so that workers need no shared disk and can be lost at any time.
        setting = "distributed.admin.large-graph-warning-threshold"
        stack.enter_context(held(setting, lambda: dask.config.set({setting: "1 TB"})))
        if isinstance(scheduler, str):
            try:
                client = stack.enter_context(Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(f"No Dask scheduler answers at {scheduler}. Check the address. {_RESUME}") from error
        elif not isinstance(client := scheduler, Client):
            raise InputError(f"executor must be an address, a Dask client or an Executor, not {scheduler!r}.")
        if not client.nthreads():
            logging.getLogger(__name__).warning("The scheduler has no workers yet. Waiting for one.")
        yield client
