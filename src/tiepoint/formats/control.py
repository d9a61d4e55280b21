"""OpenDroneMap's gcp_list.txt: a reference system, then `x y z pixel_x pixel_y photo [label]` for each mark."""

import csv
import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from tiepoint.errors import InputError

_NUMBER = re.compile(r"""(?<![^\s,;"])(?:[-+−]?\d[\d.]*(?:e[-+]?\d+)?|nan)(?![^\s,;"])""", re.IGNORECASE)
_NAMES_A_SYSTEM = re.compile(
    r"\+[a-z_0-9]+(=|\s+\+)|(epsg|esri|ignf|ogc|urn)\W+\w|wgs\W?84|utm\b|(nad|etrs|gda|osgb)\W?\d|\w+\[", re.IGNORECASE
)
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)")  # but not a spreadsheet's #REF! in place of a number
_FILE_NAME_AND_REST = re.compile(r"""(.*?\.[a-z]\w{1,3})["']?(?:\s+(.*))?""", re.IGNORECASE)
_ROW = "x y z pixel_x pixel_y photo label"
FIRST_PIXEL_CENTRE = 0.5  # which the file calls 0


@dataclass(frozen=True)
class Mark:
    """Where a point on the ground appears in one photo."""

    label: str
    position: tuple[float, float, float]  # in the file's system; z may be NaN, or all three
    pixel: tuple[float, float]  # from the photo's corner
    photo: str
    line: int


@dataclass(frozen=True)
class ControlFile:
    crs: str | None  # None for a local grid
    marks: list[Mark]
    warnings: list[str]


def read_control(path: Path) -> ControlFile:
    """Fields may be parted by spaces, tabs, commas or semicolons. Comments, titles and column names are passed over."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {path} as UTF-8 text: {getattr(error, 'strerror', None) or error}.") from error
    crs = title = None
    marks: list[Mark] = []
    for number, line in enumerate(lines, 1):
        if not (text := line.strip(""" \t\xa0,;"'\x1a""")) or _COMMENT.match(text):
            continue
        if not marks and _NAMES_A_SYSTEM.match(text):
            crs = text
        elif marks or len(_NUMBER.findall(line)) > 3:
            try:
                marks.append(_mark(_fields(line), number))
            except (ValueError, csv.Error) as error:
                raise InputError(f"{path}, line {number}: expected `{_ROW}`, but {error}.") from error
        else:
            title = title or text
    if not marks:
        raise InputError(f"{path} holds no marks. After its first line, each should read `{_ROW}`.")
    marks, warnings = _labelled(marks)
    if crs is None and any(math.isfinite(mark.position[0]) for mark in marks):
        cause = f"{title!r} is not a reference system like EPSG:32611" if title else "it names no reference system"
        warnings.append(f"The control file is read as a local grid in metres, without GPS, as {cause}.")
    return ControlFile(crs, marks, warnings)


def _fields(line: str) -> list[str]:
    """Five numbers, the photo, and whatever follows. Where separators are mixed, the photo ends with its suffix."""
    for separator in "\t;,":
        fields = [field.strip() for field in next(csv.reader([line.strip()], delimiter=separator))]
        if len(fields) >= 6 and not any(" " in field for field in fields[:5]):
            break
    else:
        fields = line.split()
        if _FILE_NAME_AND_REST.fullmatch(rest := " ".join(fields[5:])):
            fields[5:] = [rest.lstrip("\"'")]
    if len(fields) > 5 and (match := _FILE_NAME_AND_REST.fullmatch(fields[5])):
        fields[5:6] = match[1], *(match[2] or "").replace('"', "").split()
    return fields


def _mark(fields: list[str], line: int) -> Mark:
    """Its label holds all the fields after the photo, parted by tabs."""
    if len(fields) < 6 or not fields[5]:
        raise ValueError("there are too few fields")
    x, y, z, pixel_x, pixel_y = map(_number, fields[:5])
    if math.isnan(pixel_x + pixel_y) or math.isnan(x) != math.isnan(y):
        raise ValueError("a coordinate is missing")
    pixel = pixel_x + FIRST_PIXEL_CENTRE, pixel_y + FIRST_PIXEL_CENTRE
    return Mark("\t".join(filter(None, fields[6:])), (x, y, z), pixel, fields[5], line)


def _labelled(marks: list[Mark]) -> tuple[list[Mark], list[str]]:
    """Marks belong to one point where their coordinates agree, as in OpenDroneMap; without any, where their labels do.

    A point is called by the fields after its first labelled mark's photo: as few as tell the points apart.
    """
    points = [str(mark.position) if math.isfinite(mark.position[0]) else mark.label for mark in marks]
    fields: dict[str, list[str]] = {}
    for point, mark in zip(points, marks, strict=True):
        fields[point] = fields.get(point) or mark.label.split("\t") * bool(mark.label)
    count = max((1, 2, 3), key=lambda count: len({tuple(each[:count]) for each in fields.values()}))
    names = {point: " ".join(each[:count]) for point, each in fields.items()}
    uses, seen = Counter(names.values()), Counter[str]()
    warnings = []
    for number, (point, name) in enumerate(names.items(), 1):
        seen[name] += 1
        if not name or (uses[name] > 1 and _NUMBER.fullmatch(fields[point][0])):  # such as an accuracy
            names[point] = f"point-{number}"
        elif seen[name] > 1:
            names[point], line = f"{name} ({seen[name]})", marks[points.index(point)].line
            warnings.append(f"The control point {name} has another position on line {line}, so that is {names[point]}.")
    return [replace(mark, label=names[point]) for point, mark in zip(points, marks, strict=True)], warnings[:1]


def _number(field: str) -> float:
    value = float(field.replace(",", ".").replace("−", "-") or "nan")
    if math.isinf(value):
        raise ValueError(f"{field} is not finite")
    return value
