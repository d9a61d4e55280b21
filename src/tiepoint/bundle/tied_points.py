"""Points that a prior ties to one another. They cannot be eliminated singly, so each is a node of the system."""

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.bundle.batches import Batches
from tiepoint.bundle.linearisation import Layout, Workspace, camera_parts, linearise_batch, make_workspace
from tiepoint.bundle.points import Damping, Points
from tiepoint.bundle.projection import RESIDUAL_X, RESIDUAL_Y, ROW_SIZE
from tiepoint.bundle.system import System
from tiepoint.bundle.unknowns import CENTRE, POSE_SIZE
from tiepoint.estimation.losses import Loss
from tiepoint.jit import kernel
from tiepoint.lanes import LANES


def add_tied_points(
    slots: Integers,
    nodes: Integers,
    batches: Batches,
    views: Floats,
    points: Points,
    loss: Loss,
    layout: Layout,
    system: System,
) -> None:
    """Add what elimination left out when it took these points as fixed."""
    size = POSE_SIZE + len(layout.directions)
    work = make_workspace(layout, batches.length.flat[slots // LANES * LANES].max())
    for (batch, lane), node in zip(np.column_stack(np.divmod(slots, LANES)), nodes, strict=True):
        _linearise(batches, batch, views, points, loss, layout, work)
        length = batches.length[batch, lane]
        photos = batches.photo[batches.starts[batch] :][:length, lane]
        by_camera = work.jacobians[: -layout.jacobian_stride].reshape(-1, LANES, 2, layout.jacobian_stride)
        by_camera = by_camera[:length, lane, :, :size]
        residuals = work.scratch.rows.reshape(-1, ROW_SIZE)[:length, [RESIDUAL_X + lane, RESIDUAL_Y + lane]]
        jacobians = np.concatenate([by_camera, -by_camera[..., CENTRE]], axis=2)  # a point moves against the camera
        normals, descents = jacobians.mT @ jacobians, np.einsum("nij,ni->nj", jacobians, residuals)
        normals[:, :size, :size] = descents[:, :size] = 0
        system.add([*camera_parts(layout, photos), (np.full(length, node), slice(size, None))], normals, descents)


@kernel
def _linearise(
    batches: Batches, batch: int, views: Floats, points: Points, loss: Loss, layout: Layout, work: Workspace
) -> None:
    linearise_batch(batches, batch, views, points, loss, Damping(1.0, False), layout, work)
