"""The models that are linear in their parameters, whose least squares one Gauss-Newton step solves exactly."""

from dataclasses import dataclass

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.checks import at_least
from tiepoint.errors import InputError
from tiepoint.estimation.compiled import CompiledModel, add_step, addresses, given_start
from tiepoint.estimation.model import Model
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.table import CENTRE, EACH_COLUMN, SCALE
from tiepoint.geometry.algebra import dot, inverse, multiply
from tiepoint.jit import kernel
from tiepoint.jit.simd import splat
from tiepoint.lanes import LANES, lanes, put
from tiepoint.models.small_algebra import set_vector, simplex_of
from tiepoint.models.transform import Transform, into_frame, out_of_frame

_NO_DAMPING = 1e-15
MAX_PARAMS = 2000
MAX_DEGREE = 15  # beyond it, double precision cannot hold a polynomial's coefficients in powers of x


class _Regression(Model):
    inputs = ("x", "y")
    scaling = EACH_COLUMN
    is_signed = is_regression = True

    def design(self, x: Floats) -> Floats:
        """The terms that the parameters multiply, for x in the table's frame."""
        raise NotImplementedError

    def terms_from_frame(self, problem: Problem) -> Floats:
        """The matrix that turns coefficients of those terms into coefficients of the caller's x."""
        raise NotImplementedError

    def linear_map(self, problem: Problem) -> Floats:
        return np.kron(np.eye(problem.widths[1]), self.terms_from_frame(problem) * problem.frame[SCALE, -1])

    def publish(self, params: Floats, problem: Problem) -> Floats:
        rows = params.reshape(problem.widths[1], -1) @ self.terms_from_frame(problem).T * problem.frame[SCALE, -1]
        rows[:, -1] += problem.frame[CENTRE, problem.split :]
        return rows[0] if len(rows) == 1 else rows

    def adopt(self, params: Floats, problem: Problem) -> Floats:
        rows = np.array(params, ndmin=2)
        rows[:, -1] -= problem.frame[CENTRE, problem.split :]
        return np.linalg.solve(self.linear_map(problem), rows.ravel())

    def least_squares_start(self, problem: Problem) -> Floats:
        return np.zeros(problem.compiled.param_count)

    def predict(self, params: Floats, problem: Problem, a: Floats) -> Floats:
        y = self.design(problem.into_table(a)) @ params.reshape(problem.widths[1], -1).T
        y = y * problem.frame[SCALE, -1] + problem.frame[CENTRE, problem.split :]
        return y[:, 0] if y.shape[1] == 1 else y


