"""One connected piece of a capture, from its view graph to calibrated poses."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from itertools import chain, islice

import numpy as np

from tiepoint.arrays import Mask
from tiepoint.geometry.camera import Camera
from tiepoint.mapping.calibration.lenses import choose_lenses
from tiepoint.mapping.calibration.sharing import share_cameras
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.job import Job
from tiepoint.mapping.points.spread import spread_tracks
from tiepoint.mapping.points.structure import cameras_of_photos, triangulate
from tiepoint.mapping.points.tracks import build_tracks
from tiepoint.mapping.poses.global_poses import solve_poses
from tiepoint.mapping.poses.merging import merge_scenes
from tiepoint.mapping.poses.parts import assemble, compact_part, overlapping_parts
from tiepoint.mapping.poses.registration import register_photos
from tiepoint.mapping.poses.seeds import seed_pairs
from tiepoint.mapping.poses.support import supported_photos
from tiepoint.mapping.refinement import refine
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.parallel import serial_blas

# How rough poses may be, in the photos' tolerances.
GLOBAL_ROUGHNESS, REGISTERED_ROUGHNESS = (8.0, 2.0), (3.0,)
MAX_GROWTH_ROUNDS = 20  # what lies further out is mapped as a piece of its own, and merged
MIN_TRIANGULATED_SHARE = 0.1  # of the tracks: with less, the few that seem to have depth are errors
PILOT_PHOTOS = 80  # mapped first, to calibrate a large capture
MIN_PULL_RATIO = 3.0
EXPLAINED_SHARE, MAX_SEEDS = 0.9, 3
MAX_PASSES, RECALIBRATED_SHARE = 3, 0.1  # the change in the angle of view at which the poses are found afresh


def map_piece(job: Job) -> Draft | None:
    """The scene that explains most of the job's matches, with a spread of its points.

    It is sought globally first. If that leaves much unexplained, scenes are also grown from single pairs.
    """
    best, best_share = None, 0.0
    for core in chain([global_core(job)], _seed_cores(job)):
        if core is not None:
            scene = _grow(job, core)
            share = job.graph.confirmed_by(scene, 1.0).match_counts.sum() / job.graph.match_counts.sum()
            best, best_share = (scene, share) if share > best_share else (best, best_share)
        if best_share >= EXPLAINED_SHARE:
            break
    return best


def map_in_parts(job: Job, executor: Executor, photos_per_part: int) -> Draft | None:
    """As `map_piece`, with overlapping parts mapped on an executor, and then adjusted together."""
    chosen = overlapping_parts(job.graph, photos_per_part)
    if len(chosen) == 1:
        return map_piece(job)
    shared = np.sum(chosen, axis=0) > 1
    own_jobs, restorers = zip(*map(job.cut_out, chosen), strict=True)
    mapped = executor.map(_map_part, own_jobs, [shared[each] for each in chosen])
    parts = [put_back(part) for part, put_back in zip(mapped, restorers, strict=True) if part is not None]
    if (poses := assemble(parts, job.graph, job.seed)) is None:
        return map_piece(job)
    trusted = {(first, second) for part in parts for first, second in job.graph.confirmed_by(part, 1.0).edges.tolist()}
    is_trusted = np.array([tuple(edge) in trusted for edge in job.graph.edges.tolist()])
    scene = _settle(job, poses, job.graph.select(is_trusted), GLOBAL_ROUGHNESS)
    return scene and _grow(job, _calibrate(job, scene))


def _map_part(job: Job, is_shared: Mask) -> Draft | None:
    """A part's scene, with the points by which others can be fitted to it."""
    with serial_blas():
        scene = map_piece(job)
        return scene and _all_points(job, scene, is_shared)


def _seed_cores(job: Job) -> Iterator[Draft | None]:
    for pair in islice(seed_pairs(job.graph, job.cameras, job.seed), MAX_SEEDS if len(job.graph.edges) > 1 else 0):
        solved = solve_poses(pair, job.cameras, job.seed)
        yield solved and _settle(job, *solved, REGISTERED_ROUGHNESS)


def global_core(job: Job) -> Draft | None:
    """The photos that global mapping places well. It is repeated if they show that the cameras were far off."""
    cameras, best = job.cameras, None
    # A slightly wrong lens bends every pair the same way, and over hundreds of photos that adds up to whole turns.
    if len(np.unique(job.graph.edges)) > 4 * PILOT_PHOTOS:
        pilot = global_core(job.among(compact_part(job.graph, PILOT_PHOTOS)))
        cameras = _current_cameras(job, pilot) if pilot else cameras
    for _ in range(MAX_PASSES):
        solved = solve_poses(job.graph, cameras, job.seed)
        if solved is None or (scene := _settle(job, *solved, GLOBAL_ROUGHNESS)) is None:
            return None
        scene = _calibrate(job, scene)
        best = scene if best is None or scene.photo_count >= best.photo_count else best
        before, cameras = cameras, _current_cameras(job, scene)
        changes = [abs(_view_angle(cameras[each]) / _view_angle(before[each]) - 1) for each in scene.photo_ids]
        if np.median(changes) < RECALIBRATED_SHARE:
            break
    return best


