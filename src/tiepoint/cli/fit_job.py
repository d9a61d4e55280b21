"""From a command line's model name and table to a model and its arrays."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiepoint import models
from tiepoint.arrays import Floats
from tiepoint.errors import InputError
from tiepoint.estimation.model import Model
from tiepoint.formats.tables import Table
from tiepoint.geometry.camera import Camera

_PLAIN = ("Linear", "Line", "Plane", "Circle", "Sphere", "Rigid", "Similarity", "Affine", "Homography", "Fundamental")
_USUAL_NAMES = ("x1 y1 z1 x2 y2 z2", "x1 y1 x2 y2", "u v x y z", "x y z", "x y")
_COUNTER = re.compile(r"|#|id|idx|index|no\.?|nr\.?|row|label|(point|sample|row)[ _]?(id|no\.?)?|unnamed: 0")
_FUNCTIONS = "exp log log10 sqrt sin cos tan arcsin arccos arctan sinh cosh tanh abs pi"
_SYNTAX = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Load, ast.operator, ast.unaryop)


@dataclass(frozen=True)
class Job:
    model: Model
    data: tuple[Floats, ...]
    labels: list[str]  # of the columns used

    @property
    def roles(self) -> str:
        """Which columns went to which input."""
        split = self.data[0][:1].size
        groups = zip(self.model.inputs, (self.labels[:split], self.labels[split:]), strict=False)
        return "; ".join(f"{name}: {', '.join(labels)}" for name, labels in groups)


def make_model(
    name: str, degree: int | None, cameras: list[str], formula: str | None, start: str | None
) -> tuple[Model, list[str] | None]:
    """The model, and the names of its parameters where the user gave them."""
    spelling = re.sub("[-_ ]", "", name.lower())
    needs = {"polynomial": "--degree", "curve": "--formula", "relativepose": "--camera", "absolutepose": "--camera"}
    plain = {each.lower(): getattr(models, each) for each in _PLAIN}
    if spelling not in plain | needs:
        raise InputError(f"Unknown model {name!r}. Use one of {', '.join(plain | needs)}.")
    for option, value in {"--degree": degree, "--formula": formula, "--camera": cameras or None}.items():
        if (value is None) == (needs.get(spelling) == option):
            raise InputError(f"The {spelling} model {'needs' if value is None else 'does not take'} {option}.")
    if degree is not None:
        return models.Polynomial(degree), None
    if formula is not None:
        first = dict(re.findall(r"(\w+)\s*=\s*([^\s,;]+)", start or ""))
        function, names = _function_of(formula, list(first))
        return models.Curve(function, numbers(" ".join(first.get(each, "1") for each in names), "--start")), names
    if cameras:
        first_camera, last_camera = _camera(cameras[0]), _camera(cameras[-1])
        is_absolute = spelling == "absolutepose"
        return models.AbsolutePose(first_camera) if is_absolute else models.RelativePose(
            first_camera, last_camera
        ), None
    return plain[spelling](), None


def numbers(text: str, option: str) -> list[float]:
    try:
        return [float(word) for word in re.split(r"[\s,;]+", text.strip())]
    except ValueError as error:
        raise InputError(f"{option} takes numbers parted by commas or spaces, not {text!r}.") from error


def _camera(text: str) -> Camera:
    model, *rest = re.split(r"[\s,]+", text.strip())
    if len(rest) < 3:
        raise InputError(f'--camera takes "MODEL WIDTH HEIGHT PARAMS...", as in cameras.txt, not {text!r}.')
    width, height, *params = np.nan_to_num(numbers(" ".join(rest), "--camera"), posinf=0, neginf=0)
    return Camera(model, int(width), int(height), params)


def _function_of(formula: str, started: list[str]) -> tuple[Callable[[Floats, Floats], Any], list[str]]:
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


def make_job(model: Model, table: Table, columns: str | None, reserved: list[int]) -> Job:
    """`reserved` columns hold sigmas or scores."""
    is_open = isinstance(model, models.Linear)
    splits = {first + second: first for first, second in model.widths or ((1, 1),)}
    if columns is None:
        indices = _obvious_columns(table, [each for each in table.columns if each not in reserved], splits, is_open)
    else:
        indices = [table.find(each) for each in columns.split(",")]
    labels = [table.label(index) for index in indices]
    if len(indices) not in splits and not (is_open and len(indices) > 1):
        raise InputError(
            f"{model.name} takes {' or '.join(map(str, splits))} columns ({' then '.join(model.inputs)}), not "
            f"{len(indices)} ({', '.join(labels)}). Choose them with --columns, by name or by number from 1."
        )
    values, split = table.values(indices), splits.get(len(indices), len(indices) - 1)
    data = (values[:, :split], values[:, split:])[: len(model.inputs)]
    return Job(model, tuple(each[:, 0] if each.shape[1] == 1 else each for each in data), labels)


def _obvious_columns(table: Table, numeric: list[int], splits: dict[int, int], is_open: bool) -> list[int]:
    """By the usual names, else all the numeric ones but a row counter."""
    names = [table.names[index].casefold() for index in numeric]
    for usual in map(str.split, _USUAL_NAMES):
        if all(names.count(name) == 1 for name in usual):
            if len(usual) in splits or (is_open and len(usual) == 3):
                return [numeric[names.index(name)] for name in usual]
            return numeric
    if len(numeric) > min(splits) and any(table.names):
        numeric = [index for index, name in zip(numeric, names, strict=True) if not _COUNTER.fullmatch(name)]
    if is_open and len(numeric) > 2 and not any(table.names) and (np.diff(table.columns[numeric[0]]) == 1).all():
        raise InputError(f"The first column of {table.path} may just count the rows. Choose with --columns.")
    return sorted(numeric, key=lambda index: table.names[index].casefold() == "y") if is_open else numeric
