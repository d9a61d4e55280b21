"""The stages of a job, in order."""

from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tiepoint.errors import EstimationError, InputError
from tiepoint.formats.colmap import model_files
from tiepoint.formats.ledger import Ledger
from tiepoint.formats.rig_file import read_rig_file
from tiepoint.formats.scenes import read_scene
from tiepoint.formats.store import Store, opened_store
from tiepoint.formats.store_file import check_is_store
from tiepoint.mapping.mapper import Mapping, map_photos, triangulate_photos
from tiepoint.mapping.options import MappingOptions
from tiepoint.mapping.reasons import reason_without_scene
from tiepoint.mapping.rigs.plan import RigPlan, plan_rigs, rig_of_folders
from tiepoint.photos.photo import Photo
from tiepoint.photos.pixels import read_mask, read_pixels
from tiepoint.pipeline.cluster import workers_of
from tiepoint.pipeline.finished import DATABASE_FILE
from tiepoint.pipeline.front_end import Matched, match, read_matched
from tiepoint.pipeline.inputs import contents_of
from tiepoint.pipeline.job import Job
from tiepoint.pipeline.options import Options
from tiepoint.pipeline.outputs import write_failure, write_results
from tiepoint.pipeline.surveying import placed_models, survey_of
from tiepoint.pipeline.threads import serial_libraries
from tiepoint.scene.scene import Scene


def run_stages(job: Job) -> None:
    """Leaves a report in the output folder: of the models, or of why there is none."""
    with serial_libraries(), ExitStack() as stack:
        posed = read_scene(job.options.poses) if job.options.poses else None
        workers = stack.enter_context(workers_of(job.executor))
        job.stopwatch.lap("loading")
        if job.options.database:
            store, matched = None, read_matched(Path(job.options.database), job)
            survey = survey_of(matched.photos, job.options)
        else:
            survey = survey_of(job.inputs.photos, job.options)  # first, so that a slip in it costs no time
            _with_rigs(job.inputs.photos, job.options)
            store = stack.enter_context(opened_store(_claim_database(job.ledger)))
            matched = match(store, job, workers)
            if _missed_a_photo(job, matched):
                job = replace(job, source="")  # which no rerun has, so that the next one reads it
        try:
            mapping = _map(matched, posed, job, workers)
        except EstimationError as error:
            if job.ledger.matching(model_files("sparse/0")):  # an earlier model keeps its report
                raise
            write_failure(job, matched, str(error))
            return
        job.stopwatch.lap("mapping")

        models, left_out = placed_models(mapping, matched, survey, job)
        survey = replace(survey, warnings=[*mapping.warnings, *survey.warnings])
        if not models:
            raise EstimationError(reason_without_scene(matched.features, matched.pairs))
        if store:
            _store_calibration(store, [model.placement.scene for model in models])
        write_results(job, replace(matched, left_out=matched.left_out | left_out), models, survey)


def _map(matched: Matched, posed: Scene | None, job: Job, workers: Executor | None) -> Mapping:
    if posed:
        return triangulate_photos(matched.photos, matched.features, matched.pairs, posed)
    photos, rigs = _with_rigs(matched.photos, job.options)
    return map_photos(
        photos,
        matched.features,
        matched.pairs,
        MappingOptions(seed=job.options.seed, photos_per_part=job.options.photos_per_part),
        rigs=rigs,
        executor=workers,
        progress=job.progress,
    )


def _with_rigs(photos: list[Photo], options: Options) -> tuple[list[Photo], RigPlan | None]:
    if not options.rig:
        return photos, None
    return plan_rigs(photos, read_rig_file(options.rig_file) if options.rig_file else rig_of_folders(photos))


def _missed_a_photo(job: Job, matched: Matched) -> bool:
    """Whether one was left out for a passing cause, such as a drive that dropped out, and not for what it holds."""

    def may_pass(photo: Photo, content: str) -> bool:
        try:
            read_pixels(photo), read_mask(photo)
        except InputError:
            return contents_of([photo]) != [content]
        return True

    candidates = zip(job.inputs.photos, job.inputs.contents, strict=True)
    return any(may_pass(photo, content) for photo, content in candidates if photo.name in matched.left_out)


def _claim_database(ledger: Ledger) -> Path:
    path = ledger.folder / DATABASE_FILE
    try:
        check_is_store(path)
    except InputError as error:
        if not ledger.permission.overwrite:
            raise InputError(f"{error} Choose another folder, or pass --overwrite to replace it.") from error
        ledger.permission.check(files := [path.with_name(path.name + end) for end in ("-wal", "-shm", "-journal", "")])
        for file in files:
            file.unlink(missing_ok=True)
    return path


def _store_calibration(store: Store, scenes: list[Scene]) -> None:
    for scene in scenes:
        assert scene.camera_ids is not None and scene.photo_ids is not None
        store.write_calibration(
            dict(zip(scene.camera_ids.tolist(), scene.cameras, strict=True)),
            dict(zip(scene.photo_ids.tolist(), scene.camera_ids[scene.camera_of_photo].tolist(), strict=True)),
        )
