"""Users' functions under Numba, which freezes the globals that they read and checks none of their indices."""

import hashlib
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import lru_cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted


def frozen_values(value: Any, names: tuple[str, ...] = (), seen: tuple[int, ...] = ()) -> Hashable:
    """A key that changes with anything that Numba would make a constant of: globals, closures and defaults."""
    if id(value) in seen:
        return None
    seen = (*seen, id(value))
    if isinstance(function := value.py_func if is_jitted(value) else value, FunctionType):
        if function.__module__ and function.__module__.partition(".")[0] in ("numpy", "numba", "scipy"):
            return function
        names, used = tuple(_names_in(function.__code__)), [function.__defaults__]
        used += [function.__globals__.get(name) for name in names] + list(map(_content, function.__closure__ or ()))
        return function, frozen_values(used, names, seen)
    if isinstance(value, ModuleType):
        return value, frozen_values([vars(value).get(name) for name in names], names, seen)
    if isinstance(value, list | tuple):
        return tuple(frozen_values(each, names, seen) for each in value)
    if isinstance(value, np.ndarray | np.void) and value.dtype != object:
        return id(value), value.shape, hashlib.sha256(value.tobytes()).digest()
    return repr(value) if isinstance(value, int | float | complex | str | np.generic) else id(value)


def compiled_with_checks(function: Any) -> Any:
    """For Numba to compile anew with bounds checks, as will the compiled functions that it calls by name."""
    return _compiled_with_checks(function, {})


def with_checks(function: Callable[..., Any]) -> Callable[..., Any]:
    """For calls from Python. One that the user compiled is replaced by a checked copy, with its globals as of now."""
    return _checked_copy(function, frozen_values(function)) if is_jitted(function) else function


@lru_cache(maxsize=64)
def _checked_copy(function: Any, frozen: Hashable) -> Any:
    return compiled_with_checks(function)


def _compiled_with_checks(given: Any, copies: dict[Any, Any]) -> Any:
    function = given.py_func if is_jitted(given) else given
    if function in copies:
        return copies[function]
    scope, cells = dict(function.__globals__), tuple(CellType() for _ in function.__closure__ or ())
    copy = FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)
    options = {"nopython": True, "nogil": True, "error_model": "numpy"}
    options |= given.targetoptions if is_jitted(given) else {}
    copies[function] = numba.jit(**options | {"boundscheck": True, "parallel": False, "inline": "never"})(copy)

    def checked(value: Any) -> Any:
        return _compiled_with_checks(value, copies) if is_jitted(value) else value

    scope.update({name: checked(scope[name]) for name in _names_in(function.__code__) if name in scope})
    for cell, original in zip(cells, function.__closure__ or (), strict=True):
        cell.cell_contents = checked(_content(original))
    return copies[function]


def _names_in(code: CodeType) -> Iterator[str]:
    """Of globals and attributes, also in nested functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _content(cell: CellType) -> Any:
    with suppress(ValueError):  # the variable is not set yet
        return cell.cell_contents
    return None
