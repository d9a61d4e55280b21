"""`tiepoint reconstruct`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tiepoint.cli.output import JsonFlag, progress_bars, show, told_decisions, warn

if TYPE_CHECKING:
    from tiepoint.pipeline.finished import Reconstruction
    from tiepoint.report.schema import ModelFacts

OverwriteFlag = Annotated[bool, Option("--overwrite", help="Replace files that tiepoint did not write.")]
MAX_LISTED = 5  # of the photos left out; the report has them all


def reconstruct(
    photos: Annotated[Path, Argument(help="A folder of photos, a video, or a COLMAP database (.db).")],
    out: Annotated[Path, Argument(help="The folder for the results. A rerun resumes there.")],
    masks: Annotated[Path | None, Option(help="A folder of masks, black where a photo is to be ignored.")] = None,
    camera: Annotated[
        str | None, Option(help='A calibration to start from, like "PINHOLE 1200,1200,960,540", or a model alone.')
    ] = None,
    fix_camera: Annotated[bool, Option("--fix-camera", help="Keep that calibration as it is.")] = False,
    database: Annotated[Path | None, Option(help="Take keypoints and matches from COLMAP's or hloc's.")] = None,
    poses: Annotated[
        Path | None, Option(help="A model whose poses and cameras are kept; only points are found.")
    ] = None,
    rig: Annotated[
        str | None, Option(metavar="folders|FILE", help="Each subfolder is a camera of a rig; or COLMAP's rig file.")
    ] = None,
    gps: Annotated[bool, Option(help="Use the GPS in the photos' EXIF.")] = True,
    gps_accuracy: Annotated[float | None, Option(help="Its standard deviation in metres. [default: estimated]")] = None,
    gcp: Annotated[Path | None, Option(help="Ground control points, as OpenDroneMap's gcp_list.txt.")] = None,
    gcp_accuracy: Annotated[float | None, Option(help="Their standard deviation in metres.")] = None,
    check: Annotated[list[str] | None, Option(help="Labels of control points to keep out of the fit.")] = None,
    distance: Annotated[
        tuple[str, str, float] | None, Option(metavar="A B METRES", help="Between two photos or two marked points.")
    ] = None,
    crs: Annotated[str | None, Option(help="Also write cameras and points in this system, like EPSG:32611.")] = None,
    seed: int = 0,
    threads: Annotated[int | None, Option(help="[default: all]")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Spread the work over a Dask cluster.")] = None,
    overwrite: OverwriteFlag = False,
    verbose: Annotated[bool, Option("--verbose", "-v", help="Tell each decision and its evidence.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Find poses, calibration and 3D points from photos."""
    from tiepoint.pipeline.reconstruction import reconstruct

    with told_decisions(verbose), progress_bars() as progress:
        result = reconstruct(
            photos,
            out,
            masks=masks,
            camera=camera,
            fix_camera=fix_camera,
            database=database,
            poses=poses,
            rig=rig,
            gps=gps,
            gps_accuracy_m=gps_accuracy,
            gcp=gcp,
            gcp_accuracy_m=gcp_accuracy,
            check=[label.strip() for labels in check or () for label in labels.split(",")],
            distances=[distance] if distance else [],
            crs=crs,
            seed=seed,
            threads=threads,
            executor=scheduler,
            overwrite=overwrite,
            progress=progress,
        )
    for warning in warnings_of(result):
        warn(warning)
    show(result.report, summary_of(result, out), as_json=as_json)


def warnings_of(result: "Reconstruction") -> Iterator[str]:
    left_out = [photo for photo in result.report["photos"] if photo["left_out"]]
    for photo in left_out[:MAX_LISTED]:
        yield f"Left out {photo['name']}: {photo['left_out']}"
    if len(left_out) > MAX_LISTED:
        yield f"Left out {len(left_out) - MAX_LISTED} more, which the report explains."
    yield from result.report["warnings"]
    for model in result.report["models"]:
        yield from (f"Weak link: {link['advice']}" for link in model["weak_links"][:1])


def summary_of(result: "Reconstruction", out: Path) -> str:
    report = result.report
    when = (
        "in an earlier run; nothing has changed"
        if result.was_current
        else f"in {sum(report['seconds'].values()):.1f} s"
    )
    lines = [f"Registered {report['registered']} of {len(report['photos'])} photos {when}."]
    lines += [f"  {out / model['folder']}: {_described(model)}" for model in report["models"]]
    return "\n".join([*lines, f"  {out / 'report.html'}: open it in a browser"])


def _described(model: "ModelFacts") -> str:
    parts = [f"{model['photos']} photos", f"{model['points']:,} points", f"mean error {model['error_px']:.2f} px"]
    parts += [f"{model['rig_frames']} frames of a rig"] if model.get("rig_frames") else []
    parts += ["a rolling shutter"] if model.get("has_rolling_shutter") else []
    if model["frame"]["unit"] == "m":
        parts += ["in metres", *(f"{kind} RMS {rms:.3f} m" for kind, rms in model["rms_m"].items())]
        if sigma := model.get("point_sigma"):  # small residuals do not vouch for the ground
            parts.append(f"points ± {sigma:.2g} m")
    return ", ".join(parts)
