"""A finished model in a coordinate reference system."""

from pathlib import Path

from tiepoint.errors import InputError
from tiepoint.export.survey import write_survey
from tiepoint.geometry.geodesy import LocalFrame
from tiepoint.pipeline.finished import Reconstruction
from tiepoint.report.schema import Report
from tiepoint.scene.scene import Scene


def write_requested_survey(report: Report, scene: Scene, folder: Path) -> None:
    frame = report["models"][0]["frame"]
    if frame["origin"] and frame["crs"]:
        write_survey(scene, LocalFrame(**frame["origin"]), frame["crs"], folder)


def export_survey(job: Reconstruction, model: int, scene: Scene, crs: str | None, folder: Path) -> None:
    frame = job.report["models"][model]["frame"]
    if not (frame["origin"] and frame["crs"]):
        raise InputError(f"The model in {job.folder} has no place on the Earth. That needs GPS or --gcp.")
    write_survey(scene, LocalFrame(**frame["origin"]), crs or frame["crs"], folder)
