"""One connected piece of a capture, from its view graph to calibrated poses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiepoint.arrays import Mask
from tiepoint.geometry.camera import Camera
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.global_poses import solve_poses
from tiepoint.mapping.lenses import choose_lenses
from tiepoint.mapping.refinement import refine
from tiepoint.mapping.registration import register_photos
from tiepoint.mapping.sharing import share_cameras
from tiepoint.mapping.structure import cameras_of_photos, triangulate
from tiepoint.mapping.support import MIN_CONFIRMED_SHARE, supported_photos
from tiepoint.mapping.tracks import Tracks, build_tracks
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.photos.photo import Photo

TRACKS_PER_PHOTO, MIN_TRACK_OBSERVATIONS = 128, 12_000  # adjusted until the end; a small job can afford more
SETTLING_TOLERANCES = (8.0, 2.0)
MAX_GROWTH_ROUNDS = 20  # what lies further out is mapped as a piece of its own, and merged
MAX_PASSES, RECALIBRATED_SHARE = 3, 0.1  # the change in the angle of view at which the poses are found afresh


@dataclass(frozen=True)
class Job:
    """What all steps share."""

    photos: Sequence[Photo]
    graph: ViewGraph
    cameras: dict[int, Camera]  # the first guess for each photo
    seed: int


def map_piece(job: Job) -> Draft | None:
    """The largest scene that the job's graph supports, with a spread of its points."""
    cameras, best = job.cameras, None
    for _ in range(MAX_PASSES):
        if (solved := solve_poses(job.graph, cameras, job.seed)) is None:
            break
        if (scene := settle(job, *solved)) is None:
            break
        scene = choose_lenses(share_cameras(scene, job.photos), job.photos)
        if best is None or scene.photo_count >= best.photo_count:
            best = scene
        before, cameras = cameras, current_cameras(job, scene)
        if (
            np.median([abs(_view_angle(cameras[each]) / _view_angle(before[each]) - 1) for each in scene.photo_ids])
            < RECALIBRATED_SHARE
        ):
            break
    return best and grow(job, best)


def settle(
    job: Job, scene: Draft, trusted: ViewGraph, tolerances: Sequence[float] = SETTLING_TOLERANCES
) -> Draft | None:
    """Adjust rough poses on the trusted pairs' tracks under a tightening loss, and keep those that hold."""
    tracks = _spread_tracks(job, scene, build_tracks(trusted))
    for tolerance in tolerances:
        scene = triangulate(scene, tracks, job.graph.keypoints, tolerance)
        if not len(scene.points):
            return None
        scene = refine(scene, job.photos, roughness=tolerance)
    confirmed, matches = confirmed_graph(scene, job.graph)
    scene = triangulate(scene, _spread_tracks(job, scene, build_tracks(confirmed, matches)), job.graph.keypoints, 1.0)
    scene = scene.select_photos(supported_photos(scene, confirmed)).pruned()
    return refine(scene, job.photos) if scene.photo_count >= 2 and len(scene.points) else None


def grow(job: Job, scene: Draft) -> Draft:
    """Register the photos that the scene lacks, the surest first, for as long as they hold."""
    keypoints, may_zoom = job.graph.keypoints, [photo.camera is None for photo in job.photos]
    first_count = scene.photo_count
    for _ in range(MAX_GROWTH_ROUNDS):
        if (keypoints.places_in(scene)[job.graph.edges] >= 0).all():
            break
        full = triangulate(scene, build_tracks(*confirmed_graph(scene, job.graph)), keypoints, 1.0)
        larger = register_photos(full, job.graph, current_cameras(job, scene), may_zoom, job.seed)
        larger = larger and settle(job, larger, confirmed_graph(larger, job.graph, 4.0)[0], SETTLING_TOLERANCES[1:])
        if larger is None or larger.photo_count <= scene.photo_count:
            break
        scene = larger
    return scene if scene.photo_count == first_count else choose_lenses(share_cameras(scene, job.photos), job.photos)


def confirmed_graph(scene: Draft, graph: ViewGraph, tolerances: float = 1.0) -> tuple[ViewGraph, Mask]:
    """The pairs, and the matches, that agree with a scene's poses."""
    matches, shares = graph.confirmed_by(scene, tolerances)
    return graph.select(shares >= MIN_CONFIRMED_SHARE), matches


def current_cameras(job: Job, scene: Draft) -> dict[int, Camera]:
    """Each photo's camera in the scene. One outside takes that of the nearest photo that it first shared with."""
    known = cameras_of_photos(scene)
    sharers: dict[int, list[int]] = {}
    for photo in known:
        sharers.setdefault(id(job.cameras[photo]), []).append(photo)
    return known | {
        photo: known[min(sharers[id(first)], key=lambda other: abs(other - photo))] if id(first) in sharers else first
        for photo, first in job.cameras.items()
        if photo not in known
    }


def _spread_tracks(job: Job, scene: Draft, tracks: Tracks) -> Tracks:
    return tracks.best_spread(
        job.graph.keypoints, per_photo=max(TRACKS_PER_PHOTO, MIN_TRACK_OBSERVATIONS // scene.photo_count)
    )


def _view_angle(camera: Camera) -> float:
    """Between the rays through the photo's centre and a point most of the way to its corner."""
    centre, outer = camera.unproject(np.outer([0.5, 0.85], [camera.width, camera.height]))
    return float(np.nan_to_num(np.arccos(min(centre @ outer, 1)), nan=np.pi / 2))
