"""Writing a job's results, which appear together or not at all."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from tiepoint.files import to_json
from tiepoint.formats.ply import write_ply
from tiepoint.formats.scenes import write_scene
from tiepoint.parallel import run
from tiepoint.pipeline.finished import PAGE_FILE, POINT_SIGMAS_FILE, REPORT_FILE, RESULT_FILES, RESULTS
from tiepoint.pipeline.front_end import Matched
from tiepoint.pipeline.job import Job
from tiepoint.pipeline.provenance import write_provenance
from tiepoint.pipeline.reporting import failure_report, report_of
from tiepoint.pipeline.survey_files import write_requested_survey
from tiepoint.placing.survey import Survey
from tiepoint.report.facts import Model
from tiepoint.report.page import write_page
from tiepoint.report.schema import Report
from tiepoint.scene.scene import Scene


def write_results(job: Job, matched: Matched, models: list[Model], survey: Survey) -> None:
    report = report_of(job, matched, models, survey)
    scenes, sigmas = [model.placement.scene for model in models], [model.uncertainty.point_sigmas for model in models]
    with job.ledger.publishing(RESULTS, job.source, displaces=RESULT_FILES) as drafts:
        writes: list[Callable[[], None]] = [
            *(partial(write_scene, scene, drafts / "sparse" / str(index)) for index, scene in enumerate(scenes)),
            partial(_write_report, report, scenes, drafts),
            partial(write_ply, scenes[0], drafts / "points.ply", sigmas[0]),
            partial(write_provenance, job.inputs, drafts),
            partial(np.savez, drafts / POINT_SIGMAS_FILE, *sigmas),
        ]
        if job.options.crs or job.options.gcp:
            writes.append(partial(write_requested_survey, report, scenes[0], drafts / "survey"))
        run(lambda write: write(), writes)


def write_failure(job: Job, matched: Matched, failure: str) -> None:
    report = failure_report(job, matched, failure)
    with job.ledger.publishing(RESULTS, job.source) as drafts:
        _write_report(report, [], drafts)


def _write_report(report: Report, scenes: list[Scene], folder: Path) -> None:
    (folder / REPORT_FILE).write_text(text := to_json(report), "utf-8")
    write_page(text, scenes, folder / PAGE_FILE)