@dataclass(frozen=True)
class Linear(_Regression):
    """y = slopes · x + intercept, for x of one column or several. `params` is the slopes, then the intercept.

    Where y has several columns, `params` has a row for each, and a residual is a distance.
    """

    def compile(self, width_a: int, width_b: int) -> CompiledModel:
        if (size := (width_a + 1) * width_b) > MAX_PARAMS:
            raise InputError(
                f"A linear model may have {MAX_PARAMS} parameters, not {size}. Is each row one observation?"
            )
        constants, kernels = np.zeros(1 + size), addresses(given_start, evaluate, add_step)
        constants[0] = width_a
        return CompiledModel(*kernels, constants, width_a + 1, size, size, width_b, sample_steps=1, damping=_NO_DAMPING)

    def design(self, x: Floats) -> Floats:
        return np.column_stack([x, np.ones(len(x))])

    def terms_from_frame(self, problem: Problem) -> Floats:
        return problem.to_frame(0, problem.split).T

    def param_names(self, params: Floats) -> list[str]:
        slopes = [f"slope {index + 1}" for index in range(params.shape[-1] - 1)]
        return [*(slopes if len(slopes) > 1 else ["slope"]), "intercept"] * (params.size // params.shape[-1])

    def spans(self, problem: Problem) -> list[tuple[Floats, int]]:
        return [(problem.inputs()[0], problem.split)]


@dataclass(frozen=True)
class Polynomial(_Regression):
    """y as a polynomial in x. `params` has the highest power first, as in `numpy.polyval`."""

    degree: int

    widths = ((1, 1),)

    def __post_init__(self) -> None:
        vars(self)["degree"] = at_least(self.degree, 0, "degree")
        if self.degree > MAX_DEGREE:
            raise InputError(f"A polynomial's degree may be at most {MAX_DEGREE}, not {self.degree}.")

    def compile(self, width_a: int, width_b: int) -> CompiledModel:
        size, kernels = self.degree + 1, addresses(given_start, evaluate_powers, add_step)
        return CompiledModel(*kernels, np.zeros(size), size, size, size, 1, sample_steps=1, damping=_NO_DAMPING)

    def design(self, x: Floats) -> Floats:
        return np.vander(x[:, 0], self.degree + 1)

    def terms_from_frame(self, problem: Problem) -> Floats:
        matrix, power, line = np.zeros((self.degree + 1,) * 2), np.ones(1), problem.to_frame(0, 1)[0]
        for term in range(self.degree, -1, -1):
            matrix[term:, term], power = power, np.convolve(power, line)
        return matrix

    def param_names(self, params: Floats) -> list[str]:
        return [{0: "constant", 1: "x"}.get(power, f"x^{power}") for power in range(self.degree, -1, -1)]

    def spans(self, problem: Problem) -> list[tuple[Floats, int]]:
        """Distinct values of x count as dimensions here."""
        distinct = min(len(np.unique(problem.inputs()[0])), self.degree + 1)
        return [(np.eye(distinct), self.degree)]

    def lack(self, rank: int, needed: int) -> str:
        return f"hold {rank + 1} distinct values, and need {needed + 1}" if rank else super().lack(rank, needed)


@dataclass(frozen=True)
class Affine(Transform):
    """Source and target points, n×2 or n×3. `params` is the homogeneous matrix of a linear map and a shift."""

    widths = ((2, 2), (3, 3))

    def compile(self, width_a: int, width_b: int) -> CompiledModel:
        size, kernels = (width_a + 1) * width_a, addresses(solve_affine, evaluate, add_step)
        return CompiledModel(
            *kernels, np.array([width_a], float), width_a + 1, size, size, width_a, damping=_NO_DAMPING
        )

    def publish(self, params: Floats, problem: Problem) -> Floats:
        matrix = np.eye(problem.split + 1)
        matrix[:-1] = params.reshape(problem.split, -1)
        out_of_frame(matrix, problem.frame)
        return matrix

    def adopt(self, params: Floats, problem: Problem) -> Floats:
        return into_frame(params, problem)[:-1].flatten()

    def least_squares_start(self, problem: Problem) -> Floats:
        return np.zeros(problem.compiled.param_count)

    def spans(self, problem: Problem) -> list[tuple[Floats, int]]:
        return [(problem.inputs()[0], problem.split), (problem.inputs()[1], 1)]


@kernel
def solve_affine(constants: Floats, sample: Floats, solutions: Floats) -> int:
    size = int(constants[0])
    first, edges, is_sound = simplex_of(sample, size)
    for output in range(size):
        target, at = sample[size + output], output * (size + 1)
        rises = target[1] - target[0], target[2] - target[0], target[3] - target[0] if size == 3 else 0.0
        slopes = multiply(inverse(edges), rises)
        set_vector(solutions[0], at, slopes)
        solutions[0, at + size] = target[0] - dot(slopes, first)
    return 1 if is_sound else 0


@kernel
def evaluate(
    constants: Floats, params: Floats, data: Floats, start: int, stop: int, out: Floats, with_jacobian: bool
) -> None:
    inputs, zero = int(constants[0]), splat(0.0, LANES)
    outputs = len(data) - 1 - inputs
    for output in range(outputs):
        first = output * (inputs + 1)
        for row in range(start, stop, LANES):
            residual = lanes(data, inputs + output, row) - params[first + inputs]
            for term in range(inputs):
                residual -= lanes(data, term, row) * params[first + term]
            put(out, output, row - start, residual)
        for param in range(len(params) if with_jacobian else 0):
            term, line = param - first, (1 + param) * outputs + output
            for row in range(start, stop, LANES):
                factor = lanes(data, term, row) if 0 <= term < inputs else zero + (1.0 if term == inputs else 0.0)
                put(out, line, row - start, zero - factor)


@kernel
def evaluate_powers(
    constants: Floats, params: Floats, data: Floats, start: int, stop: int, out: Floats, with_jacobian: bool
) -> None:
    for row in range(start, stop, LANES):
        x, residual, power = lanes(data, 0, row), lanes(data, 1, row), splat(-1.0, LANES)
        for term in range(len(params) - 1, -1, -1):
            residual += power * params[term]
            if with_jacobian:
                put(out, 1 + term, row - start, power)
            power *= x
        put(out, 0, row - start, residual)
