"""The `tiepoint` command: arguments in, one library call, text out.

A command's module imports NumPy and the library inside its function, so that `--help` answers at once.
"""

import gc
import io
import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

import typer

from tiepoint.cli.adjust import adjust
from tiepoint.cli.demo import demo, warmup
from tiepoint.cli.fitting import fit, ransac
from tiepoint.cli.output import CompilingNotice, warn
from tiepoint.cli.reconstruct import reconstruct
from tiepoint.cli.results import export, localize
from tiepoint.errors import Error, EstimationError

COMMANDS: list[Callable[..., None]] = [
    demo,
    reconstruct,
    export,
    localize,
    adjust,
    fit,
    ransac,
    warmup,
]
EXIT_NO_ANSWER, EXIT_BAD_INPUT = 1, 2


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback(help="Photos in; camera poses, lens calibration and 3D points out.")(lambda: None)
    for command in COMMANDS:
        app.command()(command)
    try:
        app(list(arguments), prog_name="tiepoint")
    except Error as error:
        warn(str(error))
        return EXIT_NO_ANSWER if isinstance(error, EstimationError) else EXIT_BAD_INPUT
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0


def main() -> NoReturn:
    # Numba makes a million long-lived objects. Searching them for cycles, and freeing them one by one at exit,
    # would take a tenth of a small job's time; every file is closed by then.
    gc.set_threshold(200_000, 50, 100)
    sys.setswitchinterval(0.0005)  # a thread back from a kernel would wait 5 ms for one that is running Python
    compiler_log = logging.getLogger("tiepoint.jit")
    compiler_log.setLevel(logging.INFO)
    compiler_log.addHandler(CompilingNotice())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a name or a ± that a pipe's encoding lacks
    status = run(sys.argv[1:])
    with suppress(BrokenPipeError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)
