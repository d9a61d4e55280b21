"""From whatever arrays the caller has to a checked problem."""

import math

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.arrays import Floats
from tiepoint.checks import MAX_MAGNITUDE, as_numbers, as_rows, time_unit_of
from tiepoint.errors import EstimationError, InputError
from tiepoint.estimation.model import Model
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.table import fill_table
from tiepoint.lanes import whole_vectors

MAX_ROWS = 1 << 31


class TooFewRowsError(InputError, EstimationError):
    """Bad input to one caller, and to another just a data set that holds no answer."""


def make_problem(
    model: Model, a: ArrayLike, b: ArrayLike | None, sigma: ArrayLike | None, *, has_prior: bool = False
) -> Problem:
    """Check the data, and put its usable rows in the engine's table."""
    model, first, second = _checked_inputs(model, a, b)
    widths = first.shape[1], second.shape[1]
    compiled = model.compile(*widths)
    first, second = model.columns(first, second)
    sigmas = None if sigma is None else _checked_sigma(sigma, len(first))
    given, usable = len(first), None
    while True:
        count, columns = len(first), first.shape[1] + second.shape[1]
        if count < (1 if has_prior else compiled.minimal):
            dropped = f" usable ones ({given - count} more have missing values)" if count < given else ""
            raise TooFewRowsError(
                f"Too few rows: {model.name} needs at least {compiled.minimal}, and got {count}{dropped}."
            )
        frame, data = np.empty((2, columns)), np.empty((columns + 1, whole_vectors(count)))
        if not fill_table(first, second, model.scaling, frame, data) and (sigmas is None or np.isfinite(sigmas).all()):
            break
        if usable is not None:
            raise InputError("The data spans more orders of magnitude than floating point can hold.")
        usable = np.asarray(np.isfinite(first).all(axis=1) & np.isfinite(second).all(axis=1))
        if sigmas is not None:
            usable &= np.isfinite(sigmas)
            sigmas = sigmas[usable]
        first, second = first[usable], second[usable]
    if sigmas is not None:
        data[-1, :count] /= sigmas
    if not any(1 / MAX_MAGNITUDE < factor < MAX_MAGNITUDE for factor in data[-1, :count]):
        raise InputError("The data or sigma is too vast or too tiny to square. Give it in another unit.")
    return Problem(model, compiled, data, count, widths, first.shape[1], frame, usable, sigmas, time_unit_of(a))


def _checked_inputs(model: Model, a: ArrayLike, b: ArrayLike | None) -> tuple[Model, Floats, Floats]:
    if not isinstance(model, Model):
        raise InputError(f"The model must be an instance such as tiepoint.models.Line(), not {model!r}.")
    a, b = as_numbers(a, "The data"), None if b is None else as_numbers(b, "The data")
    model = model.bound_to(a, b)
    names = model.inputs
    if len(names) != (1 if b is None else 2):
        raise InputError(f"{model.name} takes {('one array', 'two arrays')[len(names) - 1]}: {' and '.join(names)}.")
    first = as_rows(a, names[0])
    second = np.empty((len(first), 0)) if b is None else as_rows(b, names[1])
    if len(first) != len(second):
        raise InputError(f"{names[0]} has {len(first)} rows and {names[1]} has {len(second)}; they must pair up.")
    if not len(first):
        raise TooFewRowsError(f"Too few rows: {names[0]} is empty.")
    if len(first) >= MAX_ROWS:
        raise InputError(f"{names[0]} has {len(first)} rows, and the limit is {MAX_ROWS}.")
    if model.widths and (first.shape[1], second.shape[1]) not in model.widths:
        allowed = ", or ".join(" and ".join(f"n×{width}" for width in each if width) for each in model.widths)
        got = " and ".join(f"{len(each)}×{each.shape[1]}" for each in (first, second)[: len(names)])
        raise InputError(f"{model.name} takes {' and '.join(names)} as {allowed}, not {got}.")
    return model, first, second


def _checked_sigma(sigma: ArrayLike, rows: int) -> Floats:
    sigmas = as_numbers(sigma, "sigma").ravel()
    if sigmas.size not in (1, rows) or (sigmas <= 0).any():
        raise InputError(f"sigma must be one positive number, or one for each of the {rows} rows.")
    return np.broadcast_to(sigmas, rows).copy()


def adopted(problem: Problem, values: ArrayLike, name: str) -> tuple[Floats, Floats]:
    """Parameters from the caller, in their published shape and as the engine's."""
    published, model = as_numbers(values, name), problem.model
    with np.errstate(all="ignore"):
        shape = model.publish(np.ones(problem.compiled.param_count), problem).shape
        if published.size == math.prod(shape) and np.isfinite(published).all():
            params = model.adopt(published.reshape(shape), problem)
            if np.isfinite(params).all():
                return published.reshape(shape), params
    raise InputError(f"{name} must be a valid set of parameters for {model.name}, of the shape {shape}.")
