"""What the models that map source points to target points share."""

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.model import Model
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.table import CENTRE, SCALE


class Transform(Model):
    """`params` is the homogeneous `target_from_source` matrix, and a residual is a distance in the target."""

    inputs = ("source", "target")
    is_matching = True

    def predict(self, params: Floats, problem: Problem, a: Floats) -> Floats:
        matrix = self.publish(params, problem)
        moved = a @ matrix[:, :-1].T + matrix[:, -1]
        return moved[:, :-1] / moved[:, -1:]


def out_of_frame(matrix: Floats, problem: Problem) -> Floats:
    """Change a homogeneous matrix between the table's two inputs, in place, into one between the caller's."""
    centre, scale, size = problem.frame[CENTRE], problem.frame[SCALE], problem.split
    matrix[:, :-1] /= scale[0]
    matrix[:, -1] -= matrix[:, :-1] @ centre[:size]
    matrix[:-1] = matrix[:-1] * scale[-1] + centre[size:, None] * matrix[-1]
    return matrix


def into_frame(matrix: Floats, problem: Problem) -> Floats:
    size = problem.split
    return problem.to_frame(size, size) @ matrix @ np.linalg.inv(problem.to_frame(0, size))
