"""The Schur complement: each point is eliminated as soon as it is linearised, leaving a system over the nodes.

The batches are cut into pieces that depend on the problem alone. Each sums into blocks of its own, and the pieces are
added in order, so the result does not depend on the number of threads.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.bundle.batches import Batches
from tiepoint.bundle.lanes import LANES, add_to, aligned_zeros, borrowed, number, numbers3, vector, vectors3
from tiepoint.bundle.linearisation import (
    Layout,
    Workspace,
    camera_parts,
    couple_point,
    jacobian_offset,
    linearise_batch,
    make_workspace,
)
from tiepoint.bundle.pattern import Pattern, block_at
from tiepoint.bundle.points import Damping, Points
from tiepoint.bundle.projection import RESIDUAL_X, RESIDUAL_Y, ROW_SIZE
from tiepoint.bundle.system import System
from tiepoint.bundle.unknowns import NO_NODE, POSE_SIZE
from tiepoint.bundle.weighting import Loss
from tiepoint.geometry.algebra import dot
from tiepoint.jit import inlined, kernel
from tiepoint.parallel import imap
from tiepoint.simd import total

MAX_PIECES = 64
MIN_PIECE_WORK = 50_000  # block products: about half a millisecond, well above the cost of waking a thread
MIN_WORK_PER_BLOCK = 60  # of a piece's own, so that clearing and adding them stays a small share of the whole


class Sums(NamedTuple):
    """A piece's share of the system: a run of the ordinary rows, followed by the hubs' rows."""

    blocks: Floats
    first_block: int
    hub_shift: int  # as `first_block`, what to take from a block's number in the hubs' rows
    grams: Floats  # for a run of the photo nodes: the lower triangle of JcᵀJc, then a row for Jcᵀr
    first_node: int


@dataclass(frozen=True)
class Piece:
    start: int
    stop: int
    sums: Sums
    work: Workspace


def cut_pieces(batches: Batches, pattern: Pattern, layout: Layout) -> list[Piece]:
    lengths = np.diff(batches.starts)
    work = np.concatenate([[0], np.cumsum(lengths * (lengths + 20) * LANES // 2)])
    hub_start, count = int(pattern.starts[pattern.first_hub]), MAX_PIECES
    hub_blocks, lone_shared = len(pattern.rows) - hub_start, _ordinary_shared_nodes(pattern, layout)
    while count > 1 and work[-1] < count * MIN_PIECE_WORK:
        count //= 2
    while True:
        bounds = np.unique(np.searchsorted(work, np.linspace(0, work[-1], count + 1)))
        spans = [_span(batches.node_span[start:stop], lone_shared) for start, stop in pairwise(bounds)]
        sizes = [int(pattern.starts[high] - pattern.starts[low]) + hub_blocks for low, high in spans]
        if count <= 2 or sum(sizes) <= max(work[-1] / MIN_WORK_PER_BLOCK, 1.5 * len(pattern.rows)):
            break
        count //= 2
    return [
        Piece(
            int(start),
            int(stop),
            Sums(
                aligned_zeros(size, layout.width, layout.stride),
                int(pattern.starts[low]),
                len(pattern.rows) - size,
                aligned_zeros(high - low, POSE_SIZE + len(layout.directions) + 1, layout.jacobian_stride),
                low,
            ),
            make_workspace(layout, len(pattern.starts), lengths[start:stop].max()),
        )
        for (start, stop), (low, high), size in zip(pairwise(bounds), spans, sizes, strict=True)
    ]


def _ordinary_shared_nodes(pattern: Pattern, layout: Layout) -> Integers:
    """Each photo node beside the node of its shared camera, where that is no hub."""
    pairs = np.column_stack([layout.photo_node, layout.shared_node])
    return pairs[(pairs.min(axis=1) > NO_NODE) & (layout.shared_node < pattern.first_hub)]


def _span(batch_spans: Integers, shared: Integers) -> tuple[int, int]:
    high = batch_spans[:, 1].max()
    low = min(batch_spans[:, 0].min(), high)
    cameras = shared[(low <= shared[:, 0]) & (shared[:, 0] < high), 1]
    return int(cameras.min(initial=low)), int((cameras + 1).max(initial=high))


def eliminate_points(
    batches: Batches,
    pieces: list[Piece],
    views: Floats,
    points: Points,
    loss: Loss,
    damping: Damping,
    layout: Layout,
    system: System,
) -> float:
    """Fill the system, and return what the points' own step would gain with the cameras held."""
    pattern = system.pattern

    def eliminate(piece: Piece) -> float:
        piece.sums.blocks.fill(0)
        piece.sums.grams.fill(0)
        return _eliminate(
            batches, piece.start, piece.stop, views, points, loss, damping, layout, pattern, piece.sums, piece.work
        )

    gains = imap(eliminate, pieces)
    system.clear()
    size, hub_start = POSE_SIZE + len(layout.directions), pattern.starts[pattern.first_hub]
    grams, gain = np.zeros((len(system.descent), size + 1, layout.jacobian_stride)), 0.0
    for piece, piece_gain in zip(pieces, gains, strict=True):
        sums, gain = piece.sums, gain + piece_gain
        ordinary, hubs = np.split(sums.blocks, [hub_start - sums.hub_shift])
        system.blocks[sums.first_block :][: len(ordinary)] -= ordinary
        system.blocks[hub_start:] -= hubs
        grams[sums.first_node :][: len(sums.grams)] += sums.grams

    photos = np.flatnonzero(layout.photo_node > NO_NODE)
    grams = grams[layout.photo_node[photos], :, :size]
    normals = np.where(np.tri(size, dtype=bool), grams[:, :size], grams[:, :size].mT)
    system.add(camera_parts(layout, photos), normals, grams[:, size])
    return gain


