"""From a file to its rows of cells: text with any usual separator, spreadsheets, and PLY clouds."""

import csv
import io
import json
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from tiepoint.errors import InputError
from tiepoint.formats.cursors import read_bytes, unpacked_limit
from tiepoint.formats.tables.layout import (
    SPACES,
    SURVEYED_ROWS,
    Row,
    Table,
    has_numbers,
    has_two_numbers,
    is_closing,
    table_of,
)
from tiepoint.formats.tables.numerals import marks_shown
from tiepoint.process import ignored_warnings

MAX_SPREADSHEET_CELLS = 20_000_000
_SEPARATORS = ("\t", ";", "|", SPACES, ",")  # the comma is last, since it may be a decimal mark


def read_table(path: str | Path, *, decimal: str | None = None, sheet: str | None = None) -> Table:
    """Read text, xlsx or PLY. Titles, comments and empty rows are passed over. `decimal` settles what 1,234 means."""
    path = Path(path)
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark is . or , and not {decimal!r}.")
    if ".ply" in path.name.lower()[-8:]:
        if decimal or sheet:
            raise InputError(f"{path} is a PLY cloud, which has no sheets and no choice of decimal mark.")
        from tiepoint.formats.ply import read_ply_points

        points = read_ply_points(path)
        return Table(path, list("xyz"), dict(enumerate(points.T)), {}, np.arange(1, len(points) + 1))
    content = read_bytes(path)
    if content.startswith(b"PK\x03\x04"):
        return table_of(path, _spreadsheet_rows(path, content, sheet), None, decimal or ".")
    if sheet:
        raise InputError(f"{path} is not an xlsx workbook, so it has no sheet {sheet!r}.")
    text = content.decode(json.detect_encoding(content), "replace").replace("\x1a", "")
    if "\0" in text:
        raise InputError(f"{path} is not a text table. Save it as CSV or xlsx.")
    try:
        return _text_table(path, io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True), decimal)
    except csv.Error as error:
        raise InputError(f"{path}: {error}. Is a quotation mark left open?") from error


def _text_table(path: Path, text: str, decimal: str | None) -> Table:
    lines = text.split("\n", SURVEYED_ROWS)
    separator = _separator_of(lines[:SURVEYED_ROWS])
    if len(lines) > SURVEYED_ROWS:
        with suppress(ValueError):
            return _tidy_table(path, _split(lines[:SURVEYED_ROWS], separator), text, separator, decimal)
    return table_of(path, _split(text.split("\n"), separator), separator, decimal)


def _tidy_table(path: Path, head: list[Row], text: str, separator: str, decimal: str | None) -> Table:
    """Most long files go on as they begin, and NumPy reads those ten times as fast. ValueError for any other."""
    first = table_of(path, head, separator, decimal)
    text = text.split("\n", first.lines[0] - 1)[-1].rstrip("\n ")
    numerals = (cells[index] for _, cells in head for index in first.columns if index < len(cells))
    if (decimal or "".join(marks_shown(numerals))) == "," and separator != "," and "." not in text:
        text = text.replace(",", ".")
    elif decimal == ",":
        raise ValueError("A point may group thousands.")
    body, kinds = text.split("\n"), [float if index in first.columns else "U1" for index in range(len(first.names))]
    layout: Any = {"delimiter": separator.strip(" ") or None, "comments": None, "quotechar": '"'}
    rows = np.loadtxt(body, [(str(index), kind) for index, kind in enumerate(kinds)], **layout, ndmin=1)
    may_have_comments = 0 not in first.columns and np.isin(rows["0"], list("#/% ")).any()
    if (
        len(rows) != len(body)
        or may_have_comments
        or is_closing(_split(body[-1:], separator)[0], sorted(first.columns))
    ):
        raise ValueError("Some lines hold no data.")
    columns = {index: rows[str(index)] for index in first.columns}
    return Table(path, first.names, columns, {}, first.lines[0] + np.arange(len(body)))


def _split(lines: list[str], separator: str) -> list[Row]:
    if separator == SPACES:
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [(reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row])]


def _separator_of(lines: list[str]) -> str:
    """The first that gives two numbers in about as many lines as any does, preferring one that gives even rows."""
    text = "".join(lines).replace("\t", "\t ")
    rows = {separator: _split(lines, separator) if separator in text else [] for separator in _SEPARATORS}
    widths = {separator: [len(row[1]) for row in rows[separator] if has_two_numbers(row)] for separator in rows}
    most = max(map(len, widths.values()))
    best = next(each for each in _SEPARATORS if 2 * len(widths[each]) > most) if most else ","
    is_aligned_by_tabs = best == "\t" and len(set(widths[best])) > 1 == len(set(widths[SPACES]))
    return SPACES if is_aligned_by_tabs and len(widths[SPACES]) >= len(widths[best]) else best


def _spreadsheet_rows(path: Path, content: bytes, sheet: str | None) -> list[Row]:
    import openpyxl

    sheets: dict[str, list[Row]] = {}
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > (limit := unpacked_limit(len(content))):
                raise ValueError(f"it unpacks to over {limit >> 20} MiB, the limit at its size; save it as CSV")
        with ignored_warnings(module="openpyxl"):
            for each in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
                if each.title.casefold() == sheet.casefold() if sheet else each.sheet_state == "visible":
                    each.reset_dimensions()  # some writers declare wrong ones
                    sheets[each.title] = _sheet_rows(each.iter_rows(values_only=True))
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(f"Cannot read {path} as an xlsx workbook: {error}.") from error
    filled = [name for name, rows in sheets.items() if sum(map(has_numbers, rows[:SURVEYED_ROWS])) > 1]
    if len(filled) > 1:
        raise InputError(f"{path} has numbers on several sheets: {', '.join(filled)}. Choose one with --sheet.")
    if not sheets:
        raise InputError(f"{path} has no sheet named {sheet!r}.")
    return sheets[(filled or list(sheets))[0]]


def _sheet_rows(rows: Sequence[Sequence[object]]) -> list[Row]:
    found, size = [], 0
    for line, row in enumerate(rows, 1):
        if (size := size + len(row) + 1) > MAX_SPREADSHEET_CELLS:
            raise ValueError(f"a sheet may have {MAX_SPREADSHEET_CELLS:,} cells; save it as CSV")
        if any(cells := ["" if cell is None else str(cell).strip() for cell in row]):
            found.append((line, cells))
    return found
