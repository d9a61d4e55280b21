"""How priors enter the cost and the normal equations."""

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.bundle.estimate import Estimate
from tiepoint.bundle.priors import BoundPrior, Dependence, Misses
from tiepoint.bundle.system import System
from tiepoint.bundle.unknowns import NO_NODE, POSE_SIZE, Unknowns
from tiepoint.bundle.weighting import total_cost, weights_of
from tiepoint.lanes import LANES


def prior_cost(priors: list[BoundPrior], estimate: Estimate) -> float:
    return sum(total_cost(prior.loss, _squared(prior.residuals(estimate))) for prior in priors)


def weighted_misses(prior: BoundPrior, estimate: Estimate, weight: float = 1.0) -> Misses:
    """Scaled so that their squares are the prior's share of a reweighted step."""
    misses = prior.misses(estimate)
    roots = np.sqrt(weight * weights_of(prior.loss, _squared(misses.residuals)))[:, None]
    dependences = [each._replace(jacobians=each.jacobians * roots[..., None]) for each in misses.dependences]
    return Misses(misses.residuals * roots, dependences)


def prior_edges(priors: list[BoundPrior], unknowns: Unknowns) -> Integers:
    """The pairs of nodes that priors join."""
    pairs = [_node_of(unknowns, prior.kind)[prior.rows] for prior in priors if prior.rows.ndim == 2]
    edges = np.vstack([np.empty((0, 2), int), *pairs])
    return edges[edges.min(axis=1) > NO_NODE]


def set_pull_on_points(priors: list[BoundPrior], estimate: Estimate, weight: float) -> None:
    """Merge all that pulls on each single point into one target, with a weight along each axis."""
    if not len(pull := estimate.points.pull):
        return
    pull.fill(0)
    for prior in priors:
        if prior.kind == "point" and prior.rows.ndim == 1:
            residuals, slots = prior.residuals(estimate), estimate.slot_of_point[prior.rows] + 1
            weights = weight * weights_of(prior.loss, _squared(residuals))[:, None] * prior.precision
            for column, values in enumerate([*(weights * residuals).T, *(weights * prior.precision).T]):
                pull[:, column] += np.bincount(slots, values, len(pull) * LANES + 1)[1:].reshape(-1, LANES)
    pull[:, :3] = estimate.points.positions + pull[:, :3] / np.maximum(pull[:, 3:], 1e-300)


def add_priors(priors: list[BoundPrior], estimate: Estimate, unknowns: Unknowns, system: System, weight: float) -> None:
    width = unknowns.free.shape[1]
    for prior in priors:
        if prior.kind != "camera" and (_node_of(unknowns, prior.kind)[prior.rows] == NO_NODE).all():
            continue
        residuals, dependences = weighted_misses(prior, estimate, weight)
        nodes, by_nodes = zip(*(_by_node(each, unknowns) for each in dependences), strict=True)
        jacobians = np.concatenate(by_nodes, axis=2)
        parts = [(each, slice(place * width, (place + 1) * width)) for place, each in enumerate(nodes)]
        system.add(parts, jacobians.mT @ jacobians, np.einsum("nij,ni->nj", jacobians, residuals))


def _node_of(unknowns: Unknowns, kind: str) -> Integers:
    return getattr(unknowns, f"{kind}_node")


def _by_node(dependence: Dependence, unknowns: Unknowns) -> tuple[Integers, Floats]:
    """Each row's node, and the derivatives by its entries. A row on a camera depends on intrinsics of one node."""
    kind, rows, jacobians = dependence
    by_node = np.zeros((*jacobians.shape[:2], unknowns.free.shape[1]))
    if kind == "readout":
        jacobians = jacobians[..., : POSE_SIZE + unknowns.motion_size]
    if kind != "camera":
        by_node[..., : jacobians.shape[2]] = jacobians
        return _node_of(unknowns, kind)[rows], by_node
    nodes, by_column = np.full(len(rows), NO_NODE), jacobians[:, 0, unknowns.directions]
    used, columns = np.nonzero(by_column)
    nodes[used] = unknowns.column_node[rows[used], columns]
    by_node[used, 0, unknowns.column_entry[rows[used], columns]] = by_column[used, columns]
    return nodes, by_node


def _squared(residuals: Floats) -> Floats:
    return np.einsum("ni,ni->n", residuals, residuals)
