"""What the models that map source points to target points share."""

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.model import Model
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.table import CENTRE, SCALE
from tiepoint.jit import kernel


class Transform(Model):
    """`params` is the homogeneous `target_from_source` matrix, and a residual is a distance in the target."""

    inputs = ("source", "target")
    is_matching = True

    def predict(self, params: Floats, problem: Problem, a: Floats) -> Floats:
        matrix = self.publish(params, problem)
        moved = a @ matrix[:, :-1].T + matrix[:, -1]
        return moved[:, :-1] / moved[:, -1:]


@kernel
def out_of_frame(matrix: Floats, frame: Floats) -> None:
    """Change a homogeneous matrix between the table's two inputs, in place, into one between the caller's."""
    size = len(matrix) - 1
    for i in range(size, -1, -1):
        for j in range(size):
            matrix[i, j] /= frame[SCALE, 0]
            matrix[i, size] -= matrix[i, j] * frame[CENTRE, j]
        for j in range(size + 1 if i < size else 0):
            matrix[i, j] = matrix[i, j] * frame[SCALE, size] + frame[CENTRE, size + i] * matrix[size, j]


def into_frame(matrix: Floats, problem: Problem) -> Floats:
    size = problem.split
    return problem.to_frame(size, size) @ matrix @ np.linalg.inv(problem.to_frame(0, size))
