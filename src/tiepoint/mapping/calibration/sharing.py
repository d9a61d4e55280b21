"""Which photos share a camera. Headers suggest it; the fit decides."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.mapping.calibration.focal_lengths import device_groups
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.refinement import photo_costs, refine
from tiepoint.photos.photo import Photo

# A photo does not belong to a camera if one of its own has another focal length and fits it clearly better.
MIN_ZOOM, MIN_COST_RATIO = 0.01, 1.4
ZOOM_GAP = 0.02  # in the logarithm of the focal length, between two zoom settings
MIN_PHOTOS_PER_ZOOM = 3  # on average: with fewer, the settings are chance clusters among unrelated cameras
MAX_MISFIT_SHARE = 0.1  # with more, a camera is dissolved


def share_cameras(scene: Draft, photos: Sequence[Photo]) -> Draft:
    """The scene with the fewest cameras that fit as well as one for each photo: by device, by zoom, or alone."""
    own_photos = [photos[each] for each in scene.photo_ids]
    groups, count = device_groups(own_photos), scene.photo_count
    is_given = np.array([photo.camera is not None for photo in own_photos])
    if is_given.all() or groups.max() + 1 == count:
        return scene
    alone = 2 * count + np.arange(count)
    separate = refine(_regrouped(scene, np.where(is_given, groups, alone)), photos, max_iterations=8, tolerance=1e-2)
    focals, least_costs = _log_focals(separate), photo_costs(separate)

    def fitted(groups: Integers) -> Draft:
        return scene if _is_grouped_as(scene, groups) else refine(_regrouped(separate, groups), photos)

    zooms = _zoom_settings(groups, focals)
    by_zoom = np.where(zooms >= 0, count + zooms, alone)
    for finer, allowed_share in [(by_zoom, 0), (alone, MAX_MISFIT_SHARE)]:
        shared = fitted(groups)
        is_misfit = (abs(_log_focals(shared) - focals) > MIN_ZOOM) & (
            photo_costs(shared) > MIN_COST_RATIO * least_costs
        )
        if not (is_misfit := is_misfit & ~is_given).any():
            return shared
        is_dissolved = np.bincount(groups, is_misfit) > allowed_share * np.bincount(groups)
        groups = np.where(is_misfit | is_dissolved[groups], finer, groups)
    return fitted(groups)


def _zoom_settings(devices: Integers, log_focals: Floats) -> Integers:
    """A number for each run of close focal lengths within a device; -1 for the photos of a device with too many."""
    order = np.lexsort((log_focals, devices))
    begins = np.r_[True, (np.diff(devices[order]) != 0) | (np.diff(log_focals[order]) > ZOOM_GAP)]
    settings = (begins.cumsum() - 1)[np.argsort(order)]
    has_few = MIN_PHOTOS_PER_ZOOM * np.bincount(devices[order], begins) <= np.bincount(devices)
    return np.where(has_few[devices], settings, -1)


def _log_focals(scene: Draft) -> Floats:
    return np.log([camera.focal_length for camera in scene.cameras])[scene.camera_of_photo]


def _is_grouped_as(scene: Draft, groups: Integers) -> bool:
    return len(set(zip(scene.camera_of_photo, groups, strict=True))) == len(set(groups)) == len(scene.cameras)


def _regrouped(scene: Draft, groups: Integers) -> Draft:
    """Each group gets a copy of the camera of its photo with the median focal length."""
    _, camera_of_photo, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    typical = np.lexsort((_log_focals(scene), groups))[sizes.cumsum() - (sizes + 1) // 2]
    cameras = [scene.cameras[each] for each in scene.camera_of_photo[typical]]
    return replace(scene, cameras=[each.with_params(each.params) for each in cameras], camera_of_photo=camera_of_photo)
