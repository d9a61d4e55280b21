"""A finished model in a coordinate reference system, or in its control points' own grid."""

import logging
from pathlib import Path

from tiepoint.errors import InputError
from tiepoint.export.survey import write_in_local_grid, write_survey
from tiepoint.geometry.geodesy import LocalFrame
from tiepoint.pipeline.finished import Reconstruction
from tiepoint.placing.destination import Destination
from tiepoint.report.schema import FrameFacts, Report
from tiepoint.scene.scene import Scene

log = logging.getLogger(__name__)


def destination_of(frame: FrameFacts, crs: str | None = None) -> Destination | None:
    """None for a model that has no place on the Earth."""
    if not (frame["origin"] and frame["crs"]):
        return None
    control_crs = frame.get("control_crs", frame["crs"]) if frame["scaled_by"] == "control" else None
    return Destination.of(crs or frame["crs"], LocalFrame(**frame["origin"]), control_crs, frame.get("accuracy_m"))


def write_requested_survey(report: Report, scene: Scene, folder: Path) -> None:
    """Where the report says that one can be written."""
    frame = report["models"][0]["frame"]
    if origin := frame.get("grid_origin"):
        write_in_local_grid(scene, origin, folder)
    elif frame.get("crs_accuracy_m") and (destination := destination_of(frame)):
        write_survey(scene, destination, folder)


def export_survey(job: Reconstruction, model: int, scene: Scene, crs: str | None, folder: Path) -> None:
    frame = job.report["models"][model]["frame"]
    if destination := destination_of(frame, crs):
        write_survey(scene, destination, folder)
        for warning in destination.warnings:
            log.warning(warning)
    elif (origin := frame.get("grid_origin")) and not crs:
        write_in_local_grid(scene, origin, folder)
    else:
        raise InputError(
            f"The model in {job.folder} has no place on the Earth. That needs GPS, or --gcp with a reference system."
        )
