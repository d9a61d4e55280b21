"""`tiepoint export` and `tiepoint localize`, which start from a finished job."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tiepoint.cli.output import JsonFlag, progress_bars, show
from tiepoint.cli.reconstruct import OverwriteFlag

OutArgument = Annotated[Path, Argument(help="A folder that reconstruct wrote.")]
ModelOption = Annotated[int, Option(help="Which of its models; 0 is the largest.")]


def export(
    out: OutArgument,
    dest: Annotated[Path, Argument(help="The folder to write; or a file, for a scene without photos.")],
    format: Annotated[
        str, Option(help="splat, nerfstudio, openmvs, survey, colmap, colmap-text, bal, bundler, nvm or ply.")
    ],
    photos: Annotated[Path | None, Option(help="Where the photos are, if they have moved.")] = None,
    masks: Annotated[Path | None, Option(help="Where the masks are, if they have moved or are new.")] = None,
    crs: Annotated[str | None, Option(help="For survey. [default: the control points', or UTM]")] = None,
    model: ModelOption = 0,
    max_size: Annotated[int | None, Option(metavar="PIXELS", help="Reduce the photos to this longer side.")] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a model, with undistorted photos, for another tool."""
    from tiepoint.pipeline.exporting import export_model

    with progress_bars() as progress:
        scene = export_model(
            out,
            dest,
            format,
            photos=photos,
            masks=masks,
            crs=crs,
            model=model,
            max_size=max_size,
            overwrite=overwrite,
            progress=progress,
        )
    facts = {"path": dest, "format": format, "photos": scene.photo_count, "points": len(scene.points)}
    show(facts, f"Wrote {scene.photo_count} photos and {len(scene.points):,} points to {dest}.", as_json=as_json)


def localize(
    out: OutArgument,
    photo: Annotated[list[Path], Argument(help="New photos of the same scene.")],
    model: ModelOption = 0,
    photos: Annotated[Path | None, Option(help="A folder in which to look for those photos too.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Find where new photos were taken in a finished model."""
    from tiepoint.errors import EstimationError
    from tiepoint.parallel import run
    from tiepoint.pipeline.localizing import Localizer

    localizer = Localizer(out, model=model)
    unit = " m" if localizer.is_metric else ""

    def locate(path: Path) -> tuple[dict[str, object], str]:
        try:
            found = localizer.locate(photos / path if photos and not path.exists() else path)
        except EstimationError as error:
            return {"photo": path, "found": False, "reason": str(error)}, str(error)
        position = ", ".join(f"{value:.4f}" for value in found.position)
        text = (
            f"{path}: at ({position}){unit} ± {found.position_sigma:.2g}, turned to ± {found.rotation_sigma_deg:.2g}°, "
            f"focal length {found.camera.focal_length:.1f} px, from {found.inliers} points"
        )
        return {"photo": path, "found": True, **vars(found)}, text

    facts, lines = zip(*run(locate, photo), strict=True)
    show({"photos": facts}, "\n".join(lines), as_json=as_json)
    if missing := sum(not each["found"] for each in facts):
        raise EstimationError(f"{missing} of {len(photo)} photos could not be located.")
