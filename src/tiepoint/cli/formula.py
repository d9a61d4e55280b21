"""A curve typed on the command line. Only its arithmetic is run."""

import ast
import re
from collections.abc import Collection
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.errors import InputError

MAX_CHARACTERS = 1000
_FUNCTIONS = "exp log log10 sqrt sin cos tan arcsin arccos arctan sinh cosh tanh abs"
_KNOWN = {name: getattr(np, name) for name in (*_FUNCTIONS.split(), "pi")}
_OPERATORS = ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.UAdd, ast.USub
_SYNTAX = ast.Expression, ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Load, *_OPERATORS
_LABEL = re.compile(r"(\w+)\s*\([\w\s,;]*\)")  # such as f(x)
_EXAMPLE = "Write it like a*exp(-b*x)+c, or log(y) = a*x+b."


class _Side(NamedTuple):
    text: str
    code: CodeType
    names: frozenset[str]  # other than those of functions and pi


@dataclass(frozen=True)
class Formula:
    """A response, which is y or a function of the data, and the curve that is fitted to it."""

    text: str
    x_name: str
    y_name: str
    param_names: list[str]
    _response: _Side
    _curve: _Side

    @property
    def response_text(self) -> str:
        return self._response.text

    def curve(self, x: Floats, params: Floats) -> Any:
        return self._value(self._curve, {self.x_name: x, **dict(zip(self.param_names, params, strict=True))})

    def response(self, x: Floats, y: Floats) -> Floats:
        return self._value(self._response, {self.x_name: x, self.y_name: y})

    def _value(self, side: _Side, values: dict[str, Any]) -> Any:
        try:
            with np.errstate(all="ignore"):
                result = eval(side.code, {"__builtins__": {}}, _KNOWN | values)
        except (TypeError, ArithmeticError) as error:
            raise InputError(f"Cannot work out {self.text!r}: {error.args[-1]}.") from error
        if np.iscomplexobj(result):
            raise InputError(f"Cannot work out {self.text!r}: it takes the root of a negative number.")
        return result


def read_formula(text: str, columns: Collection[str]) -> Formula:
    """The variables are x and y, or names of `columns`. Every other name is a parameter."""
    parts = [part.strip() for part in re.split("==?", text)]
    if len(parts) > 2 or len(text) > MAX_CHARACTERS:
        raise InputError(f"A formula has one = at most, and up to {MAX_CHARACTERS} characters. {_EXAMPLE}")
    if len(parts) == 2 and (label := _LABEL.fullmatch(parts[0])) and label[1] not in _KNOWN:
        parts[0] = label[1]
    left, right = (_side_of(part, text) for part in ["y", *parts][-2:])
    known = {"x", "y", *(column.casefold() for column in columns)}

    def variables(side: _Side) -> set[str]:
        return {name for name in side.names if name.casefold() in known}

    # The response is the side that names data alone, or else the one with y, or else the left one.
    response, curve = sorted([left, right], key=lambda side: (side.names != variables(side), "y" not in side.names))
    y_names = response.names - {"x"} or response.names
    if len(y_names) != 1 or y_names & curve.names:
        raise InputError(f"{text!r} needs y on one side only, and its parameters on the other. {_EXAMPLE}")
    (y_name,) = y_names
    x_names = {"x"} if "x" in curve.names | response.names - {y_name} else variables(curve)
    names = sorted(curve.names - x_names)
    if len(x_names) > 1 or (not x_names and len(names) > 1):
        raise InputError(f"{text!r} must be a curve in x, or in one column of the table by its name. {_EXAMPLE}")
    if not names:
        raise InputError(f"{text!r} has no parameter to fit. {_EXAMPLE}")
    return Formula(text, min(x_names, default="x"), y_name, names, response, curve)


def _side_of(part: str, text: str) -> _Side:
    try:
        tree = ast.parse(part.replace("^", "**"), mode="eval")
        called = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
        is_plain = all(_is_allowed(node, called) for node in ast.walk(tree))
        for node in ast.walk(tree) if is_plain else ():
            if isinstance(node, ast.Constant):
                node.value = float(node.value)  # type: ignore[arg-type]  # a power of whole numbers can take hours
        code = compile(tree if is_plain else "0", "formula", "eval")
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError) as error:
        raise InputError(f"Cannot read the formula {text!r}. {_EXAMPLE}") from error
    if not is_plain:
        allowed = f"numbers, names, pi, + - * / ^ and calls of {_FUNCTIONS}"
        raise InputError(f"A formula may hold {allowed}; {text!r} holds more.")
    names = frozenset(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
    return _Side(part, code, names.difference(_KNOWN))


def _is_allowed(node: ast.AST, called: list[ast.expr]) -> bool:
    if isinstance(node, ast.Constant):
        return type(node.value) in (int, float)
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and len(node.args) == 1
    if isinstance(node, ast.Name):
        return (node in called) == (node.id in _FUNCTIONS.split())
    return isinstance(node, _SYNTAX)
