"""Which photos share a camera. Headers suggest it; the fit decides."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.focal_lengths import device_groups
from tiepoint.mapping.refinement import photo_costs, refine
from tiepoint.photos.photo import Photo

# A photo does not belong to a camera if one of its own has another focal length and fits it clearly better.
MIN_ZOOM, MIN_COST_RATIO = 0.01, 1.4
ZOOM_GAP = 0.02  # in the logarithm of the focal length, between two zoom settings
MAX_MISFIT_SHARE = 0.1
MAX_ZOOM_SPREAD = 0.1


def share_cameras(scene: Draft, photos: Sequence[Photo]) -> Draft:
    """The scene with the fewest cameras that fit as well as one for each photo."""
    own_photos = [photos[each] for each in scene.photo_ids]
    devices, each_alone = device_groups(own_photos), np.arange(scene.photo_count)
    is_given = np.array([photo.camera is not None for photo in own_photos])
    if is_given.all() or devices.max() + 1 == scene.photo_count:
        return scene
    separate = refine(_regrouped(scene, each_alone), photos, max_iterations=8, tolerance=1e-2)
    focals, least_costs = _log_focals(separate), photo_costs(separate)

    order = np.lexsort((focals, devices))
    zooms = np.empty(scene.photo_count, int)
    zooms[order] = np.r_[0, (np.diff(devices[order]) != 0) | (np.diff(focals[order]) > ZOOM_GAP)].cumsum()
    for groups in devices, np.where(is_given, -1 - devices, zooms):
        if _is_grouped_as(scene, groups):
            shared = scene
        elif np.median(abs(_log_focals(shared := _regrouped(separate, groups)) - focals)) < MAX_ZOOM_SPREAD:
            shared = refine(shared, photos)
        else:
            continue
        is_misfit = (
            (abs(_log_focals(shared) - focals) > MIN_ZOOM)
            & (photo_costs(shared) > MIN_COST_RATIO * least_costs)
            & ~is_given
        )
        if not is_misfit.any():
            return shared
        if groups is not devices and is_misfit.mean() <= MAX_MISFIT_SHARE:
            return refine(_regrouped(separate, np.where(is_misfit, scene.photo_count + each_alone, groups)), photos)
    return separate


def _log_focals(scene: Draft) -> Floats:
    return np.log([camera.focal_length for camera in scene.cameras])[scene.camera_of_photo]


def _is_grouped_as(scene: Draft, groups: Integers) -> bool:
    return len(set(zip(scene.camera_of_photo, groups, strict=True))) == len(set(groups)) == len(scene.cameras)


def _regrouped(scene: Draft, groups: Integers) -> Draft:
    """Each group gets the camera of its photo with the median focal length."""
    _, camera_of_photo, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    typical = np.lexsort((_log_focals(scene), groups))[sizes.cumsum() - (sizes + 1) // 2]
    cameras = [scene.cameras[each] for each in scene.camera_of_photo[typical]]
    return replace(scene, cameras=[each.with_params(each.params) for each in cameras], camera_of_photo=camera_of_photo)
