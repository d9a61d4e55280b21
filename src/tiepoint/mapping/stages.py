"""The mapper's stages. Each takes a state and gives the next, which has no scene if the stage found none."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tiepoint.arrays import Integers, Mask
from tiepoint.errors import EstimationError
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.pose import poses_from
from tiepoint.mapping.calibration.selection import select_calibration
from tiepoint.mapping.draft import NO_SCENE, Draft
from tiepoint.mapping.points.spread import spread_tracks
from tiepoint.mapping.points.structure import triangulate
from tiepoint.mapping.points.tracks import build_tracks
from tiepoint.mapping.poses.global_poses import solve_poses
from tiepoint.mapping.poses.merging import merge_scenes
from tiepoint.mapping.poses.parts import compact_part
from tiepoint.mapping.poses.registration import register_photos
from tiepoint.mapping.poses.support import supported_photos
from tiepoint.mapping.reasons import AMBIGUOUS
from tiepoint.mapping.refinement import refine
from tiepoint.mapping.state import MappingState
from tiepoint.mapping.view_graph import ViewGraph

log = logging.getLogger(__name__)


def start_globally(state: MappingState) -> MappingState:
    """The photos that global mapping places well. It is repeated if they show that the cameras were far off."""
    options, intrinsics, best = state.options, state.first_intrinsics, state
    # A slightly wrong lens bends every pair the same way, and over hundreds of photos that adds up to whole turns.
    if (count := len(np.unique(state.graph.edges))) > 2 * options.pilot_photos:
        pilot = compact_part(state.graph, min(options.pilot_photos, count // 4))
        intrinsics = start_globally(state.among(pilot)).intrinsics
    is_ambiguous = False
    for done in range(options.max_global_passes):
        if (poses := solve_poses(state.graph, intrinsics, options.seed)) is None:
            break
        rough = state.without_repeats(poses.repeats).with_scene(poses.scene)
        found = settle(rough, poses.agreeing, options.global_roughness)
        if not (found := calibrate(mend(rough, poses.agreeing, found))).has_scene:
            break
        if found.scene.photo_count >= best.scene.photo_count or len(best.repeats) > len(found.repeats) == 0:
            best, is_ambiguous = found, poses.is_ambiguous
        before, intrinsics = intrinsics, found.intrinsics
        change = np.median(
            [_angle_change(before[each].camera, intrinsics[each].camera) for each in found.scene.photo_ids]
        )
        # Under a guessed lens a loop drifts so far that its closing pairs may pass for repeats.
        if change < options.recalibrated_share and (done or not len(poses.repeats)):
            break
        log.info("The angle of view changed by %.0f%%. The poses are found afresh, with the lens.", 100 * change)
    if is_ambiguous:
        raise EstimationError(AMBIGUOUS)
    return best


def start_from_pair(state: MappingState, pair: ViewGraph) -> MappingState:
    log.info("Starting from %s and %s.", *(state.photos[photo].name for photo in pair.edges[0]))
    if (poses := solve_poses(pair, state.first_intrinsics, state.options.seed)) is None:
        return state
    return settle(state.with_scene(poses.scene), poses.agreeing, [state.options.registered_roughness])


def start_from_poses(state: MappingState, poses: Draft) -> MappingState:
    """From an existing model, or from several that were laid together."""
    roughness = state.options.merged_roughness
    return calibrate(settle(state.with_scene(poses), state.graph.confirmed_by(poses, roughness[0]), roughness))


def settle(state: MappingState, trusted: ViewGraph, roughness: Sequence[float]) -> MappingState:
    """Adjust rough poses on the trusted pairs' tracks under a tightening loss, and keep those that hold."""
    scene, tracks = state.scene, spread_tracks(trusted)
    for tolerances in roughness:
        if not len((scene := triangulate(scene, tracks, trusted.keypoints, tolerances)).points):
            return state.with_scene(NO_SCENE)
        scene = refine(scene, roughness=tolerances)
    return check(state.with_scene(scene))


def mend(rough: MappingState, trusted: ViewGraph, found: MappingState) -> MappingState:
    """Settle again if photos were lost, trusting their pairs with the photos taken just before and after.

    A pair that matches in one small region has a poor relative pose, and was left out for that. Its tracks are sound.
    """
    graph, edges = rough.graph, rough.graph.edges
    is_posed, is_kept = (graph.keypoints.places_in(each.scene)[edges] >= 0 for each in (rough, found))
    is_near = is_posed.all(axis=1) & ~is_kept.all(axis=1) & (edges[:, 1] - edges[:, 0] <= rough.options.near_in_order)
    if not (graph.is_in_order and found.has_scene and len(graph.select(is_near).without(trusted.edges).edges)):
        return found
    trusted, roughness = graph.select(is_near | graph.holds(trusted.edges)), rough.options.merged_roughness
    mended = settle(rough, trusted, roughness)
    # A weak link may fit two poses equally. The one that is reached from between the neighbours is the likelier.
    between = settle(rough.with_scene(_between_neighbours(rough.scene, found.scene.photo_ids)), trusted, roughness)
    if between.has_scene and between.scene.photo_count >= mended.scene.photo_count:
        is_as_good = not mended.has_scene or _explained_matches(
            between
        ) > rough.options.equal_share * _explained_matches(mended)
        mended = between if is_as_good else mended
    log.info(
        "Trusting the order of capture keeps %d photos in place of %d.",
        mended.scene.photo_count,
        found.scene.photo_count,
    )
    return mended if mended.scene.photo_count > found.scene.photo_count else found


