"""The report of a job: of its models, or of why it has none."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tiepoint.mapping.reasons import reasons_without_pose
from tiepoint.pipeline.front_end import Matched
from tiepoint.pipeline.job import Job
from tiepoint.placing.survey import Survey
from tiepoint.report.facts import Model, blunder_warnings, describe, left_out_facts, listed
from tiepoint.report.schema import FORMAT_VERSION, Report


def report_of(job: Job, matched: Matched, models: list[Model], survey: Survey) -> Report:
    report, crs = _report_without_models(job, matched), job.options.crs or survey.crs
    edges = np.array(report["pairs"]).reshape(-1, 3)[:, :2]
    for index, model in enumerate(models):
        facts, photos = describe(model, index, matched.photos, edges, survey.frame, crs)
        report["models"].append(facts)
        report["registered"] += len(photos)
        warnings = model.placement.warnings + blunder_warnings(facts)
        report["warnings"] += [f"Model {index}: {each}" if index else each for each in warnings]
        for row, photo in zip(model.rows, photos, strict=True):
            report["photos"][row] = photo
    is_placed = report["models"][0]["frame"]["origin"] is not None
    report["warnings"] += _warnings(job, matched, survey, len(models))
    if crs and not is_placed:
        report["warnings"].append(f"Nothing was written in {crs}, as the model has no place on the Earth.")
    return report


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
    if survey.absent:
        yield f"Marks were passed over, as no single photo is named {listed(survey.absent)}."


def _report_without_models(job: Job, matched: Matched) -> Report:
    """The photos that reached the mapper come first, so that their rows are those of the pairs."""
    keypoints = {photo.name: len(each.keypoints) for photo, each in zip(matched.photos, matched.features, strict=True)}

    def recorded(path: str | Path | None) -> str | None:
        if path is None:
            return None
        path, out = Path(path).resolve(), job.ledger.folder.resolve()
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
