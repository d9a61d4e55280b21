"""What a group of photos knows and may learn about its camera."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Integers
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.lens import EQUIDISTANT, FX, FY, K1, PERSPECTIVE, PROJECTION
from tiepoint.photos.photo import EXIF_FOCAL_SIGMA, Photo

FOCAL_LENGTH, PRINCIPAL_POINT, DISTORTION = "focal_length", "principal_point", "distortion"

# Priors keep what a capture cannot determine near what is usual.
FOCAL_SIGMA = 0.3  # as a share of the focal length
FIXED_CAMERA_TRUST = 30.0  # which leaves a tenth of a percent of the focal length, as a chessboard does
ASPECT_SIGMA = 0.002  # with long tails, for frames that were stretched
WRONG_HINT_SHARE = 0.1  # a hint further than this from the estimate loses its pull
CENTRE_SIGMA, VARYING_CENTRE_SIGMA = 0.02, 0.1  # as shares of the longest side
DISTORTION_SIGMAS = {"k": 0.3, "k1": 0.3, "k2": 0.3, "k3": 0.3, "k4": 0.1, "p1": 0.002, "p2": 0.002}
DISTORTION_SIGMAS |= {"k0": 0.3, "p0": 0.002, "omega": 1.0, "alpha": 0.6, "beta": 0.3}


@dataclass(frozen=True, eq=False)
class Calibration:
    """Photos that hold the same record share a camera, except for the terms in `varying`."""

    start: Camera  # the priors are centred on its principal point and distortion
    focal_hint: float | None = None  # in pixels, from EXIF or the user
    free: frozenset[str] = frozenset({FOCAL_LENGTH, DISTORTION})
    varying: frozenset[str] = frozenset()  # the free terms that each photo has for itself
    keeps_model: bool = False  # the user named it
    trust: float = 1.0  # by which the priors' sigmas are divided
    hint_sigma: float = EXIF_FOCAL_SIGMA

    @classmethod
    def of(cls, photo: Photo, start: Camera) -> "Calibration":
        if start.is_spherical:
            return cls(start, free=frozenset(), keeps_model=True)
        if photo.camera is None:
            keeps_model = bool(photo.camera_model) or start.lens[PROJECTION] not in (PERSPECTIVE, EQUIDISTANT)
            return cls(start, photo.focal_length, keeps_model=keeps_model, hint_sigma=photo.focal_sigma)
        given = cls(photo.camera, photo.camera.focal_length, keeps_model=True)
        return replace(given, free=frozenset()) if photo.camera_is_fixed else given

    def priors(self, camera: Camera, hint_weight: float = 1.0) -> dict[str, tuple[float, float]]:
        """The mean and sigma of each of the camera's free parameters."""
        focal = camera.focal_length, FOCAL_SIGMA * camera.focal_length
        if (hint := self.focal_hint) and FOCAL_LENGTH not in self.varying:
            doubt = 1 + (math.log(camera.focal_length / hint) / WRONG_HINT_SHARE) ** 2
            sigma = self.hint_sigma * hint * doubt / math.sqrt(hint_weight)
            focal = (hint, sigma) if sigma < focal[1] else focal
        centre_share = VARYING_CENTRE_SIGMA if PRINCIPAL_POINT in self.varying else CENTRE_SIGMA
        sigmas = DISTORTION_SIGMAS | dict.fromkeys(("cx", "cy"), centre_share * max(camera.width, camera.height))
        means = dict.fromkeys(("k", "k1"), float(self.start.lens[K1]))
        means |= dict(zip(self.start.param_names, self.start.params.tolist(), strict=True))
        focals = {
            name: (focal[0] * share, focal[1]) for name, share in zip(("f", "fx", "fy"), self.focal_shares, strict=True)
        }
        priors = {
            name: focals[name] if name in focals else (means.get(name, 0.0), sigmas[name])
            for name in self.free_names(camera)
        }
        return {name: (mean, sigma / self.trust) for name, (mean, sigma) in priors.items()}

    @property
    def focal_shares(self) -> tuple[float, float, float]:
        """The start's focal length, its fx and its fy, as shares of the first."""
        return 1.0, self.start.lens[FX] / self.start.focal_length, self.start.lens[FY] / self.start.focal_length

    def free_names(self, camera: Camera) -> list[str]:
        """The rational and thin-prism parameters stay as they are: the others leave them nothing to explain."""
        names = [name for name in camera.param_names if term_of(name) in self.free]
        known = DISTORTION_SIGMAS.keys() - (set() if camera.is_fisheye else {"k4"})
        return [name for name in names if term_of(name) != DISTORTION or name in known]


class Intrinsics(NamedTuple):
    """One photo's."""

    camera: Camera
    calibration: Calibration

    def zoomed(self, zoom: float) -> "Intrinsics":
        """With another focal length, and so with a camera of its own."""
        varies = FOCAL_LENGTH in self.calibration.varying
        return Intrinsics(zoomed_camera(self.camera, zoom), self.calibration if varies else replace(self.calibration))

    def generalised(self, is_shared: bool) -> "Intrinsics":
        """With every term that the camera might have. One that the user fixed is still a measurement, if a good one."""
        camera, calibration = self
        has_own_focal = FOCAL_LENGTH in calibration.varying or not (is_shared or calibration.varying)
        models = ("RADIAL_FISHEYE", "OPENCV_FISHEYE") if camera.is_fisheye else ("RADIAL", "FULL_OPENCV")
        richer = camera.as_model(models[not has_own_focal])
        trust = calibration.trust if calibration.free else FIXED_CAMERA_TRUST
        freed = replace(calibration, free=frozenset({FOCAL_LENGTH, PRINCIPAL_POINT, DISTORTION}), trust=trust)
        return Intrinsics(richer if np.array_equal(richer.lens, camera.lens) else camera, freed)


def term_of(param_name: str) -> str:
    return {"f": FOCAL_LENGTH, "c": PRINCIPAL_POINT}.get(param_name[0], DISTORTION)


def zoomed_camera(camera: Camera, zoom: float) -> Camera:
    return camera.with_params(camera.params * zoom ** np.char.startswith(camera.param_names, "f"))


def device_groups(photos: Sequence[Photo]) -> Integers:
    """A number for each photo, shared by those that nothing in their headers tells apart."""
    numbers: dict[object, int] = {}
    keys = (
        photo.camera if photo.camera_is_fixed else (photo.camera, photo.device, photo.serial, photo.width, photo.height)
        for photo in photos
    )
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])
