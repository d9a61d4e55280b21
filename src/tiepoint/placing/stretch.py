"""The stretch that a rolling shutter gives a drone's survey along its flight lines.

Over level ground the photos agree with each other whether or not they are stretched, so only measurements show it.
"""

from collections.abc import Callable

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.mapping.refinement import has_parallel_axes, photo_costs
from tiepoint.mapping.shutter.selection import TRAVEL_PRICE
from tiepoint.mapping.shutter.travel import MAX_TRAVEL, TRIED_TRAVEL, path_velocities, with_travel
from tiepoint.placing.placement import Placement
from tiepoint.scene.scene import Scene

MIN_EVIDENCE = 4.0  # in log-likelihood, which chance gives about once in a hundred surveys
MIN_ANCHORS = 4


def unstretched(placed: Placement, settle: Callable[[Scene], Placement]) -> Placement:
    """With the travel during read-out that takes the stretch away, if there is one and the photos allow it."""
    scene = placed.scene
    if not (has_parallel_axes(scene) and scene.frame_of_photo is None):
        return placed
    velocities = np.einsum("ni,nij->nj", path_velocities(scene), scene.cam_from_world[:, :, :2])
    along = np.linalg.svd(velocities, full_matrices=False)[2][0]
    evidences, stretches = np.transpose([_stretch(*each, along) for each in placed.anchors])
    if evidences[witness := evidences.argmax()] < MIN_EVIDENCE:
        return placed
    # The stretch is linear in the travel, with a sign that depends on which way the sensor is read.
    positions, misses = settle(with_travel(scene, TRIED_TRAVEL)).anchors[int(witness)]
    _, tried = _stretch(positions, misses, along)
    if not abs(TRIED_TRAVEL * stretches[witness]) < MAX_TRAVEL * abs(stretches[witness] - tried):
        return placed
    found = settle(with_travel(scene, TRIED_TRAVEL * stretches[witness] / (stretches[witness] - tried)))
    return found if np.log(photo_costs(found.scene).mean() / photo_costs(scene).mean()) < TRAVEL_PRICE else placed


def _stretch(positions: Floats, misses: Floats, along: Floats) -> tuple[float, float]:
    """The evidence for one beside a similarity, in the plan, and its size."""
    if len(positions) < MIN_ANCHORS:
        return 0.0, 0.0
    spokes, ones = positions[:, :2] - positions[:, :2].mean(axis=0), np.ones((len(positions), 1))
    motions = ones * (1, 0), ones * (0, 1), spokes, spokes[:, ::-1] * (1, -1), np.outer(spokes @ along, along)
    design, misses = np.stack(motions, axis=2).reshape(-1, len(motions)), misses[:, :2].ravel()
    plain, stretched = (np.linalg.lstsq(each, misses)[0] for each in (design[:, :-1], design))
    before, after = (np.linalg.norm(misses - each) + 1e-9 for each in (design[:, :-1] @ plain, design @ stretched))
    return float((len(misses) - len(motions)) * np.log(before / after)), float(stretched[-1])
