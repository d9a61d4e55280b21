"""The mapper: from keypoints and verified matches to scenes, and a reason for each photo that is in none."""

import logging
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from tiepoint.errors import EstimationError, InputError
from tiepoint.mapping.calibration.focal_lengths import first_intrinsics
from tiepoint.mapping.calibration.record import Calibration
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.finishing import all_points, polish, published
from tiepoint.mapping.groups import map_groups
from tiepoint.mapping.options import MappingOptions
from tiepoint.mapping.poses.support import typical_point_count
from tiepoint.mapping.poses.visibility import misplaced_photos
from tiepoint.mapping.reasons import (
    MISPLACED,
    NO_GIVEN_POSE,
    TOO_FEW_POINTS,
    reason_without_scene,
    reasons_without_pose,
)
from tiepoint.mapping.refinement import refine_points
from tiepoint.mapping.rigs.known_mountings import with_known_mountings
from tiepoint.mapping.rigs.mounting import mount_rigs, with_whole_frames
from tiepoint.mapping.rigs.plan import RigPlan
from tiepoint.mapping.shutter.selection import find_rolling_shutter
from tiepoint.mapping.stages import grow, start_from_poses
from tiepoint.mapping.state import MappingState
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.photos.photo import Photo
from tiepoint.progress import Progress, silent
from tiepoint.scene.matches import Features, Pair
from tiepoint.scene.scene import Scene

log = logging.getLogger(__name__)

DEFAULTS = MappingOptions()


@dataclass(frozen=True)
class Mapping:
    scenes: list[Scene]  # the largest first; `photo_ids` are positions in the list of photos
    calibrations: list[list[Calibration]]  # for each scene's cameras
    left_out: dict[str, str]  # by name: the reason and a remedy
    in_metres: Sequence[bool] = ()  # for each scene, by a rig's baselines; empty without a rig
    warnings: Sequence[str] = ()

    @classmethod
    def of(cls, drafts: list[Draft], graph: ViewGraph, photos: Sequence[Photo], reasons: dict[int, str]) -> "Mapping":
        drafts = [published(draft, graph.keypoints, photos) for draft in drafts]
        placed = {photo for draft in drafts for photo in draft.photo_ids.tolist()}
        left_out = {photos[photo].name: reason for photo, reason in reasons.items() if photo not in placed}
        return cls([draft.as_scene() for draft in drafts], [draft.calibrations for draft in drafts], left_out)


def map_photos(
    photos: Sequence[Photo],
    features: Sequence[Features],
    pairs: Sequence[Pair],
    options: MappingOptions = DEFAULTS,
    *,
    start: Scene | None = None,
    rigs: RigPlan | None = None,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> Mapping:
    """Calibrate and pose the photos, and triangulate their matches. Unrelated groups of photos get a scene each.

    `start` is a model of some of the photos, by name, to go on from. With an executor, a large group is mapped on it
    in overlapping parts.
    """
    if not pairs:
        raise EstimationError(reason_without_scene(features, pairs))
    steps = 4 * len(photos)  # posing a photo counts two, its points one, and the last adjustment one
    progress("Mapping", 0, steps)
    graph = ViewGraph.of(photos, features, pairs)
    intrinsics = first_intrinsics(photos, graph, np.array([pair.fundamental for pair in pairs]), options.seed)
    state = MappingState(photos, graph, intrinsics, options)
    if start:
        poses = _given_poses(photos, start)
        records = {
            own: Calibration.of(photos[photo], camera)
            for photo, (camera, own) in zip(poses.photo_ids, poses.intrinsics, strict=True)
        }
        state = grow(
            start_from_poses(state, replace(poses, calibrations=[records[each] for each in poses.calibrations]))
        )
    states, reasons = map_groups(state, executor)
    states, warnings = mount_rigs(states, rigs) if rigs else (states, [])
    states = [find_rolling_shutter(state) for state in states]

    scenes, done = [], 2 * len(photos)
    for state in states:
        progress("Mapping", done, steps)
        scene = with_whole_frames(state.scene, rigs, states) if rigs else state.scene
        scene = all_points(scene, state.graph, photos, features)
        for photo in scene.photo_ids[is_misplaced := misplaced_photos(scene, state.graph)].tolist():
            log.info("%s lacks most of the points that it should show from its pose.", photos[photo].name)
            reasons[photo] = MISPLACED
        scene = scene.select_photos(~is_misplaced).pruned() if is_misplaced.any() else scene
        progress("Mapping", done + scene.photo_count, steps)
        if len(scene.points) and (typical := typical_point_count(scene)) < options.min_typical_points:
            log.info("A model of %d photos is dropped: the median photo shows %d points.", scene.photo_count, typical)
            reasons |= dict.fromkeys(scene.photo_ids.tolist(), TOO_FEW_POINTS)
        elif len(scene.points):
            scenes.append(polish(scene, state.graph, photos))
        done += 2 * scene.photo_count
    if not scenes:
        raise EstimationError(next(iter(reasons.values()), reason_without_scene(features, pairs)))
    progress("Mapping", steps, steps)
    if sum(scene.photo_count for scene in scenes) < len(photos):
        reasons = dict(enumerate(reasons_without_pose(features, pairs))) | reasons
    scenes.sort(key=lambda scene: -scene.photo_count)
    if not rigs:
        return Mapping.of(scenes, graph, photos, reasons)
    scaled, in_metres, told = zip(*(with_known_mountings(scene, rigs) for scene in scenes), strict=True)
    warnings = list(dict.fromkeys(chain(warnings, *told)))
    return replace(Mapping.of(list(scaled), graph, photos, reasons), in_metres=in_metres, warnings=warnings)


def triangulate_photos(
    photos: Sequence[Photo], features: Sequence[Features], pairs: Sequence[Pair], posed: Scene
) -> Mapping:
    """Points from the matches of the photos that `posed` names. Its poses and cameras stay as they are."""
    scene = _given_poses(photos, posed)
    if not pairs:
        raise EstimationError(reason_without_scene(features, pairs))
    graph = ViewGraph.of(photos, features, pairs)
    scene = refine_points(all_points(scene, graph, photos, features))
    return Mapping.of([scene], graph, photos, dict.fromkeys(range(len(photos)), NO_GIVEN_POSE))


def _given_poses(photos: Sequence[Photo], posed: Scene) -> Draft:
    place_of = {name: place for place, name in enumerate(posed.photo_names())}
    places = {index: place_of[photo.name] for index, photo in enumerate(photos) if photo.name in place_of}
    if len(places) < 2:
        raise InputError(
            f"The poses name {len(places)} of the photos. They are for {posed.photo_names()[:2]} and so on."
        )
    draft = Draft.from_scene(posed.select_photos(np.array(list(places.values()))), np.array(list(places)))
    for index, (camera, _) in zip(places, draft.intrinsics, strict=True):
        if (camera.width, camera.height) != (photos[index].width, photos[index].height):
            raise InputError(f"{photos[index].name} is not {camera.width}×{camera.height}, as its given camera is.")
    return draft
