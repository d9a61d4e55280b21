"""The stages of a job, in order."""

from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from tiepoint.errors import Error, EstimationError, InputError
from tiepoint.formats.colmap import model_files
from tiepoint.formats.control import read_control
from tiepoint.formats.ledger import Ledger
from tiepoint.formats.scenes import read_scene
from tiepoint.formats.store import Store, check_is_store, opened_store
from tiepoint.geometry.geodesy import reference_system
from tiepoint.mapping.calibration.record import Calibration
from tiepoint.mapping.mapper import Mapping, map_photos, triangulate_photos
from tiepoint.mapping.options import MappingOptions
from tiepoint.mapping.reasons import UNDETERMINED, reason_without_scene
from tiepoint.mapping.refinement import adjustment_options
from tiepoint.mapping.uncertainty import Uncertainty
from tiepoint.photos.photo import Photo
from tiepoint.pipeline.cluster import workers_of
from tiepoint.pipeline.finished import DATABASE_FILE
from tiepoint.pipeline.front_end import Matched, match, read_matched
from tiepoint.pipeline.job import Job
from tiepoint.pipeline.options import Options
from tiepoint.pipeline.outputs import write_failure, write_results
from tiepoint.pipeline.threads import serial_libraries
from tiepoint.placing.georeference import Placement, SurveyedScene, georeference
from tiepoint.placing.survey import Survey, make_survey
from tiepoint.report.facts import Model
from tiepoint.scene.scene import Scene


def run_stages(job: Job) -> None:
    """Leaves a report in the output folder: of the models, or of why there is none."""
    with serial_libraries(), ExitStack() as stack:
        posed = read_scene(job.options.poses) if job.options.poses else None
        workers = stack.enter_context(workers_of(job.executor))
        job.stopwatch.lap("loading")
        if job.options.database:
            store, matched = None, read_matched(Path(job.options.database), job)
            survey = _survey(matched.photos, job.options)
        else:
            survey = _survey(job.inputs.photos, job.options)  # first, so that a slip in it costs no time
            store = stack.enter_context(opened_store(_claim_database(job.ledger)))
            matched = match(store, job, workers)
        try:
            mapping = _map(matched, posed, job, workers)
        except EstimationError as error:
            if job.ledger.matching(model_files("sparse/0")):  # an earlier model keeps its report
                raise
            write_failure(job, matched, str(error))
            return
        job.stopwatch.lap("mapping")

        models, left_out = _models(mapping, matched, survey, job)
        if not models:
            raise EstimationError(reason_without_scene(matched.features, matched.pairs))
        if survey.control and not any(model.placement.scaled_by == "control" for model in models):
            raise EstimationError(
                "Too few control points were found in the model. It takes two, or one beside GPS, "
                "each with two marks that agree in registered photos."
            )
        if store:
            _store_calibration(store, [model.placement.scene for model in models])
        write_results(job, replace(matched, left_out=matched.left_out | left_out), models, survey)


def _map(matched: Matched, posed: Scene | None, job: Job, workers: Executor | None) -> Mapping:
    if posed:
        return triangulate_photos(matched.photos, matched.features, matched.pairs, posed)
    return map_photos(
        matched.photos,
        matched.features,
        matched.pairs,
        MappingOptions(seed=job.options.seed, photos_per_part=job.options.photos_per_part),
        executor=workers,
        progress=job.progress,
    )


def _survey(photos: list[Photo], options: Options) -> Survey:
    if options.crs:
        reference_system(options.crs)
    return make_survey(
        photos,
        read_control(Path(options.gcp)) if options.gcp else None,
        check=options.check,
        distances=options.distances,
        gps=options.gps,
        gps_accuracy_m=options.gps_accuracy_m,
        control_accuracy_m=options.gcp_accuracy_m,
    )


def _claim_database(ledger: Ledger) -> Path:
    path = ledger.folder / DATABASE_FILE
    try:
        check_is_store(path)
    except InputError as error:
        if not ledger.overwrite:
            raise InputError(f"{error} Choose another folder, or pass --overwrite to replace it.") from error
        for suffix in "-wal", "-shm", "-journal", "":
            path.with_name(path.name + suffix).unlink(missing_ok=True)
    return path


def _placed(
    scene: Scene, calibrations: list[Calibration], photos: list[Photo], survey: Survey, job: Job
) -> tuple[Placement, Uncertainty]:
    placement = georeference(scene, photos, survey, adjustment_options(scene, calibrations))
    job.stopwatch.lap("georeferencing")
    try:
        marked, priors, keyframes = placement.problem or SurveyedScene(placement.scene, [], [])
        uncertainty = Uncertainty.of(marked, calibrations, priors, keyframes)
        return placement, replace(uncertainty, point_sigmas=uncertainty.point_sigmas[: len(scene.points)])
    except Error as error:  # a scene too large to invert is still a result
        warnings = [*placement.warnings, f"The model has no error bars. {error}"]
        return replace(placement, warnings=warnings), Uncertainty.unknown(scene)
    finally:
        job.stopwatch.lap("uncertainty")


def _models(mapping: Mapping, matched: Matched, survey: Survey, job: Job) -> tuple[list[Model], dict[str, str]]:
    """Without the photos whose error bars show that their poses are not determined."""
    models, left_out = [], dict(mapping.left_out)
    for scene, calibrations in zip(mapping.scenes, mapping.calibrations, strict=True):
        while len(scene.points):
            model = _model(scene, calibrations, matched, survey, job)
            if (is_kept := model.uncertainty.is_determined).all():
                models.append(model)
                break
            left_out |= {
                name: UNDETERMINED for name, kept in zip(scene.photo_names(), is_kept, strict=True) if not kept
            }
            calibrations = [calibrations[each] for each in np.unique(scene.camera_of_photo[is_kept])]
            scene = scene.select_photos(is_kept).pruned()
        else:
            left_out |= dict.fromkeys(scene.photo_names(), UNDETERMINED)
    return sorted(models, key=lambda model: -len(model.rows)), left_out


def _model(scene: Scene, calibrations: list[Calibration], matched: Matched, survey: Survey, job: Job) -> Model:
    """A scene of the mapper's in its place, with its uncertainty, and numbered as in the database."""
    rows = np.asarray(scene.photo_ids)
    if job.options.poses:
        placement, uncertainty = Placement(scene), Uncertainty.unknown(scene)
    else:
        placement, uncertainty = _placed(scene, calibrations, [matched.photos[row] for row in rows], survey, job)
    camera_ids = np.array(matched.camera_ids)[rows[np.unique(scene.camera_of_photo, return_index=True)[1]]]
    numbered = replace(
        placement.scene,
        photo_ids=np.array(matched.photo_ids)[rows],
        camera_ids=camera_ids if len(set(camera_ids)) == len(camera_ids) else None,
    )
    return Model(rows, replace(placement, scene=numbered), uncertainty)


def _store_calibration(store: Store, scenes: list[Scene]) -> None:
    for scene in scenes:
        assert scene.camera_ids is not None and scene.photo_ids is not None
        store.write_calibration(
            dict(zip(scene.camera_ids.tolist(), scene.cameras, strict=True)),
            dict(zip(scene.photo_ids.tolist(), scene.camera_ids[scene.camera_of_photo].tolist(), strict=True)),
        )
