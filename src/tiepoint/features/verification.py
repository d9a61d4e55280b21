"""Matching two photos, and keeping the matches that one epipolar geometry explains."""

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.errors import EstimationError
from tiepoint.estimation.inputs import make_problem
from tiepoint.estimation.model import Model
from tiepoint.estimation.ransac import ransac
from tiepoint.features.carried import carried_matches
from tiepoint.features.guided import match_around, match_in_place
from tiepoint.features.neighbours import match_descriptors
from tiepoint.geometry.camera import Camera
from tiepoint.models import Fundamental, RelativePose
from tiepoint.photos.cameras import first_guess
from tiepoint.photos.photo import Photo
from tiepoint.scene.matches import MIN_MATCHES, Features, Pair, tolerance_px

Cameras = tuple[Camera, Camera] | None  # of a pair that is verified on rays

# Matches within the strict ratio find the geometry; it then vouches for those within the loose one.
STRICT_RATIO, LOOSE_RATIO = 0.8, 0.9
WEAK_LINK_MATCHES = 100  # with fewer strict matches than this, loose ones fill up the number
MAX_ITERATIONS = 2000
MAX_SAMPLED_MATCHES = 600
STILL_PX, MAX_OVERLAY_SHARE = 0.3, 0.25  # a few matches that do not move are a watermark, a date or a car's bonnet
ORIENTATION_BINS = 12
AMPLE_MATCHES, GUIDED_ROUNDS, MAX_STEP = 300, 2, 0.25  # the step from frame to frame, as a share of the side


def count_agreeing_matches(first: Features, second: Features) -> int:
    """A quick sign of overlap: how many matches agree on the turn between the photos."""
    matches, _ = match_descriptors(first.descriptors, second.descriptors, STRICT_RATIO)
    turns = first.keypoints[matches[:, 0], 3] - second.keypoints[matches[:, 1], 3]
    bins = np.rint(turns * (ORIENTATION_BINS / (2 * np.pi))).astype(int) % ORIENTATION_BINS
    votes = np.bincount(bins, minlength=ORIENTATION_BINS).tolist()
    return max(votes[each - 1] + votes[each] for each in range(ORIENTATION_BINS))


def cameras_for_rays(first: Photo, second: Photo) -> Cameras:
    """No fundamental matrix holds where a photo is a sphere, so such a pair is verified on rays."""
    return (first_guess(first), first_guess(second)) if first.is_spherical or second.is_spherical else None


def match_pair(
    photos: tuple[int, int], first: Features, second: Features, size_px: int, seed: int, cameras: Cameras = None
) -> Pair:
    """The verified matches of two photos whose longest side is `size_px`; none if they have nothing in common."""
    matches, ratios = match_descriptors(first.descriptors, second.descriptors, LOOSE_RATIO)
    return verify_matches(photos, first, second, matches, ratios, size_px, seed, cameras)


def strengthened(
    pair: Pair, first: Features, second: Features, size_px: int, seed: int, cameras: Cameras = None
) -> Pair:
    """A weak pair of photos that follow each other, with what guided matching adds."""
    photos = pair.first, pair.second
    if len(pair.matches) < 2 * MIN_MATCHES:
        other = verify_matches(
            photos, first, second, *match_in_place(first, second, MAX_STEP * size_px), size_px, seed, cameras
        )
        pair = max(pair, other, key=lambda each: len(each.matches))
    for _ in range(GUIDED_ROUNDS):
        if not 0 < len(pair.matches) < AMPLE_MATCHES:
            break
        matches, ratios = match_around(first, second, pair.matches, size_px, tolerance_px(size_px))
        pair = max(
            pair,
            verify_matches(photos, first, second, matches, ratios, size_px, seed, cameras),
            key=lambda each: len(each.matches),
        )
    return pair


def verify_matches(
    photos: tuple[int, int],
    first: Features,
    second: Features,
    matches: Integers,
    ratios: Floats,
    size_px: int,
    seed: int,
    cameras: Cameras = None,
) -> Pair:
    """`ratios` are those of Lowe's test, or zeros where the matcher gave none."""
    pixels1, pixels2 = (
        each.keypoints.take(rows, axis=0)[:, :2] for each, rows in zip((first, second), matches.T, strict=True)
    )
    if cameras and cameras[0].is_spherical and cameras[1].is_spherical:
        still, is_doubtful = carried_matches(cameras[0].unproject(pixels1), cameras[1].unproject(pixels2))
    else:
        still, is_doubtful = np.add(*np.square(pixels1 - pixels2).T) < STILL_PX**2, np.zeros(len(matches), bool)
        still &= still.sum() < MAX_OVERLAY_SHARE * min(len(first.keypoints), len(second.keypoints))
    if still.any():
        matches, is_doubtful = matches[~still], is_doubtful[~still]
        ratios, pixels1, pixels2 = (each[~still] for each in (ratios, pixels1, pixels2))
    model, tolerance = RelativePose(*cameras) if cameras else Fundamental(), tolerance_px(size_px)
    try:
        geometry = _find_geometry(model, pixels1, pixels2, np.where(is_doubtful, np.inf, ratios), tolerance, seed)
    except EstimationError:
        return Pair(*photos, matches[:0], np.zeros((3, 3)))
    allowed = np.where(ratios < STRICT_RATIO, tolerance, tolerance / 2)
    problem = make_problem(model, pixels1, pixels2, None)
    verified = problem.distances(problem.model.adopt(geometry, problem)) < allowed
    fundamental, essential = (
        (np.zeros((3, 3)), np.cross(geometry[:, 3], geometry[:, :3].T).T) if cameras else (geometry, None)
    )
    if verified.sum() < MIN_MATCHES:
        return Pair(*photos, matches[:0], fundamental)
    return Pair(*photos, matches[verified], fundamental, matches[~verified & (ratios < STRICT_RATIO)], essential)


def _find_geometry(
    model: Model, pixels1: Floats, pixels2: Floats, ratios: Floats, tolerance: float, seed: int
) -> Floats:
    """Matches with an infinite ratio have no say."""
    strict_count = np.count_nonzero(ratios < STRICT_RATIO)
    if strict_count < MIN_MATCHES // 2 or (count := np.count_nonzero(np.isfinite(ratios))) < MIN_MATCHES:
        raise EstimationError("Too few matches.")
    rows = np.argsort(ratios, kind="stable")[: max(strict_count, min(2 * strict_count, WEAK_LINK_MATCHES, count))]
    rows = rows[:: len(rows) // MAX_SAMPLED_MATCHES + 1]
    return ransac(
        model,
        pixels1[rows],
        pixels2[rows],
        scores=-ratios[rows],
        threshold=tolerance / 2,
        min_inliers=max(MIN_MATCHES, len(rows) // 5),
        max_iterations=MAX_ITERATIONS,
        seed=seed,
        threads=1,
    ).params
