"""Which of a table's columns go to which of a model's inputs."""

import re
from dataclasses import dataclass, replace

import numpy as np

from tiepoint import models
from tiepoint.arrays import Floats
from tiepoint.cli.formula import Formula
from tiepoint.cli.output import warn
from tiepoint.errors import InputError
from tiepoint.estimation.model import Model
from tiepoint.formats.tables.layout import Table

_USUAL_NAMES = ("x1 y1 z1 x2 y2 z2", "x1 y1 x2 y2", "u v x y z", "x y z", "x y")
_RELATIVE_STEP = 1e-6
_COUNTER = re.compile(r"|#|id|idx|index|no\.?|nr\.?|row|label|(point|sample|row)[ _]?(id|no\.?)?|unnamed: 0")


@dataclass(frozen=True)
class Job:
    model: Model
    param_names: list[str] | None  # where the user gave them
    table: Table
    data: tuple[Floats, ...]
    labels: list[str]  # of the columns used
    sigma: Floats | float | None
    scores: Floats | None

    @property
    def roles(self) -> str:
        """Which columns went to which input."""
        split = self.data[0][:1].size
        groups = zip(self.model.inputs, (self.labels[:split], self.labels[split:]), strict=False)
        return "; ".join(f"{name}: {', '.join(labels)}" for name, labels in groups)


def make_job(
    model: Model,
    formula: Formula | None,
    table: Table,
    columns: str | None,
    sigma: str | None,
    scores: str | None = None,
) -> Job:
    """`sigma` is a number or names a column, as `scores` does."""
    reserved = []

    def column(name: str) -> Floats:
        reserved.append(table.find(name))
        return table.values(reserved[-1:])

    try:
        sigmas: Floats | float | None = None if sigma is None else float(sigma)
    except ValueError:
        sigmas = column(str(sigma))
    ranks = None if scores is None else column(scores)
    is_open = isinstance(model, models.Linear)
    splits = {first + second: first for first, second in model.widths or ((1, 1),)}
    if columns is None:
        indices = _obvious_columns(table, [each for each in table.columns if each not in reserved], splits, is_open)
    else:
        indices = [table.find(each) for each in columns.split(",")]
    if formula:
        indices = _columns_of(formula, table, indices, is_chosen=columns is not None)
    labels = [table.label(index) for index in indices]
    if len(indices) not in splits and not (is_open and len(indices) > 1):
        raise InputError(
            f"{model.name} takes {' or '.join(map(str, splits))} columns ({' then '.join(model.inputs)}), not "
            f"{len(indices)} ({', '.join(labels)}). Choose them with --columns, by name or by number from 1."
        )
    values, split = table.values(indices), splits.get(len(indices), len(indices) - 1)
    inputs = (values[:, :split], values[:, split:])[: len(model.inputs)]
    data = tuple(each[:, 0] if each.shape[1] == 1 else each for each in inputs)
    job = Job(model, formula.param_names if formula else None, table, data, labels, sigmas, ranks)
    return _with_response(job, formula) if formula else job


def _columns_of(formula: Formula, table: Table, indices: list[int], *, is_chosen: bool) -> list[int]:
    """Those that the formula names, and for a plain x or y the usual ones."""
    known, names = {name.casefold() for name in table.names}, (formula.x_name, formula.y_name)
    named = [table.find(name) if name.casefold() in known else None for name in names]
    if names[1] == "x" and (is_chosen or None in named):  # as in x = a*y + b
        return indices[::-1]
    named = [None if name in ("x", "y") and is_chosen else index for name, index in zip(names, named, strict=True)]
    if named == [None, None]:
        return indices
    others = [index for index in indices if index not in named]
    if len(others) != named.count(None) and (is_chosen or None in named):
        raise InputError(
            f"Which columns {formula.text!r} relates is in doubt. Name both in it, or write it in x and y and choose "
            "them with --columns."
        )
    return [others.pop() if index is None else index for index in named]


def _with_response(job: Job, formula: Formula) -> Job:
    """With the formula's own side in the place of y, as log(y) may be, and y's sigmas carried over to it."""
    x, y = job.data
    if (response := formula.response(x, y)) is y:
        return job
    if len(lines := job.table.lines[np.isfinite(x) & np.isfinite(y) & ~np.isfinite(response)]):
        warn(f"{formula.response_text} is undefined in {len(lines)} of the rows, first on line {lines[0]}.")
    sigma, step = job.sigma, _RELATIVE_STEP * np.where(y == 0, 1.0, np.abs(y))
    if sigma is not None:
        sigma = sigma * np.abs(formula.response(x, y + step) - formula.response(x, y - step)) / (2 * step)
    return replace(job, data=(x, response), labels=[job.labels[0], formula.response_text], sigma=sigma)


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
