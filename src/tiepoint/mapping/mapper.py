"""The mapper: from keypoints and verified matches to scenes, and a reason for each photo that is in none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tiepoint.errors import EstimationError
from tiepoint.geometry.graphs import largest_component
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.finishing import all_points, polish, published
from tiepoint.mapping.focal_lengths import first_cameras
from tiepoint.mapping.parallax import parallax_if_from_one_spot
from tiepoint.mapping.piece import Job, join_pieces, map_piece
from tiepoint.mapping.reasons import one_spot, reason_without_scene, reasons_without_pose
from tiepoint.mapping.tracks import build_tracks
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.photos.photo import Photo
from tiepoint.progress import Progress, silent
from tiepoint.scene.matches import Features, Pair
from tiepoint.scene.scene import Scene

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
    progress: Progress = silent,
) -> Mapping:
    """Calibrate and pose the photos, and triangulate their matches. Unrelated groups of photos get a scene each."""
    if not pairs:
        raise EstimationError(reason_without_scene(features, pairs))
    steps = 4 * len(photos)  # posing a photo counts two, its points one, and the last adjustment one
    progress("Mapping", 0, steps)
    graph = ViewGraph.of(photos, features, pairs)
    cameras = first_cameras(photos, graph, np.array([pair.fundamental for pair in pairs]), seed)
    pieces, from_one_spot = _map_pieces(Job(photos, graph, dict(enumerate(cameras)), seed))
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


def _map_pieces(job: Job) -> tuple[list[Draft], dict[int, str]]:
    """Map the largest connected group of the photos that are left, until none is. Also list those from one spot."""
    pieces: list[Draft] = []
    from_one_spot: dict[int, str] = {}
    is_left = np.ones(len(job.photos), bool)
    while len((rest := job.graph.among(is_left)).edges):
        members = largest_component(rest.edges, len(is_left))
        group, piece = rest.among(members), None
        if (parallax_deg := parallax_if_from_one_spot(build_tracks(group), group.keypoints, job.cameras)) is not None:
            reason = one_spot(members.sum(), len(members), parallax_deg)
            from_one_spot |= dict.fromkeys(np.flatnonzero(members).tolist(), reason)
        elif (piece := map_piece(replace(job, graph=group))) is not None:
            pieces = _with_piece(job, pieces, piece)
        is_left[members if piece is None else piece.photo_ids] = False
    pieces.sort(key=lambda piece: (-piece.photo_count, -len(piece.pixels)))
    return pieces[:1] + [piece for piece in pieces[1:] if piece.photo_count >= MIN_FURTHER_PHOTOS], from_one_spot


def _with_piece(job: Job, pieces: list[Draft], piece: Draft) -> list[Draft]:
    """The pieces with one more, joined to any that it overlaps."""
    apart = []
    for other in pieces:
        if (joined := join_pieces(job, other, piece)) is None:
            apart.append(other)
        piece = joined or piece
    return [*apart, piece]
