"""The mapper: from keypoints and verified matches to scenes, and a reason for each photo that is in none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tiepoint.errors import EstimationError
from tiepoint.geometry.graphs import largest_component
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.finishing import finish
from tiepoint.mapping.focal_lengths import first_cameras
from tiepoint.mapping.keypoints import Keypoints
from tiepoint.mapping.merging import merge_scenes
from tiepoint.mapping.parallax import largest_parallax
from tiepoint.mapping.piece import Job, confirmed_graph, grow, map_piece, settle
from tiepoint.mapping.sharing import share_cameras
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.photos.photo import Photo
from tiepoint.progress import Progress, silent
from tiepoint.scene.matches import Features, Pair
from tiepoint.scene.scene import Scene

MIN_PARALLAX_TOLERANCES = 1.0
MIN_FURTHER_PHOTOS = 3  # in any scene but the first: two photos that fit nothing else are too often a false pair
FEW_FEATURES = 100

OVERLAP = "Take more photos, each overlapping the next by two thirds."
BLANK = "It has only {count} features. Keep textured things in view, in focus and well lit."
UNMATCHED = (
    "It has nothing in common with any other photo. Take photos between it and the rest, overlapping by two thirds."
)
ONE_SPOT = "all {count} photos were taken from one spot (largest parallax {angle:.1f}°). Move sideways between shots."
UNSUPPORTED = (
    "Its matches fit no pose beside the other photos: they are too few, or on repeated or moving things. "
    "Take more photos from near its viewpoint."
)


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
    keypoints = Keypoints.of(features, np.array([(photo.width, photo.height) for photo in photos]))
    reasons = {
        photo: BLANK.format(count=count) if count < FEW_FEATURES else UNMATCHED
        for photo, count in enumerate(np.diff(keypoints.start))
    }
    if not pairs:
        if np.median(np.diff(keypoints.start)) < FEW_FEATURES:
            raise EstimationError("The photos are almost blank. Keep textured things in view, in focus and well lit.")
        raise EstimationError(f"The {len(photos)} photos have nothing in common. {OVERLAP}")
    graph = ViewGraph.of(keypoints, pairs)
    cameras = first_cameras(photos, graph, np.array([pair.fundamental for pair in pairs]), seed)
    job = Job(photos, graph, dict(enumerate(cameras)), seed)
    reasons |= dict.fromkeys(np.unique(graph.edges).tolist(), UNSUPPORTED)

    pieces: list[Draft] = []
    unplaced, refusal = np.ones(len(photos), bool), None
    while len((rest := graph.among(unplaced)).edges):
        progress("Mapping", len(photos) - int(unplaced.sum()), 2 * len(photos))
        members = largest_component(rest.edges, len(photos))
        part = replace(job, graph=rest.among(members))
        angle_deg, parallax = largest_parallax(part.graph, job.cameras)
        piece = map_piece(part) if parallax >= MIN_PARALLAX_TOLERANCES else None
        if parallax < MIN_PARALLAX_TOLERANCES:
            cause = ONE_SPOT.format(count=members.sum(), angle=angle_deg)
            reasons |= dict.fromkeys(
                np.flatnonzero(members).tolist(), f"It is one of a group with no 3D structure: {cause}"
            )
            refusal = refusal or f"No 3D structure: {cause}"
        unplaced[members if piece is None else piece.photo_ids] = False
        pieces = _joined(job, pieces, piece) if piece else pieces
    if not pieces:
        raise EstimationError(refusal or f"The matches of the {len(photos)} photos fit no 3D structure. {OVERLAP}")

    pieces.sort(key=lambda piece: (-piece.photo_count, -len(piece.pixels)))
    scenes: list[Scene] = []
    pieces[1:] = [piece for piece in pieces[1:] if piece.photo_count >= MIN_FURTHER_PHOTOS]
    for piece in pieces:
        progress("Mapping", len(photos) + sum(scene.photo_count for scene in scenes), 2 * len(photos))
        scenes.append(finish(job, piece, features))
    progress("Mapping", 2 * len(photos), 2 * len(photos))
    placed = {photo for piece in pieces for photo in piece.photo_ids.tolist()}
    return Mapping(scenes, {photos[photo].name: reason for photo, reason in reasons.items() if photo not in placed})


def _joined(job: Job, pieces: list[Draft], piece: Draft) -> list[Draft]:
    """The pieces with one more, merged with any that it overlaps."""
    apart = []
    for other in pieces:
        both = np.zeros(len(job.photos), bool)
        both[other.photo_ids] = both[piece.photo_ids] = True
        part = replace(job, graph=job.graph.among(both))
        merged = merge_scenes(other, piece, part.graph, job.seed)
        merged = merged and settle(part, merged, confirmed_graph(merged, part.graph, 8.0)[0])
        if merged and merged.photo_count > max(other.photo_count, piece.photo_count):
            piece = grow(part, share_cameras(merged, job.photos))
        else:
            apart.append(other)
    return [*apart, piece]
