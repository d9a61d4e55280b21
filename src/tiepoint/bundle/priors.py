"""What is known of a scene besides its photos: GPS, attitude, calibration, control points and scale bars.

Each prior holds many rows of one kind. `sigma` broadcasts against `mean`, and infinity leaves a component free.
With a robust `loss`, a row that misses by more than `scale` sigmas is discounted as a whole.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.bundle.estimate import Estimate
from tiepoint.bundle.unknowns import POSE_SIZE, TERMS_OF_DIRECTION, directions_of
from tiepoint.checks import as_numbers, positive, rows_of
from tiepoint.errors import InputError
from tiepoint.estimation.losses import Loss, loss_code
from tiepoint.geometry.lens import FX, FY
from tiepoint.geometry.rotation import vectors_from_rotations
from tiepoint.geometry.shutter import MOTION_SIZE
from tiepoint.scene.scene import Scene, are_rotations

Kind = Literal["photo", "readout", "camera", "point"]
_BY_ROTATION, _BY_CENTRE = np.eye(6)[:3], np.eye(6)[3:]


class Dependence(NamedTuple):
    kind: Kind
    rows: Integers
    jacobians: Floats  # by a photo's rotation and centre, by each direction of a lens, or by a point's position


class Misses(NamedTuple):
    """Believed minus estimated values, with the derivatives of the estimated ones."""

    residuals: Floats  # rows×components
    dependences: list[Dependence]


@dataclass(frozen=True, eq=False)
class ScenePrior(ABC):
    _: KW_ONLY
    loss: str = "squared"
    scale: float = 3.0

    @abstractmethod
    def bound_to(self, scene: Scene) -> "BoundPrior":
        """Checked against the scene, with its values as full arrays."""

    def _bind(
        self, kind: Kind, rows: Integers, mean: Any, sigma: Any, shape: tuple[int, ...], measure: Any
    ) -> "BoundPrior":
        name = type(self).__name__
        mean, sigma = as_numbers(mean, f"{name}'s mean"), as_numbers(sigma, f"{name}'s sigma")
        try:
            sigma = np.broadcast_to(sigma, (len(rows), *shape[:1]))
            mean = np.broadcast_to(mean, (len(rows), *shape))
        except ValueError as error:
            raise InputError(
                f"{name} has {len(rows)} rows, so its mean must broadcast to {(len(rows), *shape)} and its sigma to "
                f"{(len(rows), *shape[:1])}."
            ) from error
        if not (sigma > 0).all():
            raise InputError(f"{name}'s sigma must be positive. Use infinity for a component that it leaves free.")
        mean = np.where(np.isinf(sigma) & np.isnan(mean), 0, mean) if len(shape) < 2 else mean
        if not np.isfinite(mean).all():
            raise InputError(f"{name}'s mean must be finite wherever its sigma is.")
        loss = Loss(loss_code(self.loss), positive(self.scale, f"{name}'s scale"))
        return BoundPrior(kind, rows, mean, 1 / (sigma if shape else sigma[:, None]), loss, measure)


@dataclass(frozen=True, eq=False)
class BoundPrior:
    kind: Kind
    rows: Integers  # n, or n×2 for pairs
    mean: Floats
    precision: Floats  # rows×components: 1/sigma
    loss: Loss
    measure: Any  # a function of the estimate, rows and mean that gives `Misses`

    @property
    def can_place(self) -> bool:
        """Whether it cares where the scene is."""
        return self.kind in ("photo", "point")

    @property
    def ends(self) -> Integers:
        """`rows` as n×1, or n×2."""
        return self.rows if self.rows.ndim == 2 else self.rows[:, None]

    def without(self, rows: Mask) -> "BoundPrior":
        """With no belief in these rows, which keep their places."""
        return replace(self, precision=self.precision * ~rows[:, None]) if rows.any() else self

    def thinned(self, max_rows: int) -> "BoundPrior":
        kept = slice(None, None, len(self.rows) // max_rows + 1)
        return replace(self, rows=self.rows[kept], mean=self.mean[kept], precision=self.precision[kept])

    def residuals(self, estimate: Estimate) -> Floats:
        """In sigmas."""
        return self.measure(estimate, self.rows, self.mean).residuals * self.precision

    def misses(self, estimate: Estimate) -> Misses:
        """In sigmas."""
        residuals, dependences = self.measure(estimate, self.rows, self.mean)
        whitened = [each._replace(jacobians=each.jacobians * self.precision[..., None]) for each in dependences]
        return Misses(residuals * self.precision, whitened)


@dataclass(frozen=True, eq=False)
class PositionPrior(ScenePrior):
    """Where photos were taken, such as by GPS. `mean` is n×3."""

    photos: ArrayLike
    mean: ArrayLike
    sigma: ArrayLike

    def bound_to(self, scene: Scene) -> BoundPrior:
        return self._bind(
            "photo", rows_of(self.photos, scene.photo_count, "photos"), self.mean, self.sigma, (3,), _positions
        )


@dataclass(frozen=True, eq=False)
class PointPrior(ScenePrior):
    """Where points lie: control points. `mean` is n×3."""

    points: ArrayLike
    mean: ArrayLike
    sigma: ArrayLike

    def bound_to(self, scene: Scene) -> BoundPrior:
        return self._bind(
            "point", rows_of(self.points, len(scene.points), "points"), self.mean, self.sigma, (3,), _points
        )


@dataclass(frozen=True, eq=False)
class OrientationPrior(ScenePrior):
    """How photos were turned. `mean` holds the 3×3 rotations of `cam_from_world`; sigmas are about the world's axes."""

    photos: ArrayLike
    mean: ArrayLike
    sigma_deg: ArrayLike

    def bound_to(self, scene: Scene) -> BoundPrior:
        sigma = np.radians(as_numbers(self.sigma_deg, "OrientationPrior's sigma"))
        bound = self._bind(
            "photo", rows_of(self.photos, scene.photo_count, "photos"), self.mean, sigma, (3, 3), _orientations
        )
        if not are_rotations(bound.mean).all():
            raise InputError("OrientationPrior's mean must hold 3×3 rotation matrices.")
        return bound


