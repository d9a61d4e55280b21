"""Other calibrations that a device's photos might have. Each gives their new intrinsics, or None if it cannot."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.lens import CX, CY, FX, FY, radial_gain
from tiepoint.mapping.calibration.criterion import FEW_PHOTOS, MIN_ZOOMING_PHOTOS
from tiepoint.mapping.calibration.record import (
    DISTORTION,
    FOCAL_LENGTH,
    PRINCIPAL_POINT,
    Calibration,
    Intrinsics,
)
from tiepoint.photos.photo import Photo

MIN_PHOTOS = 3  # for more than a focal length and one distortion term
FISHEYE_BARREL = 0.05  # at the corners: with more, a fisheye model is tried
ZOOM_GAP = 0.02  # in the logarithm of the focal length, between two zoom settings
HOPELESS_SPREAD = 0.2  # and in their median deviation, beyond which one camera is not worth a try
MAX_SPLIT_SHARE = 0.5  # cameras per photo: with more, the settings are chance clusters


class Device(NamedTuple):
    """Photos that their headers do not tell apart."""

    rows: Integers  # in the scene
    photos: list[Photo]
    intrinsics: list[Intrinsics]

    @property
    def log_focals(self) -> Floats:
        return np.log([each.camera.focal_length for each in self.intrinsics])

    def typical(self, members: Integers | slice = np.s_[:]) -> Intrinsics:
        """Those of the member with the median focal length."""
        by_focal = np.arange(len(self.rows))[members][np.argsort(self.log_focals[members], kind="stable")]
        return self.intrinsics[by_focal[(len(by_focal) - 1) // 2]]


Proposal = list[Intrinsics] | None
Alternative = Callable[[Device], Proposal]


def as_one_camera(device: Device) -> Proposal:
    first = device.intrinsics[0].calibration
    is_one = not first.varying and all(each.calibration is first for each in device.intrinsics)
    is_hopeless = (
        np.median(abs(device.log_focals - np.median(device.log_focals))) > HOPELESS_SPREAD
        and len(device.rows) > FEW_PHOTOS
    )
    return None if is_one or is_hopeless else _grouped(device, np.zeros(len(device.rows), int))


def by_folder(device: Device) -> Proposal:
    _, folders = np.unique([photo.name.rpartition("/")[0] for photo in device.photos], return_inverse=True)
    return _grouped(device, folders) if 1 < folders.max() + 1 <= MAX_SPLIT_SHARE * len(folders) else None


def by_zoom_setting(is_misfit: Mask, device: Device) -> Proposal:
    """Runs of close focal lengths. One leaves the largest only if most of it is among the scene's misfits."""
    order = np.argsort(device.log_focals, kind="stable")
    settings = np.r_[0, (np.diff(device.log_focals[order]) > ZOOM_GAP).cumsum()][np.argsort(order)]
    sizes = np.bincount(settings)
    leaves = 2 * np.bincount(settings, is_misfit[device.rows]) > sizes
    settings = np.where(leaves[settings], settings, sizes.argmax())
    return _grouped(device, settings) if 1 < len(set(settings)) <= MAX_SPLIT_SHARE * len(settings) else None


def _grouped(device: Device, groups: Integers) -> list[Intrinsics]:
    """A camera for each group, with a free principal point where it has the photos for that."""
    shared = {}
    for group in set(groups.tolist()):
        members = np.flatnonzero(groups == group)
        camera, calibration = device.typical(members)
        calibration = replace(calibration, varying=frozenset(), free=calibration.free | {PRINCIPAL_POINT})
        shared[group] = Intrinsics(camera, calibration) if len(members) >= MIN_PHOTOS else _plain(camera, calibration)
    return [shared[group] for group in groups.tolist()]


def _plain(camera: Camera, calibration: Calibration) -> Intrinsics:
    """With just a focal length and the first distortion term free."""
    if not calibration.keeps_model:
        camera = camera.as_model("RADIAL_FISHEYE" if camera.is_fisheye else "SIMPLE_RADIAL")
    camera = _with_terms_of(calibration.start, camera, [CX, CY])
    return Intrinsics(camera, replace(calibration, free=frozenset({FOCAL_LENGTH, DISTORTION}), varying=frozenset()))


