"""What an adjustment is asked to do, as one value that the mapper can keep and vary."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from numpy.typing import ArrayLike

from tiepoint.arrays import Integers
from tiepoint.bundle.priors import ScenePrior

Names = str | Collection[str]
DEFAULT_FREE_INTRINSICS = ("focal_length", "distortion")
MOTION_SIZES = {"none": 0, "turn": 3, "all": 6}  # for each choice of `free_readout`


class SharedLens(NamedTuple):
    """Cameras of one photo each, whose free intrinsics move together, except for those named in `varying`."""

    cameras: Integers
    varying: Collection[str]


@dataclass(frozen=True, eq=False, kw_only=True)
class AdjustOptions:
    """The arguments of `adjust`, which explains them."""

    loss: str = "cauchy"
    scale: float | None = None
    free_intrinsics: Names | Sequence[Collection[str]] = DEFAULT_FREE_INTRINSICS
    shared_lenses: Sequence[SharedLens] = ()
    fixed_poses: ArrayLike = False
    fixed_points: ArrayLike = False
    fixed_mountings: ArrayLike = False
    free_readout: str = "all"
    priors: Sequence[ScenePrior] = ()
    covariance: bool | str = False
    max_iterations: int = 100
    tolerance: float = 1e-4
    solver: str = "auto"
    callback: Callable[[int, float], bool | None] | None = None
