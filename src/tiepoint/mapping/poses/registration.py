"""Adding photos to a scene by their absolute pose."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.errors import EstimationError
from tiepoint.estimation.ransac import ransac
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.graphs import unique_pairs
from tiepoint.mapping.calibration.record import Intrinsics, zoomed_camera
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.points.structure import point_of_keypoint
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.models import AbsolutePose
from tiepoint.parallel import run

MIN_INLIERS, MIN_INLIER_SHARE = 15, 0.25
TOLERANCES = 1.5
MAX_CORRESPONDENCES, MAX_ITERATIONS = 500, 1000
ZOOMS = np.geomspace(1 / 4, 4, 13)  # tried on a focal length that is in doubt
ZOOM_GAIN = 1.3  # in inliers, by which another focal length must beat the expected one
SOUND_INLIER_SHARE = 0.7  # at which the expected focal length is not doubted
ROUND_SHARE = 0.25  # of the best photo's inliers, which another needs to join in the same round


@dataclass(frozen=True)
class Location:
    camera: Camera
    cam_from_world: Floats
    inliers: Integers  # rows of the correspondences


def locate(
    pixels: Floats, points: Floats, camera: Camera, tolerance_px: float, *, may_zoom: bool, seed: int
) -> Location | None:
    """A photo's pose from 2D-3D correspondences, with another focal length if that fits much better."""
    needed = max(MIN_INLIERS, int(MIN_INLIER_SHARE * len(pixels)))

    def best_of(cameras: list[Camera], least: int) -> Location | None:
        best = None
        for each in cameras if least <= len(pixels) else ():
            with suppress(EstimationError):
                fit = ransac(
                    AbsolutePose(each), pixels, points, threshold=TOLERANCES * tolerance_px, min_inliers=least,
                    max_iterations=MAX_ITERATIONS, seed=seed, threads=1,
                )  # fmt: skip
                best = Location(each, fit.params, np.flatnonzero(fit.inliers))
                if (least := len(best.inliers) + 1) > len(pixels):
                    break
        return best

    expected = best_of([camera], needed)
    found = len(expected.inliers) if expected else 0
    if not may_zoom or found >= SOUND_INLIER_SHARE * len(pixels):
        return expected
    zoomed = [zoomed_camera(camera, zoom) for zoom in sorted(ZOOMS, key=lambda z: abs(np.log(z)))[1:]]
    return best_of(zoomed, max(needed, int(ZOOM_GAIN * found))) or expected


def register_photos(
    scene: Draft, graph: ViewGraph, intrinsics: Sequence[Intrinsics], may_zoom: Sequence[bool], seed: int
) -> Draft | None:
    """The scene's poses and those of the photos that its points locate best, without points; None if there are none."""
    keypoints = graph.keypoints
    rows, points = _correspondences(scene, graph)
    bounds = np.searchsorted(rows, keypoints.start)
    candidates = np.flatnonzero(np.diff(bounds) >= MIN_INLIERS)

    def attempt(photo: int) -> tuple[float, Location | None]:
        step = (bounds[photo + 1] - bounds[photo]) // MAX_CORRESPONDENCES + 1
        own = slice(bounds[photo], bounds[photo + 1], step)
        pixels, tolerance = keypoints.pixels[rows[own]].astype(float), keypoints.tolerances_px[photo]
        location = locate(
            pixels, scene.points[points[own]], intrinsics[photo].camera, tolerance, may_zoom=may_zoom[photo], seed=seed
        )
        # A keypoint with two orientations, or matched to two copies of a point, vouches once.
        distinct = len(np.unique(pixels[location.inliers], axis=0)) if location else 0
        return (min(distinct * step, MAX_CORRESPONDENCES), location) if distinct >= MIN_INLIERS else (0, None)

    attempts = dict(zip(candidates.tolist(), run(attempt, candidates.tolist()), strict=True))
    least = ROUND_SHARE * max((support for support, _ in attempts.values()), default=0)
    joining = {photo: location for photo, (support, location) in attempts.items() if location and support >= least}
    if not joining:
        return None
    zooms = {photo: each.camera.focal_length / intrinsics[photo].camera.focal_length for photo, each in joining.items()}
    added = [intrinsics[photo] if zoom == 1 else intrinsics[photo].zoomed(zoom) for photo, zoom in zooms.items()]
    poses = np.concatenate([scene.cam_from_world, [location.cam_from_world for location in joining.values()]])
    return Draft.posed(np.r_[scene.photo_ids, list(joining)], scene.intrinsics + added, poses)


def _correspondences(scene: Draft, graph: ViewGraph) -> tuple[Integers, Integers]:
    """The keypoints of outside photos that match one of the scene's points, and those points."""
    keypoints = graph.keypoints
    is_inside = keypoints.places_in(scene) >= 0
    matches = graph.select(is_inside[graph.edges].sum(axis=1) == 1).own_matches()
    outer = np.where(is_inside[keypoints.photo[matches[:, 0]]], matches[:, 1], matches[:, 0])
    points = point_of_keypoint(scene, keypoints)[matches].max(axis=1)
    pairs = unique_pairs(np.column_stack([outer, points])[points >= 0])
    return pairs[:, 0], pairs[:, 1]
