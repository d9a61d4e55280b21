"""The report of a job: of its models, or of why it has none."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tiepoint.errors import InputError
from tiepoint.mapping.reasons import reasons_without_pose
from tiepoint.pipeline.front_end import Matched
from tiepoint.pipeline.job import Job
from tiepoint.pipeline.survey_files import destination_of
from tiepoint.placing.survey import NO_SUCH_PHOTO, Survey
from tiepoint.report.facts import Model, describe, left_out_facts, listed, measurement_warnings
from tiepoint.report.schema import FORMAT_VERSION, FrameFacts, Report


def report_of(job: Job, matched: Matched, models: list[Model], survey: Survey) -> Report:
    report = _report_without_models(job, matched)
    edges = np.array(report["pairs"]).reshape(-1, 3)[:, :2]
    for index, model in enumerate(models):
        facts, photos = describe(model, index, matched.photos, edges, survey, job.options.crs)
        report["models"].append(facts)
        report["registered"] += len(photos)
        warnings = model.placement.warnings + measurement_warnings(facts)
        report["warnings"] += [f"Model {index}: {each}" if index else each for each in warnings]
        for row, photo in zip(model.rows, photos, strict=True):
            report["photos"][row] = photo
    report["warnings"] += _warnings(job, matched, survey, len(models))
    failures = [model.placement.control_failure for model in models]
    if failures[0] and all(failures):
        report["control_failure"] = failures[0]
    report["warnings"] += [
        f"The control points were not used{f' in model {index}' if len(models) > 1 else ''}. {failure}"
        for index, failure in enumerate(failures)
        if failure
    ]
    if (crs := job.options.crs or survey.crs) and not failures[0]:
        report["warnings"] += _state_accuracy_in(crs, report["models"][0]["frame"])
    return report


def _state_accuracy_in(crs: str, frame: FrameFacts) -> list[str]:
    """Returns the warnings. A system that is out of reach does not cost the model."""
    try:
        if destination := destination_of(frame):
            frame["crs_accuracy_m"] = destination.accuracy_m
            return destination.warnings
        return [f"Nothing was written in {crs}, as the model has no place on the Earth."]
    except InputError as error:
        return [f"Nothing was written in {crs}. {error}"]


def failure_report(job: Job, matched: Matched, failure: str) -> Report:
    report = _report_without_models(job, matched)
    report["failure"] = failure
    for photo, reason in zip(report["photos"], reasons_without_pose(matched.features, matched.pairs), strict=False):
        photo["left_out"] = reason
    return report


def _warnings(job: Job, matched: Matched, survey: Survey, model_count: int) -> Iterator[str]:
    if model_count > 1:
        yield (
            f"The photos fall into {model_count} models with too little in common to join. "
            "If they show one scene, add photos between the parts."
        )
    if job.options.masks and (bare := [photo.name for photo in matched.photos if not photo.mask_path]):
        yield f"No mask was found for {listed(bare)}."
    if job.options.camera and (others := [photo.name for photo in matched.photos if not photo.camera_model]):
        yield f"The given camera has another size than {listed(others)}, which got a calibration from the data."
    yield from survey.warnings
    if absent := sorted({photo for _, photo, reason in survey.unusable_marks if reason == NO_SUCH_PHOTO}):
        yield f"Marks were passed over, as no single photo is named {listed(absent)}."
    unused = [each.name for each in matched.photos if each.gps_flaw and each.name not in survey.fixes]
    if unused and job.options.gps:
        yield f"The GPS tags of {listed(unused)} hold no usable position."


def _report_without_models(job: Job, matched: Matched) -> Report:
    """The photos that reached the mapper come first, so that their rows are those of the pairs."""
    keypoints = {photo.name: len(each.keypoints) for photo, each in zip(matched.photos, matched.features, strict=True)}

    def recorded(path: str | Path | None) -> str | None:
        if path is None:
            return None
        path, out = Path(os.path.realpath(path)), os.path.realpath(job.ledger.folder)
        return str(path.relative_to(out) if path.is_relative_to(out) else path)

    return Report(
        format_version=FORMAT_VERSION,
        failure=None,
        warnings=[],
        photo_folder=recorded(job.inputs.folder),
        mask_folder=recorded(job.options.masks),
        has_database=not job.options.database,
        registered=0,
        models=[],
        photos=[
            left_out_facts(name, matched.left_out.get(name), keypoints.get(name, 0))
            for name in dict.fromkeys([*keypoints, *matched.left_out])
        ],
        pairs=[[pair.first, pair.second, len(pair.matches)] for pair in matched.pairs],
        seconds=job.stopwatch.seconds,
    )
