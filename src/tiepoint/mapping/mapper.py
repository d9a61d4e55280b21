"""The mapper: from keypoints and verified matches to scenes, and a reason for each photo that is in none."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np

from tiepoint.errors import EstimationError, InputError
from tiepoint.geometry.graphs import largest_component
from tiepoint.mapping.calibration.focal_lengths import first_cameras
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.finishing import all_points, polish, published
from tiepoint.mapping.job import Job
from tiepoint.mapping.piece import global_core, join_pieces, map_in_parts, map_piece, rehome_photos
from tiepoint.mapping.points.structure import posed_scene
from tiepoint.mapping.points.tracks import build_tracks
from tiepoint.mapping.poses.parallax import best_turn
from tiepoint.mapping.poses.parts import compact_part
from tiepoint.mapping.reasons import NO_GIVEN_POSE, one_spot, reason_without_scene, reasons_without_pose
from tiepoint.mapping.refinement import refine
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.photos.photo import Photo
from tiepoint.progress import Progress, silent
from tiepoint.scene.matches import Features, Pair
from tiepoint.scene.scene import Scene

TURN_PHOTOS = 400  # enough to tell whether the camera moved
MIN_FURTHER_PHOTOS = 3  # in any scene but the first: two photos that fit nothing else are too often a false pair


@dataclass(frozen=True)
class Mapping:
    scenes: list[Scene]  # the largest first; `photo_ids` are positions in the list of photos
    left_out: dict[str, str]  # by name: the reason and a remedy


def map_photos(
    photos: Sequence[Photo],
    features: Sequence[Features],
    pairs: Sequence[Pair],
    *,
    seed: int = 0,
    executor: Executor | None = None,
    photos_per_part: int = 500,
    progress: Progress = silent,
) -> Mapping:
    """Calibrate and pose the photos, and triangulate their matches. Unrelated groups of photos get a scene each.

    With an executor, a large group is mapped on it in overlapping parts.
    """
    if not pairs:
        raise EstimationError(reason_without_scene(features, pairs))
    steps = 4 * len(photos)  # posing a photo counts two, its points one, and the last adjustment one
    progress("Mapping", 0, steps)
    graph = ViewGraph.of(photos, features, pairs)
    cameras = first_cameras(photos, graph, np.array([pair.fundamental for pair in pairs]), seed)
    map_group = partial(map_in_parts, executor=executor, photos_per_part=photos_per_part) if executor else map_piece
    pieces, from_one_spot = _map_pieces(Job(photos, graph, dict(enumerate(cameras)), seed), map_group)
    if not pieces:
        raise EstimationError(next(iter(from_one_spot.values()), reason_without_scene(features, pairs)))

    scenes, done = [], 2 * len(photos)
    for piece in pieces:
        progress("Mapping", done, steps)
        piece = all_points(piece, graph, photos, features)
        progress("Mapping", done + piece.photo_count, steps)
        scenes.append(published(polish(piece, graph, photos), graph.keypoints, photos))
        done += 2 * piece.photo_count
    progress("Mapping", steps, steps)

    placed = {photo for piece in pieces for photo in piece.photo_ids.tolist()}
    reasons = (
        {} if len(placed) == len(photos) else dict(enumerate(reasons_without_pose(features, pairs))) | from_one_spot
    )
    return Mapping(scenes, {photos[photo].name: reason for photo, reason in reasons.items() if photo not in placed})


def triangulate_photos(
    photos: Sequence[Photo], features: Sequence[Features], pairs: Sequence[Pair], posed: Scene
) -> Mapping:
    """Points from the matches of the photos that `posed` names. Its poses and cameras stay as they are."""
    place_of = {name: place for place, name in enumerate(posed.photo_names())}
    places = {index: place_of[photo.name] for index, photo in enumerate(photos) if photo.name in place_of}
    if len(places) < 2:
        raise InputError(
            f"The poses name {len(places)} of the photos. They are for {posed.photo_names()[:2]} and so on."
        )
    cameras = {index: posed.cameras[posed.camera_of_photo[place]] for index, place in places.items()}
    for index, camera in cameras.items():
        if (camera.width, camera.height) != (photos[index].width, photos[index].height):
            raise InputError(f"{photos[index].name} is not {camera.width}×{camera.height}, as its given camera is.")
    if not pairs:
        raise EstimationError(reason_without_scene(features, pairs))
    graph = ViewGraph.of(photos, features, pairs)
    scene = posed_scene(np.array(list(places)), cameras, posed.cam_from_world[list(places.values())])
    scene = refine(all_points(scene, graph, photos, features), photos, points_only=True)
    left_out = {photo.name: NO_GIVEN_POSE for photo in photos if photo.name not in place_of}
    return Mapping([published(scene, graph.keypoints, photos)], left_out)


def _map_pieces(job: Job, map_group: Callable[[Job], Draft | None]) -> tuple[list[Draft], dict[int, str]]:
    """Map the largest connected group of the photos that are left, until none is. Also list those from one spot."""
    pieces: list[Draft] = []
    from_one_spot: dict[int, str] = {}
    is_left = np.ones(len(job.photos), bool)
    while len((rest := job.graph.among(is_left)).edges):
        members = largest_component(rest.edges, len(is_left))
        # Each step passes over all of a job's keypoints, so a small group gets a job of its own.
        group, put_back = job.cut_out(members) if members.mean() < 0.5 else (job.among(members), lambda scene: scene)
        sample = group.graph.among(compact_part(group.graph, TURN_PHOTOS))
        turn = best_turn(build_tracks(sample), sample.keypoints, group.cameras)
        is_turning = turn and turn.zoom and not _has_depth(group.zoomed(turn.zoom))
        if (piece := None if is_turning else map_group(group)) is not None:
            pieces = _with_piece(job, pieces, piece := put_back(piece))
        elif turn:
            reason = one_spot(members.sum(), len(members), turn.parallax_deg)
            from_one_spot |= dict.fromkeys(np.flatnonzero(members).tolist(), reason)
        is_left[members if piece is None else piece.photo_ids] = False
    pieces = sorted(rehome_photos(job, pieces), key=lambda piece: (-piece.photo_count, -len(piece.pixels)))
    return pieces[:1] + [piece for piece in pieces[1:] if piece.photo_count >= MIN_FURTHER_PHOTOS], from_one_spot


def _has_depth(job: Job) -> bool:
    """At the focal length that a true turn calls for, no depth is left; flat ground has depth at any.

    It takes three views of a point to tell, since any two can pass for views of a plane.
    """
    core = global_core(job)
    return core is not None and core.track_lengths.max() >= 3


def _with_piece(job: Job, pieces: list[Draft], piece: Draft) -> list[Draft]:
    """The pieces with one more, joined to any that it overlaps."""
    apart = []
    for other in pieces:
        if (joined := join_pieces(job, other, piece)) is None:
            apart.append(other)
        piece = joined or piece
    return [*apart, piece]
