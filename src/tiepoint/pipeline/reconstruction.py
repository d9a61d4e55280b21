"""`reconstruct`: the whole job, which does only what its output folder does not already hold."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tiepoint.errors import EstimationError, InputError
from tiepoint.formats.ledger import locked_folder
from tiepoint.formats.store_file import is_intact
from tiepoint.parallel import limit_threads
from tiepoint.photos.pixels import PHOTO_SUFFIXES
from tiepoint.pipeline.finished import DATABASE_FILE, RESULT_FILES, RESULTS, Reconstruction, read_reconstruction
from tiepoint.pipeline.inputs import Inputs, folder_inputs, video_inputs
from tiepoint.pipeline.job import Job, Stopwatch
from tiepoint.pipeline.options import Options
from tiepoint.pipeline.provenance import check_same_capture
from tiepoint.progress import Progress, silent


def reconstruct(
    photos: str | Path,
    out: str | Path,
    *,
    overwrite: bool = False,
    threads: int | None = None,
    executor: Any = None,
    progress: Progress = silent,
    **options: Any,
) -> Reconstruction:
    """Find camera poses, calibration and 3D points from a folder of photos, a video, or a COLMAP database (.db).

    The results are written to `out`, where a rerun resumes. Files there that tiepoint did not write, and the model of
    other photos, are replaced only with `overwrite`. `options` are the fields of `Options`, such as `masks` and `gcp`.
    `executor` spreads the work: a Dask scheduler's address, a Dask client, or any `concurrent.futures.Executor`.
    """
    photos, out, chosen, stopwatch = Path(photos).absolute(), Path(out).absolute(), Options(**options), Stopwatch()
    if not photos.exists():
        raise InputError(f"{photos} does not exist. Give a folder of photos, or a video.")
    if photos.suffix.lower() in PHOTO_SUFFIXES and photos.is_file():
        raise InputError(f"{photos} is one photo. Give the folder that holds all of them.")
    with limit_threads(threads):
        inputs = None
        if photos.is_dir():
            inputs = folder_inputs(photos, out, chosen)
        elif photos.suffix.lower() == ".db":
            inputs, chosen = Inputs(None, [], [], {}), replace(chosen, database=photos)
        with locked_folder(out, inputs=[photos], overwrite=overwrite) as ledger:
            inputs = inputs and inputs.with_files_of(chosen)
            check_same_capture(ledger, photos, inputs)
            inputs = inputs or video_inputs(photos, ledger, chosen, progress).with_files_of(chosen)
            ledger.permission.protect(inputs.paths())
            source = inputs.source(chosen)
            if not (was_current := ledger.is_current(RESULTS, source) and _has_its_database(out, chosen)):
                ledger.check_may_replace(RESULTS, RESULT_FILES)
                stopwatch.lap("reading")
                from tiepoint.pipeline.stages import run_stages  # Numba takes longer to load than all the above

                run_stages(Job(inputs, chosen, source, ledger, stopwatch, progress, executor))
            result = replace(read_reconstruction(out), was_current=was_current)
    if failure := result.report.get("control_failure"):
        raise EstimationError(f"{failure} The model is in {out}, without control.")
    return result


def _has_its_database(out: Path, options: Options) -> bool:
    return bool(options.database) or is_intact(out / DATABASE_FILE)
