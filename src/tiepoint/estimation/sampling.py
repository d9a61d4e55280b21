"""Which rows RANSAC draws, and for how long.

Rows that are ranked are drawn from ever longer prefixes of the ranking in turn: the top few, twice as many, and so on
up to all, and then from the top again. As in PROSAC (Chum and Matas 2005) good ranks find the model early, and
since every cycle reaches all rows, bad ranks cost a small factor at worst.
"""

import math

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.estimation.table import GOLDEN_RATIO
from tiepoint.jit import inlined, jitable, uncounted

_SHORTEST_PREFIX_SAMPLES = 4
# Ranks may favour a lesser structure, so however well they agree with the best model so far, a draw from a prefix
# is credited with no more than this chance of finding a better one.
_MAX_RANKED_CHANCE = 0.03


@inlined
def random_below(limit: int, seed: int, counter: int) -> int:
    """The counter-th number of the seed's sequence, by SplitMix64 (Steele, Lea and Flood 2014)."""
    bits = (np.uint64(seed) * np.uint64(0xD1342543DE82EF95) + np.uint64(counter)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.intp(((bits >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32)))


@uncounted
def draw(data: Floats, order: Integers, among: int, seed: int, counter: int, rows: Integers, sample: Floats) -> int:
    """Fill the sample with distinct `rows` from the first `among`, in `order` if there is one. Advance the counter."""
    filled = 0
    while filled < len(rows):
        row = random_below(among, seed, counter)
        rows[filled] = row = order[row] if len(order) else row
        counter, earlier = counter + 1, 0
        while rows[earlier] != row:
            earlier += 1
        for column in range(len(data)):
            sample[column, np.uintp(filled)] = data[column, np.uintp(row)]
        filled += earlier == filled
    return counter


@jitable
def scatter(rows: Integers, count: int, seed: int) -> None:
    """Fill `rows` with distinct numbers below `count`, so that every prefix is spread evenly over them."""
    stride = int(count * GOLDEN_RATIO)
    while math.gcd(stride, count) != 1:
        stride += 1
    row = random_below(count, seed, -1)
    for index in range(len(rows)):
        rows[index] = row
        row += stride - count if row + stride >= count else stride


@jitable
def prefix_count(ranked: int, sample_size: int) -> int:
    """How many prefixes a cycle has. The k-th longest holds `ranked >> k` rows."""
    count = 1
    while ranked >> count >= _SHORTEST_PREFIX_SAMPLES * sample_size:
        count += 1
    return count


@jitable
def clean_chance(inliers: float, rows: int, sample_size: int) -> float:
    """The chance that a sample holds inliers only."""
    chance = 1.0
    for drawn in range(sample_size):
        chance *= (inliers - drawn) / (rows - drawn) if inliers > drawn else 0.0
    return chance


@jitable
def ranked_clean_chance(squares: Floats, limit: float, order: Integers, prefixes: int, sample_size: int) -> float:
    """The mean of `clean_chance` over a cycle, for the model with these squared residuals."""
    everywhere = 0.0
    for row in order:
        everywhere += squares[row] <= limit
    uniform = clean_chance(everywhere, len(order), sample_size)
    ceiling = uniform if uniform > _MAX_RANKED_CHANCE else _MAX_RANKED_CHANCE
    inliers, counted, chances = 0.0, 0, 0.0
    for prefix in range(prefixes - 1, -1, -1):
        while counted < len(order) >> prefix:
            inliers += squares[order[counted]] <= limit
            counted += 1
        chance = clean_chance(inliers, counted, sample_size)
        chances += chance if chance < ceiling else ceiling
    return chances / prefixes


@jitable
def draws_needed(chance: float, confidence: float) -> float:
    return math.log1p(-confidence) / math.log1p(-chance if chance < 0.9 else -0.9) if chance > 0 else math.inf
