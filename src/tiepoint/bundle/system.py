"""The reduced normal equations, as a block-sparse symmetric matrix over the nodes."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.bundle.pattern import Pattern, block_at, check_size
from tiepoint.bundle.unknowns import NO_NODE
from tiepoint.lanes import aligned_zeros, whole_vectors


@dataclass(frozen=True)
class System:
    """Entries of unknowns that are not free hold meaningless numbers, which solvers pass over."""

    pattern: Pattern
    free: Mask  # nodes×width
    blocks: Floats  # blocks×width×stride
    descent: Floats  # nodes×width: the negative gradient
    stiffness: Floats  # nodes×width: the diagonal as it is before points are eliminated, which scales the damping

    @classmethod
    def empty(cls, pattern: Pattern, free: Mask) -> "System":
        width, stride = free.shape[1], whole_vectors(free.shape[1])
        check_size(len(pattern.rows), width * stride)
        blocks = aligned_zeros(len(pattern.rows), width, stride)
        return cls(pattern, free, blocks, np.zeros(free.shape), np.zeros(free.shape))

    def without_matrix(self) -> "System":
        """A system like this one that gathers only the descent."""
        return System(self.pattern, self.free, self.blocks[:0], np.zeros(self.free.shape), np.zeros(self.free.shape))

    def clear(self) -> None:
        for array in self.blocks, self.descent, self.stiffness:
            array.fill(0)

    def add(self, parts: list[tuple[Integers, slice]], normals: Floats, descents: Floats) -> None:
        """Add k small normal equations. Each part names k nodes, and the equations' columns that belong to them."""
        for nodes, columns in parts:
            kept = nodes > NO_NODE
            own = normals[kept, columns, columns]
            self._add_blocks(self.pattern.starts[nodes[kept]], own)
            np.add.at(self.descent[:, : own.shape[1]], nodes[kept], descents[kept, columns])
            np.add.at(self.stiffness[:, : own.shape[1]], nodes[kept], own.diagonal(axis1=1, axis2=2))
        for (first, rows), (second, columns) in permutations(parts, 2):
            if (kept := (first > NO_NODE) & (first <= second)).any():
                self._add_blocks(block_at(self.pattern, first[kept], second[kept]), normals[kept, rows, columns])

    def _add_blocks(self, blocks: Integers, values: Floats) -> None:
        if not len(self.blocks):
            return
        _, width, stride = self.blocks.shape
        within = np.arange(values.shape[1])[:, None] * stride + np.arange(values.shape[2])
        np.add.at(
            self.blocks.reshape(-1), (blocks[:, None, None] * np.int64(width * stride) + within).ravel(), values.ravel()
        )
