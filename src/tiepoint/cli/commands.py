"""The list of commands, and the options that belong to none of them."""

from collections.abc import Callable
from typing import Annotated

import typer

import tiepoint
from tiepoint.cli.adjust import adjust
from tiepoint.cli.demo import demo, warmup
from tiepoint.cli.fitting import fit, ransac
from tiepoint.cli.output import show
from tiepoint.cli.reconstruct import reconstruct
from tiepoint.cli.results import export, localize

COMMANDS: list[Callable[..., None]] = [demo, reconstruct, export, localize, adjust, fit, ransac, warmup]


def make_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_tiepoint)
    for command in COMMANDS:
        app.command()(command)
    return app


def _show_version(is_asked: bool) -> None:
    if is_asked:
        show({}, f"tiepoint {tiepoint.__version__}", as_json=False)
        raise typer.Exit


def _tiepoint(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Photos in; camera poses, lens calibration and 3D points out."""
