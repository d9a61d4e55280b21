"""Rotation averaging: reweighted least squares in the tangent space (Chatterjee and Govindu 2013), started from a
spanning tree of the edges whose cycles close (Lerman and Shi 2022).
"""

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.estimation.losses import GEMAN_MCCLURE, HUBER
from tiepoint.geometry.graphs import expand_ranges, heaviest_forest
from tiepoint.geometry.rotation import rotation_angles_deg, rotations_from_vectors, vectors_from_rotations
from tiepoint.mapping.poses.averaging import robust_step

CYCLE_ERROR_DEG = 5.0
UNCHECKED_TRUST, REFUTED_TRUST = 0.2, 0.01  # of an edge in no triangle, and of one in none that closes
SOUND_TRUST = 0.5
LOSS_SCALES_DEG = (10, 10, 10, 5, 5, 5, 3, 3)
TRIANGLES_AT_ONCE = 200_000


def average_rotations(edges: Integers, relative: Floats, weights: Floats, cycle_trust: Floats | None = None) -> Floats:
    """`cam_from_world` rotations of a connected graph whose edges hold `cam2_from_cam1`, lower node first."""
    cycle_trust = trust_by_cycles(edges, relative) if cycle_trust is None else cycle_trust
    trust = weights * cycle_trust
    tree = heaviest_forest(edges, trust, edges.max() + 1)

    def descended(rotations: Floats, used: Mask | slice, loss: int) -> Floats:
        for scale_deg in LOSS_SCALES_DEG:
            residuals = vectors_from_rotations(_mismatch(edges[used], relative[used], rotations))
            step = robust_step(edges[used], residuals, np.radians(scale_deg), trust[used], loss)
            rotations = rotations @ rotations_from_vectors(step)
        return rotations

    def cost(rotations: Floats) -> float:
        return -np.sum(trust / (1 + (rotation_errors_deg(edges, relative, rotations) / LOSS_SCALES_DEG[0]) ** 2))

    rotations = descended(chained(edges[tree], relative[tree]), slice(None), GEMAN_MCCLURE)
    is_sound = tree | (cycle_trust > SOUND_TRUST)
    if rotation_errors_deg(edges, relative, rotations)[is_sound].max() < CYCLE_ERROR_DEG:
        return rotations
    # Sound edges that disagree close a long loop that has drifted, or join repeated structure. Forcing them to agree
    # costs next to nothing in the first case and much in the second.
    return min(rotations, descended(descended(rotations, is_sound, HUBER), slice(None), GEMAN_MCCLURE), key=cost)


def rotation_errors_deg(edges: Integers, relative: Floats, rotations: Floats) -> Floats:
    return rotation_angles_deg(_mismatch(edges, relative, rotations))


def _mismatch(edges: Integers, relative: Floats, rotations: Floats) -> Floats:
    return rotations[edges[:, 1]].mT @ relative @ rotations[edges[:, 0]]


def _triangles(edges: Integers) -> Integers:
    """Rows of the edges (i, j), (j, k) and (i, k), with i < j < k."""
    keys = edges[:, 0] << 32 | edges[:, 1]
    order = np.argsort(keys)
    keys, onward = keys[order], np.bincount(edges[:, 0], minlength=edges.max() + 1)
    ij, jk = expand_ranges((onward.cumsum() - onward)[edges[:, 1]], onward[edges[:, 1]])
    wanted = edges[ij, 0] << 32 | edges[order[jk], 1]
    ik = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.column_stack([ij, order[jk], order[ik]])[keys[ik] == wanted]


def trust_by_cycles(edges: Integers, relative: Floats) -> Floats:
    """For each edge, the share of its triangles that close, counting each by the trust in its other two edges."""
    triangles = _triangles(edges)
    parts = np.array_split(triangles, len(triangles) // TRIANGLES_AT_ONCE + 1)
    traces = np.concatenate(
        [((relative[jk] @ relative[ij]) * relative[ik]).sum(axis=(1, 2)) for ij, jk, ik in map(np.transpose, parts)]
    )
    closes = 1 / (1 + np.maximum(3 - traces, 0) / np.radians(CYCLE_ERROR_DEG) ** 2) ** 2
    trust = np.ones(len(edges))
    for _ in range(4):
        say = (trust[triangles].prod(axis=1, keepdims=True) / trust[triangles]).ravel()
        agreeing, asked = (np.bincount(triangles.ravel(), each, len(edges)) for each in (say * closes.repeat(3), say))
        trust = np.maximum((agreeing + 0.1 * UNCHECKED_TRUST) / (asked + 0.1), REFUTED_TRUST)
    return trust


def chained(tree: Integers, relative: Floats) -> Floats:
    """The rotations that a spanning tree gives."""
    steps: list[list[tuple[int, Floats]]] = [[] for _ in range(len(tree) + 1)]
    for (first, second), rotation in zip(tree.tolist(), relative, strict=True):
        steps[first].append((second, rotation))
        steps[second].append((first, rotation.T))
    rotations, pending = {0: np.eye(3)}, [0]
    for node in pending:
        for other, rotation in steps[node]:
            if other not in rotations:
                rotations[other] = rotation @ rotations[node]
                pending.append(other)
    return np.array([rotations[node] for node in range(len(steps))])
