"""Values at the nodes of a connected graph from measured differences along its edges, some of them wrong."""

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.estimation.losses import CAUCHY, HUBER, rho
from tiepoint.geometry.graphs import heaviest_forest
from tiepoint.jit import kernel

# Huber's loss is convex, so it closes a loop however far it has drifted; Cauchy's then lets go of false edges.
LOSSES = [HUBER] * 4 + [CAUCHY] * 4
MAX_DENSE_NODES = 400
NEGLIGIBLE_WEIGHT = 1e-4  # edges below it are left out of the solve


def average_differences(edges: Integers, differences: Floats, sigmas: Floats, trust: Floats) -> Floats:
    """Start from the most trusted spanning tree, and reweight once for each of LOSSES."""
    node_count = edges.max() + 1
    tree = heaviest_forest(edges, trust, node_count)
    values = solve_differences(edges[tree], differences[tree], np.ones(node_count - 1))
    for loss in LOSSES:
        residuals = differences - (values[edges[:, 1]] - values[edges[:, 0]])
        values += robust_step(edges, residuals, sigmas, trust, loss)
    return values


def robust_step(edges: Integers, residuals: Floats, sigmas: Floats | float, trust: Floats, loss: int) -> Floats:
    """One step of reweighted least squares, under a loss whose scale is each edge's sigma."""
    robust = (residuals**2).sum(axis=1) / sigmas**2
    _to_weights(loss, robust)
    used = (robust > NEGLIGIBLE_WEIGHT) | heaviest_forest(edges, robust, edges.max() + 1)
    return solve_differences(edges[used], residuals[used], ((robust + 1e-8) * trust / sigmas**2)[used])


def solve_differences(edges: Integers, differences: Floats, weights: Floats) -> Floats:
    """Weighted least squares on `value[second] − value[first] = difference`, with the first node at zero."""
    node_count, (first, second) = edges.max() + 1, edges.T
    weights = weights / weights.mean()
    pulls = np.column_stack(
        [
            np.bincount(second, each, node_count) - np.bincount(first, each, node_count)
            for each in differences.T * weights
        ]
    )
    if node_count > MAX_DENSE_NODES:
        return _solve_sparse(edges, weights, pulls)
    entries, (rows, columns) = _laplacian(edges, weights)
    return np.linalg.solve(np.bincount(rows * node_count + columns, entries).reshape(node_count, node_count), pulls)


def _laplacian(edges: Integers, weights: Floats) -> tuple[Floats, tuple[Integers, Integers]]:
    """Entries, which add up, and their rows and columns."""
    first, second = edges.T
    rows, columns = np.r_[0, first, second, first, second], np.r_[0, first, second, second, first]
    return np.r_[1, weights, weights, -weights, -weights], (rows, columns)


def _solve_sparse(edges: Integers, weights: Floats, pulls: Floats) -> Floats:
    """Conjugate gradients, on a factor of the edges in triangles. False edges join far places and would fill it in."""
    from scipy.sparse import csc_array  # slow to import, and small jobs do without
    from scipy.sparse.linalg import LinearOperator, cg, splu

    laplacian = csc_array(_laplacian(edges, weights))
    links = (laplacian < 0).T
    is_local = (links[edges[:, 0]] * links[edges[:, 1]]).sum(axis=1) > 0
    is_local |= heaviest_forest(edges, weights, len(pulls))
    local = csc_array(_laplacian(edges[is_local], weights[is_local]))
    factor = splu(local, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    inverse = LinearOperator(laplacian.shape, factor.solve)
    return np.column_stack([cg(laplacian, each, rtol=1e-4, maxiter=200, M=inverse)[0] for each in pulls.T])


@kernel
def _to_weights(loss: int, squared: Floats) -> None:
    for row in range(len(squared)):
        squared[row] = rho(loss, squared[row], 1.0)[1]