def check(state: MappingState) -> MappingState:
    """Judge every match by the poses, and keep the photos that the matches then support."""
    scene, graph = state.scene, state.graph
    tracks = spread_tracks(graph.confirmed_by(scene, 1.0))
    scene = triangulate(scene, tracks, graph.keypoints, 1.0)
    if len(scene.points) <= state.options.min_triangulated_share * len(tracks.lengths):
        log.info("The poses are dropped: only %d of %d tracks show depth.", len(scene.points), len(tracks.lengths))
        return state.with_scene(NO_SCENE)
    # A rig's photos were judged before they were mounted, and its frames tie cameras that share no point.
    is_supported = supported_photos(scene, graph) if scene.frame_of_photo is None else np.ones(scene.photo_count, bool)
    if not is_supported.all():
        names = [state.photos[photo].name for photo in scene.photo_ids[~is_supported]]
        log.info("Too few points seen three times vouch for %d photos: %s.", len(names), ", ".join(names[:10]))
    scene = scene.select_photos(is_supported).pruned()
    return state.with_scene(refine(scene) if scene.photo_count >= 2 and len(scene.points) else NO_SCENE)


def calibrate(state: MappingState) -> MappingState:
    """Choose the calibration. While that lets many more matches fit, as at a fisheye's rim, choose again on those."""
    for _ in range(state.options.max_rematching_rounds):
        if not state.has_scene:
            break
        earlier, state = state, state.with_scene(select_calibration(state.scene, state.photos))
        if state.scene is earlier.scene:
            break
        before, after = _explained_matches(earlier), _explained_matches(state)
        if after <= (1 + state.options.min_rematched_share) * before:
            break
        log.info("The calibration explains %d matches in place of %d.", after, before)
        state = check(state)
    return state


def grow(core: MappingState) -> MappingState:
    """Register the photos that the scene lacks, the surest first, for as long as they hold."""
    state, graph, options = core, core.graph, core.options
    may_zoom, roughness = [photo.camera is None for photo in core.photos], options.registered_roughness
    for _ in range(options.max_growth_rounds):
        if not state.has_scene or (graph.keypoints.places_in(state.scene)[graph.edges] >= 0).all():
            break
        if (poses := register_photos(_border_points(state), graph, state.intrinsics, may_zoom, options.seed)) is None:
            break
        larger = settle(state.with_scene(poses), graph.confirmed_by(poses, roughness), [roughness])
        counts = [each.photo_count for each in (state.scene, poses, larger.scene)]
        log.info("Registration takes the model from %d photos to %d, of which %d hold.", *counts)
        if larger.scene.photo_count <= state.scene.photo_count:
            break
        state = larger
    return state if state is core else calibrate(state)


def merge(state: MappingState, other: Draft) -> MappingState:
    """The state's scene and another as one, if they overlap and agree."""
    one, edges = state.scene, state.graph.edges
    in_one, in_other = (state.graph.keypoints.places_in(each) >= 0 for each in (one, other))
    failed = state.with_scene(NO_SCENE)
    if not (in_one[edges].any(axis=1) & in_other[edges].any(axis=1)).any():
        return failed
    state = state.among(in_one | in_other)
    borders = _border_points(state), _border_points(state.with_scene(other))
    poses = merge_scenes(*borders, state.graph, state.options.seed)
    merged = start_from_poses(state, poses) if poses else failed
    counts = one.photo_count, other.photo_count
    log.info("Merging models of %d and %d photos leaves %d.", *counts, merged.scene.photo_count)
    return grow(merged) if merged.scene.photo_count > max(counts) else failed


def explained_share(state: MappingState) -> float:
    return _explained_matches(state) / state.graph.match_counts.sum() if state.has_scene else 0.0


def with_all_points(state: MappingState, seen_in: Mask) -> Draft:
    """The scene with every point, not just a spread, that some of its photos see."""
    graph = state.graph.select(seen_in[state.graph.edges].sum(axis=1) > 0).confirmed_by(state.scene, 1.0)
    return triangulate(state.scene, build_tracks(graph), graph.keypoints, 1.0)


def _border_points(state: MappingState) -> Draft:
    """The scene with every point of those photos that have matches outside it."""
    edges = state.graph.edges
    leaving = edges[(state.graph.keypoints.places_in(state.scene)[edges] >= 0).sum(axis=1) == 1]
    return with_all_points(state, np.bincount(leaving.ravel(), minlength=len(state.photos)) > 0)


def _between_neighbours(scene: Draft, kept_ids: Integers) -> Draft:
    """With the other photos moved onto the path of the kept ones, by their order."""
    kept = np.flatnonzero(np.isin(scene.photo_ids, kept_ids))
    kept = kept[np.argsort(scene.photo_ids[kept])]
    centres = [np.interp(scene.photo_ids, scene.photo_ids[kept], each) for each in scene.centres[kept].T]
    return replace(scene, cam_from_world=poses_from(scene.cam_from_world[:, :, :3], np.transpose(centres)))


def _explained_matches(state: MappingState) -> int:
    return int(state.graph.confirmed_by(state.scene, 1.0).match_counts.sum())


def _angle_change(before: Camera, after: Camera) -> float:
    """As a share, in the angle between the rays through the photo's centre and a point near its corner."""
    rays = np.array([each.unproject(np.outer([0.5, 0.85], [each.width, each.height])) for each in (before, after)])
    old, new = np.nan_to_num(np.arccos(np.sum(rays[:, 0] * rays[:, 1], axis=1).clip(max=1)), nan=np.pi / 2)
    return float(abs(new / old - 1))
