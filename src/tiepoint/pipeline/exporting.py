"""`export_model`: a finished model in the form that another tool reads."""

from pathlib import Path

from tiepoint.errors import InputError
from tiepoint.export.layouts import LAYOUTS, write_layout
from tiepoint.formats.colmap import model_files
from tiepoint.formats.ledger import locked_folder
from tiepoint.formats.scenes import read_scene, write_scene
from tiepoint.photos.exif import read_photo
from tiepoint.photos.folder import with_masks
from tiepoint.photos.photo import Photo
from tiepoint.pipeline.finished import REPORT_FILE, Reconstruction, read_reconstruction
from tiepoint.pipeline.survey_files import export_survey
from tiepoint.pipeline.threads import serial_libraries
from tiepoint.progress import Progress, silent
from tiepoint.scene.scene import Scene

FORMATS = (*LAYOUTS, "survey", "colmap", "colmap-text", "ply")
_SUFFIXES = {"bal": ".txt", "bundler": ".out", "nvm": ".nvm", "ply": ".ply"}


def export_model(
    out: str | Path,
    dest: str | Path,
    format: str,
    *,
    photos: str | Path | None = None,
    masks: str | Path | None = None,
    crs: str | None = None,
    model: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Scene:
    """Write one of FORMATS to the folder `dest`, and return the scene as written.

    Where `dest` names a file of the format, such as model.nvm, the scene alone is written, as it is.
    `out` is a folder that `reconstruct` wrote or, with `photos`, any scene that `read_scene` reads.
    """
    out, dest, format = Path(out), Path(dest), format.lower()
    if format not in FORMATS:
        raise InputError(f"Unknown format {format!r}. Use one of {', '.join(FORMATS)}.")
    if crs and format != "survey":
        raise InputError("Only --format survey takes a --crs. The others keep the model's own frame.")
    if dest.resolve() == out.resolve():
        raise InputError(f"The export would replace the model in {out}. Give it a folder of its own.")
    job = read_reconstruction(out) if (out / REPORT_FILE).exists() or format == "survey" else None
    scene = job.model(model) if job else read_scene(out)
    if dest.suffix.lower() == _SUFFIXES.get(format):
        if dest.exists() and not overwrite:
            raise InputError(f"{dest} exists. Choose another name, or pass --overwrite to replace it.")
        write_scene(scene, dest)
        return scene
    sources = _photos_of(scene, job, photos, masks) if format in LAYOUTS else []
    if clash := next((each.path for each in sources if each.path.is_relative_to((dest / "images").resolve())), None):
        raise InputError(f"The export would replace the original {clash}. Give it a folder of its own.")

    group = "photos" if sources else format  # a new export of photos replaces an earlier one in any layout
    model_folder = LAYOUTS[format].model if sources else "." if format.startswith("colmap") else None
    with serial_libraries(), locked_folder(dest, overwrite=overwrite) as ledger:
        # Trainers pair photos with poses by their order, so one stray photo would spoil the rest.
        ledger.check_may_replace(sorted(ledger.matching(["images/[!.]*"] if sources else [])))
        with ledger.publishing(group, "", displaces=model_files(model_folder) if model_folder else ()) as drafts:
            if format in LAYOUTS:
                return write_layout(LAYOUTS[format], scene, sources, drafts, progress)
            if job and format == "survey":
                export_survey(job, model, scene, crs, drafts)
            else:
                write_scene(scene, drafts / "points.ply" if format == "ply" else drafts, format=format)
            return scene


def _photos_of(
    scene: Scene, job: Reconstruction | None, folder: str | Path | None, masks: str | Path | None
) -> list[Photo]:
    if job:
        folder, masks = folder or job.recorded("photo_folder"), masks or job.recorded("mask_folder")
    if folder is None:
        raise InputError("This format needs the photos. Say where they are with --photos.")
    photos = []
    for name, camera in zip(scene.photo_names(), (scene.cameras[each] for each in scene.camera_of_photo), strict=True):
        if not (path := Path(folder).resolve() / name).is_file():
            raise InputError(f"{path} is missing. Say where the photos are now with --photos.")
        photos.append(photo := read_photo(path, name))
        if (photo.width, photo.height) != (camera.width, camera.height):
            raise InputError(f"{path} is no longer {camera.width}×{camera.height}. Give the photos that were used.")
    return with_masks(photos, Path(masks)) if masks else photos
