"""What a command may write, writes that land whole or not at all, and results as JSON."""

import dataclasses
import json
import math
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tiepoint.errors import InputError


class Permission:
    """The one rule for what any command may replace or delete.

    Its inputs, never. What it wrote itself and nobody has changed since, always. Anything else, with `overwrite`.
    """

    def __init__(self, inputs: Iterable[Path] = (), overwrite: bool = False) -> None:
        self.overwrite = overwrite
        self._inputs: dict[object, Path] = {}
        self.protect(inputs)

    def protect(self, inputs: Iterable[Path]) -> None:
        self._inputs |= {identity: path for path in inputs if (identity := _identity(path))}

    def check(self, paths: Iterable[Path], is_own: Callable[[Path], bool] = lambda path: False) -> None:
        """Refuse unless all of these files may be written."""
        places: dict[str, Path] = {}
        for path in paths:
            if (place := os.path.normcase(Path(os.path.realpath(path.parent), path.name))) in places:
                raise InputError(f"Two results would be written to {path}. Give each a name of its own.")
            places[place] = path
        taken = [path for path in places.values() if os.path.lexists(path)]
        for path in taken:
            if original := self._inputs.get(_identity(path)):
                raise InputError(f"Writing {path} would destroy the original {original}. Choose another place.")
            if _identity(path) and not path.is_file():
                raise InputError(f"{path} is a folder or a device, and a file belongs there. Choose another place.")
        if not self.overwrite and (foreign := next((path for path in taken if not is_own(path)), None)):
            raise InputError(
                f"{foreign} exists, and is not on record as this command's own work. "
                "Choose another place, or pass --overwrite to replace it."
            )


def _identity(path: Path) -> object:
    """The same for all names of one file: symbolic links, hard links and other letter cases. None if there is none."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    # Some network drives on Windows do not number their files.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(os.path.realpath(path))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that takes the place of `path` once the block succeeds."""
    draft = path.with_name(f".draft-{secrets.token_hex(4)}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def to_json(value: Any, *, indent: int | None = None) -> str:
    """Strict JSON of nested dataclasses, arrays and paths, in which NaN and infinity are null."""
    return json.dumps(_plain(value), indent=indent, default=str)


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return _plain(value.tolist()) if hasattr(value, "tolist") else value
