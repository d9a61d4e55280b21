"""The length of each pair's baseline, in the units of each of its photos.

Two pairs that share a photo see some of the same keypoints at the same depth, which gives the ratio of their
baselines (Cui and Tan 2015). That holds when cameras move along a line too, where directions alone fix nothing.
A match's parallax is its baseline times its inverse depth, so pairs with hardly any baseline do no harm.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.geometry.algebra import cross, dot, matrix3, multiply
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.lens import unproject
from tiepoint.geometry.pose import inverted
from tiepoint.jit import jitable, kernel
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.parallel import run

SAMPLES, MIN_SAMPLES = 63, 3
AGREEMENT = 0.15  # relative, between two keypoints' ratios
AMPLE_MATCHES = 10_000  # to a photo: with more, its large pairs use every so many of its keypoints
MIN_BASELINE = 1e-4
LAST_IN_LINE = 1e-9  # a merit below that of any pair


class _Star(NamedTuple):
    """One photo's matches, pair after pair."""

    keypoint: Integers
    parallax: Floats  # inverse depth in baselines
    weight: Floats  # of the parallax; 0 for a match that the pair's pose does not explain
    bounds: Integers


def local_baselines(graph: ViewGraph, cameras: Sequence[Camera], cam2_from_cam1: Floats) -> tuple[Floats, Floats]:
    """For each edge and end: the baseline over that photo's typical depth, and how many keypoints vouch for it."""
    keypoints, ends = graph.keypoints, graph.edges.ravel()
    lenses = np.array([camera.lens for camera in cameras])
    tolerances = keypoints.tolerances_px / lenses[:, 0]
    other_from_own = np.stack([cam2_from_cam1, inverted(cam2_from_cam1)], axis=1).reshape(-1, 3, 4)
    baselines, support = np.empty(len(ends)), np.empty(len(ends))

    def solve(own_ends: Integers) -> None:
        photo, counts = ends[own_ends[0]], graph.match_counts[own_ends // 2]
        total = counts.sum()
        star = _Star(np.empty(total, np.int32), np.empty(total), np.empty(total), np.r_[0, counts.cumsum()])
        _measure_parallax(
            own_ends,
            ends,
            graph.match_ranges,
            graph.matches,
            keypoints.pixels,
            lenses,
            tolerances,
            other_from_own,
            star,
        )
        star.keypoint[:] -= keypoints.start[photo]
        depth_sums = np.zeros((2, keypoints.start[photo + 1] - keypoints.start[photo]))
        found = np.zeros((2, len(own_ends)))
        _chain_baselines(star, depth_sums, np.empty(SAMPLES), found)
        baselines[own_ends], support[own_ends] = found

    order = np.argsort(ends, kind="stable")
    run(solve, np.split(order, np.flatnonzero(np.diff(ends[order])) + 1))
    return baselines.reshape(-1, 2), support.reshape(-1, 2)


@kernel
def _measure_parallax(
    own_ends: Integers,
    photo_of_end: Integers,
    match_ranges: Integers,
    matches: Integers,
    pixels: Floats,
    lenses: Floats,
    tolerances: Floats,
    other_from_own: Floats,
    star: _Star,
) -> None:
    at, stride = 0, len(star.keypoint) // AMPLE_MATCHES + 1
    for end in own_ends:
        own, other, pose = photo_of_end[end], photo_of_end[end ^ 1], other_from_own[end]
        translation, limit = (pose[0, 3], pose[1, 3], pose[2, 3]), (tolerances[own] + tolerances[other]) ** 2
        own_lens, other_lens = lenses[own], lenses[other]
        for row in range(match_ranges[end // 2, 0], match_ranges[end // 2, 1]):
            here, there = matches[row, end % 2], matches[row, 1 - end % 2]
            star.keypoint[at], star.weight[at] = here, 0.0
            at += 1
            if here % stride and match_ranges[end // 2, 1] - match_ranges[end // 2, 0] > SAMPLES * stride:
                continue
            a = multiply(matrix3(pose), unproject(own_lens, float(pixels[here, 0]), float(pixels[here, 1])))
            b = unproject(other_lens, float(pixels[there, 0]), float(pixels[there, 1]))
            normal = cross(translation, b)
            weight = dot(normal, normal)
            parallax = dot(cross(b, a), normal) / weight
            is_explained = dot(normal, a) ** 2 < limit * weight and parallax > 0
            star.parallax[at - 1], star.weight[at - 1] = parallax, weight if is_explained else 0.0


@jitable
def _ratios(star: _Star, pair: int, depth_sums: Floats, on_known_depths: bool, samples: Floats) -> int:
    """Sorted samples of a pair's parallax over the inverse depth so far, or over 1."""
    start, stop, count = star.bounds[pair], star.bounds[pair + 1], 0
    step = (stop - start) // SAMPLES + 1
    for phase in range(step):
        for row in range(start + phase, stop, step):
            weighted, weight = depth_sums[0, star.keypoint[row]], depth_sums[1, star.keypoint[row]]
            if star.weight[row] > 0 and (weight > 0 or not on_known_depths):
                ratio, slot = star.parallax[row] * (weight / weighted if on_known_depths else 1.0), count
                while slot > 0 and samples[slot - 1] > ratio:
                    samples[slot] = samples[slot - 1]
                    slot -= 1
                samples[slot] = ratio
                count += 1
                if count == SAMPLES:
                    return count
    return count


@kernel
def _chain_baselines(star: _Star, depth_sums: Floats, samples: Floats, found: Floats) -> None:
    """Take the pairs from the most telling down; each is measured on the depths so far, and then adds its own."""
    pair_count = len(star.bounds) - 1
    baselines, support, merit = found[0], found[1], np.empty(pair_count)
    for pair in range(pair_count):
        count = _ratios(star, pair, depth_sums, False, samples)
        baselines[pair] = max(samples[count // 2], MIN_BASELINE) if count else MIN_BASELINE
        merit[pair] = (star.bounds[pair + 1] - star.bounds[pair]) * min(baselines[pair], 0.1)
    is_first = True
    for _ in range(2 * pair_count):  # a pair that overlaps nothing yet goes to the back, once
        pair = 0
        for rival in range(pair_count):
            pair = rival if merit[rival] > merit[pair] else pair
        if merit[pair] == 0:
            break
        count = _ratios(star, pair, depth_sums, not is_first, samples)
        if count < MIN_SAMPLES:
            merit[pair] = LAST_IN_LINE if merit[pair] > LAST_IN_LINE else 0.0
            continue
        baselines[pair] = baseline = max(samples[count // 2], MIN_BASELINE)
        for index in range(count):
            support[pair] += is_first or abs(math.log(samples[index] / baseline)) < AGREEMENT
        merit[pair], is_first = 0.0, False
        if 2 * support[pair] > count:
            for row in range(star.bounds[pair], star.bounds[pair + 1]):
                if star.weight[row] > 0:
                    depth_sums[0, star.keypoint[row]] += star.weight[row] * baseline * star.parallax[row]
                    depth_sums[1, star.keypoint[row]] += star.weight[row] * baseline * baseline
