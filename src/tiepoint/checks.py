"""Checks of a caller's arguments, which return them in the one form that the code inside expects."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.errors import InputError

MAX_MAGNITUDE = 1e120  # the squares of larger numbers, and sums of those, overflow
Seed = Any  # a whole number, a NumPy generator, or None for a fresh one


def as_numbers(values: ArrayLike, name: str, time_unit: str | None = None) -> Floats:
    """As float64, with NaN for what is missing or masked. Times count from 1970 in `time_unit`, or in their own."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    try:
        if getattr(values, "ndim", 0) == 2 and hasattr(values, "items"):  # a DataFrame's columns have their own types
            return np.column_stack([_as_floats(column, time_unit) for _, column in values.items()])
        return _as_floats(values, time_unit)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}.") from error


def _as_floats(values: Any, time_unit: str | None) -> Floats:
    if np.ma.isMaskedArray(values):
        return np.where(np.ma.getmaskarray(values), np.nan, _as_floats(values.data, time_unit))
    array = _as_array(values)
    if array.dtype.kind == "c":
        raise TypeError("they are complex")
    if array.dtype.kind in "mM":
        unit = np.datetime_data(array.dtype)[0]
        return (array - np.zeros((), array.dtype)) / np.timedelta64(1, time_unit or unit)  # type: ignore[call-overload]
    if array.dtype == object and (pandas := sys.modules.get("pandas")):
        array = np.where(pandas.isna(array), np.nan, array)
    return np.asarray(array, float)


def _as_array(values: Any) -> Any:
    """Dates in a time zone would otherwise become objects."""
    dtype = getattr(values, "dtype", None)
    return np.asarray(values, f"M8[{values.dtype.unit}]" if getattr(dtype, "tz", None) else None)


def time_unit_of(values: Any) -> str | None:
    """That of an array of dates or durations, or of the first such column of a DataFrame."""
    if type(values) is np.ndarray and values.dtype.kind == "f":
        return None
    is_frame = getattr(values, "ndim", 0) == 2 and hasattr(values, "items")
    for column in (each for _, each in values.items()) if is_frame else [values]:
        if (dtype := _as_array(column[:1] if isinstance(column, list) else column).dtype).kind in "mM":
            return np.datetime_data(dtype)[0]
    return None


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


def positive(value: float, name: str) -> float:
    if not _is_number(value) or not 0 < value < np.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def at_least(value: int, least: int, name: str) -> int:
    if not _is_number(value) or not least <= value < 2**63 or value % 1:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def seed_from(seed: Seed) -> int:
    if not _is_number(seed) and (seed is None or isinstance(seed, np.random.Generator)):
        return int(np.random.default_rng(seed).integers(1 << 62))
    return at_least(seed, 0, "seed")


def _is_number(value: object) -> bool:
    return isinstance(value, (float, int, np.number)) or (isinstance(value, np.ndarray) and value.ndim == 0)


def rows_of(chosen: Any, count: int, kind: str) -> Integers:
    """Indices from indices, a mask, or True or False for all or none."""
    try:
        array = np.asarray(chosen)
    except ValueError:  # lists of several lengths
        array = np.empty((0, 0))
    if array.dtype == bool and array.shape in ((), (count,)):
        return np.flatnonzero(np.broadcast_to(array, count))
    if array.ndim > 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"Choose {kind} by their indices, or by a mask of {count} booleans.")
    if (outside := (array < 0) | (array >= count)).any():
        raise InputError(f"There is no number {array[outside][0]} among the {count} {kind}, which are numbered from 0.")
    return array.astype(np.int64).reshape(-1)


def mask_of(chosen: Any, count: int, kind: str) -> Mask:
    mask = np.zeros(count, bool)
    mask[rows_of(chosen, count, kind)] = True
    return mask
