"""Reading and writing a scene in whichever format a path stands for."""

import re
from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from tiepoint.errors import InputError
from tiepoint.formats.bal import read_bal, write_bal
from tiepoint.formats.bundler import list_beside, read_bundler, write_bundler
from tiepoint.formats.colmap import MODEL_FILES
from tiepoint.formats.colmap.folder import find_model, read_colmap, write_colmap
from tiepoint.formats.cursors import COMPRESSORS, in_any_case
from tiepoint.formats.ledger import finish_interrupted
from tiepoint.formats.numbers import read_text
from tiepoint.formats.nvm import read_nvm, write_nvm
from tiepoint.formats.ply import write_ply
from tiepoint.scene.scene import Scene, check_scene

WRITERS: dict[str, Callable[[Scene, Path], None]] = {
    "colmap": write_colmap,
    "colmap-text": partial(write_colmap, as_text=True),
    "bal": write_bal,
    "bundler": write_bundler,
    "nvm": write_nvm,
    "ply": write_ply,
}
_FORMAT_OF_SUFFIX = {".txt": "bal", ".bal": "bal", ".out": "bundler", ".nvm": "nvm", ".ply": "ply"}
_SNIFFED_BYTES = 4096


def read_scene(path: str | PathLike[str]) -> Scene:
    """A COLMAP folder (or the one above `sparse/0`), or a BAL, Bundler or NVM file, which may be .bz2 or .gz."""
    finish_interrupted(path := Path(path))
    try:
        with np.errstate(all="ignore"):  # a damaged file's overflows are refused below
            if folder := _colmap_folder(path):
                scene = read_colmap(folder)
            else:
                text = read_text(path)
                scene = _reader_of(text, path)(text, path)
    except MemoryError as error:
        raise InputError(f"{path} is too large for the memory that is free. Use a machine with more.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    try:
        scene.check_values()
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return scene


def write_scene(scene: Scene, path: str | PathLike[str], format: str | None = None) -> None:
    """Write in the format that the suffix stands for; a folder is binary COLMAP. Geometry is kept, or else refused.

    No format holds a rolling shutter, so observations are written as the middle line's pose would see them.
    """
    check_scene(scene, "write_scene")
    WRITERS[format_of(Path(path), format)](scene.with_global_shutter(), Path(path))


def files_read(path: Path) -> list[Path]:
    """Those that `read_scene` may read. Not all need exist."""
    if folder := _colmap_folder(path):
        return files_written(find_model(folder)[0], "colmap")
    return files_written(
        path, "bundler" if _reader_of(read_text(path, _SNIFFED_BYTES), path) is read_bundler else "bal"
    )


def files_written(path: Path, format: str | None = None) -> list[Path]:
    """Those that `write_scene` may replace or remove. Not all need exist."""
    if (format := format_of(path, format)).startswith("colmap"):
        return [in_any_case(path / name) for name in sorted(MODEL_FILES)]
    return [path, list_beside(path)] if format == "bundler" else [path]


def format_of(path: Path, format: str | None = None) -> str:
    """The name of the format that `write_scene` would use."""
    if format is not None:
        if format.lower() not in WRITERS:
            raise InputError(f"Unknown format {format!r}. Use one of {', '.join(WRITERS)}.")
        return format.lower()
    packed = path.suffix.lower() in COMPRESSORS
    suffix = (path.with_suffix("") if packed else path).suffix.lower()
    if path.is_dir() or not (packed or re.fullmatch(r"\.[a-z]{2,4}", suffix)):
        return "colmap"
    if _is_part_of_a_model(path):
        raise InputError(f"{path} is one file of a COLMAP model. Give the folder instead.")
    if suffix and suffix not in _FORMAT_OF_SUFFIX:
        raise InputError(f"No format ends in {suffix}. Use a folder (COLMAP) or one of {', '.join(_FORMAT_OF_SUFFIX)}.")
    return _FORMAT_OF_SUFFIX.get(suffix, "bal")


def _colmap_folder(path: Path) -> Path | None:
    if path.is_dir():
        return path
    return path.parent if _is_part_of_a_model(path) and path.exists() else None


def _is_part_of_a_model(path: Path) -> bool:
    return path.name.lower() in map(str.lower, MODEL_FILES) and path.suffix.lower() != ".ply"


def _reader_of(text: bytes, path: Path) -> Callable[[bytes, Path], Scene]:
    start = text[:_SNIFFED_BYTES].lstrip().lower()
    if not text:
        raise InputError(f"{path} is empty.")
    if re.search(rb"(?m)^\s*nvm_v3", start):
        return read_nvm
    if re.search(rb"#\s*bundle\s+file", start) or ".out" in map(str.lower, path.suffixes):
        return read_bundler
    if start.startswith((b"ply", b"sqlite")) or b"\0" in start:
        raise InputError(f"{path} holds no scene. Give a COLMAP folder, or a BAL, Bundler or NVM file in UTF-8.")
    return read_bal
