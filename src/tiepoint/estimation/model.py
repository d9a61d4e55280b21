"""What a model tells `fit` and `ransac`, beyond its kernels."""

from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.errors import InputError
from tiepoint.estimation.compiled import CompiledModel
from tiepoint.estimation.consensus import Search
from tiepoint.estimation.table import EACH_INPUT

if TYPE_CHECKING:
    from tiepoint.estimation.problem import Problem

NO_CONSTANTS = np.empty(0)
NO_ORDER = np.empty(0, np.intp)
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
    is_regression: ClassVar[bool] = False  # the second input is what the model explains
    predicts_from: ClassVar[int] = 0  # the input that `predict` takes
    is_signed: ClassVar[bool] = False  # residuals have a sign
    has_heavy_tails: ClassVar[bool] = False  # even inliers' errors do, as those of image features

    has_own_scores: ClassVar[bool] = False
    inner_draws: ClassVar[int] = 0  # samples from near the best model, where that is often a lesser optimum
    max_iterations: ClassVar[int] = 10_000  # the default for `ransac`

    @property
    def name(self) -> str:
        return type(self).__name__

    def bound_to(self, a: Floats, b: Floats | None) -> "Model":
        """The model to use on these arrays, for one that has to know their shapes."""
        return self

    def compile(self, width_a: int, width_b: int) -> CompiledModel:
        """The kernels and sizes for inputs with these numbers of columns."""
        raise NotImplementedError

    def roughly(self, compiled: CompiledModel) -> CompiledModel:
        """For a search: with derivatives that are good to a few digits, where those are cheaper."""
        return compiled

    def columns(self, a: Floats, b: Floats) -> tuple[Floats, Floats]:
        """The table's columns for these inputs."""
        return a, b

    def make_canonical(self, params: Floats) -> None:
        """Among parameters that mean the same, change these into the ones to return."""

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

    def lack(self, rank: int, needed: int) -> str:
        """What is wrong with points that span too few."""
        shape = _SHAPE_OF_RANK[rank] if rank < len(_SHAPE_OF_RANK) else "linearly dependent"
        return f"are {shape}, and must span {needed} dimension{'s' * (needed > 1)}"

    def spread(self, problem: "Problem") -> float:
        """The size of the measured data, in the units of `evaluate`."""
        return problem.spread_of(slice(problem.split if problem.widths[1] else 0, -1))

    def own_scores(self, problem: "Problem") -> Floats:
        """How promising each row is, for a model that `has_own_scores`."""
        raise NotImplementedError

    def reconsider(self, problem: "Problem", params: Floats, options: Search) -> Verdict:
        """Test a consensus for the degeneracies of this model, and find the better one that they may hide."""
        return Verdict(params)

    def residuals(self, problem: "Problem", params: Floats) -> Floats:
        """For the caller, and so exact where the engine's are not."""
        return problem.residuals(params)

    def predict(self, params: Floats, problem: "Problem", a: Floats) -> Floats:
        """The measured input, for rows of the other; of a shape, the nearest points on it."""
        raise InputError(f"{self.name} has nothing to predict: it does not map one input to another.")