def join_pieces(job: Job, one: Draft, other: Draft) -> Draft | None:
    """Two pieces as one, if they overlap and agree."""
    in_one, in_other = (job.graph.keypoints.places_in(each) >= 0 for each in (one, other))
    job = job.among(in_one | in_other)
    if (in_one[job.graph.edges[:, 0]] == in_one[job.graph.edges[:, 1]]).all():
        return None
    if (poses := merge_scenes(_border_points(job, one), _border_points(job, other), job.graph, job.seed)) is None:
        return None
    joined = _settle(job, poses, job.graph.confirmed_by(poses, GLOBAL_ROUGHNESS[0]), GLOBAL_ROUGHNESS)
    if joined is None or joined.photo_count <= max(one.photo_count, other.photo_count):
        return None
    return _grow(job, _calibrate(job, joined))


def rehome_photos(job: Job, pieces: list[Draft]) -> list[Draft]:
    """Move each photo to the piece that most of its matches lead to. An earlier one may hold it by a false pair."""
    if len(pieces) < 2:
        return pieces
    graph, count = job.graph, len(job.photos)
    home = np.full(count, len(pieces))
    for index, piece in enumerate(pieces):
        home[piece.photo_ids] = index
    pulls = np.zeros((count, len(pieces) + 1))
    np.add.at(pulls, (graph.edges, home[graph.edges[:, ::-1]]), graph.match_counts[:, None])
    strongest = pulls[:, :-1].argmax(axis=1)
    is_astray = (home < len(pieces)) & (pulls[range(count), strongest] > MIN_PULL_RATIO * pulls[range(count), home])
    home[is_astray] = strongest[is_astray]
    kept = {index: piece.select_photos(~is_astray[piece.photo_ids]).pruned() for index, piece in enumerate(pieces)}
    return [_grow(job.among(home == index), piece) for index, piece in kept.items() if len(piece.points)]


def _settle(job: Job, scene: Draft, trusted: ViewGraph, roughness: Sequence[float]) -> Draft | None:
    """Adjust rough poses on the trusted pairs' tracks under a tightening loss, and keep those that hold."""
    keypoints, tracks = job.graph.keypoints, spread_tracks(trusted)
    for tolerances in roughness:
        scene = triangulate(scene, tracks, keypoints, tolerances)
        if not len(scene.points):
            return None
        scene = refine(scene, job.photos, roughness=tolerances)
    tracks = spread_tracks(job.graph.confirmed_by(scene, 1.0))
    scene = triangulate(scene, tracks, keypoints, 1.0)
    if len(scene.points) <= MIN_TRIANGULATED_SHARE * len(tracks.lengths):
        return None
    scene = scene.select_photos(supported_photos(scene, job.graph)).pruned()
    return refine(scene, job.photos) if scene.photo_count >= 2 and len(scene.points) else None


def _calibrate(job: Job, scene: Draft) -> Draft:
    scene = choose_lenses(share_cameras(scene, job.photos), job.photos)
    # A stray photo or two may have left their camera only to make up for a lens term that it now has.
    strays = np.count_nonzero(np.bincount(scene.camera_of_photo) == 1)
    return share_cameras(scene, job.photos) if 0 < 4 * strays < scene.photo_count else scene


def _grow(job: Job, core: Draft) -> Draft:
    """Register the photos that the scene lacks, the surest first, for as long as they hold."""
    scene, may_zoom = core, [photo.camera is None for photo in job.photos]
    for _ in range(MAX_GROWTH_ROUNDS):
        if (job.graph.keypoints.places_in(scene)[job.graph.edges] >= 0).all():
            break
        larger = register_photos(
            _border_points(job, scene), job.graph, _current_cameras(job, scene), may_zoom, job.seed
        )
        if larger is not None:
            larger = _settle(job, larger, job.graph.confirmed_by(larger, REGISTERED_ROUGHNESS[0]), REGISTERED_ROUGHNESS)
        if larger is None or larger.photo_count <= scene.photo_count:
            break
        scene = larger
    return scene if scene is core else _calibrate(job, scene)


def _all_points(job: Job, scene: Draft, seen_in: Mask) -> Draft:
    """The scene with every point, not just a spread, that some of its photos see."""
    graph = job.graph.select(seen_in[job.graph.edges].sum(axis=1) > 0).confirmed_by(scene, 1.0)
    return triangulate(scene, build_tracks(graph), graph.keypoints, 1.0)


def _border_points(job: Job, scene: Draft) -> Draft:
    """The scene with every point of those photos that have matches outside it."""
    edges = job.graph.edges
    leaving = edges[(job.graph.keypoints.places_in(scene)[edges] >= 0).sum(axis=1) == 1]
    return _all_points(job, scene, np.bincount(leaving.ravel(), minlength=len(job.photos)) > 0)


def _current_cameras(job: Job, scene: Draft) -> dict[int, Camera]:
    """Each photo's camera in the scene. One outside takes that of the previous photo that it first shared with."""
    known = cameras_of_photos(scene)
    sharers: dict[int, list[int]] = {}
    for photo in sorted(known):
        sharers.setdefault(id(job.cameras[photo]), []).append(photo)

    def inherited(photo: int, first: Camera) -> Camera:
        others = sharers.get(id(first))
        return known[others[max(bisect(others, photo) - 1, 0)]] if others else first

    return {photo: known.get(photo) or inherited(photo, first) for photo, first in job.cameras.items()}


def _view_angle(camera: Camera) -> float:
    """Between the rays through the photo's centre and a point most of the way to its corner."""
    centre, outer = camera.unproject(np.outer([0.5, 0.85], [camera.width, camera.height]))
    return float(np.nan_to_num(np.arccos(min(centre @ outer, 1)), nan=np.pi / 2))
