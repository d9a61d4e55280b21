"""The geometry of two views, on arrays of matches."""

import numpy as np

from tiepoint.arrays import Floats


def sampson_distances(fundamental: Floats, pixels1: Floats, pixels2: Floats) -> Floats:
    """First-order distances to the epipolar constraint (Hartley and Zisserman, section 11.4.3)."""
    lines2 = fundamental[:, :2] @ pixels1.T + fundamental[:, 2:]
    lines1 = fundamental[:2, :2].T @ pixels2.T + fundamental[2, :2, None]
    residuals = lines2[0] * pixels2[:, 0] + lines2[1] * pixels2[:, 1] + lines2[2]
    return abs(residuals) / np.sqrt(lines2[0] ** 2 + lines2[1] ** 2 + lines1[0] ** 2 + lines1[1] ** 2 + 1e-300)
