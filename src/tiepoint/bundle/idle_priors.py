"""Priors on what an adjustment does not move. None may be passed over in silence."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from tiepoint.arrays import Integers
from tiepoint.bundle.options import DEFAULT_FREE_INTRINSICS
from tiepoint.bundle.priors import IntrinsicPrior, ScenePrior
from tiepoint.bundle.problem import BundleProblem
from tiepoint.errors import InputError
from tiepoint.scene.scene import Scene

MAX_IDLE_MISS_SIGMAS = 5.0
_REMEDY = {
    "camera": "is not in free_intrinsics, or belongs to a camera that sees nothing",
    "photo": "is in fixed_poses, or sees no usable point",
    "readout": "is in fixed_poses, is held by free_readout, or sees no usable point",
    "point": "is in fixed_points, or is seen by too few photos",
}


def default_free_intrinsics(scene: Scene, priors: Sequence[ScenePrior]) -> list[Collection[str]]:
    """For each camera: the usual ones, and any that a prior is about."""
    free = [set(DEFAULT_FREE_INTRINSICS) for _ in scene.cameras]
    for prior in priors:
        if isinstance(prior, IntrinsicPrior):
            bound = prior.bound_to(scene)
            for camera in bound.rows[bound.precision.any(axis=1)]:
                free[camera].add(prior.name)
    return list(free)


def idle_rows(problem: BundleProblem) -> list[Integers]:
    """For each prior, the rows that hold a belief and can move nothing."""
    pairs = zip(problem.given_priors, problem.idle_rows, strict=True)
    return [np.flatnonzero(idle & prior.precision.any(axis=1)) for prior, idle in pairs]


def refuse_unmet(priors: Sequence[ScenePrior], problem: BundleProblem) -> None:
    """Where all priors of one kind are idle and the scene contradicts them, the caller asked for two things at once.

    Some idle rows among others are usual, as when one photo of many with GPS is fixed.
    """
    of_kind = defaultdict(list)
    for index, prior in enumerate(priors):
        of_kind[type(prior), getattr(prior, "name", None), problem.priors[index].kind].append(index)
    for (kind, name, target), indices in of_kind.items():
        if any(problem.priors[index].precision.any() for index in indices):
            continue
        miss = max(np.abs(problem.given_priors[index].residuals(problem.current)).max(initial=0) for index in indices)
        if miss > MAX_IDLE_MISS_SIGMAS:
            raise InputError(
                f"The {kind.__name__} is missed by {miss:.3g} sigmas and can have no effect: "
                f"{name or f'each {target} in it'} {_REMEDY[target]}. Free that, or leave the prior out."
            )
