"""Matching two photos, and keeping the matches that one epipolar geometry explains."""

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.errors import EstimationError
from tiepoint.estimation.inputs import make_problem
from tiepoint.estimation.ransac import ransac
from tiepoint.features.guided import match_around, match_in_place
from tiepoint.features.neighbours import match_descriptors
from tiepoint.models import Fundamental
from tiepoint.scene.matches import MIN_MATCHES, Features, Pair, tolerance_px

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


def match_pair(photos: tuple[int, int], first: Features, second: Features, size_px: int, seed: int) -> Pair:
    """The verified matches of two photos whose longest side is `size_px`; none if they have nothing in common."""
    matches, ratios = match_descriptors(first.descriptors, second.descriptors, LOOSE_RATIO)
    return verify_matches(photos, first, second, matches, ratios, size_px, seed)


def strengthened(pair: Pair, first: Features, second: Features, size_px: int, seed: int) -> Pair:
    """A weak pair of photos that follow each other, with what guided matching adds."""
    photos = pair.first, pair.second
    if len(pair.matches) < 2 * MIN_MATCHES:
        other = verify_matches(photos, first, second, *match_in_place(first, second, MAX_STEP * size_px), size_px, seed)
        pair = max(pair, other, key=lambda each: len(each.matches))
    for _ in range(GUIDED_ROUNDS):
        if not 0 < len(pair.matches) < AMPLE_MATCHES:
            break
        matches, ratios = match_around(first, second, pair.matches, size_px, tolerance_px(size_px))
        pair = max(
            pair,
            verify_matches(photos, first, second, matches, ratios, size_px, seed),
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
) -> Pair:
    """`ratios` are those of Lowe's test, or zeros where the matcher gave none."""
    pixels1, pixels2 = (
        each.keypoints.take(rows, axis=0)[:, :2] for each, rows in zip((first, second), matches.T, strict=True)
    )
    still = np.add(*np.square(pixels1 - pixels2).T) < STILL_PX**2
    if 0 < still.sum() < MAX_OVERLAY_SHARE * min(len(first.keypoints), len(second.keypoints)):
        matches, ratios, pixels1, pixels2 = (each[~still] for each in (matches, ratios, pixels1, pixels2))
    tolerance = tolerance_px(size_px)
    try:
        fundamental = _find_geometry(pixels1, pixels2, ratios, tolerance, seed)
    except EstimationError:
        return Pair(*photos, matches[:0], np.zeros((3, 3)))
    allowed = np.where(ratios < STRICT_RATIO, tolerance, tolerance / 2)
    problem = make_problem(Fundamental(), pixels1, pixels2, None)
    verified = problem.distances(problem.model.adopt(fundamental, problem)) < allowed
    if verified.sum() < MIN_MATCHES:
        return Pair(*photos, matches[:0], fundamental)
    return Pair(*photos, matches[verified], fundamental, matches[~verified & (ratios < STRICT_RATIO)])


def _find_geometry(pixels1: Floats, pixels2: Floats, ratios: Floats, tolerance: float, seed: int) -> Floats:
    strict_count = np.count_nonzero(ratios < STRICT_RATIO)
    if strict_count < MIN_MATCHES // 2 or len(ratios) < MIN_MATCHES:
        raise EstimationError("Too few matches.")
    rows = np.argsort(ratios, kind="stable")[: max(strict_count, min(2 * strict_count, WEAK_LINK_MATCHES))]
    rows = rows[:: len(rows) // MAX_SAMPLED_MATCHES + 1]
    return ransac(
        Fundamental(),
        pixels1[rows],
        pixels2[rows],
        scores=-ratios[rows],
        threshold=tolerance / 2,
        min_inliers=max(MIN_MATCHES, len(rows) // 5),
        max_iterations=MAX_ITERATIONS,
        seed=seed,
        threads=1,
    ).params
