"""From whatever arrays the caller has to a checked problem."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.arrays import Floats
from tiepoint.errors import EstimationError, InputError
from tiepoint.estimation.compiled import padded
from tiepoint.estimation.model import Model
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.table import fill_table

MAX_ROWS = 1 << 31
Seed = Any  # a whole number, a NumPy generator, or None for a fresh one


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
        frame, data = np.empty((2, columns)), np.empty((columns + 1, padded(count)))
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
    return Problem(model, compiled, data, count, widths, first.shape[1], frame, usable, sigmas)


def as_numbers(values: ArrayLike, name: str) -> Floats:
    """As float64, with NaN for what is missing or masked."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        if hasattr(values, "to_numpy") and hasattr(values, "isna"):
            return values.to_numpy(float, na_value=np.nan)
        return np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}.") from error


def as_rows(values: ArrayLike, name: str) -> Floats:
    """As a contiguous n×k array, from n, n×k or OpenCV's n×1×k."""
    array = as_numbers(values, name)
    if array.ndim == 1:
        array = array[:, None]
    elif array.ndim == 3 and 1 in array.shape[:2]:
        array = array.reshape(-1, array.shape[2])
    if array.ndim != 2 or not array.shape[1]:
        raise InputError(f"{name} must have one row for each observation, not the shape {array.shape}.")
    return array if array.flags.carray else np.array(array, order="C")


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


def _is_number(value: object) -> bool:
    return isinstance(value, (float, int, np.number)) or (isinstance(value, np.ndarray) and value.ndim == 0)


def seed_from(seed: Seed) -> int:
    if not _is_number(seed) and (seed is None or isinstance(seed, np.random.Generator)):
        return int(np.random.default_rng(seed).integers(1 << 62))
    return at_least(seed, 0, "seed")


def positive(value: float, name: str) -> float:
    if not _is_number(value) or not 0 < value < np.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def at_least(value: int, least: int, name: str) -> int:
    if not _is_number(value) or not least <= value < 2**63 or value % 1:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)
