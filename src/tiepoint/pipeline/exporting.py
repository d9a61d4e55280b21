"""`export_model`: a finished model in the form that another tool reads."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from tiepoint.errors import InputError
from tiepoint.export.layouts import LAYOUTS, write_layout
from tiepoint.export.undistortion import MIN_SIZE
from tiepoint.formats.colmap import model_files
from tiepoint.formats.colmap.reach import within_reach
from tiepoint.formats.ledger import finish_interrupted, locked_folder
from tiepoint.formats.scenes import read_scene, write_scene
from tiepoint.geometry.shutter import MOTION_SIZE
from tiepoint.photos.exif import read_photo
from tiepoint.photos.folder import with_masks
from tiepoint.photos.photo import Photo
from tiepoint.pipeline.destinations import Destination
from tiepoint.pipeline.finished import REPORT_FILE, Reconstruction, read_reconstruction
from tiepoint.pipeline.inputs import EXPORTED, GSPLAT_REDUCTIONS
from tiepoint.pipeline.provenance import check_unchanged, files_behind
from tiepoint.pipeline.survey_files import export_survey
from tiepoint.pipeline.threads import serial_libraries
from tiepoint.progress import Progress, silent
from tiepoint.scene.scene import Scene

FORMATS = (*LAYOUTS, "survey", "colmap", "colmap-text", "ply")
# What a format's readers derive from it and never refresh: reduced photos, a starting cloud, depth maps.
_CACHES = {"splat": [GSPLAT_REDUCTIONS, "sparse/0/points3D.ply"], "openmvs": ["depth[0-9]*.dmap"]}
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
    max_size: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Scene:
    """Write one of FORMATS to the folder `dest`, and return the scene as written.

    Where `dest` names a file of the format, such as model.nvm, the scene alone is written, as it is.
    `out` is a folder that `reconstruct` wrote or, with `photos`, any scene that `read_scene` reads.
    `max_size` limits the longer side of the exported photos, in pixels.
    """
    out, dest, format = Path(out), Path(dest), format.lower()
    if format not in FORMATS:
        raise InputError(f"Unknown format {format!r}. Use one of {', '.join(FORMATS)}.")
    if crs and format != "survey":
        raise InputError("Only --format survey takes a --crs. The others keep the model's own frame.")
    is_file = dest.suffix.lower() == _SUFFIXES.get(format) and not dest.is_dir()
    if max_size is not None and (is_file or format not in LAYOUTS):
        raise InputError("--max-size is the size of the photos, and this export holds none. Leave it out.")
    if max_size is not None and not max_size >= MIN_SIZE:
        raise InputError(f"--max-size must be {MIN_SIZE} pixels or more, not {max_size}.")
    if os.path.realpath(dest) == os.path.realpath(out):
        raise InputError(f"The export would replace the model in {out}. Give it a folder of its own.")
    finish_interrupted(out)
    job = read_reconstruction(out) if (out / REPORT_FILE).exists() or format == "survey" else None
    scene = job.model(model) if job else read_scene(out)
    inputs = files_behind(out, job)
    if format.startswith("colmap") and not (is_within := within_reach(scene)).all():
        scene = scene.select_observations(is_within).pruned()
    if is_file or format.startswith("colmap"):
        Destination(dest, format, inputs, overwrite).write(scene)
        return scene
    if format not in LAYOUTS:
        with locked_folder(dest, inputs=inputs, overwrite=overwrite) as ledger, ledger.publishing(format, "") as drafts:
            if job and format == "survey":
                export_survey(job, model, scene, crs, drafts)
            else:
                write_scene(scene, drafts / "points.ply")
        return scene

    layout, sources = LAYOUTS[format], _photos_of(scene, job, photos, masks)
    if job and (motions := job.readout_motions(model)):
        scene = replace(
            scene, readout_motions=np.array([motions.get(photo.name, [0] * MOTION_SIZE) for photo in sources])
        )
    inputs += [path for photo in sources for path in (photo.path, photo.mask_path) if path]
    folders = [f"{name}/[!.]*" for name in layout.photo_folders]
    models = model_files(layout.model) if layout.is_colmap else [layout.model]
    with serial_libraries(), locked_folder(dest, inputs=inputs, overwrite=overwrite) as ledger:
        ledger.check_may_replace(EXPORTED, folders)
        caches, alone = _CACHES.get(format, []), folders if layout.pairs_by_order else []
        with ledger.publishing(EXPORTED, "", displaces=models, caches=caches, alone=alone) as drafts:
            return write_layout(layout, scene, sources, drafts, max_size, progress)


def _photos_of(
    scene: Scene, job: Reconstruction | None, folder: str | Path | None, masks: str | Path | None
) -> list[Photo]:
    masks_are_given = masks is not None
    if job:
        folder, masks = folder or job.recorded("photo_folder"), masks or job.recorded("mask_folder")
    if folder is None:
        raise InputError("This format needs the photos. Say where they are with --photos.")
    photos = []
    for name, camera in zip(scene.photo_names(), (scene.cameras[each] for each in scene.camera_of_photo), strict=True):
        if not (path := Path(os.path.realpath(folder), name)).is_file():
            raise InputError(f"{path} is missing. Say where the photos are now with --photos.")
        photos.append(photo := read_photo(path, name))
        if (photo.width, photo.height) != (camera.width, camera.height):
            raise InputError(f"{path} is no longer {camera.width}×{camera.height}. Give the photos that were used.")
    photos = with_masks(photos, Path(masks)) if masks else photos
    if job:
        check_unchanged(job, photos, masks_too=not masks_are_given)
    return photos