@dataclass(frozen=True, eq=False)
class IntrinsicPrior(ScenePrior):
    """One parameter of cameras, by COLMAP's name for it, such as "f" or "cx"."""

    cameras: ArrayLike
    name: str
    mean: ArrayLike
    sigma: ArrayLike

    def bound_to(self, scene: Scene) -> BoundPrior:
        rows = rows_of(self.cameras, len(scene.cameras), "cameras")
        cameras = [scene.cameras[row] for row in rows]
        if lacking := next((camera for camera in cameras if self.name not in camera.param_names), None):
            raise InputError(f"A {lacking.model} camera has no {self.name!r}, but {', '.join(lacking.param_names)}.")
        directions = np.array([directions_of(each.model)[each.param_names.index(self.name)] for each in cameras], int)

        def measure(estimate: Estimate, rows: Integers, mean: Floats) -> Misses:
            values = estimate.lenses[rows, TERMS_OF_DIRECTION[directions].argmax(axis=1)]
            by_direction = np.eye(len(TERMS_OF_DIRECTION))[directions, None]
            return Misses((mean - values)[:, None], [Dependence("camera", rows, by_direction)])

        return self._bind("camera", rows, self.mean, self.sigma, (), measure)


@dataclass(frozen=True, eq=False)
class AspectPrior(ScenePrior):
    """The logarithm of fy over fx, which is 0 for square pixels."""

    cameras: ArrayLike
    mean: ArrayLike
    sigma: ArrayLike

    def bound_to(self, scene: Scene) -> BoundPrior:
        return self._bind(
            "camera", rows_of(self.cameras, len(scene.cameras), "cameras"), self.mean, self.sigma, (), _aspects
        )


@dataclass(frozen=True, eq=False)
class ReadoutPrior(ScenePrior):
    """How photos' cameras moved while a rolling shutter was read. `mean` is n×6, as `Scene.readout_motions` is."""

    photos: ArrayLike
    mean: ArrayLike
    sigma: ArrayLike

    def bound_to(self, scene: Scene) -> BoundPrior:
        if scene.readout_motions is None:
            raise InputError("ReadoutPrior needs a scene with readout_motions. Give it zeros to start from.")
        rows = rows_of(self.photos, scene.photo_count, "photos")
        return self._bind("readout", rows, self.mean, self.sigma, (MOTION_SIZE,), _readout_motions)


