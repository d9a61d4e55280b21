"""HEIF photos (ISO/IEC 23008-12).

Their orientation is stated twice: by the container's `irot` and `imir` properties, which the decoder applies and does
not report, and by EXIF, which it ignores. Either may be missing.
"""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.ExifTags import Base

APPLIED_ORIENTATION = "applied_orientation"  # a key of the image's `info`
# By EXIF orientation: where the corners of the stored picture, numbered row by row, are shown.
_SHOWN_CORNERS = ("0123", "1032", "3210", "2301", "0213", "2031", "3120", "1302")


def is_heif(path: Path) -> bool:
    """By the content. AVIF has the same container, and Pillow reads that itself."""
    with path.open("rb") as file:
        start = file.read(256)
    return start[4:8] == b"ftyp" and b"avi" not in start[: int.from_bytes(start[:4])]


def open_heif(path: Path) -> Image.Image:
    """Not through Pillow's registry of plugins, which belongs to the calling program."""
    from pi_heif import HeifImageFile

    image = HeifImageFile(path)
    try:
        if Image.MAX_IMAGE_PIXELS and image.width * image.height > 2 * Image.MAX_IMAGE_PIXELS:
            raise Image.DecompressionBombError
        image.info[APPLIED_ORIENTATION] = _container_orientation(memoryview(path.read_bytes()))
        image.getexif()[Base.Orientation] = image.info["original_orientation"] or 1  # which the plugin resets
    except BaseException:
        image.close()
        raise
    return image


def _container_orientation(content: memoryview) -> int:
    """The EXIF orientation that the primary image's rotations and mirrorings amount to."""
    corners = np.arange(4).reshape(2, 2)
    for kind, body in _primary_properties(content):
        if kind == b"irot":  # quarter turns anticlockwise
            corners = np.rot90(corners, int.from_bytes(body[:1]) & 3)
        elif kind == b"imir":
            corners = np.flip(corners, int.from_bytes(body[:1]) & 1)
    return _SHOWN_CORNERS.index("".join(map(str, corners.flat))) + 1


def _primary_properties(content: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """In the order in which they apply. `meta`, `pitm` and `ipma` begin with a version byte and three of flags."""
    meta = dict(_boxes(next((body[4:] for kind, body in _boxes(content) if kind == b"meta"), content[:0])))
    if b"pitm" not in meta or b"iprp" not in meta:
        return
    primary, boxes = int.from_bytes(meta[b"pitm"][4:]), list(_boxes(meta[b"iprp"]))
    properties = dict(enumerate(_boxes(dict(boxes).get(b"ipco", content[:0])), 1))
    for table in (body for kind, body in boxes if kind == b"ipma" and len(body) > 8):
        id_size, index_size, start = 4 if table[0] else 2, 1 + (table[3] & 1), 8
        while (first := start + id_size + 1) <= len(table):
            item, start = int.from_bytes(table[start : first - 1]), first + table[first - 1] * index_size
            for place in range(first, start, index_size) if item == primary else ():
                index = int.from_bytes(table[place : place + index_size]) % (1 << 8 * index_size - 1)
                if index in properties:
                    yield properties[index]


def _boxes(content: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Each box's type and body (ISO/IEC 14496-12). A size of 1 means that a longer one follows."""
    while len(content) >= 8:
        (size, kind), header = struct.unpack_from(">I4s", content), 8
        if size == 1:
            size, header = int.from_bytes(content[8:16]), 16
        size = max(size, header) if size else len(content)
        yield kind, content[header:size]
        content = content[size:]
