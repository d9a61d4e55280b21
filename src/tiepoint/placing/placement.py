"""A model in its place, and how well it agrees with what was measured."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tiepoint.arrays import Floats
from tiepoint.bundle.priors import ScenePrior
from tiepoint.scene.scene import Scene

Basis = Literal["control", "gps", "distance", "rig"]
ResidualKind = Literal["gps", "control", "check", "distance"]


class Residual(NamedTuple):
    name: str
    kind: ResidualKind
    metres: Floats  # the model minus the measurement
    is_blunder: bool


class MarkError(NamedTuple):
    label: str
    photo: str
    pixels: float
    is_blunder: bool
    reason: str | None  # why it was not used


class SurveyedScene(NamedTuple):
    scene: Scene
    priors: list[ScenePrior]
    keyframes: list[int]  # the photos that measurements name
    pose_errors: Floats | None = None  # those of `Offsets`


@dataclass(frozen=True)
class Placement:
    scene: Scene
    scaled_by: Basis | None = None
    is_on_earth: bool = False  # in the survey's local frame
    accuracy_m: float | None = None  # of the measurements as a whole, horizontally
    vertical_sigma_deg: float | None = None  # None where measurements or the user gave the vertical
    control_failure: str | None = None  # why control points could not place it
    warnings: list[str] = field(default_factory=list)
    residuals: list[Residual] = field(default_factory=list)
    marks: list[MarkError] = field(default_factory=list)
    anchors: Sequence[tuple[Floats, Floats]] = ()  # for GPS and for control: the trusted positions, and their misses
    # The last adjustment, of which the uncertainty follows: the scene with its marked points, and the survey.
    problem: SurveyedScene | None = None
