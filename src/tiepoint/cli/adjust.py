"""`tiepoint adjust`: refine a scene in one file format, and write it in the same or another."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tiepoint.cli.output import JsonFlag, progress_bars, show, warn
from tiepoint.cli.reconstruct import OverwriteFlag

if TYPE_CHECKING:
    from tiepoint.bundle.adjust import Adjustment

MAX_CAMERAS_SHOWN = 4


def adjust(
    source: Annotated[Path, typer.Argument(metavar="IN", help="A COLMAP folder, or a BAL, Bundler or NVM file.")],
    target: Annotated[Path, typer.Argument(metavar="OUT", help="A folder (COLMAP), .txt (BAL), .out, .nvm or .ply.")],
    loss: Annotated[
        str, typer.Option(help="squared, absolute, huber, soft_l1, cauchy, geman_mcclure or tukey.")
    ] = "cauchy",
    scale: Annotated[float | None, typer.Option(help="The loss's scale in pixels; by default from the data.")] = None,
    free: Annotated[
        str,
        typer.Option(help="The intrinsics to refine: none, all, or names such as focal_length,principal_point,k1."),
    ] = "focal_length,distortion",
    fix_poses: Annotated[bool, typer.Option("--fix-poses", help="Leave every pose as it is.")] = False,
    fix_points: Annotated[bool, typer.Option("--fix-points", help="Leave every point as it is.")] = False,
    covariance: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Save the covariances of poses, intrinsics and points.")
    ] = None,
    format: Annotated[str | None, typer.Option(help="colmap, colmap-text, bal, bundler, nvm or ply.")] = None,
    max_iterations: int = 100,
    tolerance: Annotated[float, typer.Option(help="Stop when a step gains less than this share of the cost.")] = 1e-4,
    threads: int | None = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Refine a scene's poses, intrinsics and points by bundle adjustment."""
    from tiepoint.bundle.adjust import adjust as adjust_scene
    from tiepoint.formats.scenes import format_of, read_scene
    from tiepoint.pipeline.destinations import Destination
    from tiepoint.pipeline.provenance import files_behind

    format = format_of(target, format)
    scene = read_scene(source)
    destination = Destination(target, format, files_behind(source), overwrite)
    destination.check(beside=[covariance] if covariance else [])
    with progress_bars() as progress:
        result = adjust_scene(
            scene,
            loss,
            scale,
            free_intrinsics=[name for name in free.lower().replace(",", " ").split() if name != "none"],
            fixed_poses=fix_poses,
            fixed_points=fix_points,
            covariance=covariance is not None,
            max_iterations=max_iterations,
            tolerance=tolerance,
            callback=lambda iteration, cost: progress("Adjusting", iteration, iteration + 1),
            threads=threads,
        )
    destination.write(result.scene)
    if covariance and result.covariance:
        result.covariance.save(covariance)
    for notice in result.notices():
        warn(notice)
    facts = _facts(result) | {"loss": loss, "output": target}
    show(facts, _summary(facts), as_json=as_json)


def _facts(result: "Adjustment") -> dict[str, Any]:
    import numpy as np

    scene, errors = result.scene, result.scene.reprojection_errors()
    names = "initial_cost", "final_cost", "iterations", "converged", "stop_reason", "scale", "noise", "left_out"
    return {
        "photos": scene.photo_count,
        "points": len(scene.points),
        "observations": len(errors),
        **{name: getattr(result, name) for name in names},
        "parts": int(result.parts.max()) + 1,
        "median_error_px": float(np.median(errors)),
        "cameras": [
            dict(model=each.model, **dict(zip(each.param_names, each.params.tolist(), strict=True)))
            for each in scene.cameras
        ],
    }


def _summary(facts: dict[str, Any]) -> str:
    lines = [
        "{photos:,} photos, {points:,} points, {observations:,} observations".format(**facts),
        "Cost {initial_cost:.7g} -> {final_cost:.7g} ({loss}, scale {scale:.3g}) "
        "in {iterations} iterations: {stop_reason}".format(**facts),
        "Median error {median_error_px:.3g} px; noise {noise:.3g} px a coordinate".format(**facts),
    ]
    if len(facts["cameras"]) <= MAX_CAMERAS_SHOWN:
        for camera in facts["cameras"]:
            lines.append(
                " ".join([camera["model"], *(f"{name}={value:.6g}" for name, value in list(camera.items())[1:])])
            )
    return "\n".join([*lines, f"Wrote {facts['output']}"])
