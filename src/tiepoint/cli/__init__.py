"""The `tiepoint` command: arguments in, one library call, text out.

A command's module imports NumPy and the library inside its function, so that `--help` answers at once. This one
imports nothing slow, so that Ctrl-C is handled from the start.
"""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from tiepoint.errors import Error, EstimationError

EXIT_NO_ANSWER, EXIT_BAD_INPUT, EXIT_INTERRUPTED = 1, 2, 130
_OPENCV_OUT_OF_MEMORY = -4


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    from tiepoint.cli.commands import make_app
    from tiepoint.cli.output import warn

    try:
        make_app()(list(arguments), prog_name="tiepoint")
    except SystemExit as stop:
        return int(stop.code or 0)
    except Exception as error:
        if (message := _explained(error)) is None:
            raise
        warn(message)
        return EXIT_NO_ANSWER if isinstance(error, EstimationError) else EXIT_BAD_INPUT
    return 0


def _explained(error: Exception) -> str | None:
    """One line for a failure of the input or the machine. None for one of tiepoint's own, which needs its traceback."""
    if isinstance(error, Error):
        return str(error)
    is_opencvs = type(error).__module__ == "cv2"
    if isinstance(error, MemoryError) or (is_opencvs and getattr(error, "code", 0) == _OPENCV_OUT_OF_MEMORY):
        return "Out of memory. Close other programs, or use fewer threads or less data."
    if isinstance(error, OSError):
        cause = str(error.strerror or error).rstrip(".")
        return f"Cannot use {error.filename}: {cause}." if error.filename else f"The system refused: {cause}."
    return None


def main() -> NoReturn:
    """`run`, in a process of its own."""
    interruption = _Interruption()
    try:
        _prepare_process()
        status = run(sys.argv[1:])
    except BaseException:
        if not interruption.has_come:  # libraries turn a KeyboardInterrupt into errors of their own
            raise
        status = EXIT_INTERRUPTED
    for stream in sys.stdout, sys.stderr:
        with suppress(OSError):
            stream.flush()
    os._exit(status)


class _Interruption:
    """The first Ctrl-C lets the command clean up. The second ends it at once, which its writes are made to survive."""

    def __init__(self) -> None:
        self.has_come = False
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores it
            signal.signal(signal.SIGINT, self._raise)
            sys.unraisablehook = self._when_swallowed

    def _raise(self, *_: Any) -> NoReturn:
        self.has_come = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        raise KeyboardInterrupt

    def _when_swallowed(self, unraisable: Any) -> None:
        """In a finaliser, or a callback from the compiler, Python would print the exception and go on."""
        if self.has_come:
            os._exit(EXIT_INTERRUPTED)
        sys.__unraisablehook__(unraisable)


def _prepare_process() -> None:
    # Numba makes a million long-lived objects. Searching them for cycles, and freeing them one by one at exit,
    # would take a tenth of a small job's time; every file is closed by then.
    gc.set_threshold(200_000, 50, 100)
    sys.setswitchinterval(0.0005)  # a thread back from a kernel would wait 5 ms for one that is running Python
    sys.stdout, sys.stderr = sys.stdout or io.StringIO(), sys.stderr or io.StringIO()  # None where they were closed
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a name or a ± that a pipe's encoding lacks

    from tiepoint.cli.output import tell_of_compiling

    tell_of_compiling()
