"""Inexact steps by preconditioned conjugate gradients, for systems whose factor would be too large."""

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.bundle.pattern import Pattern
from tiepoint.bundle.system import System
from tiepoint.jit import kernel
from tiepoint.jit.intrinsics import borrowed
from tiepoint.jit.simd import total
from tiepoint.lanes import LANES, add_to, aligned_zeros, number, vector
from tiepoint.parallel import run_ranges

MAX_ITERATIONS = 500
FORCING = 0.03  # stop once an iteration gains this share of the mean gain so far (Nash and Sofer 1990)
MAX_PIECES, MIN_PIECE_BLOCKS = 16, 4000


class ConjugateGradients:
    def __init__(self, system: System) -> None:
        self.system = system

    def factor(self, added_diagonal: Floats) -> bool:
        """Prepare the block-diagonal preconditioner. False if the matrix is not positive definite."""
        system, free = self.system, self.system.free
        width = free.shape[1]
        diagonal_blocks = system.blocks[system.pattern.starts[:-1], :, :width] * (free[:, None] & free[..., None])
        diagonal_blocks[:, range(width), range(width)] += np.where(free, added_diagonal, 1)
        try:
            inverse_roots = np.linalg.inv(np.linalg.cholesky(diagonal_blocks))
        except np.linalg.LinAlgError:
            return False
        self.preconditioner, self.added_diagonal = inverse_roots.mT @ inverse_roots, added_diagonal
        return True

    def solve(self, right_side: Floats) -> Floats:
        free = self.system.free
        residual, step, direction = right_side * free, np.zeros(free.shape), np.zeros(free.shape)
        gain, previous = 0.0, 1.0
        for iteration in range(1, MAX_ITERATIONS + 1):
            guided = np.einsum("nij,nj->ni", self.preconditioner, residual)
            size = (residual * guided).sum()
            direction, previous = guided + size / previous * direction, size
            product = (self._multiply(direction) + self.added_diagonal * direction) * free
            if not (curvature := (direction * product).sum()) > 0:
                break
            step += size / curvature * direction
            residual -= size / curvature * product
            gain += size**2 / curvature
            if iteration * size**2 / curvature < FORCING * gain:
                break
        return step

    def _multiply(self, values: Floats) -> Floats:
        blocks, width = self.system.blocks, values.shape[1]
        padded = aligned_zeros(len(values), blocks.shape[2])
        padded[:, :width] = values

        def multiply(start: int, stop: int) -> Floats:
            product = aligned_zeros(*padded.shape)
            _multiply(self.system.pattern, blocks, start, stop, padded, product)
            return product[:, :width]

        return np.sum(
            run_ranges(multiply, len(blocks), grain=max(MIN_PIECE_BLOCKS, -(-len(blocks) // MAX_PIECES))), axis=0
        )


@kernel
def _multiply(pattern: Pattern, blocks: Floats, start: int, stop: int, values: Floats, product: Floats) -> None:
    pattern = borrowed(pattern)
    _, width, stride = blocks.shape
    for block in range(start, stop):
        row, column = pattern.rows[block], pattern.columns[block]
        for part in range(0, stride, LANES):
            right, mirrored = vector(values, column * stride + part), vector(product, column * stride + part) * 0
            for line in range(width):
                entries = vector(blocks, (block * width + line) * stride + part)
                mirrored += entries * number(values, row * stride + line)
                if row != column:
                    product[row, line] += total(entries * right)
            add_to(product, column * stride + part, mirrored)
