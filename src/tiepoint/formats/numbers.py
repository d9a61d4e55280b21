"""Text files that are mostly numbers, read and written at full precision without a Python step for each number."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.errors import InputError
from tiepoint.formats.cursors import read_bytes
from tiepoint.geometry.graphs import expand_ranges

END_OF_LINE = np.nan  # among numbers to be written
MAX_WHOLE = 2**53  # beyond it, doubles skip whole numbers
CHUNK = 1 << 18
_AS_JSON = re.sub(rb"[^ \n\d.eE+-]", b"!", bytes(range(256))).replace(b" ", b",").replace(b"\n", b",")
_COMMAS_TO_SPACES = bytes.maketrans(b",", b" ")
_WORD, _SPACE = re.compile(rb"\S+"), re.compile(rb"\s|\Z")


def read_text(path: Path, most_bytes: int | None = None) -> bytes:
    text = read_bytes(path, most_bytes).removeprefix(codecs.BOM_UTF8)
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{path} is UTF-16 text, as Windows PowerShell writes it. Save it as UTF-8.")
    return b"\n".join(text.splitlines()) if b"\r" in text else text


def without_comments(text: bytes) -> bytes:
    """Lines that begin with # become empty, so that the others keep their numbers."""
    end = text.find(b"\n", text.rfind(b"#")) % (len(text) + 1) if b"#" in text else 0
    return re.sub(rb"(?m)^[ \t]*#.*", b"", text[:end]) + text[end:] if end else text


def line_error(path: Path, line: int, cause: str) -> InputError:
    return InputError(f"{path}, line {line}: {cause}")


class Numbers:
    """The numbers in a text that begins at a line of a file, taken from front to back."""

    def __init__(self, text: bytes, path: Path, first_line: int = 1) -> None:
        self.text, self.path, self.first_line, self.taken = text, path, first_line, 0
        parts: list[Floats] = [np.empty(0)]
        start = 0
        while start < len(text):
            stop = next(_SPACE.finditer(text, min(start + CHUNK, len(text)))).start()
            parts.append(self._parse(text[start:stop], sum(map(len, parts))))
            start = stop
        self.values = np.concatenate(parts)

    def error(self, place: int, cause: str) -> InputError:
        """At the line of the number with this index."""
        word = next(islice(_WORD.finditer(self.text), place, None), None)
        end = word.start() if word else len(self.text.rstrip())
        return line_error(self.path, self.first_line + self.text.count(b"\n", 0, end), cause)

    def take(self, rows: int, columns: int, what: str) -> Integers:
        """The places of the next numbers, as a table."""
        if rows * columns > len(self.values) - self.taken:
            raise self.error(len(self.values), f"too few numbers for {what}. The file is cut off or damaged.")
        self.taken += rows * columns
        return np.arange(self.taken - rows * columns, self.taken).reshape(rows, columns)

    def take_with_lists(self, rows: int, columns: int, item_columns: int, what: str) -> tuple[Integers, ...]:
        """Rows whose last column counts the items that follow each. Gives their places, the items' and their rows."""
        starts, values, end = [], self.values.data, self.taken
        for _ in range(rows):
            starts.append(end)
            length = values[end + columns - 1] if end + columns <= len(values) else np.inf
            if not (length >= 0 and length % 1 == 0 and end + columns + item_columns * length <= len(values)):
                raise self.error(end, f"too few numbers for {what}. The file is cut off or damaged.")
            end += columns + item_columns * int(length)
        self.taken, places = end, np.array(starts, int)[:, None] + np.arange(columns)
        return places, *items_after(places[:, -1] + 1, self.values[places[:, -1]].astype(int), item_columns)

    def counts(self, count: int, what: str) -> list[int]:
        return self.whole(self.take(1, count, what), what)[0].tolist()

    def finite(self, places: Integers, what: str) -> Floats:
        values = self.values[places]
        if not (valid := np.isfinite(values)).all():
            raise self.error(places[~valid][0], f"{what} must be finite, not {values[~valid][0]}.")
        return values

    def whole(self, places: Integers, what: str, limit: int = MAX_WHOLE, least: int = 0) -> Integers:
        values = self.values[places]
        if not (valid := (values >= least) & (values < limit) & (values == np.floor(values))).all():
            wrong = values[~valid][0]
            raise self.error(
                places[~valid][0], f"{what} must be whole and from {least} to {limit - 1}, not {wrong:.15g}."
            )
        return values.astype(np.int64)

    def finish(self) -> None:
        if self.taken < len(self.values):
            raise self.error(self.taken, "there are more numbers than the file's counts call for.")

    def _parse(self, text: bytes, first_place: int) -> Floats:
        import msgspec  # here, since binary models need not wait for it

        # Singly spaced text is JSON but for its commas, and as such reads three times as fast.
        with suppress(msgspec.DecodeError, OverflowError):
            return np.array(msgspec.json.decode(b"[%b]" % text.strip().translate(_AS_JSON)), float)
        values: list[float] = []
        try:
            values.extend(map(float, words := text.split()))
        except ValueError:
            word = words[len(values)][:40].decode(errors="replace")
            raise self.error(first_place + len(values), f"{word!r} is not a number.") from None
        return np.array(values)


def items_after(starts: Integers, lengths: Integers, columns: int) -> tuple[Integers, Integers]:
    """The places (items×columns) of lists that begin at `starts`, and which list each item is in."""
    owner, rank = expand_ranges(np.zeros_like(lengths), lengths)
    return (starts[owner] + columns * rank)[:, None] + np.arange(columns), owner


def lines_of(*columns: Floats | Integers) -> Floats:
    """Numbers to write as one line for each row."""
    return np.column_stack([*columns, np.full(len(columns[0]), END_OF_LINE)]).ravel()


def lines_with_lists(heads: Floats, lengths: Integers, items: Floats | Integers) -> Floats:
    """Numbers to write as a line for each head, which the next `lengths` rows of `items` follow."""
    sizes = np.column_stack(np.broadcast_arrays(heads.shape[1], lengths * items.shape[1], 1))
    kinds = np.repeat(np.tile(np.arange(3, dtype=np.uint8), len(heads)), sizes.ravel())
    numbers = np.full(len(kinds), END_OF_LINE)
    numbers[kinds == 0], numbers[kinds == 1] = heads.ravel(), items.ravel()
    return numbers


def as_text(numbers: Floats) -> Iterator[bytes]:
    """The shortest digits that read back exactly, in pieces. The numbers must close with END_OF_LINE."""
    import msgspec

    start = 0
    while start < len(numbers):
        stop = start + CHUNK
        stop += np.isnan(numbers[stop : stop + 1]).sum()  # a line's end stays with the number before it
        text = msgspec.json.encode((numbers[start:stop] + 0.0).tolist())[1:-1] + b","
        text = text.replace(b".0,", b",").replace(b",null,", b"\n")
        yield (text.replace(b"null,", b"\n") if b"n" in text else text).translate(_COMMAS_TO_SPACES)  # empty lines
        start = stop
