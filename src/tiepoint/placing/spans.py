"""Known distances, between two photos or two marked points of a model."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.bundle.priors import DistancePrior
from tiepoint.placing.marks import Marks
from tiepoint.placing.survey import Survey
from tiepoint.scene.scene import Scene

SIGMA_SHARE = 2e-4  # of the distance: a steel tape's
MAX_RATIO = 1.2  # between a distance and the scale that all else gives, beyond which it is a slip


@dataclass(frozen=True)
class Span:
    name: str
    between: Literal["points", "photos"]
    rows: list[int]  # among the marked points or the photos
    metres: float
    length: float  # in the model

    def is_plausible(self, units_per_m: float = 1.0) -> bool:
        return 1 / MAX_RATIO < self.length / (units_per_m * self.metres) < MAX_RATIO

    def prior(self, first_marked_point: int) -> DistancePrior:
        rows = np.add(self.rows, first_marked_point if self.between == "points" else 0)
        return DistancePrior([rows], self.metres, SIGMA_SHARE * self.metres, self.between)


def find_spans(survey: Survey, scene: Scene, marks: Marks, marked_points: Floats) -> list[Span]:
    """The distances whose ends are both in the scene."""
    spans = []
    for first, second, metres in survey.distances:
        is_marked = first in marks.labels
        names, positions = (marks.labels, marked_points) if is_marked else (scene.photo_names(), scene.centres)
        if first in names and second in names:
            rows = [names.index(first), names.index(second)]
            if (length := float(np.linalg.norm(positions[rows[0]] - positions[rows[1]]))) > 0:
                spans.append(Span(f"{first} to {second}", "points" if is_marked else "photos", rows, metres, length))
    return spans