@kernel
def _eliminate(
    batches: Batches,
    start: int,
    stop: int,
    views: Floats,
    points: Points,
    loss: Loss,
    damping: Damping,
    layout: Layout,
    pattern: Pattern,
    sums: Sums,
    work: Workspace,
) -> float:
    batches, views, points, layout, pattern, sums, work = borrowed(
        (batches, views, points, layout, pattern, sums, work)
    )
    gain = 0.0
    for batch in range(start, stop):
        _, own_gain = linearise_batch(batches, batch, views, points, loss, damping, layout, work)
        gain += total(own_gain)
        for lane in range(LANES):
            _add_grams(batches, batch, lane, layout, sums, work)
            if points.movable[batch, lane]:
                _add_products(couple_point(batches, batch, lane, layout, work), layout, pattern, sums, work)
    return gain


@inlined
def _add_grams(batches: Batches, batch: int, lane: int, layout: Layout, sums: Sums, work: Workspace) -> None:
    size, stride, first = (
        POSE_SIZE + len(layout.directions),
        layout.jacobian_stride,
        batches.starts[batch] * LANES + lane,
    )
    for row in range(number(batches.length, batch * LANES + lane)):
        node = number(layout.photo_node, number(batches.photo, first + row * LANES))
        if node < 0:
            continue
        gram, x = (node - sums.first_node) * (size + 1) * stride, jacobian_offset(layout, row, lane)
        residual_x = number(work.scratch.rows, row * ROW_SIZE + RESIDUAL_X + lane)
        residual_y = number(work.scratch.rows, row * ROW_SIZE + RESIDUAL_Y + lane)
        part = 0
        while part < size:
            by_x, by_y = vector(work.jacobians, x + part), vector(work.jacobians, x + stride + part)
            for line in range(part, size):
                product = by_x * number(work.jacobians, x + line) + by_y * number(work.jacobians, x + stride + line)
                add_to(sums.grams, gram + line * stride + part, product)
            add_to(sums.grams, gram + size * stride + part, by_x * residual_x + by_y * residual_y)
            part += LANES


@inlined
def _add_products(count: int, layout: Layout, pattern: Pattern, sums: Sums, work: Workspace) -> None:
    """The hot loop: a rank-3 update for every pair of nodes that one point touches."""
    width, stride = layout.width, layout.stride
    for one in range(count):
        for other in range(one + 1):
            swap = number(work.nodes, other) < number(work.nodes, one)
            low, high = (other, one) if swap else (one, other)
            row = number(work.nodes, low)
            block = block_at(pattern, np.uint64(row), number(work.nodes, high))
            target = (block - (sums.first_block if row < pattern.first_hub else sums.hub_shift)) * width * stride
            part = 0
            while part < stride:
                right = vectors3(work.couplings, 3 * high * stride + part, stride)
                for line in range(width):
                    left = numbers3(work.couplings, 3 * low * stride + line, stride)
                    add_to(sums.blocks, target + line * stride + part, dot(right, left))
                part += LANES
