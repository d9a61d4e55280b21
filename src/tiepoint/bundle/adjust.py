"""Bundle adjustment: refine poses, intrinsics and points together."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.arrays import Integers
from tiepoint.bundle.covariance import LEVELS, Covariance, covariance_of
from tiepoint.bundle.free_intrinsics import free_terms
from tiepoint.bundle.idle_priors import default_free_intrinsics, idle_rows, refuse_unmet
from tiepoint.bundle.noise import fitted_noise
from tiepoint.bundle.options import DEFAULT_FREE_INTRINSICS, MOTION_SIZES, AdjustOptions, Names
from tiepoint.bundle.priors import ScenePrior, bind_priors
from tiepoint.bundle.problem import BundleProblem
from tiepoint.bundle.schedule import descend
from tiepoint.bundle.solvers import SOLVERS
from tiepoint.bundle.unknowns import FreeTerms
from tiepoint.checks import at_least, mask_of, positive
from tiepoint.errors import InputError
from tiepoint.estimation.levenberg_marquardt import CONVERGED, STOP_REASONS
from tiepoint.estimation.losses import loss_code
from tiepoint.parallel import limit_threads
from tiepoint.scene.scene import Scene, check_scene


@dataclass(frozen=True, eq=False)
class LeftOut:
    """What could take no part. These photos and points keep their places, and the costs omit these observations."""

    observations_behind: Integers  # their points began behind the camera
    points: Integers  # seen in front of fewer than two photos, and neither fixed nor under a prior
    photos: Integers  # with no observation left
    prior_rows: list[Integers]  # of each prior: on what is held, or is left out itself


@dataclass(frozen=True, eq=False)
class Adjustment:
    scene: Scene
    initial_cost: float  # both costs are under the final scale, and include the priors
    final_cost: float
    iterations: int
    converged: bool
    stop_reason: str
    scale: float  # of the loss
    noise: float  # the standard deviation of one coordinate, from the residuals; in sigmas where the scene has them
    left_out: LeftOut
    parts: Integers  # for each photo, which connected part of the scene it is in; -1 if left out
    covariance: Covariance | None

    def notices(self) -> list[str]:
        """What the caller should know besides the numbers, as sentences."""
        counted = {
            "Observations left out because their point is behind the camera": len(self.left_out.observations_behind),
            "Points left as they were because fewer than two photos see them": len(self.left_out.points),
            "Photos left as they were because they see no usable point": len(self.left_out.photos),
            "Rows of priors without effect because they are about what is held or left out": sum(
                map(len, self.left_out.prior_rows)
            ),
        }
        notices = [f"{text}: {count}." for text, count in counted.items() if count]
        if self.parts.max() > 0:
            notices.append(f"The scene has {self.parts.max() + 1} parts that share no point. Each was adjusted alone.")
        if not self.converged:
            notices.append(f"The adjustment did not converge: {self.stop_reason}.")
        return notices


def adjust(
    scene: Scene,
    loss: str = "cauchy",
    scale: float | None = None,
    *,
    free_intrinsics: Names | Sequence[Collection[str]] = DEFAULT_FREE_INTRINSICS,
    fixed_poses: ArrayLike = False,
    fixed_points: ArrayLike = False,
    fixed_mountings: ArrayLike = False,
    free_readout: str = "all",
    priors: ScenePrior | Sequence[ScenePrior] = (),
    covariance: bool | str = False,
    max_iterations: int = 100,
    tolerance: float = 1e-4,
    solver: str = "auto",
    callback: Callable[[int, float], bool | None] | None = None,
    threads: int | None = None,
) -> Adjustment:
    """Minimise ½ Σ ρ(‖observed − predicted‖²) plus the priors. `scene` is left unchanged.

    Args:
        loss: squared, absolute, huber, soft_l1, cauchy, geman_mcclure or tukey.
        scale: The loss's scale in pixels, or in sigmas if the scene has them. By default it follows the noise.
        free_intrinsics: Parameters such as "k1", or the groups "focal_length", "principal_point", "distortion" and
            "all": one collection for all cameras, or one for each. The default also frees what an
            `IntrinsicPrior` is about.
        fixed_poses, fixed_points: Indices, a mask, or True for all.
        fixed_mountings: The same, of the cameras whose `cam_from_rig` is held. A fixed pose holds its camera's too.
        free_readout: What may change of the scene's `readout_motions`: "all", their "turn", or "none".
        priors: Any of `PositionPrior`, `OrientationPrior`, `IntrinsicPrior`, `PointPrior`, `DistancePrior` and
            `ReadoutPrior`.
        covariance: True for everything, "cameras" to skip the points, or "intrinsics" for those alone.
        max_iterations: With 0 nothing moves, which gives the cost, noise and covariance of a scene as it is.
        tolerance: Stop once a step gains less than this share of the cost.
        solver: "cholesky" or "iterative" in place of the automatic choice.
        callback: Hears the iteration and the cost between steps, and stops the adjustment by returning False.
    """
    options = AdjustOptions(
        loss=loss,
        scale=None if scale is None else positive(scale, "scale"),
        free_intrinsics=free_intrinsics,
        fixed_poses=fixed_poses,
        fixed_points=fixed_points,
        fixed_mountings=fixed_mountings,
        free_readout=free_readout,
        priors=priors if isinstance(priors, Sequence) else [priors],
        covariance=covariance,
        max_iterations=at_least(max_iterations, 0, "max_iterations"),
        tolerance=0.0 if tolerance == 0 else positive(tolerance, "tolerance"),
        solver=solver,
        callback=callback,
    )
    if covariance not in (False, True, *LEVELS):
        raise InputError(f"covariance must be True, False or one of {', '.join(LEVELS)}, not {covariance!r}.")
    if str(free_readout) not in MOTION_SIZES:
        raise InputError(f"free_readout must be one of {', '.join(MOTION_SIZES)}, not {free_readout!r}.")
    if solver not in SOLVERS:
        raise InputError(f"Unknown solver {solver!r}. Use one of {', '.join(SOLVERS)}.")
    check_scene(scene, "adjust")
    if free_intrinsics is DEFAULT_FREE_INTRINSICS and options.priors:
        options = replace(options, free_intrinsics=default_free_intrinsics(scene, options.priors))
    with limit_threads(threads):
        problem = problem_of(scene, options)
        adjustment = _solved(problem, options)
    if options.max_iterations:
        refuse_unmet(options.priors, problem)
    return adjustment


def adjust_with(scene: Scene, options: AdjustOptions) -> Adjustment:
    """`adjust`, for a scene and options that are known to be sound."""
    return _solved(problem_of(scene, options), options)


def _solved(problem: BundleProblem, options: AdjustOptions) -> Adjustment:
    code = loss_code(options.loss)
    summary = descend(problem, code, options.scale, options.max_iterations, options.tolerance, options.callback)
    level = options.covariance if isinstance(options.covariance, str) else "all"
    return Adjustment(
        scene=problem.scene(),
        initial_cost=summary.initial_cost,
        final_cost=summary.final_cost,
        iterations=summary.iterations,
        converged=summary.stop == CONVERGED,
        stop_reason=STOP_REASONS[summary.stop],
        scale=problem.loss.scale,
        noise=fitted_noise(problem)[0],
        left_out=LeftOut(
            np.flatnonzero(problem.behind),
            np.flatnonzero(~problem.seen_points),
            np.flatnonzero(~problem.seen_photos),
            idle_rows(problem),
        ),
        parts=problem.parts,
        covariance=covariance_of(problem, level) if options.covariance else None,
    )


def problem_of(scene: Scene, options: AdjustOptions, terms: FreeTerms | None = None) -> BundleProblem:
    return BundleProblem(
        scene,
        mask_of(options.fixed_poses, scene.photo_count, "photos"),
        mask_of(options.fixed_points, len(scene.points), "points"),
        terms or free_terms(scene.cameras, options.free_intrinsics, options.shared_lenses),
        bind_priors(options.priors, scene),
        options.solver,
        mask_of(options.fixed_mountings, len(scene.cameras), "cameras"),
        MOTION_SIZES[options.free_readout],
    )
