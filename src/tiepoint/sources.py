"""Whether tiepoint's source files still hold the code that this process is running.

An edit or an upgrade can change a file after it was imported. The package imports this module before any other, so a
file that is as it was then is also as it was when Python read it.
"""

import os
from pathlib import Path

PACKAGE = Path(__file__).parent


def was_present(path: Path) -> bool:
    return _AT_IMPORT.get(str(path)) is not None


def is_unchanged(path: Path) -> bool:
    return was_present(path) and _stamp(str(path)) == _AT_IMPORT[str(path)]


def _stamp(name: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(name)  # noqa: PTH116, as this runs for every file at import
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _stamps() -> dict[str, tuple[int, ...] | None]:
    paths = []
    for folder, subfolders, names in os.walk(PACKAGE):
        subfolders[:] = set(subfolders) - {"__pycache__"}
        paths += [folder + os.sep + name for name in names if name.endswith(".py")]
    return {path: _stamp(path) for path in paths}


_AT_IMPORT = _stamps()
