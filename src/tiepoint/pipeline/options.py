"""What a user can tell `reconstruct`. None of it is needed for a good result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tiepoint.errors import InputError

if TYPE_CHECKING:
    from tiepoint.geometry.camera import Camera


MIN_PHOTOS_PER_PART = 10


@dataclass(frozen=True, kw_only=True)
class Options:
    seed: int = 0
    masks: str | Path | None = None  # a folder of masks, black where a photo is to be ignored
    camera: "Camera | str | None" = None  # a start for the photos of its size; or "MODEL", or "MODEL 1200,960,540,…"
    fix_camera: bool = False
    database: str | Path | None = None  # take keypoints and matches from this database of COLMAP's or hloc's
    poses: str | Path | None = None  # a scene whose poses and cameras are kept, so that only points are found
    rig: str | Path | None = None  # "folders", with a camera in each subfolder; or COLMAP's rig file
    photos_per_part: int = 500  # with an executor, a larger job is mapped in overlapping parts
    gps: bool = True  # use the GPS in the photos' EXIF
    gps_accuracy_m: float | None = None  # one standard deviation, horizontally; None estimates it
    gcp: str | Path | None = None  # OpenDroneMap's gcp_list.txt
    gcp_accuracy_m: float | None = None
    check: Sequence[str] = ()  # labels of control points to measure against but keep out of the fit
    distances: Sequence[tuple[str, str, float]] = ()  # metres between two photos, or two points marked in `gcp`
    crs: str | None = None  # for OUT/survey; by default that of `gcp`

    @property
    def rig_file(self) -> Path | None:
        return Path(self.rig) if self.rig and self.rig != "folders" else None

    def __post_init__(self) -> None:
        lengths = [self.gps_accuracy_m, self.gcp_accuracy_m, *(metres for _, _, metres in self.distances)]
        if wrong := [length for length in lengths if length is not None and not 0 < length < math.inf]:
            raise InputError(f"An accuracy or a distance must be a positive number of metres, not {wrong[0]}.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"The seed must be from 0 to {2**32 - 1}, not {self.seed}.")
        if self.fix_camera and self.camera is None:
            raise InputError("There is no camera to fix. Give it with --camera.")
        if (self.check or self.gcp_accuracy_m) and not self.gcp:
            raise InputError("--check and --gcp-accuracy are about control points. Give those with --gcp.")
        if self.poses and (self.camera or self.gcp or self.distances or self.crs or self.rig):
            raise InputError(
                "--poses fixes the cameras and the frame, so --camera, --rig, --gcp, --distance and --crs cannot act."
            )
        if self.photos_per_part < MIN_PHOTOS_PER_PART:
            raise InputError(f"photos_per_part must be {MIN_PHOTOS_PER_PART} or more, not {self.photos_per_part}.")
        if self.masks and self.database:
            raise InputError("Masks cannot act on keypoints from a database. Apply them where it is filled.")
