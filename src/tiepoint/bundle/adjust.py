"""Bundle adjustment: refine poses, intrinsics and points together."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from tiepoint.bundle.choices import DEFAULT_FREE_INTRINSICS, Names, free_directions, mask_of, positive_number
from tiepoint.bundle.priors import ScenePrior, bind_priors
from tiepoint.bundle.problem import BundleProblem
from tiepoint.bundle.schedule import descend
from tiepoint.estimation.levenberg_marquardt import CONVERGED, STOP_REASONS
from tiepoint.estimation.losses import loss_code
from tiepoint.parallel import limit_threads
from tiepoint.scene.scene import Scene


@dataclass(frozen=True, eq=False)
class Adjustment:
    scene: Scene
    initial_cost: float  # both costs are under the final scale, and include the priors
    final_cost: float
    iterations: int
    converged: bool
    stop_reason: str
    scale: float


def adjust(
    scene: Scene,
    loss: str = "cauchy",
    scale: float | None = None,
    *,
    free_intrinsics: Names | Sequence[Collection[str]] = DEFAULT_FREE_INTRINSICS,
    fixed_poses: ArrayLike = False,
    fixed_points: ArrayLike = False,
    priors: ScenePrior | Sequence[ScenePrior] = (),
    max_iterations: int = 100,
    tolerance: float = 1e-4,
    solver: str = "auto",
    callback: Callable[[int, float], bool | None] | None = None,
    threads: int | None = None,
) -> Adjustment:
    """Minimise ½ Σ ρ(‖observed − predicted‖²) plus the priors. `scene` is left unchanged."""
    code = loss_code(loss)
    scale = None if scale is None else positive_number(scale, "scale")
    scene.check_values()
    with limit_threads(threads):
        problem = BundleProblem(
            scene,
            mask_of(fixed_poses, scene.photo_count, "photos"),
            mask_of(fixed_points, len(scene.points), "points"),
            free_directions(scene.cameras, free_intrinsics),
            bind_priors(priors, scene),
            solver,
        )
        summary = descend(problem, code, scale, max_iterations, tolerance, callback)
        return Adjustment(
            problem.scene(),
            summary.initial_cost,
            summary.final_cost,
            summary.iterations,
            summary.stop == CONVERGED,
            STOP_REASONS[summary.stop],
            problem.loss.scale,
        )
