"""What all commands share: results on standard output, as text or JSON; warnings and progress on standard error."""

import errno
import logging
import re
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import typer

from tiepoint.errors import InputError
from tiepoint.progress import Progress

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]

SECONDS_BETWEEN_LINES = 60
_READER_HAS_LEFT = errno.EPIPE, errno.EINVAL  # as `head` does; Windows gives the second
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def show(facts: Mapping[str, Any], text: str, *, as_json: bool) -> None:
    """Print a command's result. `facts` may hold arrays, paths and dataclasses; NaN and infinity become null."""
    from tiepoint.files import to_json

    try:
        print(to_json(facts) if as_json else _printable(text), flush=True)
    except OSError as error:
        if error.errno not in _READER_HAS_LEFT:
            raise InputError(f"Cannot write to standard output: {error.strerror}.") from error


def warn(message: str) -> None:
    with suppress(OSError):  # a job goes on when nobody is listening
        print(_printable(message), file=sys.stderr)


def tell_of_compiling() -> None:
    """Explain the wait the first time that a kernel is not in the cache, and pass on the cache's warnings."""
    logger = logging.getLogger("tiepoint.jit")
    logger.setLevel(logging.INFO)
    logger.addHandler(_CompilingNotice())


class _CompilingNotice(logging.Handler):
    has_spoken = False

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            warn(record.getMessage())
        elif not self.has_spoken:
            self.has_spoken = True
            warn("Compiling for this processor. This happens once; later runs start at once.")


@contextmanager
def told_decisions(is_verbose: bool) -> Iterator[None]:
    """Print what the `tiepoint` logger hears, on standard error."""
    logger, handler = logging.getLogger("tiepoint"), _LogLines()
    level = logger.level
    if is_verbose:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.removeHandler(handler)


class _LogLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


def _printable(text: str) -> str:
    """File names may hold terminal escapes, which are shown and not obeyed."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


class _ProgressLines:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, stage: str, done: int, total: int) -> None:
        if (now := time.monotonic()) > self._last + SECONDS_BETWEEN_LINES:
            self._last = now
            warn(f"{stage}: {done} of {total}")


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each stage, with the time left, where standard error is a terminal; else a line now and then."""
    if not sys.stderr.isatty():
        yield _ProgressLines()
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with bars.Progress(*columns, console=Console(stderr=True), refresh_per_second=4, redirect_stdout=False) as display:
        tasks: dict[str, bars.TaskID] = {}

        def update(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = display.add_task(stage)
            display.update(tasks[stage], completed=done, total=total)

        yield update
