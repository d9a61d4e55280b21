"""Cholesky's method within the envelope of a matrix, in 8×8 tiles. A dense matrix is the widest envelope.

Each panel of eight rows is stored from its first tile to the diagonal, a column to a vector. The diagonal tiles of the
factor are kept inverted, so that all work is one product of panels.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.bundle.pattern import Pattern
from tiepoint.bundle.system import System
from tiepoint.errors import InputError
from tiepoint.jit import inlined, jitable, kernel
from tiepoint.jit.intrinsics import borrowed
from tiepoint.jit.simd import store, total
from tiepoint.lanes import LANES, TILE, Tile, add_to, aligned_zeros, number, store_all, vector, whole_vectors, zero
from tiepoint.parallel import run, thread_count

MAX_TILE_PRODUCTS_A_CALL = 10_000_000  # a fraction of a second, after which Python can hear Ctrl-C
MAX_FACTOR_GIGABYTES = 8
MIN_TILES_OF_WIDE_ROW, PANELS_OF_RUN = 64, 24


class Envelope(NamedTuple):
    place: Integers  # nodes×width: each free unknown's row in the matrix; -1 for the others
    first: Integers  # each panel's first tile
    origin: Integers  # where each panel's column 0 would be stored

    @property
    def tile_count(self) -> int:
        return int((np.arange(len(self.first)) + 1 - self.first).sum())

    @property
    def gigabytes(self) -> float:
        return self.tile_count * TILE * 8 / 1e9

    @property
    def tile_products(self) -> float:
        """The work of factoring."""
        fronts = np.cumsum(np.bincount(self.first, minlength=len(self.first)) - 1) + 1
        return np.square(fronts, dtype=float).sum() / 2


def envelope_of(system: System) -> Envelope:
    free, pattern = system.free, system.pattern
    place = np.where(free, free.cumsum().reshape(free.shape) - 1, -1)
    counts = free.sum(axis=1)
    first_node = np.arange(len(free))
    np.minimum.at(first_node, pattern.columns, pattern.rows)
    first_column = np.arange(whole_vectors(counts.sum()))
    first_column[: counts.sum()] = np.repeat((counts.cumsum() - counts)[first_node], counts)
    first = first_column.reshape(-1, LANES).min(axis=1) // LANES
    ends = np.cumsum(np.arange(len(first)) + 1 - first)
    return Envelope(place, first, (ends - 1 - np.arange(len(first))) * TILE)


class Cholesky:
    def __init__(self, system: System, envelope: Envelope) -> None:
        if envelope.gigabytes > MAX_FACTOR_GIGABYTES:
            raise InputError(
                f"Factoring this scene exactly would take {envelope.gigabytes:.0f} GB, over the limit of "
                f"{MAX_FACTOR_GIGABYTES}. Use the automatic solver, and ask for the covariance of a part of it."
            )
        self.system, self.envelope = system, envelope
        self.tiles = aligned_zeros(envelope.tile_count * TILE)
        # Rows of a wide envelope are factored in short runs, whose work left of the run is shared among the threads.
        panels = len(envelope.first)
        self.is_wide = envelope.tile_count >= MIN_TILES_OF_WIDE_ROW * panels > 0
        runs = max(int(envelope.tile_products / MAX_TILE_PRODUCTS_A_CALL), self.is_wide * panels // PANELS_OF_RUN, 1)
        self.panel_runs = list(pairwise(panels * index // runs for index in range(runs + 1)))

    def factor(self, added_diagonal: Floats) -> bool:
        """False if the matrix is not positive definite."""
        self.tiles.fill(0)
        _scatter(self.system.pattern, self.system.blocks, added_diagonal, self.envelope, self.tiles)
        return all(self._factor_run(*panels) for panels in self.panel_runs)

    def _factor_run(self, start: int, stop: int) -> bool:
        threads = thread_count() if self.is_wide else 1
        run(
            lambda first: _factor(self.envelope, self.tiles, first, stop, threads, 0, start),
            range(start, start + threads),
        )
        return _factor(self.envelope, self.tiles, start, stop, 1, start, stop)

    def solve(self, right_side: Floats) -> Floats:
        """Solve with the factor, for a right side that has a row for each node."""
        return self._substituted(right_side, is_halfway=False)

    def draw(self, rng: np.random.Generator) -> Floats:
        """A Gaussian sample whose covariance is the inverse of the matrix: L⁻ᵀ times white noise."""
        return self._substituted(rng.standard_normal(self.system.free.shape), is_halfway=True)

    def _substituted(self, right_side: Floats, *, is_halfway: bool) -> Floats:
        free = self.system.free
        packed, solution = np.zeros(len(self.envelope.first) * LANES), np.zeros(free.shape)
        packed[: free.sum()] = right_side[free]
        _substitute(self.envelope, self.tiles, packed, is_halfway)
        solution[free] = packed[: free.sum()]
        return solution


@inlined
def entry_at(envelope: Envelope, row: int, column: int) -> int:
    """Where an entry with `column <= row` is stored."""
    return number(envelope.origin, row >> 3) + column * LANES + (row & 7)


@inlined
def panel_product(left: Floats, left_at: int, right: Floats, right_at: int, columns: int) -> Tile:
    """The tile A Bᵀ, for two runs of columns."""
    a = b = c = d = e = f = g = h = zero()
    for column in range(columns):
        factor, at = vector(left, left_at + column * LANES), right_at + column * LANES
        a, b = a + factor * number(right, at), b + factor * number(right, at + 1)
        c, d = c + factor * number(right, at + 2), d + factor * number(right, at + 3)
        e, f = e + factor * number(right, at + 4), f + factor * number(right, at + 5)
        g, h = g + factor * number(right, at + 6), h + factor * number(right, at + 7)
    return a, b, c, d, e, f, g, h


@inlined
def subtract_tile(array: Floats, at: int, tile: Tile) -> None:
    for column in range(LANES):
        store(array, at + column * LANES, vector(array, at + column * LANES) - tile[column])


@kernel
def _scatter(pattern: Pattern, blocks: Floats, added_diagonal: Floats, envelope: Envelope, tiles: Floats) -> None:
    pattern, envelope = borrowed((pattern, envelope))
    width, size = blocks.shape[1], 0
    for block in range(len(blocks)):
        upper, lower = pattern.rows[block], pattern.columns[block]
        for across in range(width):
            row = envelope.place[lower, across]
            if row < 0:
                continue
            for line in range(width):
                column = envelope.place[upper, line]
                if 0 <= column <= row:
                    tiles[np.uint64(entry_at(envelope, row, column))] = blocks[block, line, across]
            if upper == lower:
                tiles[entry_at(envelope, row, row)] += added_diagonal[lower, across]
                size += 1
    for row in range(size, len(envelope.first) * LANES):
        tiles[entry_at(envelope, row, row)] = 1.0


@kernel
def _factor(envelope: Envelope, tiles: Floats, start: int, stop: int, step: int, left_end: int, right_end: int) -> bool:
    """Factor the tiles from `left_end` up to `right_end` in a range of panels."""
    (_, first, origin), tiles = borrowed((envelope, tiles))
    for panel in range(start, stop, step):
        for other in range(max(first[panel], left_end), min(panel + 1, right_end)):
            shared, at = max(first[panel], first[other]), origin[panel] + other * TILE
            left, right = origin[panel] + shared * TILE, origin[other] + shared * TILE
            subtract_tile(tiles, at, panel_product(tiles, left, tiles, right, (other - shared) * LANES))
            if other < panel:
                store_all(tiles, at, LANES, panel_product(tiles, at, tiles, origin[other] + other * TILE, LANES))
            elif not _invert_root(tiles, at):
                return False
    return True


@jitable
def _invert_root(tiles: Floats, at: int) -> bool:
    """Replace a tile LLᵀ by L⁻¹."""
    for column in range(LANES):
        pivot = tiles[at + column * (LANES + 1)]
        if not pivot > 0:
            return False
        for row in range(LANES):
            tiles[at + column * LANES + row] = tiles[at + column * LANES + row] / math.sqrt(pivot) * (row >= column)
        for later in range(column + 1, LANES):
            add_to(tiles, at + later * LANES, vector(tiles, at + column * LANES) * -tiles[at + column * LANES + later])
    for column in range(LANES - 1, -1, -1):
        reciprocal, below = 1 / tiles[at + column * (LANES + 1)], zero()
        for later in range(column + 1, LANES):
            below -= vector(tiles, at + later * LANES) * tiles[at + column * LANES + later]
        store(tiles, at + column * LANES, below * reciprocal)
        tiles[at + column * (LANES + 1)] = reciprocal
    return True


@kernel
def _substitute(envelope: Envelope, tiles: Floats, values: Floats, is_halfway: bool) -> None:
    _, first, origin = envelope
    for panel in range(0 if is_halfway else len(first)):
        rest, solved = vector(values, panel * LANES), zero()
        for column in range(first[panel] * LANES, panel * LANES):
            rest -= vector(tiles, origin[panel] + column * LANES) * number(values, column)
        store(values, panel * LANES, rest)
        for column in range(panel * LANES, (panel + 1) * LANES):
            solved += vector(tiles, origin[panel] + column * LANES) * number(values, column)
        store(values, panel * LANES, solved)
    for panel in range(len(first) - 1, -1, -1):
        rest = vector(values, panel * LANES)
        for column in range(panel * LANES, (panel + 1) * LANES):
            values[column] = total(vector(tiles, origin[panel] + column * LANES) * rest)
        solved = vector(values, panel * LANES)
        for column in range(first[panel] * LANES, panel * LANES):
            values[column] -= total(vector(tiles, origin[panel] + column * LANES) * solved)
