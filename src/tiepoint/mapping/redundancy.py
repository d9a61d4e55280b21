"""Adjusting captures that show one place over and over, at a cost that stays linear in the photos.

A track costs the square of its length, and ties every pair of its photos. So long tracks are dealt out into short ones,
and photos that stand near a keyframe are only fitted to the keyframes' points.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.arrays import Integers
from tiepoint.bundle.adjust import Adjustment, adjust_with
from tiepoint.bundle.options import AdjustOptions
from tiepoint.geometry.shutter import TURN
from tiepoint.scene.scene import Scene

AnyScene = TypeVar("AnyScene", bound=Scene)

MAX_TRACK_LENGTH = 32
FEW_PHOTOS = 300  # even a dense matrix of so many costs little
DENSE_TRACK_LENGTH = 48  # keyframes are thinned while the average observation's point is seen by more of them
REACHES, TURN_RAD_PER_REACH = (0.05, 0.075, 0.11, 0.16), 2.5  # a keyframe's, as shares of its distance from its points
MIN_KEYFRAMES_OF_POINT, MIN_COVERED_SHARE = 3, 0.6  # a photo with fewer such points is a keyframe itself
POINT_STEPS = 2


def adjust_capture(
    scene: Scene, options: AdjustOptions, *, share: float = 1.0, keyframes: ArrayLike = ()
) -> Adjustment:
    """As `adjust`, with `free_intrinsics` for each camera. A `share` of long tracks' observations steers the poses."""
    leaders = leading_keyframes(scene, np.asarray(keyframes, int))
    led = keyframe_scene(scene, leaders)
    result = adjust_with(with_short_tracks(led, share), options)
    if led is scene and len(result.scene.pixels) == len(scene.pixels) and len(result.scene.points) == len(scene.points):
        return replace(result, scene=replace(with_cameras_of(result.scene, scene), points=result.scene.points))
    is_led = led is not scene
    scene = replace(with_cameras_of(result.scene, scene), points=result.scene.points[: len(scene.points)])
    if is_led:
        scene = with_cameras_of(adjust_with(*followers_problem(scene, leaders, options)).scene, scene)
    if options.max_iterations:
        points_only = replace(options, fixed_poses=True, free_intrinsics=(), max_iterations=POINT_STEPS)
        scene = replace(scene, points=adjust_with(scene, points_only).scene.points)
    return replace(result, scene=scene)


def keyframe_scene(scene: Scene, leaders: Integers) -> Scene:
    """With the keyframes' observations alone."""
    is_key = leaders == np.arange(scene.photo_count)
    return scene if is_key.all() else scene.select_observations(is_key[scene.photo_index])


def followers_problem(scene: Scene, leaders: Integers, options: AdjustOptions) -> tuple[Scene, AdjustOptions]:
    """Fitting the other photos to the keyframes' points, with the intrinsics that no keyframe settles."""
    is_key = (leaders == np.arange(scene.photo_count))[scene.photo_index]
    is_held = np.bincount(scene.point_index[is_key], minlength=len(scene.points)) >= MIN_KEYFRAMES_OF_POINT
    free: list[Collection[str]] = list(options.free_intrinsics)
    for cameras, varying in options.shared_lenses:
        for camera in cameras:
            free[camera] = varying
    for camera in np.unique(scene.camera_of_photo[leaders]):
        free[camera] = ()
    followers = scene.select_observations(~is_key & is_held[scene.point_index])
    return followers, replace(options, free_intrinsics=free, shared_lenses=(), fixed_points=True, fixed_mountings=True)


def leading_keyframes(scene: Scene, keyframes: Integers) -> Integers:
    """For each photo, a keyframe with nearly its view: itself if it is one. The given `keyframes` are among them."""
    photos = np.arange(scene.photo_count)
    leaders: Integers = photos
    lengths = seen_by = scene.track_lengths
    for reach in REACHES if len(photos) > FEW_PHOTOS else ():
        if seen_by @ lengths <= DENSE_TRACK_LENGTH * len(scene.pixels):
            break
        leaders = _first_within(scene, reach)
        leaders[keyframes] = keyframes
        seen_by = np.bincount(scene.point_index[(leaders == photos)[scene.photo_index]], minlength=len(lengths))
    if leaders is photos:
        return photos
    covered = np.bincount(scene.photo_index, (seen_by >= MIN_KEYFRAMES_OF_POINT)[scene.point_index], len(photos))
    leaders = np.where(covered > MIN_COVERED_SHARE * scene.observations_per_photo, leaders, photos)
    if (frames := scene.frame_of_photo) is not None:  # a rig's frame is adjusted as a whole
        leaders = np.where(np.isin(frames, frames[leaders == photos]), photos, leaders)
    return leaders


def _first_within(scene: Scene, reach: float) -> Integers:
    """Each photo in turn that has no leader yet leads those that stand near it and face its way."""
    from scipy.spatial import KDTree  # slow to import, and most jobs do without

    count, centres, axes = scene.photo_count, scene.centres, scene.cam_from_world[:, 2, :3]
    some = np.s_[:: len(scene.pixels) // (50 * count) + 1]
    seer = scene.photo_index[some]
    nearness = 1 / np.linalg.norm(scene.points[scene.point_index[some]] - centres[seer], axis=1)
    distances = np.bincount(seer, minlength=count) / np.bincount(seer, nearness, count).clip(1e-300)
    leaders, tree = np.full(count, -1), KDTree(centres)
    for photo in range(count):
        if leaders[photo] < 0:
            near = np.array(tree.query_ball_point(centres[photo], reach * distances[photo]))
            is_alike = axes[near] @ axes[photo] > np.cos(TURN_RAD_PER_REACH * reach)
            leaders[near[is_alike & (leaders[near] < 0)]] = photo
    return leaders


def with_short_tracks(scene: Scene, share: float = 1.0) -> Scene:
    """Each long track dealt out, as cards are, to its point and to copies of it that follow the other points.

    Each hand keeps the whole baseline, so the poses lose almost nothing. Only a `share` of each track's hands is kept.
    """
    lengths = scene.track_lengths
    if lengths.max() <= MAX_TRACK_LENGTH:
        return scene
    hands = -(-lengths // MAX_TRACK_LENGTH)
    copies = np.maximum(np.ceil(min(share, 1) * hands).astype(int) - 1, 0)
    order = np.argsort(scene.point_index, kind="stable")
    point = scene.point_index[order]
    hand = (np.arange(len(order)) - (lengths.cumsum() - lengths)[point]) % hands[point]
    is_kept = hand <= copies[point]
    point_index = np.where(hand == 0, point, (len(lengths) - 1 + copies.cumsum() - copies)[point] + hand)[is_kept]
    points = np.concatenate([scene.points, scene.points.repeat(copies, axis=0)])
    kept = scene.select_observations(order[is_kept])
    return replace(kept, points=points, point_index=point_index, colours=None, point_ids=None)


def with_cameras_of(source: Scene, scene: AnyScene) -> AnyScene:
    """A photo without a turn during read-out keeps none, though its prior let it move by a hair."""
    if (motions := source.readout_motions) is not None and scene.readout_motions is not None:
        motions = np.where(scene.readout_motions[:, TURN].any(axis=1, keepdims=True), motions, scene.readout_motions)
    return replace(scene, cameras=source.cameras, cam_from_world=source.cam_from_world, readout_motions=motions)
