"""The one criterion by which calibrations are compared: the fall in the logarithm of the error, against a price.

It is an information criterion in which a photo counts as a few independent observations, since neighbouring ones share
their errors. Each device is judged on its own photos.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.geometry.lens import FX
from tiepoint.geometry.rotation import rotation_angles_deg
from tiepoint.mapping.calibration.record import FOCAL_LENGTH, PRINCIPAL_POINT, term_of
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.refinement import LOSS_SCALE_SIGMAS, has_parallel_axes, photo_costs

# Prices are shares of the mean square error. Any term absorbs a little of the errors that are not the lens's, however
# many photos there are. Tangential terms do so by dragging the principal point along, so they have more to prove.
CENTRE_PRICE = 0.005
MODEL_PRICES = {"RADIAL": 0.005, "RADIAL_FISHEYE": 0.01, "OPENCV": 0.035, "OPENCV_FISHEYE": 0.04, "FULL_OPENCV": 0.065}
SPLIT_PRICE = 0.03  # for a device with more than one camera
PHOTO_PRICE = 0.12  # for a parameter that one photo has for itself; photos that share one share its price
OBSERVATIONS_PER_PARAMETER = 15  # a gain below the cost of so many is noise
USUAL_INSTABILITY = 3e-4  # from photo to photo, by focusing and the shutter; as a share of the longest side
# Focal lengths that change by this much, and stay within a share of that from one curve, are a parameter or two.
STEADY_ZOOM_PRICE, MIN_STEADY_ZOOM, MAX_ZOOM_SCATTER, MIN_ZOOMING_PHOTOS = 0.01, 0.1, 0.03, 8
# A few photos of a wall let a lens term bend the scene at almost no cost. So do any number that all face one way, where
# the principal point trades against a tilt and distortion against a dome. The further it bends, the more it must save.
PRICE_PER_BEND_DEG, MAX_BEND_PRICE, PARALLEL_PRICE, FEW_PHOTOS = 0.2, 0.4, 0.03, 8


@dataclass(frozen=True)
class Criterion:
    """Its results have an entry for each device."""

    devices: Integers  # for each of a scene's photos
    photo_ids: Integers
    sides_px: Integers

    @cached_property
    def rows_of_devices(self) -> list[Integers]:
        """Each in the order of the photos' names."""
        return np.split(np.lexsort((self.photo_ids, self.devices)), np.bincount(self.devices).cumsum()[:-1])

    def judged(self, scene: Draft, trial: Draft, *, is_expected: bool = False) -> tuple[Floats, Floats]:
        """What a trial saves, and at what price. A change that `is_expected` of most cameras may bend the scene."""
        for_lenses, for_splits = self.prices(trial) - self.prices(scene)
        bending = bending_price(scene, trial, is_expected=is_expected)
        signs = np.sign(prices := for_lenses + for_splits) * (
            self._zooms_steadily(scene) == self._zooms_steadily(trial)
        )
        return self.gains(scene, trial, abs(for_splits) > 1e-9), prices + signs * bending

    def gains(self, scene: Draft, trial: Draft, is_split: Mask) -> Floats:
        """No real camera is quite the same twice, so a split gets no credit for errors that are as small as that."""
        counts = scene.observations_per_photo + 1
        scales_px = LOSS_SCALE_SIGMAS * np.bincount(scene.photo_index, scene.sigmas, len(counts)) / counts
        floors = (USUAL_INSTABILITY * self.sides_px) ** 2 * is_split[self.devices] + 1e-12
        before, after = (np.log(scales_px**2 * np.expm1(photo_costs(each)) + floors) for each in (scene, trial))
        return np.bincount(self.devices, (before - after) * counts) / np.bincount(self.devices, counts)

    def prices(self, scene: Draft) -> Floats:
        """Two rows, each the mean over a device's photos: for their lenses, and for what they do not all share."""
        intrinsics, sizes = scene.intrinsics, np.bincount(self.devices)
        users = Counter(calibration for _, calibration in intrinsics)
        rows = []
        for (camera, calibration), size in zip(intrinsics, sizes[self.devices].tolist(), strict=True):
            terms, count = [term_of(name) for name in calibration.free_names(camera)], users[calibration]
            parameters = sum(1 if term in calibration.varying else 1 / count for term in terms)
            lens = MODEL_PRICES.get(camera.model, 0) + CENTRE_PRICE * (PRINCIPAL_POINT in calibration.free)
            split = SPLIT_PRICE * (1 - count / size) + PHOTO_PRICE * (parameters - len(terms) / size)
            rows.append((lens, split, parameters))
        for_lenses, for_splits, parameters = np.transpose(rows)
        for_lenses += parameters * OBSERVATIONS_PER_PARAMETER / (scene.observations_per_photo + 1)
        prices = np.array([np.bincount(self.devices, each) for each in (for_lenses, for_splits)]) / sizes
        return prices + np.outer([STEADY_ZOOM_PRICE, -PHOTO_PRICE], self._zooms_steadily(scene) * (1 - 1 / sizes))

    def _zooms_steadily(self, scene: Draft) -> Mask:
        log_focals = np.log(scene.lenses[scene.camera_of_photo, FX])
        varies = np.array([FOCAL_LENGTH in each.varying for each in scene.calibrations])[scene.camera_of_photo]
        return np.array([varies[rows].all() and _is_steady(log_focals[rows]) for rows in self.rows_of_devices])


def bending_price(scene: Draft, trial: Draft, *, is_expected: bool = False) -> float:
    price = min(PRICE_PER_BEND_DEG * _bend_deg(scene, trial), MAX_BEND_PRICE)
    if has_parallel_axes(scene):
        return price + PARALLEL_PRICE
    return 0.0 if is_expected else price * min(FEW_PHOTOS / scene.photo_count, 1)


def _is_steady(log_focals: Floats) -> bool:
    if len(log_focals) < MIN_ZOOMING_PHOTOS or (span := np.ptp(log_focals)) < MIN_STEADY_ZOOM:
        return False
    cubic = np.vander(np.linspace(-1, 1, len(log_focals)), 4)
    return bool(np.std(log_focals - cubic @ np.linalg.lstsq(cubic, log_focals)[0]) < MAX_ZOOM_SCATTER * span)


def _bend_deg(scene: Draft, trial: Draft) -> float:
    """The typical change in how two photos are turned to each other, plus that in the angle which they subtend."""
    some = np.s_[:: scene.photo_count // 50 + 1]
    turns = trial.cam_from_world[some, :, :3].mT @ scene.cam_from_world[some, :, :3]
    first, second = np.triu_indices(len(turns), 1)
    before, after = (
        np.linalg.norm(each[first] - each[second], axis=1) for each in (scene.centres[some], trial.centres[some])
    )
    shifts = abs(after * before.sum() / after.sum() - before) / np.maximum(before, scene.viewing_distance)
    return float(np.median(rotation_angles_deg(turns[first] @ turns[second].mT) + np.degrees(shifts)))
