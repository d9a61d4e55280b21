"""Point clouds in the Stanford polygon format."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.files import replacing
from tiepoint.formats.cursors import BinaryCursor

if TYPE_CHECKING:
    from tiepoint.scene.scene import Scene

# Some viewers read single precision alone, so it is kept for as long as it resolves this, in the scene's unit
# and as a share of the cloud's size.
MAX_ROUNDING, MAX_RELATIVE_ROUNDING = 1e-4, 1e-6

_TYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"},
    **{"float": "f4", "double": "f8"},
    **{name: np.dtype(name).str[1:] for name in ("int8", "uint8", "int16", "uint16", "int32", "uint32")},
    **{"float32": "f4", "float64": "f8"},
}
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}


@dataclass(frozen=True)
class _Element:
    name: str
    count: int
    types: dict[str, str] = field(default_factory=dict)  # of each property; "list" for one whose length varies


def write_ply(scene: "Scene", path: Path, sigmas: Floats | None = None) -> None:
    """The scene's points and their colours, and their standard deviations if those are given."""
    points = scene.points
    rounding = np.abs(points).max(initial=0) * 2.0**-24
    size = np.ptp(points, axis=0).max() if len(points) else 0
    precision = "float" if rounding <= min(MAX_ROUNDING, MAX_RELATIVE_ROUNDING * size) else "double"
    scalars = {} if sigmas is None else {"sigma": sigmas}
    layout = [("position", "<" + _TYPES[precision], 3), ("colour", "u1", 3), *((name, "<f4") for name in scalars)]
    vertices = np.empty(len(points), layout)
    for name, values in scalars.items():
        vertices[name] = values.clip(max=np.finfo("f4").max)
    vertices["position"], vertices["colour"] = points, scene.point_colours()
    header = [
        *("ply", "format binary_little_endian 1.0", f"element vertex {len(points)}"),
        *(f"property {precision} {axis}" for axis in "xyz"),
        *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
        *(f"property float {name}" for name in scalars),
        "end_header\n",
    ]
    with replacing(path) as draft:
        draft.write_bytes("\n".join(header).encode() + vertices.tobytes())


def read_ply_points(path: str | Path) -> Floats:
    """The positions (n×3) of the vertices in an ASCII or binary file. Some may be NaN, as scanners write them."""
    file = BinaryCursor(Path(path))
    if b"\n" not in file.content:
        file.content = file.content.replace(b"\r", b"\n")
    byte_order, elements = _read_header(file)
    for element in elements:
        if element.name == "vertex" and not {"x", "y", "z"} <= set(element.types):
            break
        if "list" in element.types.values() and element.count and (byte_order or element.name == "vertex"):
            raise file.error(f"the {element.name} element holds a list, which may only follow the vertices.")
        if byte_order:
            layout = [(name, byte_order + code) for name, code in element.types.items() if code != "list"]
            rows: np.ndarray = file.array(layout or np.uint8, element.count if layout else 0)
            if element.name == "vertex":
                with np.errstate(invalid="ignore"):
                    return np.column_stack([rows[axis].astype(float) for axis in "xyz"])
        elif element.name == "vertex":
            return _read_ascii_positions(file, element)
        else:
            for _ in range(element.count):
                file.until(b"\n")
    raise file.error("the file has no vertex element with x, y and z.")


def _read_header(file: BinaryCursor) -> tuple[str, list[_Element]]:
    if not file.content.removeprefix(b"\xef\xbb\xbf").lstrip().lower().startswith(b"ply"):
        raise file.error('this is not a PLY file, which begins with "ply".')
    byte_order, elements = None, []
    while (words := file.until(b"\n").decode(errors="replace").lower().split()) != ["end_header"]:
        match words:
            case ["format", encoding, _] if encoding in _BYTE_ORDERS:
                byte_order = _BYTE_ORDERS[encoding]
            case ["element", name, count] if count.isdecimal() and len(count) < 19:
                elements.append(_Element(name, int(count)))
            case ["property", kind, *_, name] if elements and (kind in _TYPES or kind == "list"):
                elements[-1].types[name] = _TYPES.get(kind, kind)
            case ["format" | "element" | "property", *_]:
                raise file.error(f"cannot understand the header line {' '.join(words)!r}.")
    if byte_order is None:
        raise file.error("the header has no format line.")
    return byte_order, elements


def _read_ascii_positions(file: BinaryCursor, vertices: _Element) -> Floats:
    body, positions = file.content[file.offset :], np.empty((0, 3))
    if 0 < vertices.count < len(body.strip()):
        columns = [list(vertices.types).index(axis) for axis in "xyz"]
        try:
            lines = (line for line in io.BytesIO(body) if not line.isspace())
            positions = np.loadtxt(lines, usecols=columns, max_rows=vertices.count, ndmin=2, comments=None)
        except ValueError as error:
            raise file.error(f"among the vertices: {error}") from error
    if len(positions) < vertices.count:
        raise file.error(f"the file holds fewer than the {vertices.count} vertices it announces. It is cut off.")
    return positions
