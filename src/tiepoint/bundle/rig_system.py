"""The normal equations of frames and mountings, from those of independent photos.

A photo's step is linear in its frame's step and its mounting's: P x. So the points are eliminated as ever, and the
smaller system PᵀSP is solved. Ordinary scenes pay nothing for rigs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.bundle.cholesky import Cholesky
from tiepoint.bundle.conjugate_gradients import ConjugateGradients
from tiepoint.bundle.estimate import Estimate
from tiepoint.bundle.pattern import block_at, ordered_pattern
from tiepoint.bundle.system import System
from tiepoint.bundle.unknowns import CENTRE, NO_NODE, POSE_SIZE, ROTATION
from tiepoint.jit import kernel
from tiepoint.jit.intrinsics import borrowed
from tiepoint.jit.simd import store
from tiepoint.lanes import LANES, add_to, aligned_zeros, number, vector, zero
from tiepoint.scene.rigs import Rigs

# A node of the photos' system follows up to three of the rig's: what is left of itself, its frame and its mounting.
OWN, FRAME, MOUNTING = range(SLOTS := 3)


class _Terms(NamedTuple):
    """Each adds Lᵀ B R to a block, or the transpose of that."""

    source: Integers
    left: Integers
    right: Integers
    target: Integers
    is_transposed: Integers


class RigSolver:
    """Answers as the solver of the photos' `system` would, with steps that keep each frame rigid."""

    def __init__(
        self,
        system: System,
        rigs: Rigs,
        photo_node: Integers,
        estimate: Callable[[], Estimate],
        solver_for: Callable[[System], Cholesky | ConjugateGradients],
    ) -> None:
        self.system, self._rigs, self._estimate = system, rigs, estimate
        self._photos = photos = np.flatnonzero(rigs.is_mounted & (photo_node > NO_NODE))
        self._nodes, leaders, (count, width) = photo_node[photos], rigs.leaders[photos], system.free.shape

        # Nodes, frames (by their leaders) and cameras are numbered one after another, and those that are idle dropped.
        frames, cameras = count + leaders, count + len(photo_node) + np.arange(len(rigs.given))
        free = np.vstack([system.free, np.zeros((len(photo_node) + len(cameras), width), bool)])
        free[frames, :POSE_SIZE] = system.free[photo_node[leaders], :POSE_SIZE] & (photo_node[leaders, None] > NO_NODE)
        free[self._nodes, :POSE_SIZE], free[cameras[rigs.free_cameras], :POSE_SIZE] = False, True
        follows = np.full((count, SLOTS), NO_NODE)
        follows[:, OWN] = np.arange(count)
        follows[self._nodes, FRAME], follows[self._nodes, MOUNTING] = frames, cameras[rigs.camera_of_photo[photos]]
        is_used = free.any(axis=1)
        numbers = np.r_[np.where(is_used, is_used.cumsum() - 1, NO_NODE), NO_NODE]

        slots = np.arange(follows.size).reshape(follows.shape)
        ends = numbers[follows].ravel()
        lefts, rights = np.broadcast_arrays(slots[system.pattern.rows, :, None], slots[system.pattern.columns, None])
        is_term = (ends[lefts] > NO_NODE) & (ends[rights] > NO_NODE)
        blocks, lefts, rights = np.nonzero(is_term)[0], lefts[is_term], rights[is_term]
        users = np.bincount(ends[ends > NO_NODE], minlength=is_used.sum())
        hubs = ends[slots[system.pattern.first_hub :, OWN]]
        users[hubs[hubs > NO_NODE]] += len(photo_node)
        order, pattern = ordered_pattern(np.column_stack([ends[lefts], ends[rights]]), users)
        rank = np.append(np.argsort(order), NO_NODE)
        self._follows, self.mounting_node = rank[numbers[follows]], rank[numbers[cameras]]
        self.reduced = System.empty(pattern, free[is_used][order])
        self.solver = solver_for(self.reduced)

        rows, columns = (self._follows.ravel()[each] for each in (lefts, rights))
        targets = block_at(pattern, np.minimum(rows, columns), np.maximum(rows, columns)).astype(np.int64)
        self._terms = _Terms(blocks, lefts, rights, targets, (rows > columns).astype(np.int64))
        # Only the upper triangles are stored, so a block off the diagonal also counts for its mirror image.
        is_mirrored = system.pattern.rows[blocks] != system.pattern.columns[blocks]
        plain, mirrored = np.flatnonzero(rows <= columns), np.flatnonzero(is_mirrored & (rows >= columns))
        chosen = np.r_[plain, mirrored]
        flips = np.repeat([0, 1], [len(plain), len(mirrored)])
        self._reducing = _Terms(blocks[chosen], lefts[chosen], rights[chosen], targets[chosen], flips)
        self._maps = aligned_zeros(count, SLOTS, *system.blocks.shape[1:])

    def factor(self, added_diagonal: Floats) -> bool:
        system, width = self.system, self.system.free.shape[1]
        self._linearise(self._estimate())
        diagonal = system.pattern.starts[:-1, None], np.arange(width), np.arange(width)
        undamped = system.blocks[diagonal]
        system.blocks[diagonal] += added_diagonal
        self.reduced.clear()
        _add_terms(self._reducing, system.blocks, self._maps, self.reduced.blocks)
        system.blocks[diagonal] = undamped
        return self.solver.factor(np.full(self.reduced.free.shape, 1e-100))

    def solve(self, right_side: Floats) -> Floats:
        reduced = np.zeros((len(self.reduced.free) + 1, right_side.shape[1]))  # with a last row for NO_NODE
        np.add.at(reduced, self._follows, np.einsum("nsij,ni->nsj", self._square_maps, right_side))
        return self._expanded(self.solver.solve(reduced[:-1]))

    def draw(self, rng: np.random.Generator) -> Floats:
        assert isinstance(self.solver, Cholesky)
        return self._expanded(self.solver.draw(rng))

    def expand_blocks(self) -> None:
        """Fill the photos' system with P Z Pᵀ, where the reduced one holds the inverse Z."""
        blocks, lefts, rights, targets, is_transposed = self._terms
        maps = aligned_zeros(*self._maps.shape)
        maps[..., : maps.shape[2]] = self._square_maps.mT
        firsts, seconds = np.where(is_transposed, [rights, lefts], [lefts, rights])
        self.system.blocks.fill(0)
        _add_terms(
            _Terms(targets, firsts, seconds, blocks, is_transposed), self.reduced.blocks, maps, self.system.blocks
        )

    @property
    def _square_maps(self) -> Floats:
        return self._maps[..., : self._maps.shape[2]]

    def _linearise(self, estimate: Estimate) -> None:
        """A frame steps as its leader's pose would, and a mounting along its camera's own axes."""
        maps, nodes, photos = self._square_maps, self._nodes, self._photos
        maps[:] = np.eye(maps.shape[2])
        levers = estimate.centres[photos] - estimate.centres[self._rigs.leaders[photos]]
        maps[nodes, FRAME, CENTRE, ROTATION] = np.cross(np.eye(3), levers[:, None])
        maps[nodes, MOUNTING, ROTATION, ROTATION] = maps[nodes, MOUNTING, CENTRE, CENTRE] = estimate.rotations[
            photos
        ].mT
        maps *= np.pad(self.reduced.free, [(0, 1), (0, 0)])[self._follows][:, :, None]

    def _expanded(self, step: Floats) -> Floats:
        return np.einsum("nsij,nsj->ni", self._square_maps, np.pad(step, [(0, 1), (0, 0)])[self._follows])


