"""`tiepoint demo` and `tiepoint warmup`, which need no input."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from tiepoint.cli.output import JsonFlag, progress_bars, show
from tiepoint.cli.reconstruct import OverwriteFlag, summary_of


def demo(
    out: Annotated[Path, Argument(help="The folder for the photos and the results.")] = Path("demo"),
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Render a small scene, reconstruct it, and compare."""
    from tiepoint.demo.village import run_demo

    with progress_bars() as progress:
        result, errors = run_demo(out, overwrite=overwrite, progress=progress)
    text = (
        f"{summary_of(result, out)}\nMean errors against the truth, from {errors.viewing_distance_m:.0f} m away: "
        f"position {1000 * errors.position_error_m:.1f} mm, rotation {errors.rotation_error_deg:.4f}°, "
        f"focal length {errors.focal_error_px:.2f} px."
    )
    show({"registered": result.report["registered"], **vars(errors)}, text, as_json=as_json)


def warmup(as_json: JsonFlag = False) -> None:
    """Compile everything now, as for a container image."""
    from tiepoint.demo.warmup import warm_up

    with progress_bars() as progress:
        seconds = warm_up(progress)
    show({"seconds": seconds}, f"The kernels are in the cache ({sum(seconds.values()):.0f} s).", as_json=as_json)
