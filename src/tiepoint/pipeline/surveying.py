"""The mapper's scenes in their place on the Earth, with their error bars."""

from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from tiepoint.errors import Error, InputError
from tiepoint.formats.control import read_control
from tiepoint.geometry.reference_systems import reference_system
from tiepoint.mapping.calibration.record import Calibration
from tiepoint.mapping.mapper import Mapping
from tiepoint.mapping.reasons import UNDETERMINED
from tiepoint.mapping.refinement import adjustment_options
from tiepoint.mapping.uncertainty import Uncertainty
from tiepoint.photos.photo import Photo
from tiepoint.pipeline.front_end import Matched
from tiepoint.pipeline.job import Job
from tiepoint.pipeline.options import Options
from tiepoint.placing.destination import Destination
from tiepoint.placing.georeference import georeference
from tiepoint.placing.placement import Placement, SurveyedScene
from tiepoint.placing.survey import Survey, make_survey
from tiepoint.report.facts import Model
from tiepoint.scene.scene import Scene


def survey_of(photos: list[Photo], options: Options) -> Survey:
    """Refuses at once a --crs that could not be written."""
    survey = make_survey(
        photos,
        read_control(Path(options.gcp)) if options.gcp else None,
        check=options.check,
        distances=options.distances,
        gps=options.gps,
        gps_accuracy_m=options.gps_accuracy_m,
        control_accuracy_m=options.gcp_accuracy_m,
    )
    if options.crs:
        reference_system(options.crs)
        if survey.grid_origin is not None:
            raise InputError(
                f"{options.gcp} names no reference system, so its points cannot be taken to {options.crs}."
            )
        if survey.frame and survey.control:
            Destination.of(options.crs, survey.frame, survey.crs, options.gcp_accuracy_m)
        elif survey.frame and survey.has_hemispheres:
            stated = np.median([each.gps_sigmas_m[0] if each.gps_sigmas_m else 0 for each in photos])
            Destination.of(options.crs, survey.frame, None, options.gps_accuracy_m or float(stated))
    return survey


def _placed(
    scene: Scene, calibrations: list[Calibration], photos: list[Photo], survey: Survey, job: Job
) -> tuple[Placement, Uncertainty]:
    placement = georeference(scene, photos, survey, adjustment_options(scene, calibrations))
    job.stopwatch.lap("georeferencing")
    try:
        marked, priors, keyframes, pose_errors = placement.problem or SurveyedScene(placement.scene, [], [])
        uncertainty = Uncertainty.of(marked, calibrations, priors, keyframes, pose_errors)
        return placement, replace(uncertainty, point_sigmas=uncertainty.point_sigmas[: len(scene.points)])
    except Error as error:  # a scene too large to invert is still a result
        warnings = [*placement.warnings, f"The model has no error bars. {error}"]
        return replace(placement, warnings=warnings), Uncertainty.unknown(scene)
    finally:
        job.stopwatch.lap("uncertainty")


def placed_models(mapping: Mapping, matched: Matched, survey: Survey, job: Job) -> tuple[list[Model], dict[str, str]]:
    """Without the photos whose error bars show that their poses are not determined."""
    models, left_out = [], dict(mapping.left_out)
    for scene, calibrations, in_metres in zip_longest(mapping.scenes, mapping.calibrations, mapping.in_metres):
        while len(scene.points):
            model = _model(scene, calibrations, matched, replace(survey, has_rig_scale=bool(in_metres)), job)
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