def _add_terms(terms: _Terms, sources: Floats, maps: Floats, targets: Floats) -> None:
    _add_products(terms, sources, maps.reshape(-1, *maps.shape[2:]), targets, aligned_zeros(*sources.shape[1:]))


@kernel
def _add_products(terms: _Terms, sources: Floats, maps: Floats, targets: Floats, half: Floats) -> None:
    terms, sources, maps, targets, half = borrowed((terms, sources, maps, targets, half))
    _, width, stride = sources.shape
    for term in range(len(terms.source)):
        source, target = terms.source[term] * width * stride, terms.target[term] * width * stride
        left, right = terms.left[term] * width * stride, terms.right[term] * width * stride
        for part in range(0, stride, LANES):
            for line in range(width):
                product = zero()
                for inner in range(width):
                    product += vector(maps, right + inner * stride + part) * number(
                        sources, source + line * stride + inner
                    )
                store(half, line * stride + part, product)
        for part in range(0, stride, LANES):
            for line in range(width):
                product = zero()
                for inner in range(0, width * stride, stride):
                    if terms.is_transposed[term]:
                        product += vector(maps, left + inner + part) * number(half, inner + line)
                    else:
                        product += vector(half, inner + part) * number(maps, left + inner + line)
                add_to(targets, target + line * stride + part, product)
