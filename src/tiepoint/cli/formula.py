"""A curve typed on the command line."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.errors import InputError

_FUNCTIONS = "exp log log10 sqrt sin cos tan arcsin arccos arctan sinh cosh tanh abs pi"
_SYNTAX = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Load, ast.operator, ast.unaryop)


def function_of(formula: str, started: list[str]) -> tuple[Callable[[Floats, Floats], Any], list[str]]:
    """Arithmetic in x and named parameters. Nothing else in the text is run."""
    known = {name: getattr(np, name) for name in _FUNCTIONS.split()}
    try:
        tree = ast.parse(formula.replace("^", "**").rpartition("=")[2].strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read the formula {formula!r}. Write it like a*exp(-b*x)+c.") from error
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            node.value = float(node.value)
        elif not isinstance(node, _SYNTAX) or (
            isinstance(node, ast.Call) and (getattr(node.func, "id", "") not in known or len(node.args) != 1)
        ):
            raise InputError(f"A formula may hold numbers, names, + - * / ^ and {_FUNCTIONS}; {formula!r} holds more.")
    names = sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} - {"x", *known})
    if not names or not set(started) <= set(names):
        raise InputError(f"The formula's parameters are ({', '.join(names)}), and --start has ({', '.join(started)}).")
    code = compile(tree, "formula", "eval")

    def function(x: Floats, params: Floats) -> Any:
        try:
            return eval(code, {"__builtins__": {}, "x": x, **known, **dict(zip(names, params, strict=True))})
        except (TypeError, ArithmeticError) as error:
            raise InputError(f"Cannot work out {formula!r}: {error}.") from error

    return function, names
