"""The stage that gives photos a turn each during read-out, and a shared travel, where those save enough error."""

import logging
from dataclasses import replace

import numpy as np

from tiepoint.arrays import Floats, Mask
from tiepoint.geometry.shutter import TURN
from tiepoint.mapping.calibration.criterion import Criterion, bending_price
from tiepoint.mapping.calibration.record import device_groups
from tiepoint.mapping.calibration.selection import with_one_camera_each
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.points.spread import spread_tracks
from tiepoint.mapping.points.structure import triangulate
from tiepoint.mapping.refinement import UNKNOWN_TURN_RAD, photo_costs, refine
from tiepoint.mapping.shutter.screening import screened_gain
from tiepoint.mapping.shutter.travel import MAX_TRAVEL, TRIED_TRAVEL, with_travel
from tiepoint.mapping.state import MappingState

log = logging.getLogger(__name__)

# As shares of the error. Three numbers for each photo absorb some of any smooth flaw, so they have much to prove.
TURN_PRICE, TRAVEL_PRICE, MIN_SCREENED_GAIN = 0.15, 0.02, 0.015
MIN_PHOTOS = 5
MAX_TYPICAL_TURN_RAD = 0.1  # no photo that can be matched turns further; more is the model bending
MAX_ROUNDS, MIN_GROWTH = 3, 0.03  # in observations, for another round


def find_rolling_shutter(state: MappingState) -> MappingState:
    scene = state.scene
    own = [state.photos[each] for each in scene.photo_ids]
    criterion = Criterion(device_groups(own), scene.photo_ids, np.array([each.longest_side for each in own]))
    devices, cameras = criterion.rows_of_devices, [each.camera for each in scene.intrinsics]
    # The rows of a sphere's photo are not a sensor's.
    may_roll = [len(rows) >= MIN_PHOTOS and not cameras[rows[0]].is_spherical for rows in devices]
    gains = [may and screened_gain(scene, rows) for may, rows in zip(may_roll, devices, strict=True)]
    is_tried = np.greater(gains, MIN_SCREENED_GAIN)
    if not is_tried.any():
        return state

    def scores(trial: Draft) -> Floats:
        assert trial.readout_motions is not None
        turns = np.linalg.norm(trial.readout_motions[:, TURN], axis=1)
        is_plausible = is_tried & [np.median(turns[rows]) < MAX_TYPICAL_TURN_RAD for rows in devices]
        by_chance = (
            3 * np.bincount(criterion.devices) / np.bincount(criterion.devices, scene.observations_per_photo + 1)
        )
        prices = (
            TURN_PRICE
            + bending_price(scene, trial)
            + by_chance
            + (criterion.prices(trial) - criterion.prices(scene)).sum(axis=0)
        )
        return np.where(is_plausible, criterion.gains(scene, trial, np.zeros(len(devices), bool)) - prices, -1)

    # A camera may have split into one for each photo only to make up for its shutter.
    united = with_one_camera_each(scene, criterion, own, is_tried)
    starts = [scene] if united is scene else [scene, united]
    trials = [_with_motions(start, is_tried[criterion.devices], state.graph.is_in_order) for start in starts]
    trial = max(trials, key=lambda each: scores(each)[criterion.devices].sum())
    is_kept = (merits := scores(trial)) > 0
    for device in np.flatnonzero(is_tried):
        log.info(
            "For the camera of %s, a rolling shutter saves %+.1f%% of the error beyond its price: %s.",
            own[devices[device][0]].name, 100 * merits[device], "worth it" if is_kept[device] else "not worth it",
        )  # fmt: skip
    if not is_kept.any():
        return state
    if (is_kept != is_tried).any():
        trial = _with_motions(with_one_camera_each(scene, criterion, own, is_kept), is_kept[criterion.devices], False)
    for _ in range(MAX_ROUNDS):  # more matches fit each time, at the top and the bottom
        tracks, before = spread_tracks(state.graph.confirmed_by(trial, 1.0)), len(trial.pixels)
        trial = refine(triangulate(trial, tracks, state.graph.keypoints, 1.0), frees_readout=True)
        if len(trial.pixels) < (1 + MIN_GROWTH) * before:
            break
    return state.with_scene(trial)


def _with_motions(scene: Draft, is_rolling: Mask, is_in_order: bool) -> Draft:
    start = replace(scene, readout_motions=np.outer(is_rolling, [UNKNOWN_TURN_RAD] * 3 + [0] * 3))
    turning = refine(start, frees_readout=True)
    return _with_best_travel(turning) if is_in_order and is_rolling.all() else turning


def _with_best_travel(scene: Draft) -> Draft:
    """At the least of the parabola through three costs, if that promises enough and then keeps its promise."""
    trials = (refine(with_travel(scene, side * TRIED_TRAVEL), frees_readout=True, max_iterations=2) for side in (-1, 1))
    less, more = (np.log(photo_costs(each).mean() / photo_costs(scene).mean()) for each in trials)
    steps = np.clip((less - more) / (2 * max(less + more, 1e-9)), *np.array([-1, 1]) * MAX_TRAVEL / TRIED_TRAVEL)
    if steps * (less - more) / 4 < TRAVEL_PRICE:
        return scene
    travelling = refine(with_travel(scene, steps * TRIED_TRAVEL), frees_readout=True)
    gain = np.log(photo_costs(scene).mean() / photo_costs(travelling).mean())
    log.info("Travel during the rolling shutter saves %.1f%% of the error.", 100 * gain)
    return travelling if gain > TRAVEL_PRICE else scene
