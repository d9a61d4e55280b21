"""The order of the stages: a scene for each connected group of photos, and merging those that overlap."""

import logging
from concurrent.futures import Executor
from dataclasses import replace
from itertools import islice

import numpy as np

from tiepoint.arrays import Integers, Mask
from tiepoint.errors import EstimationError
from tiepoint.geometry.graphs import largest_component
from tiepoint.mapping.calibration.record import device_groups
from tiepoint.mapping.draft import NO_SCENE, Draft
from tiepoint.mapping.points.tracks import build_tracks
from tiepoint.mapping.poses.parallax import best_turn
from tiepoint.mapping.poses.parts import assemble, compact_part, overlapping_parts
from tiepoint.mapping.poses.seeds import seed_pairs
from tiepoint.mapping.reasons import one_spot
from tiepoint.mapping.stages import (
    calibrate,
    explained_share,
    grow,
    merge,
    settle,
    start_from_pair,
    start_globally,
    with_all_points,
)
from tiepoint.mapping.state import MappingState
from tiepoint.parallel import serial_blas

log = logging.getLogger(__name__)


def map_groups(state: MappingState, executor: Executor | None) -> tuple[list[MappingState], dict[int, str]]:
    """Map the largest connected group of the photos that are left, until none is. A scene that the state has stays.

    Gives a state for each scene, the largest first, and the reasons of the photos whose group can have none.
    """
    scenes, is_left = [state.scene] if state.has_scene else [], state.graph.keypoints.places_in(state.scene) < 0
    reasons: dict[int, str] = {}
    state = state.with_scene(NO_SCENE)
    while len((rest := state.graph.among(is_left)).edges):
        members = largest_component(rest.edges, len(is_left))
        try:
            group = _mapped_members(state, members, executor)
        except EstimationError as error:
            log.info("%s", error)
            group, reasons = state, reasons | dict.fromkeys(np.flatnonzero(members).tolist(), str(error))
        if group.has_scene:
            state = state.without_repeats(group.repeats).informed_by(group.scene)
            scenes = _with_scene(state, scenes, group.scene)
        is_left[group.scene.photo_ids if group.has_scene else members] = False
    scenes = sorted(_rehomed(state, scenes), key=lambda scene: (-scene.photo_count, -len(scene.pixels)))
    scenes[1:] = [scene for scene in scenes[1:] if scene.photo_count >= state.options.min_further_photos]
    return [state.with_scene(scene) for scene in scenes], reasons


def _mapped_members(state: MappingState, members: Mask, executor: Executor | None) -> MappingState:
    """Raises EstimationError where it is known why they have no scene."""
    log.info("Mapping a group of %d photos.", members.sum())
    # Each stage passes over all of a state's keypoints, so a small group gets a state of its own.
    group, put_back = state.cut_out(members) if members.mean() < 0.5 else (state.among(members), lambda same: same)
    sample = group.graph.among(compact_part(group.graph, state.options.parallax_photos))
    turn = best_turn(build_tracks(sample), sample.keypoints, group.cameras)
    if not (turn and turn.zoom) or _has_depth(group.zoomed(turn.zoom)):
        group = put_back(map_in_parts(group, executor) if executor else map_group(group))
    if turn and not group.has_scene:
        raise EstimationError(one_spot(members.sum(), len(members), turn.parallax_deg))
    return group


def map_group(state: MappingState) -> MappingState:
    """The scene that explains most of the matches, with a spread of its points.

    It is sought globally first. If that leaves much unexplained, scenes are also grown from single pairs.
    """
    best, options = grow(start_globally(state)), state.options
    state, best_merit = best.with_scene(NO_SCENE), _merit(best)
    if best_merit >= options.min_explained_share or len(state.graph.edges) == 1:
        return best
    for pair in islice(seed_pairs(state.graph, state.cameras, options.seed), options.max_seed_pairs):
        merit = _merit(grown := grow(start_from_pair(state, pair)))
        best, best_merit = (grown, merit) if merit > best_merit else (best, best_merit)
        if best_merit >= options.min_explained_share:
            break
    return best


