"""OpenDroneMap's gcp_list.txt: a reference system, then `x y z pixel_x pixel_y photo [label]` for each mark."""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path

from tiepoint.errors import InputError

_NUMBER = re.compile(r"""(?<![^\s,;"])(?:[-+−]?\d[\d.]*(?:e[-+]?\d+)?|nan)(?![^\s,;"])""", re.IGNORECASE)
_NAMES_A_SYSTEM = re.compile(r"\+proj|\+init|(epsg|esri|ignf|ogc|urn) ?:|wgs ?84|\w+\[", re.IGNORECASE)
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)")  # but not a spreadsheet's #REF! in place of a number
_FILE_NAME = re.compile(r".*\.[a-z]\w{1,3}", re.IGNORECASE)
_ROW = "x y z pixel_x pixel_y photo label"


@dataclass(frozen=True)
class Mark:
    """Where a point on the ground appears in one photo."""

    label: str
    position: tuple[float, float, float]  # in the file's system; z may be NaN, or all three
    pixel: tuple[float, float]
    photo: str
    line: int


@dataclass(frozen=True)
class ControlFile:
    crs: str | None  # None only where no point has a position
    marks: list[Mark]


def read_control(path: Path) -> ControlFile:
    """Fields may be parted by spaces, tabs, commas or semicolons. Comments, titles and column names are passed over."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {path} as UTF-8 text: {getattr(error, 'strerror', None) or error}.") from error
    crs = None
    marks: list[Mark] = []
    labels: dict[str, str] = {}
    for number, line in enumerate(lines, 1):
        if not (text := line.strip(' \t\xa0,;"\x1a')) or _COMMENT.match(text):
            continue
        if not marks and _NAMES_A_SYSTEM.match(text):
            crs = text
        elif marks or len(_NUMBER.findall(line)) > 3:
            try:
                marks.append(_mark(_fields(line), number, labels))
            except ValueError as error:
                raise InputError(f"{path}, line {number}: expected `{_ROW}`, but {error}.") from error
    _check(path, crs, marks)
    return ControlFile(crs, marks)


def _fields(line: str) -> list[str]:
    for separator in "\t;,":
        fields = [field.strip() for field in next(csv.reader([line.strip()], delimiter=separator))]
        if len(fields) >= 6 and not any(" " in field for field in fields[:5]):
            return fields
    words = line.split()
    last = next((place for place in range(5, len(words)) if _FILE_NAME.fullmatch(words[place].strip('"'))), 5)
    return [*words[:5], " ".join(words[5 : last + 1]).strip('"'), *words[last + 1 :]]


def _mark(fields: list[str], line: int, labels: dict[str, str]) -> Mark:
    """Marks without a label belong to one point where their coordinates agree."""
    if len(fields) < 6 or not fields[5]:
        raise ValueError("there are too few fields")
    x, y, z, pixel_x, pixel_y = map(_number, fields[:5])
    if math.isnan(pixel_x + pixel_y) or math.isnan(x) != math.isnan(y):
        raise ValueError("a coordinate is missing")
    label = fields[6] if len(fields) > 6 else ""
    label = label or labels.setdefault(str((x, y, z)), f"point-{len(labels) + 1}")
    return Mark(label, (x, y, z), (pixel_x, pixel_y), fields[5], line)


def _number(field: str) -> float:
    value = float(field.replace(",", ".").replace("−", "-") or "nan")
    if math.isinf(value):
        raise ValueError(f"{field} is not finite")
    return value


def _check(path: Path, crs: str | None, marks: list[Mark]) -> None:
    if not marks:
        raise InputError(f"{path} holds no marks. After its first line, each should read `{_ROW}`.")
    if crs is None and any(math.isfinite(mark.position[0]) for mark in marks):
        raise InputError(f"{path} must begin with a coordinate reference system, such as EPSG:32611 or WGS84 UTM 11N.")
    first_of: dict[str, Mark] = {}
    for mark in marks:
        if str((first := first_of.setdefault(mark.label, mark)).position) != str(mark.position):
            raise InputError(f"{path}: {mark.label} has one position on line {first.line} and another on {mark.line}.")
