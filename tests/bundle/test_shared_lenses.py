import numpy as np
import pytest
from scenes import dense_system, disturbed, make_scene, remaining_gain

from tiepoint.bundle.adjust import adjust_with
from tiepoint.bundle.options import AdjustOptions, SharedLens


@pytest.mark.parametrize("solver", ["cholesky", "iterative"])
@pytest.mark.parametrize("varying", [("f",), ("cx", "cy")])
def test_cameras_that_share_some_terms_reach_the_optimum_of_the_tied_problem(varying, solver, rng):
    start = disturbed(make_scene(rng, models=["SIMPLE_RADIAL"] * 6, points=120), rng)
    lens = SharedLens(np.arange(6), varying)
    options = AdjustOptions(loss="squared", free_intrinsics="all", shared_lenses=[lens], tolerance=1e-12, solver=solver)
    scene = adjust_with(start, options).scene
    is_shared = ~np.isin(scene.cameras[0].param_names, varying)
    assert ((np.ptp([each.params for each in scene.cameras], axis=0) == 0) == is_shared).all()
    residuals, jacobian, _ = dense_system(scene, fixed_names=())
    of_cameras = jacobian[:, 36:60].reshape(-1, 6, 4)
    tied = [
        jacobian[:, :36],
        of_cameras[..., is_shared].sum(axis=1),
        *of_cameras[..., ~is_shared].T.mT,
        jacobian[:, 60:],
    ]
    assert remaining_gain(residuals, np.hstack(tied)) < 1e-3 < 0.5 < remaining_gain(residuals, jacobian)