def _with_varying(terms: set[str], device: Device) -> Proposal:
    """Each photo keeps its own values of these terms. The user's word that photos share a camera stands."""
    if len(device.rows) < MIN_PHOTOS or device.photos[0].camera:
        return None
    typical, calibration = device.typical()
    calibration = replace(calibration, free=calibration.free | terms, varying=frozenset(terms))
    kept = [FX, FY] * (FOCAL_LENGTH in terms) + [CX, CY] * (PRINCIPAL_POINT in terms)
    return [Intrinsics(_with_terms_of(camera, typical, kept), calibration) for camera, _ in device.intrinsics]


def with_zoom_and_shift(device: Device) -> Proposal:
    """The most freedom, for a device whose terms do not vary yet."""
    is_open = not all(each.calibration.varying for each in device.intrinsics)
    return _with_varying({FOCAL_LENGTH, PRINCIPAL_POINT}, device) if is_open else None


def with_unreported_zoom(device: Device) -> Proposal:
    """EXIF would have told of one."""
    is_open = not (device.photos[0].focal_length or device.intrinsics[0].calibration.varying)
    return _with_varying({FOCAL_LENGTH}, device) if is_open and len(device.rows) >= MIN_ZOOMING_PHOTOS else None


def _with_terms_of(source: Camera, camera: Camera, terms: list[int]) -> Camera:
    lens = camera.lens.copy()
    lens[terms] = source.lens[terms]
    return Camera.from_lens(camera.model, camera.width, camera.height, lens)


def _for_each_lens(change: Callable[[Intrinsics], Intrinsics], device: Device) -> Proposal:
    """Change each calibration that enough photos share. The model that the user named stays."""
    users = Counter(each.calibration for each in device.intrinsics)
    records: dict[Calibration, Calibration] = {}
    proposal = []
    for old in device.intrinsics:
        new = change(old) if users[old.calibration] >= MIN_PHOTOS else old
        if new.camera.model != old.camera.model and old.calibration.keeps_model:
            new = old
        proposal.append(Intrinsics(new.camera, records.setdefault(old.calibration, new.calibration)))
    return None if proposal == device.intrinsics else proposal


def _with_free_centre(own: Intrinsics) -> Intrinsics:
    free = own.calibration.free
    return (
        own
        if PRINCIPAL_POINT in free
        else own._replace(calibration=replace(own.calibration, free=free | {PRINCIPAL_POINT}))
    )


def _richer(**model_after: str) -> Alternative:
    def change(own: Intrinsics) -> Intrinsics:
        model = model_after.get(own.camera.model, own.camera.model)
        splits_focal = FOCAL_LENGTH in own.calibration.varying and "OPENCV" in model  # each photo would get an aspect
        return own if model == own.camera.model or splits_focal else own._replace(camera=own.camera.as_model(model))

    return partial(_for_each_lens, change)


def _as_fisheye(own: Intrinsics) -> Intrinsics:
    camera = own.camera
    corner_squared = (camera.width**2 + camera.height**2) / (2 * camera.focal_length) ** 2
    least_gain = min(radial_gain(camera.lens, share * corner_squared)[0] for share in (0.25, 0.5, 1))
    if camera.is_fisheye or least_gain > 1 - FISHEYE_BARREL or own.calibration.varying:
        return own
    params = [camera.focal_length, *camera.lens[[CX, CY]], 0, 0]
    return own._replace(camera=Camera("RADIAL_FISHEYE", camera.width, camera.height, params))


def _separately(device: Device) -> Proposal:
    return None if device.photos[0].camera else [_plain(*each) for each in device.intrinsics]


FREE_CENTRE = "a free principal point"
as_fisheye = partial(_for_each_lens, _as_fisheye)
RICHER_LENSES: dict[str, Alternative] = {
    FREE_CENTRE: partial(_for_each_lens, _with_free_centre),
    "a second radial term": _richer(SIMPLE_RADIAL="RADIAL"),
    "OpenCV's model": _richer(SIMPLE_RADIAL="OPENCV", RADIAL="OPENCV", RADIAL_FISHEYE="OPENCV_FISHEYE"),
    "a third radial term": _richer(RADIAL="FULL_OPENCV", OPENCV="FULL_OPENCV"),
}
BY_PHOTO: dict[str, Alternative] = {
    "a focal length for each photo": partial(_with_varying, {FOCAL_LENGTH}),
    "a principal point for each photo": partial(_with_varying, {PRINCIPAL_POINT}),
    "a focal length and principal point for each photo": partial(_with_varying, {FOCAL_LENGTH, PRINCIPAL_POINT}),
    "a camera for each photo": _separately,
}
