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
from tiepoint.bundle.linearisation import (
    Layout,
    Workspace,
    camera_parts,
    couple_point,
    jacobian_offset,
    linearise_batch,
    make_workspace,
    node_and_coupling,
)
from tiepoint.bundle.pattern import Pattern, block_at
from tiepoint.bundle.points import Damping, Points
from tiepoint.bundle.projection import RESIDUAL_X, RESIDUAL_Y, ROW_SIZE
from tiepoint.bundle.system import System
from tiepoint.bundle.unknowns import NO_NODE, POSE_SIZE
from tiepoint.estimation.losses import Loss
from tiepoint.geometry.algebra import Matrix3, dot
from tiepoint.jit import inlined, kernel
from tiepoint.jit.intrinsics import borrowed
from tiepoint.jit.simd import store, total
from tiepoint.lanes import (
    LANES,
    add_to,
    aligned_zeros,
    number,
    numbers3,
    unsigned,
    vector,
    vectors3,
    whole_vectors,
    zero,
)
from tiepoint.parallel import imap

MAX_PIECES = 64
MIN_PIECE_WORK = 50_000  # block products: about half a millisecond, well above the cost of waking a thread
MIN_WORK_PER_BLOCK = 60  # of a piece's own, so that clearing and adding them stays a small share of the whole


class Sums(NamedTuple):
    """A piece's share of the system: a run of the ordinary rows, followed by the hubs' rows."""

    blocks: Floats  # packed: the first eight columns by row, and any further ones by column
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
                aligned_zeros(size, _packed_size(layout.width)),
                int(pattern.starts[low]),
                len(pattern.rows) - size,
                aligned_zeros(high - low, POSE_SIZE + len(layout.directions) + 1, layout.jacobian_stride),
                low,
            ),
            make_workspace(layout, lengths[start:stop].max()),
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
    """Fill the system, or its descent if it has no matrix. Returns what the points' own step would gain."""
    pattern = system.pattern

    def eliminate(piece: Piece) -> float:
        piece.sums.grams.fill(0)
        sums = piece.sums if len(system.blocks) else piece.sums._replace(blocks=piece.sums.blocks[:0])
        return _eliminate(
            batches, piece.start, piece.stop, views, points, loss, damping, layout, pattern, sums, piece.work
        )

    gains = imap(eliminate, pieces)
    system.clear()
    size, hub_start = POSE_SIZE + len(layout.directions), pattern.starts[pattern.first_hub]
    grams, gain = np.zeros((len(system.descent), size + 1, layout.jacobian_stride)), 0.0
    for piece, piece_gain in zip(pieces, gains, strict=True):
        sums, gain = piece.sums, gain + piece_gain
        if len(system.blocks):
            _drain(sums, hub_start, system.blocks)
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
        _add_grams(batches, batch, layout, sums, work)
        for lane in range(LANES):
            if not (len(sums.blocks) and points.movable[batch, lane]):
                continue
            if layout.width == POSE_SIZE:  # the usual widths get loops of constant length
                _add_products(batches, batch, lane, POSE_SIZE, layout, pattern, sums, work)
            elif layout.width == POSE_SIZE + 2:
                _add_products(batches, batch, lane, POSE_SIZE + 2, layout, pattern, sums, work)
            elif layout.width == POSE_SIZE + 3:
                _add_products(batches, batch, lane, POSE_SIZE + 3, layout, pattern, sums, work)
            else:
                _add_products(batches, batch, lane, layout.width, layout, pattern, sums, work)
    return gain


@inlined
def _add_grams(batches: Batches, batch: int, layout: Layout, sums: Sums, work: Workspace) -> None:
    size, stride, first_row = POSE_SIZE + len(layout.directions), layout.jacobian_stride, batches.starts[batch]
    for row in range(batches.starts[batch + 1] - first_row):
        for lane in range(LANES):  # spare lanes add zeros
            node = number(layout.photo_node, number(batches.photo, (first_row + row) * LANES + lane))
            if node < 0:
                continue
            gram, x = (node - sums.first_node) * (size + 1) * stride, jacobian_offset(layout, row, lane)
            residual_x = number(work.scratch.rows, row * ROW_SIZE + RESIDUAL_X + lane)
            residual_y = number(work.scratch.rows, row * ROW_SIZE + RESIDUAL_Y + lane)
            for part in range(stride // LANES):
                by_x, by_y = vector(work.jacobians, x + part * LANES), vector(work.jacobians, x + stride + part * LANES)
                for line in range(part * LANES, size):
                    product = by_x * number(work.jacobians, x + line) + by_y * number(work.jacobians, x + stride + line)
                    add_to(sums.grams, gram + line * stride + part * LANES, product)
                add_to(sums.grams, gram + size * stride + part * LANES, by_x * residual_x + by_y * residual_y)


@inlined
def _add_products(
    batches: Batches, batch: int, lane: int, width: int, layout: Layout, pattern: Pattern, sums: Sums, work: Workspace
) -> None:
    """The hot loop: a rank-3 update for every pair of nodes that one point touches."""
    couplings, stride = work.couplings, whole_vectors(width)
    count = couple_point(batches, batch, lane, layout, stride, work)
    for low in range(count):
        row, left = node_and_coupling(work, low)
        shift = sums.first_block if row < pattern.first_hub else sums.hub_shift
        of_pose = _three_lines(couplings, left, stride) + _three_lines(couplings, left + 3, stride)  # kept in registers
        for high in range(low, count):
            column, right = node_and_coupling(work, high)
            at = (block_at(pattern, unsigned(row), column) - shift) * _packed_size(width)
            first_columns = vectors3(couplings, right, stride)
            for line in range(POSE_SIZE):
                add_to(sums.blocks, at + line * LANES, dot(first_columns, of_pose[line]))
            for line in range(POSE_SIZE, width):
                add_to(sums.blocks, at + line * LANES, dot(first_columns, numbers3(couplings, left + line, stride)))
            for further in range(width - LANES):
                for part in range(stride // LANES):
                    lines = vectors3(couplings, left + part * LANES, stride)
                    product = dot(lines, numbers3(couplings, right + LANES + further, stride))
                    add_to(sums.blocks, at + (width + part) * LANES + further * stride, product)


@inlined
def _three_lines(couplings: Floats, at: int, stride: int) -> Matrix3:
    return numbers3(couplings, at, stride), numbers3(couplings, at + 1, stride), numbers3(couplings, at + 2, stride)


@inlined
def _packed_size(width: int) -> int:
    return width * LANES + max(width - LANES, 0) * whole_vectors(width)


@kernel
def _drain(sums: Sums, hub_start: int, blocks: Floats) -> None:
    """Take a piece's products from the system's blocks, and leave the piece clear."""
    (packed, first_block, hub_shift, _, _), (_, width, stride) = borrowed(sums), blocks.shape
    for own in range(len(packed)):
        block, at = own + (first_block if own + hub_shift < hub_start else hub_shift), own * packed.shape[1]
        for line in range(width):
            add_to(blocks, (block * width + line) * stride, 0 - vector(packed, at + line * LANES))
        for further in range(width - LANES):
            for line in range(width):
                blocks[block, line, LANES + further] -= number(packed, at + width * LANES + further * stride + line)
        for part in range(packed.shape[1] // LANES):
            store(packed, at + part * LANES, zero())
