"""Users' own models: a minimal solver and a residual, as ordinary functions."""

import math
import random
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import overload

from tiepoint.arrays import Floats
from tiepoint.checks import as_numbers, at_least
from tiepoint.errors import EstimationError, InputError
from tiepoint.estimation.compiled import MAX_SOLUTIONS, CompiledModel, add_step, addresses
from tiepoint.estimation.problem import Problem
from tiepoint.models.callbacks import (
    PYTHON_BLOCK_ROWS,
    FreeModel,
    constants_of,
    evaluate_in_python,
    evaluator_of,
    rows_of,
    solve_in_python,
)
from tiepoint.models.user_functions import compiled_with_checks, frozen_values, with_checks
from tiepoint.process import ignored_warnings

_PROBE_SAMPLES, _PROBE_ROWS = 1000, 256
_SPREAD_SAMPLES = 16
_ROUNDING = 1e-13
_COMPILED_BLOCK_ROWS = 512  # each call allocates the function's temporary arrays


class _Shapes(NamedTuple):
    rows: tuple[tuple[int, ...], ...]  # of one row of each input
    params: tuple[int, ...]
    residual_size: int


@dataclass(frozen=True, eq=False)
class Custom(FreeModel):
    """A model from two functions over NumPy arrays, which take one input or two as `fit` and `ransac` were given.

    `solve(a[, b])` gets `sample_size` rows. It returns the parameters as an array or tuple, a list of arrays where
    several fit, or None. `residual(params, a[, b])` gets any rows, and returns a number or a vector for each; signed
    values refine best. Both are compiled if Numba can compile them, unless `jit` is False.
    """

    solve: Callable[..., Any]
    residual: Callable[..., Any]
    sample_size: int
    jit: bool = True
    shapes: _Shapes | None = None  # this and the next are set from the data
    is_compiled: bool = False

    @cached_property
    def _functions(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """`solve` and `residual`, for calls from Python."""
        return with_checks(self.solve), with_checks(self.residual)

    def __post_init__(self) -> None:
        vars(self)["sample_size"] = at_least(self.sample_size, 1, "sample_size")
        if not (callable(self.solve) and callable(self.residual)):
            raise InputError("Custom takes two functions, solve and residual, and the size of a minimal sample.")

    @property
    def inputs(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("a", "b")[: len(self._shapes.rows)]

    @property
    def max_iterations(self) -> int:  # type: ignore[override]
        return 10_000 if self.is_compiled else 2000

    @property
    def _shapes(self) -> _Shapes:
        assert self.shapes is not None
        return self.shapes

    def bound_to(self, a: Floats, b: Floats | None) -> "Custom":
        """Learn the shapes by trying the functions in Python, where their mistakes give ordinary tracebacks."""
        given = [each.reshape(-1, each.shape[-1]) if each.ndim > 2 else each for each in (a, b) if each is not None]
        row_shapes = tuple(each.shape[1:] for each in given)
        unsolved = replace(self, shapes=_Shapes(row_shapes, (1,), 1))
        if len({each.shape[:1] for each in given}) > 1 or not a.ndim or not a.size:
            return unsolved  # for the checks that all models get to refuse
        for every in (1 + len(given[0]) // _PROBE_ROWS, 1):
            table = np.column_stack([each[::every] for each in given])
            table = table[np.isfinite(table).all(axis=1)]
            if len(table) >= max(self.sample_size, _PROBE_ROWS // 4):
                break
        if len(table) < self.sample_size:
            return unsolved
        data, params = np.vstack([table.T, np.ones(len(table))]), unsolved._first_solution(table, row_shapes)
        inputs = _inputs_of(row_shapes)(data, 0, len(table))
        residuals = as_numbers(unsolved._functions[1](params.copy(), *inputs), "A residual")
        if residuals.shape[:1] != table.shape[:1] or residuals.ndim > 2 or not residuals.size:
            raise InputError(f"residual must give a result for each of {len(table)} rows, not {residuals.shape}.")
        shapes = _Shapes(row_shapes, params.shape, residuals.size // len(residuals))
        is_compiled = self.jit and self._compiles(shapes, params.flatten(), data, residuals)
        return replace(self, shapes=shapes, is_compiled=is_compiled)

    def _first_solution(self, table: Floats, row_shapes: tuple[tuple[int, ...], ...]) -> Floats:
        rng, inputs_of = random.Random(0), _inputs_of(row_shapes)
        for _ in range(_PROBE_SAMPLES):
            sample = table[rng.sample(range(len(table)), self.sample_size)]
            with np.errstate(all="ignore"):
                for params in _solutions(self._functions[0], inputs_of(sample.T, 0, len(sample))):
                    if params.size and np.isfinite(params).all():
                        return params
        raise EstimationError(f"solve found no finite model in {_PROBE_SAMPLES} samples. Is the data degenerate?")

    def _compiles(self, shapes: _Shapes, params: Floats, data: Floats, expected: Floats) -> bool:
        """Whether Numba compiles the functions, to the residuals that Python gives."""
        if (kernels := self._kernels(shapes)) is None:
            return False
        out = np.empty((shapes.residual_size, len(expected)))
        kernels[1](constants_of(self), params, data, 0, len(expected), out, False)
        is_finite = np.isfinite(expected := expected.reshape(out.T.shape))
        slack = 1e-9 * np.abs(expected[is_finite]).max(initial=0) + _ROUNDING * np.abs(data[:-1]).max()
        return bool((np.abs(out.T[is_finite] - expected[is_finite]) <= slack).all())

    def _kernels(self, shapes: _Shapes) -> tuple[Any, Any] | None:
        functions = self.solve, self.residual
        if not all(isinstance(getattr(each, "py_func", each), FunctionType) for each in functions):
            return None
        return _compiled(*functions, self.sample_size, shapes, frozen_values(functions))

    def compile(self, width_a: int, width_b: int) -> CompiledModel:
        size, kernels = math.prod(self._shapes.params), self._kernels(self._shapes) if self.is_compiled else None
        found = addresses(*(kernels or (solve_in_python, evaluate_in_python)), add_step)
        sizes = self.sample_size, size, size, self._shapes.residual_size
        block_rows = _COMPILED_BLOCK_ROWS if kernels else PYTHON_BLOCK_ROWS
        return CompiledModel(*found, constants_of(self), *sizes, block_rows=block_rows, calls_python=not kernels)

    def publish(self, params: Floats, problem: Problem) -> Floats:
        return params.reshape(self._shapes.params).copy()

    def spread(self, problem: Problem) -> float:
        """The usual residual of rows whose columns have been shuffled apart, under the best of a few models."""
        rng, shuffled = (
            np.random.default_rng(0),
            problem.subset(np.arange(problem.count)[:: 1 + problem.count // _PROBE_ROWS]),
        )
        samples = [shuffled.subset(rng.permutation(shuffled.count)[: self.sample_size]) for _ in range(_SPREAD_SAMPLES)]
        rng.permuted(columns := shuffled.columns(), axis=1, out=columns)
        medians, rounding = [], _ROUNDING * np.abs(columns).max()
        for params in (each for sample in samples for each in sample.solutions()):
            sizes = np.sort(shuffled.distances(params) / shuffled.data[-1, : shuffled.count])
            sizes = sizes[(rounding < sizes) & (sizes < np.inf)]
            medians += list(sizes[len(sizes) // 2 :][:1])
        return float(min(medians, default=1.0))

    def solve_sample(self, constants: Floats, sample: Floats, solutions: Floats) -> int:
        inputs = _inputs_of(self._shapes.rows)(sample, 0, self.sample_size)
        found = _solutions(self._functions[0], inputs)[:MAX_SOLUTIONS]
        for index, params in enumerate(found):
            if params.size != solutions.shape[1]:
                raise InputError(f"solve gave {solutions.shape[1]} parameters for one sample, and then {params.size}.")
            solutions[index] = params.ravel()
        return len(found)

    def evaluate_rows(self, *arguments: Any) -> None:
        evaluator_of(_inputs_of(self._shapes.rows), _residuals_of(self._functions[1], self._shapes))(*arguments)


def _plain(function: Any) -> Any:
    return function


def _solutions(solve: Callable[..., Any], inputs: tuple[Floats, ...]) -> list[Floats]:
    try:
        result = solve(*inputs)
    except (np.linalg.LinAlgError, ZeroDivisionError):
        return []
    are_several = isinstance(result, list) and all(np.ndim(each) for each in result)
    found = [] if result is None else result if are_several else [result]
    return [np.array(as_numbers(each, "The result of solve"), ndmin=1) for each in found]


def _inputs_of(row_shapes: tuple[tuple[int, ...], ...], jit: Any = _plain) -> Callable[..., tuple[Floats, ...]]:
    """The function that copies rows of the table into arrays like the caller's."""
    split, width = math.prod(row_shapes[0]), math.prod(row_shapes[-1])
    first, second = (-1, *row_shapes[0]), (-1, *row_shapes[-1])

    def one(data: Floats, start: int, stop: int) -> tuple[Floats, ...]:
        return (rows_of(data, 0, split, start, stop).reshape(first),)

    def two(data: Floats, start: int, stop: int) -> tuple[Floats, ...]:
        a, b = rows_of(data, 0, split, start, stop), rows_of(data, split, width, start, stop)
        return a.reshape(first), b.reshape(second)

    return jit(one if len(row_shapes) == 1 else two)


def _residuals_of(residual: Callable[..., Any], shapes: _Shapes, jit: Any = _plain) -> Callable[..., Floats]:
    param_shape, size = shapes.params, shapes.residual_size

    def residuals_of(params: Floats, inputs: tuple[Floats, ...]) -> Floats:
        return np.ascontiguousarray(residual(params.reshape(param_shape), *inputs)).reshape((len(inputs[0]), size))

    return jit(residuals_of)


def _store(result: Any, solutions: Floats) -> int:
    raise NotImplementedError("only for Numba")


@overload(_store)
def _store_by_type(result: Any, solutions: Floats) -> Any:
    def one(result: Any, solutions: Floats) -> int:
        values = np.asarray(result).ravel()
        for index in range(min(len(values), solutions.shape[1])):
            solutions[0, index] = values[index]
        return 1 if len(values) == solutions.shape[1] else 0

    def several(result: Any, solutions: Floats) -> int:
        count = 0
        for params in result[:MAX_SOLUTIONS]:
            count += _store(params, solutions[count:])
        return count

    if isinstance(result, numba.types.Optional):
        return None  # Numba then tries the type inside
    is_list = isinstance(result, numba.types.List) and not isinstance(result.dtype, numba.types.Number)
    return several if is_list else one


@lru_cache(maxsize=64)
def _compiled(solve: Any, residual: Any, sample_size: int, shapes: _Shapes, frozen: Hashable) -> tuple[Any, Any] | None:
    """The model's `solve` and `evaluate` kernels, or None if Numba cannot make them. `frozen` keys the cache."""
    jit = numba.njit(nogil=True, error_model="numpy")

    def solve_sample(constants: Floats, sample: Floats, solutions: Floats) -> int:
        inputs = inputs_of(sample, 0, sample_size)
        try:
            result = solve(*inputs)
        except Exception:  # compiled code cannot tell a singular matrix from other errors
            return 0
        return 0 if result is None else _store(result, solutions)

    try:
        with ignored_warnings(category=numba.NumbaWarning):
            solve, residual = compiled_with_checks(solve), compiled_with_checks(residual)
            inputs_of = _inputs_of(shapes.rows, jit)
            kernels = jit(solve_sample), jit(evaluator_of(inputs_of, _residuals_of(residual, shapes, jit)))
            addresses(*kernels, add_step)
    except Exception:  # what Numba raises for code that it cannot compile has no common base
        return None
    return kernels
