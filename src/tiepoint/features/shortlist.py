"""Which photos may overlap: those alike in appearance, close in the order of names, or close on the ground.

Appearance is a VLAD vector (Jégou et al. 2010; normalised as by Arandjelović and Zisserman 2013) over a small
vocabulary that is learnt from the photos themselves.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tiepoint.arrays import Bytes, Floats, Integers
from tiepoint.features.neighbours import nearest
from tiepoint.geometry.geodesy import verticals
from tiepoint.geometry.graphs import best_at_each_node, unique_edges
from tiepoint.parallel import run
from tiepoint.photos.photo import Photo

ALL_PAIRS_UP_TO = 48  # photos
BY_APPEARANCE, BY_NAME, BY_GPS = 24, 3, 12  # candidates for each photo
WORDS, TRAINING_SAMPLES, TRAINING_ROUNDS = 32, 20_000, 6
LEAF_SIZE, TREES = 2048, 6  # beyond a leaf, near vectors are sought in random splits, so the cost is not quadratic


def shortlist(photos: Sequence[Photo], descriptors: Sequence[Bytes], rng: np.random.Generator) -> Integers:
    """Pairs of photos worth a first look."""
    count = len(photos)
    if count <= ALL_PAIRS_UP_TO:
        return np.column_stack(np.triu_indices(count, 1))
    in_order = [np.arange(count - gap)[:, None] + [0, gap] for gap in range(1, BY_NAME + 1)]
    alike = _nearest_rows(appearances(descriptors, rng), BY_APPEARANCE, rng)
    located = np.flatnonzero([photo.gps is not None for photo in photos])
    on_globe = verticals(np.reshape([photo.gps for photo in photos if photo.gps], (-1, 3)))
    return unique_edges(np.concatenate([*in_order, alike, located[_nearest_rows(on_globe, BY_GPS, rng)]]))


def appearances(descriptors: Sequence[Bytes], rng: np.random.Generator) -> Floats:
    """A unit vector for each photo. Those of photos that show the same things have a high dot product."""
    stride = sum(map(len, descriptors)) // TRAINING_SAMPLES + 1
    samples = np.concatenate([each[rng.integers(stride) :: stride] for each in descriptors])
    if len(samples) < WORDS:
        return np.zeros((len(descriptors), 1), np.float32)
    words = rng.choice(samples, WORDS, replace=False)
    for _ in range(TRAINING_ROUNDS):
        residuals, counts = _residuals_by_word(samples, words)
        words = np.rint(words + residuals / np.maximum(counts, 1)).astype(np.uint8)
    vectors = np.array(run(lambda each: _unit(_residuals_by_word(each, words)[0]).ravel(), descriptors))
    return _unit(vectors - vectors.mean(axis=0))


def _residuals_by_word(descriptors: Bytes, words: Bytes) -> tuple[Floats, Floats]:
    membership = (np.arange(WORDS)[:, None] == nearest(descriptors, words)).astype(np.float32)
    counts = membership.sum(axis=1, keepdims=True)
    return membership @ descriptors.astype(np.float32) - counts * words, counts


def _unit(rows: Floats) -> Floats:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)


def _nearest_rows(vectors: Floats, count: int, rng: np.random.Generator) -> Integers:
    """Edges from each row to about `count` rows near it."""
    if len(vectors) < 2:
        return np.empty((0, 2), int)

    def leaves(rows: Integers) -> Iterator[Integers]:
        if len(rows) <= LEAF_SIZE:
            yield rows
            return
        one, other = vectors[rng.choice(rows, 2, replace=False)]
        for half in np.array_split(rows[np.argsort(vectors[rows] @ (one - other), kind="stable")], 2):
            yield from leaves(half)

    def search(rows: Integers) -> tuple[Integers, Floats]:
        centred = vectors[rows] - vectors[rows[0]]
        products = centred @ centred.T
        distances = products.diagonal() + products.diagonal()[:, None] - 2 * products
        near = np.argpartition(distances, min(count, len(rows) - 1), axis=1)[:, : count + 1]
        edges = np.column_stack([np.repeat(rows, near.shape[1]), rows[near].ravel()])
        return edges, np.take_along_axis(distances, near, axis=1).ravel()

    trees = range(1 if len(vectors) <= LEAF_SIZE else TREES)
    found = run(search, [leaf for _ in trees for leaf in leaves(np.arange(len(vectors)))])
    edges, distances = map(np.concatenate, zip(*found, strict=True))
    edges, first_seen = np.unique(np.sort(edges, axis=1), axis=0, return_index=True)
    return edges[best_at_each_node(edges, -distances[first_seen], count + 1)]
