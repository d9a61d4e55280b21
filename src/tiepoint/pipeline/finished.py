"""A finished job, as it lies in its output folder."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NotRequired, TypedDict

import msgspec

from tiepoint.errors import EstimationError, InputError
from tiepoint.formats.colmap import model_files
from tiepoint.formats.ledger import finish_interrupted
from tiepoint.report.schema import FORMAT_VERSION, FrameFacts, ModelFacts, Report

if TYPE_CHECKING:
    from tiepoint.arrays import Floats
    from tiepoint.scene.scene import Scene

RESULTS = "results"  # their group in the ledger
DATABASE_FILE, REPORT_FILE, PAGE_FILE = "database.db", "report.json", "report.html"
POINT_SIGMAS_FILE, PROVENANCE_FILE = "point_sigmas.npz", "provenance.json"
RESULT_FILES = (*model_files("sparse/[0-9]*"), "points.ply", POINT_SIGMAS_FILE, PROVENANCE_FILE, PAGE_FILE, REPORT_FILE)
REPAIR = "Run reconstruct again, with --overwrite."

_Name = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*$")]


class _Camera(TypedDict):
    device: str


class _Model(TypedDict):
    folder: Annotated[str, msgspec.Meta(pattern=r"^sparse/\d+$")]
    points: int
    cameras: list[_Camera]
    frame: FrameFacts


class _Photo(TypedDict):
    name: _Name
    position_sigma: float | None
    rotation_sigma_deg: float | None
    readout_motion: NotRequired[Annotated[list[float], msgspec.Meta(min_length=6, max_length=6)]]


class _Relied(TypedDict):
    """The part of a report that later commands act on. In the rest, any number may be null."""

    failure: str | None
    photo_folder: _Name | None
    mask_folder: _Name | None
    has_database: bool
    registered: int
    models: list[_Model]
    photos: list[_Photo]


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

    def readout_motions(self, index: int = 0) -> dict[str, list[float]]:
        """By name, for a model's photos that have a rolling shutter. The model's observations are corrected for it."""
        photos = (photo for photo in self.report["photos"] if photo.get("model") == index)
        return {photo["name"]: motion for photo in photos if any(motion := photo.get("readout_motion", []))}

    def point_sigmas(self, index: int = 0) -> "Floats":
        """The standard deviation of each of a model's points, along its least certain direction."""
        import numpy as np

        if "point_sigma" not in (facts := self._facts(index)):
            raise InputError(f"{self.folder} is of a version that gave points no error bars. Run reconstruct again.")
        try:
            with (path := self.folder / POINT_SIGMAS_FILE).open("rb") as file, np.load(file) as arrays:
                sigmas: Floats = arrays[f"arr_{index}"]
        except Exception as error:  # zipfile and NumPy's header parser raise a dozen kinds between them
            raise InputError(f"{path} is missing or damaged. {REPAIR}") from error
        if sigmas.shape != (facts["points"],) or sigmas.dtype.kind != "f":
            raise InputError(f"{path} does not belong to this model. {REPAIR}")
        return sigmas

    def _facts(self, index: int) -> ModelFacts:
        if not 0 <= index < (count := len(self.report["models"])):
            raise InputError(f"{self.folder} has no model {index}. Its models are numbered from 0 to {count - 1}.")
        return self.report["models"][index]


def read_reconstruction(out: str | Path) -> Reconstruction:
    """What `reconstruct` left in a folder."""
    finish_interrupted(Path(out))
    try:
        content = (path := Path(out, REPORT_FILE)).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give a folder that reconstruct wrote.") from error
    try:
        report = json.loads(content)
        if (version := report["format_version"]) == FORMAT_VERSION:
            msgspec.convert(report, _Relied)
    except (ValueError, KeyError, TypeError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(f"{path} is damaged, or is not tiepoint's: {error}. {REPAIR}") from error
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, and this tiepoint reads {FORMAT_VERSION}. Upgrade tiepoint.")
    if report["failure"]:
        raise EstimationError(f"{report['failure']} See {Path(out, PAGE_FILE)}.")
    return Reconstruction(Path(out), report)