def _merit(state: MappingState) -> float:
    """The share of the matches that the scene explains. In a small one, cameras that split may hide a wrong pose."""
    scene, share = state.scene, explained_share(state)
    devices = len(set(device_groups([state.photos[photo] for photo in scene.photo_ids]).tolist()))
    log.info(
        "The model has %d photos and %d cameras, and explains %.0f%% of the matches.",
        scene.photo_count,
        len(scene.cameras),
        100 * share,
    )
    is_doubtful = scene.photo_count <= state.options.few_photos and len(scene.cameras) > devices
    return min(share, 1) * (state.options.split_discount if is_doubtful else 1)


def map_in_parts(state: MappingState, executor: Executor) -> MappingState:
    """As `map_group`, with overlapping parts mapped on an executor, and then adjusted together."""
    chosen = overlapping_parts(state.graph, state.options.photos_per_part)
    if len(chosen) == 1:
        return map_group(state)
    shared = np.sum(chosen, axis=0) > 1
    own_states, restorers = zip(*map(state.cut_out, chosen), strict=True)
    mapped = executor.map(_map_part, own_states, [shared[each] for each in chosen])
    parts = [
        put_back(replace(own, scene=scene, repeats=repeats))
        for own, put_back, (scene, repeats) in zip(own_states, restorers, mapped, strict=True)
    ]
    whole, scenes = (
        state.without_repeats(np.concatenate([part.repeats for part in parts])),
        [part.scene for part in parts if part.has_scene],
    )
    if (poses := assemble(scenes, whole.graph, state.options.seed)) is None:
        return map_group(state)
    confirmed = np.concatenate([whole.graph.confirmed_by(scene, 1.0).edges for scene in scenes])
    trusted = whole.graph.select(whole.graph.holds(confirmed))
    return grow(calibrate(settle(whole.with_scene(poses), trusted, state.options.global_roughness)))


def _map_part(state: MappingState, is_shared: Mask) -> tuple[Draft, Integers]:
    """A part's scene, with the points by which others can be fitted to it, and its repeats."""
    with serial_blas():
        state = map_group(state)
        return with_all_points(state, is_shared) if state.has_scene else state.scene, state.repeats


def _has_depth(state: MappingState) -> bool:
    """At the focal length that a true turn calls for, no depth is left; flat ground has depth at any.

    It takes three views of a point to tell, since any two can pass for views of a plane.
    """
    return start_globally(state).scene.track_lengths.max(initial=0) >= 3


def _with_scene(state: MappingState, scenes: list[Draft], scene: Draft) -> list[Draft]:
    """The scenes with one more, merged with any that it overlaps."""
    apart = []
    for other in scenes:
        if (merged := merge(state.with_scene(other), scene)).has_scene:
            scene = merged.scene
        else:
            apart.append(other)
    return [*apart, scene]


def _rehomed(state: MappingState, scenes: list[Draft]) -> list[Draft]:
    """Move each photo to the scene that most of its matches lead to. An earlier one may hold it by a false pair."""
    if len(scenes) < 2:
        return scenes
    graph, photos = state.graph, np.arange(len(state.photos))
    home = np.full(len(photos), len(scenes))
    for index, scene in enumerate(scenes):
        home[scene.photo_ids] = index
    pulls = np.zeros((len(photos), len(scenes) + 1))
    np.add.at(pulls, (graph.edges, home[graph.edges[:, ::-1]]), graph.match_counts[:, None])
    strongest = pulls[:, :-1].argmax(axis=1)
    is_astray = (home < len(scenes)) & (pulls[photos, strongest] > state.options.min_pull_ratio * pulls[photos, home])
    home[is_astray] = strongest[is_astray]
    kept = {index: scene.select_photos(~is_astray[scene.photo_ids]).pruned() for index, scene in enumerate(scenes)}
    grown = [grow(state.among(home == index).with_scene(scene)) for index, scene in kept.items() if len(scene.points)]
    return [each.scene for each in grown if each.has_scene]
