"""Guided matching: more matches for a weak pair, each sought only where the pair's other matches say it lies.

Among a few candidates a descriptor need not be distinct in the whole photo, so blur and repeated texture match too.
"""

import math

import numpy as np

from tiepoint.arrays import Bytes, Floats, Integers
from tiepoint.features.neighbours import MAX_DISTANCE, squared_distance
from tiepoint.jit import kernel
from tiepoint.scene.matches import Features

MAX_RATIO = 0.85  # of a match's distance to its rival's
MAX_SCALE_RATIO, MAX_TURN_RAD = 1.4, 0.5  # between a candidate and the prediction
SEED_REACH, WARP_SHARE = 0.15, 0.35  # a seed guides up to this share of the side; over that it errs by this share
X, Y, SCALE, ANGLE, RADIUS = range(5)


def match_in_place(first: Features, second: Features, radius_px: float) -> tuple[Integers, Floats]:
    """For frames that follow each other: matches that move and turn little, and their ratios."""
    return _match_predicted(first, second, np.column_stack([first.keypoints, np.full(len(first.keypoints), radius_px)]))


def match_around(
    first: Features, second: Features, seeds: Integers, size_px: int, tolerance_px: float
) -> tuple[Integers, Floats]:
    """Matches that move as the nearest seed does, and their ratios."""
    predictions = np.zeros((len(first.keypoints), 5))
    ours, theirs = first.keypoints.astype(float), second.keypoints.astype(float)
    _predict(ours, ours[seeds[:, 0]], theirs[seeds[:, 1]], SEED_REACH * size_px, float(tolerance_px), predictions)
    return _match_predicted(first, second, predictions)


def _match_predicted(first: Features, second: Features, predictions: Floats) -> tuple[Integers, Floats]:
    by_row = np.argsort(second.keypoints[:, Y], kind="stable")
    candidates = second.keypoints[by_row].astype(float)
    bands = np.searchsorted(candidates[:, Y], predictions[:, [Y]] + predictions[:, [RADIUS]] * [-1, 1])
    found = np.full((len(predictions), 3), np.inf)
    _search(predictions, first.descriptors.copy(), bands, candidates, second.descriptors[by_row], found)
    rows = np.flatnonzero(found[:, 1] < np.minimum(MAX_DISTANCE**2, MAX_RATIO**2 * found[:, 2]))
    rows = rows[np.argsort(found[rows, 1], kind="stable")]
    rows = np.sort(rows[np.unique(found[rows, 0], return_index=True)[1]])  # a candidate goes to its best claimant
    ratios = np.sqrt(found[rows, 1] / np.minimum(found[rows, 2], (MAX_DISTANCE / MAX_RATIO) ** 2))
    return np.column_stack([rows, by_row[found[rows, 0].astype(int)]]).astype(np.int32), ratios


@kernel
def _predict(
    keypoints: Floats, here: Floats, there: Floats, reach: float, tolerance: float, predictions: Floats
) -> None:
    for row in range(len(keypoints)):
        seed, least = 0, math.inf
        for other in range(len(here)):
            squared = (keypoints[row, X] - here[other, X]) ** 2 + (keypoints[row, Y] - here[other, Y]) ** 2
            if squared < least:
                seed, least = other, squared
        if least < reach * reach:
            x, y = keypoints[row, X] - here[seed, X], keypoints[row, Y] - here[seed, Y]
            zoom, turn = there[seed, SCALE] / here[seed, SCALE], there[seed, ANGLE] - here[seed, ANGLE]
            predictions[row, X] = there[seed, X] + zoom * (math.cos(turn) * x - math.sin(turn) * y)
            predictions[row, Y] = there[seed, Y] + zoom * (math.sin(turn) * x + math.cos(turn) * y)
            predictions[row, SCALE], predictions[row, ANGLE] = (
                zoom * keypoints[row, SCALE],
                turn + keypoints[row, ANGLE],
            )
            predictions[row, RADIUS] = tolerance + WARP_SHARE * zoom * math.sqrt(least)


@kernel
def _search(
    predictions: Floats, queries: Bytes, bands: Integers, candidates: Floats, descriptors: Bytes, found: Floats
) -> None:
    """Each query's best candidate, its squared distance, and that of the second best."""
    for row in range(len(predictions)):
        for other in range(bands[row, 0], bands[row, 1]):
            x, y = candidates[other, X] - predictions[row, X], candidates[other, Y] - predictions[row, Y]
            if x * x + y * y > predictions[row, RADIUS] ** 2 or (queries[row, 0] ^ descriptors[other, 0]) & 1:
                continue
            zoom, turn = (
                candidates[other, SCALE] / predictions[row, SCALE],
                candidates[other, ANGLE] - predictions[row, ANGLE],
            )
            if max(zoom, 1 / zoom) < MAX_SCALE_RATIO and math.cos(turn) > math.cos(MAX_TURN_RAD):
                distance = float(squared_distance(queries, row, descriptors, other))
                found[row, 2] = min(found[row, 2], max(found[row, 1], distance))
                if distance < found[row, 1]:
                    found[row, 0], found[row, 1] = other, distance
