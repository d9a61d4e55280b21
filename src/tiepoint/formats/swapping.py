"""Putting new files in the place of old ones, in an order that is safe to stop at any moment.

Another tool then never sees old files beside new ones, nor a model with only some of its photos.
"""

import ctypes
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

MODELS_FOLDER = "sparse"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # from Linux's headers; macOS's RENAME_SWAP is 2 as well


def swap_files(drafts: Path, folder: Path, arriving: Sequence[str], leaving: set[Path]) -> None:
    """All old files leave before any new one arrives. A model leaves before its photos, and arrives after them."""
    models, new = folder / MODELS_FOLDER, sorted((folder / name for name in arriving), key=_photos_first)
    held = {path for path in models.rglob("*") if path.is_symlink() or not path.is_dir()}
    # Models that have no photos to keep in step with are swapped whole, so that there is one at every moment.
    whole = held if held <= leaving and not models.is_symlink() and not any(map(_is_photo, [*new, *leaving])) else None
    _remove(leaving - (whole or set()))
    if whole is not None and exchange(drafts / MODELS_FOLDER, models):
        new = [path for path in new if not path.is_relative_to(models)]
    elif whole:
        _remove(whole)
    for path in new:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(drafts / path.relative_to(folder), path)  # its folder may be a link to another disk
    emptied = {parent for path in leaving for parent in path.relative_to(folder).parents[:-1]}
    for parent in sorted(emptied, reverse=True):
        with suppress(OSError):  # one that still holds a file stays
            (folder / parent).rmdir()


def exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step. False where the system or the disk cannot, as on Windows or NFS."""
    if sys.platform == "win32":
        return False
    libc, one, other = ctypes.CDLL(None), bytes(first), bytes(second)
    if hasattr(libc, "renameat2"):
        return bool(libc.renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _RENAME_EXCHANGE) == 0)
    return hasattr(libc, "renamex_np") and libc.renamex_np(one, other, _RENAME_EXCHANGE) == 0


def _remove(paths: set[Path]) -> None:
    for path in sorted(paths, key=_photos_first, reverse=True):
        path.unlink(missing_ok=True)  # two names may be one file, where letter case does not count


def _is_photo(path: Path) -> bool:
    return path.suffix in (".jpg", ".png")


def _photos_first(path: Path) -> tuple[bool, Path]:
    return not _is_photo(path), path
