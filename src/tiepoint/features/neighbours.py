"""Exact nearest neighbours among descriptors, four bytes to a multiplication, and Lowe's ratio test on them."""

import numpy as np

from tiepoint.arrays import Bytes, Floats, Integers
from tiepoint.features.description import DESCRIPTOR_SIZE
from tiepoint.jit import inlined, jitable, kernel, simd
from tiepoint.jit.simd import Vector
from tiepoint.jit.simd.byte_products import add_byte_products

WORDS = DESCRIPTOR_SIZE // 4
QUERIES_AT_ONCE = 64 if simd.REGISTER_LANES == 16 else 2 * simd.REGISTER_LANES  # four rows of sums fill the registers
MAX_DISTANCE = 350  # between descriptors of length 512: an angle of 0.7, as in COLMAP
_FAR = 1 << 28


def nearest(queries: Bytes, candidates: Bytes) -> Integers:
    """The row of each query's nearest candidate."""
    return _search(queries, candidates, by_polarity=False)[0]


def match_descriptors(first: Bytes, second: Bytes, max_ratio: float) -> tuple[Integers, Floats]:
    """Pairs of rows that are clearly each other's best, and for each the ratio of its distance to its rival's."""
    found = _search(first, second, by_polarity=True)
    matches, ratios = np.empty((len(first), 2), np.int32), np.empty(len(first))
    count = _keep_distinct(found, np.full((2, len(second)), _FAR, np.int32), max_ratio, matches, ratios)
    return matches[:count], ratios[:count]


def _search(queries: Bytes, candidates: Bytes, *, by_polarity: bool) -> Integers:
    """Three rows: each query's nearest candidate, its squared distance, and that of the second nearest."""
    found = np.full((3, len(queries)), _FAR, np.int32)
    _search_all(_as_words(queries), _as_words(candidates), int(by_polarity), found)
    return found


def _as_words(descriptors: Bytes) -> Integers:
    words = descriptors.view(np.int32)
    words.flags.writeable = False  # stored descriptors are read-only, and one kind of array means one compilation
    return words


@inlined
def squared_distance(first: Bytes, first_row: int, second: Bytes, second_row: int) -> int:
    difference = simd.convert(simd.load(first, first_row * DESCRIPTOR_SIZE, DESCRIPTOR_SIZE), np.int32)
    difference -= simd.convert(simd.load(second, second_row * DESCRIPTOR_SIZE, DESCRIPTOR_SIZE), np.int32)
    return simd.total(difference * difference)


@jitable
def _list_rows(words: Integers, polarity_bit: int, polarity: int, listed: Integers) -> int:
    """Write the rows of one polarity, and half their squared lengths."""
    count = 0
    for row in range(len(words)):
        if words[row, 0] & polarity_bit == polarity:
            own = simd.load(words, row * WORDS, WORDS)
            listed[0, count] = row
            listed[1, count] = simd.total(add_byte_products(simd.splat(np.int32(0), WORDS), own, own)) // 2
            count += 1
    return count


@kernel
def _search_all(queries: Integers, candidates: Integers, polarity_bit: int, found: Integers) -> None:
    asked, offered = np.empty((2, len(queries)), np.int32), np.empty((2, len(candidates) + 3), np.int32)
    block = np.empty((WORDS, QUERIES_AT_ONCE), np.int32)
    for polarity in range(polarity_bit + 1):
        query_count = _list_rows(queries, polarity_bit, polarity, asked)
        candidate_count = _list_rows(candidates, polarity_bit, polarity, offered)
        for spare in range(candidate_count, candidate_count + 3):
            offered[0, spare], offered[1, spare] = 0, _FAR
        for start in range(0, query_count if candidate_count else 0, QUERIES_AT_ONCE):
            size = min(QUERIES_AT_ONCE, query_count - start)
            for slot in range(size):
                for word in range(WORDS):
                    block[word, slot] = queries[asked[0, start + slot], word]
            _search_block(block, candidates, offered, candidate_count)
            for slot in range(size):
                row, half_length = asked[0, start + slot], asked[1, start + slot]
                found[0, row] = block[0, slot]
                found[1, row], found[2, row] = 2 * (half_length - block[1, slot]), 2 * (half_length - block[2, slot])


@inlined
def _ranked(leaders: tuple[Vector, Vector, Vector], score: Vector, row: np.uint32) -> tuple[Vector, Vector, Vector]:
    best_row, best, second = leaders
    return (
        simd.where(score > best, row, best_row),
        simd.maximum(score, best),
        simd.maximum(second, simd.minimum(score, best)),
    )


@jitable
def _search_block(block: Integers, candidates: Integers, offered: Integers, count: int) -> None:
    """Replace the block's first rows by the best candidates and the two highest scores, q·c − ½|c|²."""
    lowest = simd.splat(np.int32(-_FAR // 2), QUERIES_AT_ONCE)
    leaders, zero = (lowest, lowest, lowest), lowest - lowest
    for at in range(0, count, 4):
        a, b, c, d = (
            np.uint32(offered[0, at]),
            np.uint32(offered[0, at + 1]),
            np.uint32(offered[0, at + 2]),
            np.uint32(offered[0, at + 3]),
        )
        score_a, score_b = zero - offered[1, at], zero - offered[1, at + 1]
        score_c, score_d = zero - offered[1, at + 2], zero - offered[1, at + 3]
        for word in range(WORDS):
            words = simd.load(block, word * QUERIES_AT_ONCE, QUERIES_AT_ONCE)
            score_a = add_byte_products(score_a, words, candidates[a, word])
            score_b = add_byte_products(score_b, words, candidates[b, word])
            score_c = add_byte_products(score_c, words, candidates[c, word])
            score_d = add_byte_products(score_d, words, candidates[d, word])
        leaders = _ranked(_ranked(_ranked(_ranked(leaders, score_a, a), score_b, b), score_c, c), score_d, d)
    for row in range(3):
        simd.store(block, row * QUERIES_AT_ONCE, leaders[row])


@kernel
def _keep_distinct(found: Integers, claims: Integers, max_ratio: float, matches: Integers, ratios: Floats) -> int:
    """A match's rivals are the query's second candidate and any other query that chose the same candidate."""
    for row in range(found.shape[1]):
        chosen, distance = found[0, row], found[1, row]
        if distance < _FAR:
            claims[1, chosen] = min(claims[1, chosen], max(claims[0, chosen], distance))
            claims[0, chosen] = min(claims[0, chosen], distance)
    count = 0
    for row in range(found.shape[1]):
        chosen, distance = found[0, row], found[1, row]
        if distance <= MAX_DISTANCE**2:
            rival = min(found[2, row], claims[1, chosen])
            if distance < max_ratio**2 * rival:
                matches[count, 0], matches[count, 1], ratios[count] = row, chosen, np.sqrt(distance / rival)
                count += 1
    return count
