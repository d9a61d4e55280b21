"""Choosing the calibration: which photos share a camera, which terms it has, and which of those vary by photo.

Alternatives are adjusted for all devices at once, and each device then takes the one that it scores best in.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Mask
from tiepoint.mapping.calibration import alternatives
from tiepoint.mapping.calibration.alternatives import Alternative, Device
from tiepoint.mapping.calibration.criterion import PHOTO_PRICE, Criterion
from tiepoint.mapping.calibration.record import device_groups
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.refinement import photo_costs, refine
from tiepoint.photos.photo import Photo

log = logging.getLogger(__name__)

SCREENING_STEPS, SCREENING_TOLERANCE = 8, 1e-2
ZOOM_STEPS, ZOOM_TOLERANCE = 50, 1e-4  # moving forward hides a zoom so well that it takes many small steps to find
MIN_FORWARD_COSINE = 0.8


class _Trial(NamedTuple):
    name: str
    scene: Draft
    scores: Floats  # for each device, the gain less the price; minus infinity where it was not tried


def select_calibration(scene: Draft, photos: Sequence[Photo]) -> Draft:
    """The scene with the calibration that its observations call for. `photo_ids` index `photos`."""
    own = [photos[each] for each in scene.photo_ids]
    search = _Search(own, Criterion(device_groups(own), scene.photo_ids, np.array([each.longest_side for each in own])))
    scene = search.best(scene, search.tried(scene, "one camera", alternatives.as_one_camera))
    # The lens comes before any split, or else each photo would make up for what it lacks in its own way.
    scene = search.with_best_lens(scene)
    if scene.frame_of_photo is not None:  # each sensor of a rig is one camera
        return scene
    return scene if (split := search.with_best_sharing(scene)) is scene else search.with_best_lens(split)


def with_one_camera_each(scene: Draft, criterion: Criterion, photos: list[Photo], devices: Mask) -> Draft:
    """For these devices, without adjusting. `photos` are the scene's own."""
    return _Search(photos, criterion).proposed(scene, scene, alternatives.as_one_camera, devices)[0]


@dataclass(frozen=True)
class _Search:
    photos: list[Photo]
    criterion: Criterion

    def with_best_lens(self, scene: Draft) -> Draft:
        def climbed(scene: Draft) -> Draft:
            for name, richer in alternatives.RICHER_LENSES.items():
                scene = self.best(scene, self.tried(scene, name, richer))
            return scene

        fisheye, is_tried = self.proposed(scene, scene, alternatives.as_fisheye)
        scene = climbed(scene)
        return self.best(
            scene, [self.judged(scene, "a fisheye", climbed(refine(fisheye)), is_tried)] if is_tried.any() else []
        )

    def with_best_sharing(self, scene: Draft) -> Draft:
        """One quick adjustment with much freedom bounds what any split can save, and most are then not worth a try."""
        loose, is_open = self.proposed(scene, scene, alternatives.with_zoom_and_shift)
        if not is_open.any():
            return scene
        loose = refine(loose, max_iterations=SCREENING_STEPS, tolerance=SCREENING_TOLERANCE)
        most_gains, prices = self.criterion.gains(scene, loose, is_open), self.criterion.prices(scene)
        is_misfit = np.log(photo_costs(scene) / photo_costs(loose)) > 3 * PHOTO_PRICE
        is_misfit |= (prices[1] > 0)[self.criterion.devices]  # where they have split already, none need prove it
        splits: dict[str, Alternative] = {
            "a camera for each folder": alternatives.by_folder,
            "a camera for each zoom setting": partial(alternatives.by_zoom_setting, is_misfit),
        }
        trials, best_scores = [], np.zeros(len(is_open))
        for name, split in (splits | alternatives.BY_PHOTO).items():
            start, is_tried = self.proposed(scene, loose, split, is_open)
            is_tried &= most_gains - (self.criterion.prices(start) - prices).sum(axis=0) > best_scores
            if is_tried.any():
                trials.append(
                    self.judged(scene, name, refine(self.proposed(scene, loose, split, is_tried)[0]), is_tried)
                )
                best_scores = np.maximum(best_scores, trials[-1].scores)
        start, is_tried = self.proposed(scene, scene, alternatives.with_unreported_zoom, _moves_forward(scene))
        if is_tried.any():
            zooming = refine(start, max_iterations=ZOOM_STEPS, tolerance=ZOOM_TOLERANCE)
            trials.append(self.judged(scene, "a steady zoom", zooming, is_tried))
        return self.best(scene, trials)

    def tried(self, scene: Draft, name: str, alternative: Alternative) -> list[_Trial]:
        start, is_tried = self.proposed(scene, scene, alternative)
        return [self.judged(scene, name, refine(start), is_tried)] if is_tried.any() else []

    def proposed(
        self, scene: Draft, start: Draft, alternative: Alternative, is_open: Mask | bool = True
    ) -> tuple[Draft, Mask]:
        """`start` with the alternative for each open device that has one, the rest as in `scene`; and which have."""
        intrinsics, starts = scene.intrinsics, start.intrinsics
        is_tried = np.zeros(len(self.criterion.rows_of_devices), bool) | is_open
        for device, rows in enumerate(self.criterion.rows_of_devices):
            proposal = None
            if is_tried[device] and len(rows) > 1 and starts[rows[0]].calibration.free:
                proposal = alternative(Device(rows, [self.photos[row] for row in rows], [starts[row] for row in rows]))
            is_tried[device] = proposal is not None
            for row, each in zip(rows, proposal or (), strict=False):
                intrinsics[row] = each
        return start.with_intrinsics(intrinsics) if is_tried.any() else scene, is_tried

    def judged(self, scene: Draft, name: str, trial: Draft, is_tried: Mask) -> _Trial:
        gains, prices = self.criterion.judged(scene, trial, is_expected=name == alternatives.FREE_CENTRE)
        largest = np.where(is_tried, np.bincount(self.criterion.devices), 0).argmax()
        log.info(
            "For the camera of %s, %s saves %.1f%% of the error at a price of %.1f%%: %s.",
            self.photos[self.criterion.rows_of_devices[largest][0]].name, name, 100 * gains[largest],
            100 * prices[largest], "worth it" if gains[largest] > prices[largest] else "not worth it",
        )  # fmt: skip
        return _Trial(name, trial, np.where(is_tried, gains - prices, -np.inf))

    def best(self, scene: Draft, trials: list[_Trial]) -> Draft:
        """Each device from the trial that it scores best in, if any beats the scene."""
        trials = [_Trial("as it is", scene, np.zeros(len(self.criterion.rows_of_devices))), *trials]
        winners = np.argmax([trial.scores for trial in trials], axis=0)
        main = int(np.bincount(winners[self.criterion.devices]).argmax())
        if (main * np.isfinite(trials[main].scores) == winners).all():
            return trials[main].scene
        intrinsics = [trial.scene.intrinsics for trial in trials]
        mixed = [intrinsics[winner][row] for row, winner in enumerate(winners[self.criterion.devices])]
        return refine(trials[main].scene.with_intrinsics(mixed))


def _moves_forward(scene: Draft) -> bool:
    order = np.argsort(scene.photo_ids)
    steps, axes = np.diff(scene.centres[order], axis=0), scene.cam_from_world[order[1:], 2, :3]
    return bool(abs(np.sum(steps * axes)) > MIN_FORWARD_COSINE * np.linalg.norm(steps, axis=1).sum())
