"""Reading a file from front to back, with errors that name the file and the place."""

import bz2
import gzip
import io
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tiepoint.errors import InputError

COMPRESSORS: dict[str, Any] = {".bz2": bz2, ".gz": gzip}
# Scenes and tables pack to between a third and a tenth.
MAX_PACKING_RATIO, ALWAYS_UNPACKED_BYTES, MAX_UNPACKED_BYTES = 30, 64 << 20, 4 << 30
_PIECE_BYTES = 1 << 20


def in_any_case(path: Path) -> Path:
    """The file of this name in whatever letter case, as Windows and macOS would find it; else the path itself."""
    if path.exists() or not path.parent.is_dir():
        return path
    return min((each for each in path.parent.iterdir() if each.name.lower() == path.name.lower()), default=path)


def unpacked_limit(packed_bytes: int) -> int:
    """The most that an archive of this size may hold."""
    return min(max(MAX_PACKING_RATIO * packed_bytes, ALWAYS_UNPACKED_BYTES), MAX_UNPACKED_BYTES)


def read_bytes(path: Path, most_bytes: int | None = None) -> bytes:
    """A file's content or the start of it, unpacked if its suffix says that it is packed."""
    compressor = COMPRESSORS.get(path.suffix.lower())
    try:
        with compressor.open(path) if compressor else path.open("rb") as file:
            if most_bytes or not compressor:
                return file.read(most_bytes)
            content, limit = io.BytesIO(), unpacked_limit(path.stat().st_size)
            while content.tell() <= limit:
                if not content.write(file.read(_PIECE_BYTES)):
                    return content.getvalue()
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    raise InputError(
        f"{path} unpacks to over {limit >> 20} MiB, the limit for an archive of its size. "
        "If it is sound, unpack it and give that file."
    )


class BinaryCursor:
    """Little-endian records. No count is believed until the bytes that it promises are seen to be there."""

    def __init__(self, path: Path) -> None:
        self.path, self.content, self.offset = path, read_bytes(path), 0

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, byte {self.offset}: {cause}")

    def values(self, layout: str) -> tuple[Any, ...]:
        """The next values, laid out as for `struct`."""
        return struct.unpack_from(f"<{layout}", self.content, self._advance(struct.calcsize(f"<{layout}")))

    def count(self, least_bytes_each: int) -> int:
        """The 64-bit number of records that follow."""
        (count,) = self.values("Q")
        if count * least_bytes_each > len(self.content) - self.offset:
            raise self.error(f"the file is too short for the {count} records it announces. It is cut off or damaged.")
        return count

    def array(self, dtype: DTypeLike, count: int) -> NDArray[Any]:
        return np.frombuffer(self.content, dtype, count, self._advance(count * np.dtype(dtype).itemsize))

    def until(self, terminator: bytes) -> bytes:
        """What precedes the terminator, which is passed too."""
        end = self.content.find(terminator, self.offset)
        size = (end if end >= 0 else len(self.content)) - self.offset
        return self.content[self._advance(size + len(terminator)) : end]

    def finish(self) -> None:
        if self.offset < len(self.content):
            raise self.error("data follows the last record. The file is damaged.")

    def _advance(self, size: int) -> int:
        if not 0 <= size <= len(self.content) - self.offset:
            raise self.error("the file ends in the middle of a record. It is cut off or damaged.")
        self.offset += size
        return self.offset - size
