"""A finished job, as it lies in its output folder."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tiepoint.errors import EstimationError, InputError
from tiepoint.formats.colmap import model_files
from tiepoint.report.schema import FORMAT_VERSION, ModelFacts, Report

if TYPE_CHECKING:
    from tiepoint.arrays import Floats
    from tiepoint.scene.scene import Scene

RESULTS = "results"  # their group in the ledger
DATABASE_FILE, REPORT_FILE, PAGE_FILE = "database.db", "report.json", "report.html"
POINT_SIGMAS_FILE = "point_sigmas.npz"
RESULT_FILES = (*model_files("sparse/[0-9]*"), "points.ply", POINT_SIGMAS_FILE, PAGE_FILE, REPORT_FILE)


@dataclass(frozen=True)
class Reconstruction:
    folder: Path
    report: Report  # the content of report.json
    was_current: bool = False  # whether `reconstruct` found nothing to do

    def __repr__(self) -> str:
        return f"Reconstruction({str(self.folder)!r}, {self.report['registered']} photos registered)"

    @cached_property
    def scene(self) -> "Scene":
        """The largest model."""
        return self.model(0)

    def recorded(self, key: Literal["photo_folder", "mask_folder"]) -> Path | None:
        return self.folder / path if (path := self.report[key]) else None

    def model(self, index: int) -> "Scene":
        """One of the models, which share no photo. They are numbered from the largest."""
        from tiepoint.formats.scenes import read_scene

        return read_scene(self.folder / self._facts(index)["folder"])

    def point_sigmas(self, index: int = 0) -> "Floats":
        """The standard deviation of each of a model's points, along its least certain direction."""
        import numpy as np

        if "point_sigma" not in self._facts(index) or not (path := self.folder / POINT_SIGMAS_FILE).exists():
            raise InputError(f"{self.folder} holds no error bars for its points. Reconstruct again.")
        with np.load(path) as arrays:
            return arrays[f"arr_{index}"]

    def _facts(self, index: int) -> ModelFacts:
        if not 0 <= index < (count := len(self.report["models"])):
            raise InputError(f"{self.folder} has no model {index}. Its models are numbered from 0 to {count - 1}.")
        return self.report["models"][index]


def read_reconstruction(out: str | Path) -> Reconstruction:
    """What `reconstruct` left in a folder."""
    path = Path(out, REPORT_FILE)
    try:
        report = json.loads(path.read_bytes())
        version = report["format_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{out} holds no {REPORT_FILE} of tiepoint's. Give a folder that reconstruct wrote."
        ) from error
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, and this tiepoint reads {FORMAT_VERSION}. Reconstruct again.")
    if report["failure"]:
        raise EstimationError(f"{report['failure']} See {Path(out, PAGE_FILE)}.")
    return Reconstruction(Path(out), report)
