"""First cameras, from EXIF and from the view graph.

With the right focal lengths a fundamental matrix becomes an essential one, whose two singular values are equal
(Mendonça and Cipolla 1999). Pairs that a homography explains leave their matrix loose, and are not asked.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.errors import EstimationError
from tiepoint.estimation.ransac import ransac
from tiepoint.geometry.graphs import best_at_each_node
from tiepoint.mapping.calibration.record import Calibration, Intrinsics, device_groups, zoomed_camera
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.models import Homography
from tiepoint.parallel import run
from tiepoint.photos.cameras import first_guess
from tiepoint.photos.photo import Photo

log = logging.getLogger(__name__)

# Focal lengths are in units of the photo's longest side.
CANDIDATES = np.geomspace(0.25, 16, 211)
MISFIT_SCALE = 0.02  # of the singular values' relative difference
MAX_PLANAR_SHARE = 0.8
PAIRS_PER_PHOTO, SAMPLED_MATCHES = 6, 100
EXIF_WEIGHT, USUAL_WEIGHT = 2.0, 0.2  # a hint's say, in pairs that plainly disagree
MIN_SEPARATE_GAIN = 1.0  # in cost for each pair, at which photos get a camera each


def first_intrinsics(photos: Sequence[Photo], graph: ViewGraph, fundamentals: Floats, seed: int) -> list[Intrinsics]:
    """For each photo. Those that seem to share a camera get one calibration."""
    sides = graph.keypoints.sizes.max(axis=1)
    guesses = [first_guess(photo) for photo in photos]
    hints = np.array([guess.focal_length for guess in guesses]) / sides
    # A fundamental matrix says nothing of a fisheye's focal length.
    is_held = [bool(photo.camera) or guess.is_fisheye for photo, guess in zip(photos, guesses, strict=True)]
    weights = np.select([is_held, [bool(photo.focal_length) for photo in photos]], [1e9, EXIF_WEIGHT], USUAL_WEIGHT)

    telling = _telling_edges(graph, fundamentals, seed)
    edges = graph.edges[telling]
    pixels_from_unit = np.zeros((len(photos), 3, 3))
    pixels_from_unit[:, 0, 0] = pixels_from_unit[:, 1, 1] = sides
    pixels_from_unit[:, :2, 2], pixels_from_unit[:, 2, 2] = graph.keypoints.sizes / 2, 1
    matrices = pixels_from_unit[edges[:, 1]].mT @ fundamentals[telling] @ pixels_from_unit[edges[:, 0]]

    groups = device_groups(photos)
    focals = _descend(groups, hints, hints, weights, edges, matrices)
    separate = _descend(np.arange(len(photos)), focals, focals, weights, edges, matrices)
    gains = _costs(matrices, *focals[edges].T) - _costs(matrices, *separate[edges].T)
    gain, pair_count = (np.bincount(groups[edges].ravel(), each, groups.max() + 1) for each in (gains.repeat(2), None))
    # With few pairs to a photo, separate focal lengths fit anything.
    is_mixed = ((gain > MIN_SEPARATE_GAIN * pair_count) & (pair_count > 3 * np.bincount(groups)))[groups]
    focals = np.where(is_mixed, separate, focals) * sides
    groups = np.where(is_mixed, len(photos) + np.arange(len(photos)), groups)

    shared = {}
    for group, photo, guess, focal in zip(groups.tolist(), photos, guesses, focals, strict=True):
        if group not in shared:
            camera = photo.camera or zoomed_camera(guess, focal / guess.focal_length)
            shared[group] = Intrinsics(camera, Calibration.of(photo, camera))
    log.info("The %d photos start with %d cameras, by %d pairs that show depth.", len(photos), len(shared), len(edges))
    return [shared[group] for group in groups.tolist()]


def _telling_edges(graph: ViewGraph, fundamentals: Floats, seed: int) -> Integers:
    tolerances = graph.keypoints.tolerances_px

    def shows_depth(edge: int) -> bool:
        pixels = graph.sampled_pixels(edge, SAMPLED_MATCHES)
        threshold, least = tolerances[graph.edges[edge]].max(), int(MAX_PLANAR_SHARE * len(pixels[0]))
        try:
            ransac(Homography(), *pixels, threshold=threshold, min_inliers=least, seed=seed, threads=1)
        except EstimationError:
            return True
        return False

    # The strongest pairs of a video are too close to tell anything, so beyond a sound size the choice is random.
    merit = np.minimum(graph.match_counts, 100) + np.random.default_rng(seed).random(len(graph.edges))
    asked = np.flatnonzero(best_at_each_node(graph.edges, merit, PAIRS_PER_PHOTO) & fundamentals.any(axis=(1, 2)))
    return asked.compress(run(shows_depth, asked.tolist()))


def _costs(matrices: Floats, focal1: Floats, focal2: Floats) -> Floats:
    """A Cauchy loss on (σ1² − σ2²) / 2(σ1² + σ2²) of each essential matrix, by the traces of EEᵀ and its square."""
    f = np.moveaxis(matrices, (-2, -1), (0, 1))
    gram = {
        (i, j): focal1**2 * (f[i, 0] * f[j, 0] + f[i, 1] * f[j, 1]) + f[i, 2] * f[j, 2]
        for i in range(3)
        for j in range(i, 3)
    }
    w = focal2**2
    trace = w * (gram[0, 0] + gram[1, 1]) + gram[2, 2]
    trace_of_square = w**2 * (gram[0, 0] ** 2 + gram[1, 1] ** 2 + 2 * gram[0, 1] ** 2) + gram[2, 2] ** 2
    trace_of_square += 2 * w * (gram[0, 2] ** 2 + gram[1, 2] ** 2)
    return np.log1p(np.maximum(2 * trace_of_square / trace**2 - 1, 0) / (2 * MISFIT_SCALE) ** 2)


def _descend(
    groups: Integers, focals: Floats, hints: Floats, weights: Floats, edges: Integers, matrices: Floats
) -> Floats:
    """Give each group in turn its best focal length, with the others held."""
    focals = focals.copy()
    edges_of: dict[int, list[int]] = defaultdict(list)
    for edge, ends in enumerate(groups[edges].tolist()):
        for group in set(ends):
            edges_of[group].append(edge)
    members_of = np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])
    unsettled = set(edges_of)
    for _ in range(4):
        for group in sorted(unsettled):
            unsettled.remove(group)
            members, own = members_of[group], edges_of[group][:: len(edges_of[group]) // 300 + 1]
            hint = np.median(hints[members])
            candidates = np.append(hint, CANDIDATES)[:, None]
            ends = np.where(groups[edges[own]].T[:, None] == group, candidates, focals[edges[own]].T[:, None])
            hint_cost = weights[members].max() * np.log1p((np.log(candidates[:, 0] / hint) / 0.1) ** 2)
            best = candidates[np.argmin(_costs(matrices[own], *ends).sum(axis=1) + hint_cost), 0]
            if abs(best / focals[members[0]] - 1) > 0.03:
                unsettled |= set(groups[edges[own]].ravel().tolist()) - {group}
            focals[members] = best
    return focals
