"""The entries of a matrix's inverse that lie within its envelope, by Takahashi's recurrence on the Cholesky factor."""

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.bundle.cholesky import Cholesky, Envelope, entry_at, panel_product, subtract_tile
from tiepoint.bundle.pattern import Pattern
from tiepoint.jit import inlined, kernel
from tiepoint.jit.intrinsics import borrowed
from tiepoint.lanes import LANES, TILE, aligned_zeros, store_all, tile_at, zero
from tiepoint.simd import transpose


def invert_in_place(factor: Cholesky, first_row: int) -> None:
    """Replace the system's blocks by the inverse's, from a row on. Other entries become zero; the factor is spent."""
    envelope, panels = factor.envelope, len(factor.envelope.first)
    front, gains, spare = np.empty(panels, np.int64), aligned_zeros(panels * TILE), aligned_zeros(2 * TILE)
    size = 0
    for start, stop in reversed(factor.panel_runs):
        size = _invert(envelope, factor.tiles, max(start, first_row // LANES), stop, front, size, gains, spare)
    factor.system.blocks.fill(0)
    _gather(factor.system.pattern, envelope, factor.tiles, first_row, factor.system.blocks)


@kernel
def _invert(
    envelope: Envelope, tiles: Floats, start: int, stop: int, front: Integers, size: int, gains: Floats, spare: Floats
) -> int:
    """Column by column, from the last. `front` lists the `size` later panels that reach the column, last first."""
    (_, first, origin), tiles, gains, spare = borrowed((envelope, tiles, gains, spare))
    for column in range(stop - 1, start - 1, -1):
        diagonal, kept = origin[column] + column * TILE, 0
        _transpose_to(spare, TILE, tiles, diagonal)
        for panel in front[:size]:
            if first[panel] <= column:
                front[kept], kept, at = panel, kept + 1, origin[panel] + column * TILE
                store_all(gains, panel * TILE, LANES, panel_product(spare, TILE, tiles, at, LANES))
                store_all(tiles, at, LANES, (zero(), zero(), zero(), zero(), zero(), zero(), zero(), zero()))
        for place in range(kept):
            panel = front[place]
            for other in front[place:kept]:
                between = origin[panel] + other * TILE
                product = panel_product(tiles, between, gains, other * TILE, LANES)
                subtract_tile(tiles, origin[panel] + column * TILE, product)
                if other != panel:
                    _transpose_to(spare, 0, tiles, between)
                    product = panel_product(spare, 0, gains, panel * TILE, LANES)
                    subtract_tile(tiles, origin[other] + column * TILE, product)
        store_all(tiles, diagonal, LANES, panel_product(spare, TILE, spare, TILE, LANES))
        for panel in front[:kept]:
            _transpose_to(spare, 0, tiles, origin[panel] + column * TILE)
            subtract_tile(tiles, diagonal, panel_product(gains, panel * TILE, spare, 0, LANES))
        front[kept], size = column, kept + 1
    return size


@inlined
def _transpose_to(target: Floats, target_at: int, source: Floats, source_at: int) -> None:
    store_all(target, target_at, LANES, transpose(tile_at(source, source_at, LANES)))


@kernel
def _gather(pattern: Pattern, envelope: Envelope, tiles: Floats, first_row: int, blocks: Floats) -> None:
    pattern, envelope = borrowed((pattern, envelope))
    for block in range(len(blocks)):
        for line in range(blocks.shape[1]):
            for across in range(blocks.shape[1]):
                one, other = envelope.place[pattern.rows[block], line], envelope.place[pattern.columns[block], across]
                if min(one, other) >= first_row:
                    blocks[block, line, across] = tiles[entry_at(envelope, max(one, other), min(one, other))]
