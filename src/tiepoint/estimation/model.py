"""What a model tells the engine, and a model joined with its data."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.errors import EstimationError, InputError
from tiepoint.estimation.compiled import CompiledModel, call_solve, call_step, padded
from tiepoint.estimation.consensus import Search
from tiepoint.estimation.table import CENTRE, EACH_INPUT, SCALE, measure
from tiepoint.jit import kernel
from tiepoint.parallel import run_ranges

ROWS_PER_TASK = 1 << 16
NO_CONSTANTS = np.empty(0)
NO_ORDER = np.empty(0, np.intp)
_FLAT = 1e-7  # data this much thinner than it is long has lost a dimension
_SHAPE_OF_RANK = ("identical", "collinear", "coplanar")


class Verdict(NamedTuple):
    """The best estimate, and a statement of what the data leaves open."""

    params: Floats
    ambiguity: str | None = None
    alternatives: tuple[Floats, ...] = ()


class Model:
    """A kind of thing to fit. Inside the engine its parameters are a flat vector in the table's frame."""

    inputs: ClassVar[tuple[str, ...]]  # what to call the one or two arrays of data
    widths: ClassVar[tuple[tuple[int, int], ...]] = ()  # the allowed numbers of columns in each; empty for any
    scaling: ClassVar[int] = EACH_INPUT
    is_matching: ClassVar[bool] = False  # rows pair two things, and an outlier is a wrong pairing
    is_signed: ClassVar[bool] = False  # residuals have a sign
    has_heavy_tails: ClassVar[bool] = False  # even inliers' errors do, as those of image features

    @property
    def name(self) -> str:
        return type(self).__name__

    def compile(self, width_a: int, width_b: int) -> CompiledModel:
        """The kernels and sizes for inputs with these numbers of columns."""
        raise NotImplementedError

    def columns(self, a: Floats, b: Floats) -> tuple[Floats, Floats]:
        """The table's columns for these inputs."""
        return a, b

    def publish(self, params: Floats, problem: "Problem") -> Floats:
        """The engine's parameters as the caller knows them."""
        raise NotImplementedError

    def adopt(self, params: Floats, problem: "Problem") -> Floats:
        """The inverse of `publish`."""
        raise NotImplementedError

    def linear_map(self, problem: "Problem") -> Floats | None:
        """The derivative of `publish`, where that is constant."""
        return None

    def difference(self, params: Floats, reference: Floats) -> Floats:
        """Between published parameters, in the coordinates of covariances and priors."""
        return (params - reference).ravel()

    def param_names(self, params: Floats) -> list[str]:
        """The names of those coordinates."""
        return ["p" + "".join(map(str, index)) for index in np.ndindex(params.shape)]

    def least_squares_start(self, problem: "Problem") -> Floats | None:
        """A closed form, where there is one; without it the best of some minimal samples is the start."""
        return None

    def spans(self, problem: "Problem") -> list[tuple[Floats, int]]:
        """Each input's points, and how many dimensions they must span."""
        return []

    def spread(self, problem: "Problem") -> float:
        """The size of the data, in the units of `evaluate`."""
        return 1.0

    def ranking(self, problem: "Problem") -> Integers:
        """The rows from the most promising down, where the data itself can tell."""
        return NO_ORDER

    def reconsider(self, problem: "Problem", params: Floats, options: Search) -> Verdict:
        """Test a consensus for the degeneracies of this model, and find the better one that they may hide."""
        return Verdict(params)

    def residuals(self, problem: "Problem", params: Floats) -> Floats:
        """For the caller, and so exact where the engine's are not."""
        return problem.residuals(params)

    def predict(self, params: Floats, a: Floats) -> Floats:
        """The second input, for rows of the first."""
        raise InputError(f"{self.name} has nothing to predict: it does not map one input to another.")