@dataclass(frozen=True, eq=False)
class DistancePrior(ScenePrior):
    """Scale bars: the distances within `pairs` (n×2) of points, or with `between="photos"` of camera centres."""

    pairs: ArrayLike
    mean: ArrayLike
    sigma: ArrayLike
    between: Literal["points", "photos"] = "points"

    def bound_to(self, scene: Scene) -> BoundPrior:
        if self.between not in ("points", "photos"):
            raise InputError(f'A distance is between "points" or "photos", not {self.between!r}.')
        if np.shape(self.pairs)[-1:] != (2,):
            raise InputError(f"DistancePrior's pairs must have shape n×2, not {np.shape(self.pairs)}.")
        count, locate = (len(scene.points), _points) if self.between == "points" else (scene.photo_count, _positions)
        pairs = rows_of(np.ravel(self.pairs), count, self.between).reshape(-1, 2)

        def measure(estimate: Estimate, pairs: Integers, mean: Floats) -> Misses:
            (to_first, (first,)), (to_second, (second,)) = (locate(estimate, rows, np.zeros(3)) for rows in pairs.T)
            distances = np.linalg.norm(to_second - to_first, axis=1)
            along = ((to_second - to_first) / np.maximum(distances, 1e-300)[:, None])[:, None]
            ends = [end._replace(jacobians=sign * along @ end.jacobians) for end, sign in ((first, 1), (second, -1))]
            return Misses((mean - distances)[:, None], ends)

        bound = self._bind("point" if self.between == "points" else "photo", pairs, self.mean, self.sigma, (), measure)
        if (bound.mean <= 0).any() or (pairs[:, 0] == pairs[:, 1]).any():
            raise InputError(f"A distance must be positive, and between two different {self.between}.")
        return bound


def bind_priors(priors: Sequence[ScenePrior], scene: Scene) -> list[BoundPrior]:
    if not all(isinstance(prior, ScenePrior) for prior in priors):
        raise InputError(
            f"priors must each be one of {', '.join(kind.__name__ for kind in ScenePrior.__subclasses__())}."
        )
    return [prior.bound_to(scene) for prior in priors]


def _positions(estimate: Estimate, photos: Integers, mean: Floats) -> Misses:
    return Misses(mean - estimate.centres[photos], [Dependence("photo", photos, _BY_CENTRE)])


def _points(estimate: Estimate, points: Integers, mean: Floats) -> Misses:
    return Misses(mean - estimate.positions(points), [Dependence("point", points, np.eye(3))])


def _readout_motions(estimate: Estimate, photos: Integers, mean: Floats) -> Misses:
    assert estimate.readout_motions is not None
    jacobians = np.pad(estimate.motion_by_step()[photos], [(0, 0), (0, 0), (POSE_SIZE, 0)])
    return Misses(mean - estimate.readout_motions[photos], [Dependence("readout", photos, jacobians)])


def _aspects(estimate: Estimate, cameras: Integers, mean: Floats) -> Misses:
    focals, by_direction = estimate.lenses[cameras][:, [FX, FY]], np.zeros((len(cameras), 1, len(TERMS_OF_DIRECTION)))
    by_direction[:, 0, [FX, FY]] = [-1, 1] / focals
    return Misses(mean[:, None] - np.diff(np.log(focals)), [Dependence("camera", cameras, by_direction)])


def _orientations(estimate: Estimate, photos: Integers, mean: Floats) -> Misses:
    """The derivative is the inverse left Jacobian of the rotation group."""
    turns = vectors_from_rotations(estimate.rotations[photos].mT @ mean)
    skew, angles = np.cross(np.eye(3), turns[:, None]), np.linalg.norm(turns, axis=1).clip(1e-4)[:, None, None]
    jacobians = np.eye(3) - skew / 2 + (1 - angles / 2 / np.tan(angles / 2)) / angles**2 * skew @ skew
    return Misses(turns, [Dependence("photo", photos, jacobians @ _BY_ROTATION)])
