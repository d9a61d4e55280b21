"""What is known of a photo before its pixels are decoded."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from tiepoint.geometry.camera import Camera

EXIF_FOCAL_SIGMA = 0.03  # as a share of the focal length
# The receiver marked the fix as void; the tags lack their hemispheres; or they hold no position.
GpsFlaw = Literal["void", "unsigned", "unusable"]


@dataclass(frozen=True)
class Photo:
    name: str  # POSIX path relative to the folder of photos
    path: Path
    width: int  # of the pixels as stored, before any EXIF rotation
    height: int
    focal_length: float | None = None  # pixels, from EXIF: a hint that may be wrong
    device: str = ""  # make, model, lens and zoom from EXIF: photos that differ in it never share a calibration
    serial: str = ""  # of the body: nor do photos that differ in it
    orientation: int = 1  # the EXIF tag
    gps: tuple[float, float, float] | None = None  # latitude and longitude in degrees, height in metres or NaN
    mask_path: Path | None = None
    has_alpha: bool = False
    camera: "Camera | None" = None  # a calibration that the user gave, or that of a 360° photo
    camera_is_fixed: bool = False
    camera_model: str = ""  # one that the user named without its parameters
    focal_sigma: float = EXIF_FOCAL_SIGMA
    gps_flaw: GpsFlaw | None = None
    gps_sigmas_m: tuple[float, float] | None = None  # horizontal and vertical, as an RTK receiver states them
    vertical: tuple[float, float, float] | None = None  # up in the camera's frame, by a gimbal
    taken_at_s: float | None = None  # by the camera's clock
    is_partial_panorama: bool = False

    @property
    def is_spherical(self) -> bool:
        return self.camera is not None and self.camera.is_spherical

    @property
    def longest_side(self) -> int:
        return max(self.width, self.height)
