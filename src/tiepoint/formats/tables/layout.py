"""Finding the header, the body and the numeric columns among rows of cells."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.errors import InputError
from tiepoint.formats.tables.numerals import is_missing, marks_shown, readings

SURVEYED_ROWS = 200  # the layout is judged from these
SPACES = " "
_SUMMARIES = frozenset({"total", "totals", "grand total", "sum", "mean", "average"})


Row = tuple[int, list[str]]  # the line's number, and its cells


@dataclass(frozen=True)
class Table:
    """The numeric columns of a file. A missing value is NaN."""

    path: Path
    names: list[str]  # of all columns; empty where the file gives none
    columns: dict[int, Floats]  # by position in the file, from zero
    faults: dict[int, str]  # why a column cannot be used
    lines: Integers  # where each row is in the file, from one

    def find(self, column: str) -> int:
        """A column's position, from its name in any letter case or its number from one."""
        wanted = column.strip()
        found = [index for index, name in enumerate(self.names) if name == wanted]
        found = found or [index for index, name in enumerate(self.names) if name.casefold() == wanted.casefold()]
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named {wanted!r}. Choose by number, from 1.")
        if not found and not (wanted.isdecimal() and 1 <= int(wanted) <= len(self.names)):
            known = ", ".join(map(self.label, range(len(self.names))))
            raise InputError(f"{self.path} has no column {wanted!r}. It has: {known}.")
        return found[0] if found else int(wanted) - 1

    def label(self, index: int) -> str:
        return self.names[index] or f"column {index + 1}"

    def values(self, indices: Sequence[int]) -> Floats:
        for index in indices:
            if index in self.faults or index not in self.columns:
                raise InputError(f"{self.path}, {self.label(index)}: {self.faults.get(index, 'it holds no numbers')}.")
        return np.column_stack([self.columns[index] for index in indices])


def has_numbers(row: Row) -> bool:
    return has_two_numbers(row) and not _is_comment(row)


def has_two_numbers(row: Row) -> bool:
    return sum(map(bool, map(readings, row[1]))) > 1


def _is_comment(row: Row) -> bool:
    return row[1][0].startswith(("#", "//", "%")) and not is_missing(row[1][0]) and not row[1][0][1:].isdecimal()


def table_of(path: Path, rows: list[Row], separator: str | None, decimal: str | None) -> Table:
    """`separator` is None for a spreadsheet."""
    samples = [row for _, row in filter(has_numbers, rows[: 10 * SURVEYED_ROWS])][:SURVEYED_ROWS]
    if not samples:
        found = f"ends with the row {rows[-1][1][:8]}" if rows else "is empty"
        raise InputError(f"{path} needs two columns of numbers or more, and {found}.")
    counts = Counter(index for row in samples for index, cell in enumerate(row) if readings(cell))
    words = Counter(index for row in samples for index, cell in enumerate(row) if not is_missing(cell)) - counts
    width = Counter(map(len, samples)).most_common(1)[0][0] if separator else max(map(len, samples))
    numeric = sorted(index for index, count in counts.items() if count >= words[index] and index < width)
    header, body = _header_and_body(rows, numeric, width)
    if separator == SPACES and len(header) != width:
        header = []  # its names hold spaces themselves
    if header and separator and len(header) < width and all(row[len(header)] for row in samples if len(row) == width):
        raise InputError(
            f"{path} has {len(header)} column names for {width} columns. Are commas its decimal marks too?"
        )
    width = max(width, len(header))
    for line, cells in body:
        if separator and any(cells[width:]):
            raise InputError(f"{path}, line {line}: {len(cells)} cells, where other rows have {width}.")
        if len(cells) < width:  # between spaces there is no telling which cell is missing
            cells[:] = [""] * width if separator == SPACES else cells + [""] * (width - len(cells))
    columns, faults = {}, {}
    parse = _parser([cells[index] for _, cells in body for index in numeric], separator, decimal)
    for index in numeric:
        try:
            columns[index] = np.array([parse(cells[index], line) for line, cells in body])
        except ValueError as error:
            columns[index], faults[index] = np.full(len(body), np.nan), str(error)
    names = [*header, *[""] * (width - len(header))]
    return Table(path, names, columns, faults, np.array([line for line, _ in body]))


def _header_and_body(rows: list[Row], numeric: list[int], width: int) -> tuple[list[str], list[Row]]:
    def is_text(row: Row) -> bool:
        """It has words where numbers belong, and no number there."""
        cells = [row[1][index] for index in numeric if index < len(row[1]) and not is_missing(row[1][index])]
        return _is_comment(row) or not any(map(readings, cells))

    def is_full(row: Row) -> bool:
        return not _is_comment(row) and all(index < len(row[1]) and readings(row[1][index]) for index in numeric[-2:])

    above = list(takewhile(lambda row: not is_full(row), rows))
    while above and not is_text(above[-1]):
        above.pop()
    body = rows[len(above) :]
    if body and _counts_columns(body[0][1]):
        above.append(body.pop(0))
    titles = [_uncommented(cells, width) for _, cells in filter(is_text, above)] or [cells for _, cells in above[-1:]]
    named = [sum(index < len(cells) and not is_missing(cells[index]) for index in numeric) for cells in titles]
    header = titles[named.index(max(named))] if titles and max(named) > 1 else []
    while body and is_closing(body[-1], numeric):
        body.pop()
    return header, [row for row in body if row[1] != header and not _is_comment(row)]


def is_closing(row: Row, numeric: list[int]) -> bool:
    """A total, or a note below the table."""
    cells = row[1]
    has_numbers = any(readings(cells[index]) for index in numeric[:1] + numeric[-1:] if index < len(cells))
    return any(cell.lower().rstrip(":") in _SUMMARIES or not (has_numbers or is_missing(cell)) for cell in cells)


def _counts_columns(cells: list[str]) -> bool:
    """The header that pandas gives an array: nothing over its index, then 0, 1, 2."""
    return len(cells) > 2 and cells == ["", *map(str, range(len(cells) - 1))]


def _uncommented(cells: list[str], width: int) -> list[str]:
    first = cells[0].lstrip("#/% ")
    return cells[1:] if cells[0] and not first and len(cells) > width else [first, *cells[1:]]


def _parser(cells: list[str], separator: str | None, decimal: str | None) -> Callable[[str, int], float]:
    """Cells that can be read one way are; those like 1,234 follow the others."""
    has_commas = any("," in cell for cell in cells)
    marks = {decimal} if decimal else marks_shown(cells) if has_commas else {"."}
    if not marks and separator == ";":
        marks = {","}

    def parse(cell: str, line: int) -> float:
        if marks == {"."} and "_" not in cell:
            try:
                return float(cell)
            except ValueError:
                pass
        values = readings(cell)
        if len(set(values.values())) == 1:
            return next(iter(values.values()))
        if values and len(marks) == 1:
            return values[next(iter(marks))]
        if is_missing(cell):
            return math.nan
        doubt = f"may be {values['.']:g} or {values[',']:g}; give --decimal" if values else "is not a number"
        raise ValueError(f"{cell[:40]!r} on line {line} {doubt}")

    return parse