@dataclass(frozen=True, eq=False)
class Problem:
    """A model with the usable rows of its data."""

    model: Model
    compiled: CompiledModel
    data: Floats
    count: int
    widths: tuple[int, int]  # of the caller's inputs
    split: int  # the table's columns before this one come from the first input
    frame: Floats
    usable: Mask | None  # None where all rows are
    sigma: Floats | None

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, ({**vars(self), "compiled": None},)

    def inputs(self) -> tuple[Floats, Floats]:
        """Views of the table, by row."""
        return self.data[: self.split, : self.count].T, self.data[self.split : -1, : self.count].T

    def weights(self) -> Floats:
        """The rows' relative weights in least squares."""
        factors = self.data[-1, : self.count]
        return (factors / factors.max()) ** 2

    def spread(self) -> float:
        """The size of the data, in the units of the residuals."""
        return self.model.spread(self) * float(self.data[-1, self.count // 2])

    def subset(self, rows: Integers) -> "Problem":
        """These rows, in the same frame."""
        data = np.empty((len(self.data), padded(len(rows))))
        data[:, : len(rows)], data[:, len(rows) :] = self.data.take(rows, axis=1), np.nan
        return replace(self, data=data, count=len(rows), usable=None, sigma=None)

    def residuals(self, params: Floats) -> Floats:
        """In the caller's units, or in sigmas where those are given."""
        out = np.empty(self.data.shape[1])
        self.in_pieces(lambda start, stop: measure(self.compiled, params, self.data, start, stop, out))
        return out[: self.count]

    def distances(self, params: Floats) -> Floats:
        residuals = self.residuals(params)
        return np.abs(residuals, out=residuals)

    def in_pieces(self, function: Any) -> list[Any]:
        """Call `function(start, stop)` over the rows, on all threads where they are many."""
        if self.count <= max(ROWS_PER_TASK, self.compiled.block_rows):
            return [function(0, self.count)]
        vector = padded(1)
        return run_ranges(
            lambda start, stop: function(start * vector, min(stop * vector, self.count)),
            self.data.shape[1] // vector,
            grain=ROWS_PER_TASK // vector,
        )

    def moved(self, params: Floats, delta: Floats) -> Floats:
        out = np.empty_like(params)
        _step(self.compiled, params, np.concatenate([delta, np.zeros(len(params) - len(delta))]), out)
        return out

    def solutions(self, room: int) -> Floats:
        """Every model through the first minimal sample."""
        solutions = np.empty((room, self.compiled.param_count))
        return solutions[: _solve(self.compiled, self.data, solutions)]

    def to_frame(self, first: int, size: int) -> Floats:
        """The homogeneous matrix that takes input coordinates to these columns of the table."""
        matrix, scale = np.zeros((size + 1, size + 1)), self.frame[SCALE, first]
        matrix.flat[:: size + 2], matrix[:size, size] = 1.0, -self.frame[CENTRE, first : first + size]
        matrix[size, size] = scale
        return matrix / scale

    def check_spans(self) -> None:
        """Raise if the rows cannot determine the model, saying why."""
        for name, (points, needed) in zip(self.model.inputs, self.model.spans(self), strict=False):
            extents = np.linalg.svd(points - points[0], compute_uv=False)
            rank = np.count_nonzero(extents > _FLAT * extents[0])
            if rank < needed:
                shape = _SHAPE_OF_RANK[rank] if rank < len(_SHAPE_OF_RANK) else "linearly dependent"
                raise EstimationError(
                    f"{self.model.name} is not determined: all {self.count} rows of {name} are {shape}. "
                    f"They must span {needed} dimension{'s' * (needed > 1)}."
                )


def _restored(fields: dict[str, Any]) -> Problem:
    """Kernels' addresses hold in one process only."""
    return Problem(**fields | {"compiled": fields["model"].compile(*fields["widths"])})


@kernel
def _step(model: CompiledModel, params: Floats, delta: Floats, out: Floats) -> None:
    call_step(model.stepper, (model.constants, params, delta, out))


@kernel
def _solve(model: CompiledModel, sample: Floats, solutions: Floats) -> int:
    return call_solve(model.solver, (model.constants, sample, solutions))
