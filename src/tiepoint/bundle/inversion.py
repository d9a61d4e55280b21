"""The entries of a matrix's inverse that lie within its envelope, by Takahashi's recurrence on the Cholesky factor.

In tiles, Z[p, j] = (L[j, j]⁻ᵀ L[j, j]⁻¹ if p = j) − Σ Z[p, q] G[q, j] over q > j, with G[q, j] = L[q, j] L[j, j]⁻¹.
Columns are taken a few at a time, from the last. The rows below them then depend on nothing but themselves.
"""

from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.bundle.cholesky import Cholesky, Envelope, entry_at, panel_product, subtract_tile
from tiepoint.bundle.pattern import Pattern
from tiepoint.jit import inlined, kernel
from tiepoint.jit.intrinsics import borrowed
from tiepoint.jit.simd import store, transpose
from tiepoint.lanes import LANES, TILE, Tile, aligned_zeros, store_all, tile_at, vector, zero
from tiepoint.parallel import run, thread_count

COLUMNS_AT_ONCE = 8  # of tiles; their gains should fit the cache


class _Front(NamedTuple):
    panels: Integers  # those of the columns, and then the later ones that reach them
    columns: int
    gains: Floats  # columns×panels tiles: each G transposed, and L⁻ᵀL⁻¹ on the diagonal


def invert_in_place(factor: Cholesky, first_row: int) -> None:
    """Replace the system's blocks by the inverse's, from a row on. Other entries become zero; the factor is spent."""
    envelope, tiles, count = factor.envelope, factor.tiles, len(factor.envelope.first)
    threads, panels = thread_count() if factor.is_wide else 1, np.empty(0, np.int64)
    gains, rows = aligned_zeros(COLUMNS_AT_ONCE * count * TILE), aligned_zeros(threads, count * TILE)

    def solve_later_rows(thread: int) -> None:
        _solve_rows(envelope, tiles, front, front.columns + thread, len(panels), threads, rows[thread])

    for stop in range(count, first_row // LANES, -COLUMNS_AT_ONCE):
        columns = np.arange(max(stop - COLUMNS_AT_ONCE, first_row // LANES), stop)
        panels = np.concatenate([columns, panels[envelope.first[panels] < stop]])
        _find_gains(envelope, tiles, front := _Front(panels, len(columns), gains), rows[0])
        run(solve_later_rows, range(threads))
        _solve_rows(envelope, tiles, front, front.columns - 1, -1, -1, rows[0])
    factor.system.blocks.fill(0)
    _gather(factor.system.pattern, envelope, tiles, first_row, factor.system.blocks)


@kernel
def _find_gains(envelope: Envelope, tiles: Floats, front: _Front, root: Floats) -> None:
    (_, first, origin), tiles, (panels, columns, gains), root = borrowed((envelope, tiles, front, root))
    for slot in range(columns):
        column, at = panels[slot], slot * len(panels) * TILE
        store_all(root, 0, LANES, transpose(tile_at(tiles, origin[column] + column * TILE, LANES)))
        store_all(gains, at + slot * TILE, LANES, panel_product(root, 0, root, 0, LANES))
        for later in range(slot + 1, len(panels)):
            panel = panels[later]
            gain = panel_product(root, 0, tiles, origin[panel] + column * TILE, LANES * (first[panel] <= column))
            store_all(gains, at + later * TILE, LANES, gain)


@kernel
def _solve_rows(
    envelope: Envelope, tiles: Floats, front: _Front, start: int, stop: int, step: int, row: Floats
) -> None:
    """`row` is room for one row of the inverse, with a tile for each of the front's panels."""
    (_, first, origin), tiles, (panels, columns, gains), row = borrowed((envelope, tiles, front, row))
    for own in range(start, stop, step):
        panel, last = panels[own], min(own, columns - 1)
        for slot in range(last + 1, len(panels)):
            high, low = max(panel, panels[slot]), min(panel, panels[slot])
            tile = tile_at(tiles, origin[high] + low * TILE, LANES) if first[high] <= low else _zero_tile()
            store_all(row, slot * TILE, LANES, transpose(tile) if high > panel else tile)
        for slot in range(last, max(first[panel] - panels[0], 0) - 1, -1):
            at, after = slot * len(panels) * TILE, (slot + 1) * TILE
            store_all(row, slot * TILE, LANES, tile_at(gains, at + slot * TILE, LANES) if slot == own else _zero_tile())
            subtract_tile(
                row, slot * TILE, panel_product(row, after, gains, at + after, len(panels) * LANES - after // LANES)
            )
            if slot == own:
                _symmetrise(row, slot * TILE)
            store_all(tiles, origin[panel] + panels[slot] * TILE, LANES, tile_at(row, slot * TILE, LANES))


@inlined
def _symmetrise(array: Floats, at: int) -> None:
    """The recurrence takes the inverse as symmetric. Rounding that is not grows exponentially along a chain."""
    mirrored = transpose(tile_at(array, at, LANES))
    for line in range(LANES):
        store(array, at + line * LANES, (vector(array, at + line * LANES) + mirrored[line]) * 0.5)


@inlined
def _zero_tile() -> Tile:
    return zero(), zero(), zero(), zero(), zero(), zero(), zero(), zero()


@kernel
def _gather(pattern: Pattern, envelope: Envelope, tiles: Floats, first_row: int, blocks: Floats) -> None:
    pattern, envelope = borrowed((pattern, envelope))
    for block in range(len(blocks)):
        for line in range(blocks.shape[1]):
            for across in range(blocks.shape[1]):
                one, other = envelope.place[pattern.rows[block], line], envelope.place[pattern.columns[block], across]
                if min(one, other) >= first_row:
                    blocks[block, line, across] = tiles[entry_at(envelope, max(one, other), min(one, other))]
