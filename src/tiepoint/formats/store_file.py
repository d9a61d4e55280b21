"""The file that holds a job's features and matches: its tables, and how damage to it is found and mended.

Each photo's features and each pair's matches have a checksum. What fails it counts as never made, and is made again.
Nothing here needs NumPy, so that a rerun with nothing to do can check the file without waiting for that.
"""

import logging
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from tiepoint.errors import InputError
from tiepoint.files import replacing
from tiepoint.formats.colmap import PAIR_ID_BASE
from tiepoint.formats.sqlite import DamagedDatabase, connected, table_names

log = logging.getLogger(__name__)

FORMAT_VERSION = 1  # tables and columns that earlier versions can ignore leave it unchanged
PHOTO_TABLES = "images", "keypoints", "descriptors", "tiepoint_photos"
PAIR_TABLES = "matches", "two_view_geometries"

_MATRIX = "rows INTEGER NOT NULL, cols INTEGER NOT NULL, data BLOB"
_OF_IMAGE = "image_id INTEGER PRIMARY KEY NOT NULL REFERENCES images ON DELETE CASCADE"
# The tables that every COLMAP since 3.0 has, and our own. A newer COLMAP adds more when it opens the file.
_TABLES = {
    "cameras": """camera_id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, model INTEGER NOT NULL,
        width INTEGER NOT NULL, height INTEGER NOT NULL, params BLOB, prior_focal_length INTEGER NOT NULL""",
    "images": """image_id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, name TEXT NOT NULL UNIQUE,
        camera_id INTEGER NOT NULL REFERENCES cameras""",
    "keypoints": f"{_OF_IMAGE}, {_MATRIX}",
    "descriptors": f"{_OF_IMAGE}, {_MATRIX}, type INTEGER NOT NULL DEFAULT 0",
    "matches": f"pair_id INTEGER PRIMARY KEY NOT NULL, {_MATRIX}",
    "two_view_geometries": f"""pair_id INTEGER PRIMARY KEY NOT NULL, {_MATRIX}, config INTEGER NOT NULL,
        F BLOB, E BLOB, H BLOB, qvec BLOB, tvec BLOB""",
    "tiepoint_photos": f"{_OF_IMAGE}, source TEXT NOT NULL, colours BLOB",
    "tiepoint_checksums": "id INTEGER PRIMARY KEY NOT NULL, crc32 INTEGER",  # pairs' IDs lie above all images'
    "tiepoint": "format_version INTEGER NOT NULL, pairs_source TEXT NOT NULL",
}
# COLMAP up to 3.9 reads these columns of `images` by their places.
_PRIOR_COLUMNS = [f"prior_{name}" for name in ("qw", "qx", "qy", "qz", "tx", "ty", "tz")]

_PHOTO_CONTENT = """SELECT image_id, k.rows, k.cols, k.data, d.rows, d.cols, d.data, colours FROM images
    JOIN keypoints k USING (image_id) JOIN descriptors d USING (image_id) JOIN tiepoint_photos USING (image_id)
    WHERE image_id = ?"""
# Matches hold only for the features that they were made from. COLMAP 4 turns an F of zeros into NULL.
_PAIR_CONTENT = f"""SELECT pair_id, m.rows, m.cols, m.data, g.rows, g.cols, g.data, config, nullif(F, zeroblob(72)),
    (SELECT crc32 FROM tiepoint_checksums WHERE id = pair_id / {PAIR_ID_BASE}),
    (SELECT crc32 FROM tiepoint_checksums WHERE id = pair_id % {PAIR_ID_BASE})
    FROM matches m JOIN two_view_geometries g USING (pair_id) WHERE pair_id = ?"""


def record_checksum(connection: sqlite3.Connection, row_id: int) -> None:
    """Of an image's features or a pair's matches, as they now stand."""
    connection.execute("REPLACE INTO tiepoint_checksums VALUES (?, ?)", [row_id, _checksum(connection, row_id)])


def recorded_checksums(connection: sqlite3.Connection) -> dict[int, int]:
    """By the ID of an image or a pair."""
    return dict(connection.execute("SELECT id, crc32 FROM tiepoint_checksums"))


def fails_checksum(connection: sqlite3.Connection, row_id: int) -> bool:
    """For a reader, which may meet a file of version 0.1 with no checksums."""
    query = "SELECT crc32 FROM tiepoint_checksums WHERE id = ?"
    row = connection.execute(query, [row_id]).fetchone() if "tiepoint_checksums" in table_names(connection) else None
    return row is not None and not has_checksum(connection, row_id, row[0])


def has_checksum(connection: sqlite3.Connection, row_id: int, recorded: int | None) -> bool:
    return recorded is not None and _checksum(connection, row_id) == recorded


def _checksum(connection: sqlite3.Connection, row_id: int) -> int | None:
    row = connection.execute(_PHOTO_CONTENT if row_id < PAIR_ID_BASE else _PAIR_CONTENT, [row_id]).fetchone()
    crc = 0
    for value in row or ():
        crc = zlib.crc32(value if isinstance(value, bytes) else f"{value!r},".encode(), crc)
    return crc if row else None


def is_intact(path: Path) -> bool:
    """Whether the file is there, and all that was stored in it is as it was written."""
    with suppress(DamagedDatabase):
        if path.is_file():
            with connected(path, read_only=True) as connection:
                recorded = recorded_checksums(connection) if _is_well_formed(connection) else {}
                return bool(recorded) and all(has_checksum(connection, *each) for each in recorded.items())
    return False


def check_is_store(path: Path) -> None:
    """Refuse a file that another tool, or another version of the format, has put where the store belongs.

    A damaged file passes if what is left of it shows that it is ours.
    """
    if not path.exists():
        return
    try:
        with connected(path, read_only=True) as connection:
            tables = table_names(connection)
            row = connection.execute("SELECT format_version FROM tiepoint").fetchone() if "tiepoint" in tables else ()
    except DamagedDatabase:
        with connected(path, read_only=True, salvage=True) as remains:
            if any(_is_own_table(name) for (name,) in _readable_rows(remains, "SELECT name FROM sqlite_master")):
                return
        raise
    if tables and not any(map(_is_own_table, tables)):
        raise InputError(f"{path} belongs to another tool.")
    if row and row[0] != FORMAT_VERSION:
        raise InputError(f"{path} has format {row[0]}, and this tiepoint reads format {FORMAT_VERSION}.")


def make_writable(path: Path) -> None:
    """Create the store, bring one of an earlier version up to date, or rebuild one that SQLite finds damaged."""
    with suppress(DamagedDatabase), connected(path) as connection:
        _add_missing(connection)
        if _is_well_formed(connection):
            return
    log.warning("%s is damaged. What can be read of it is kept, and the rest is made again.", path)
    with replacing(path) as draft:
        with connected(path, read_only=True, salvage=True) as remains, connected(draft) as rebuilt:
            _add_missing(rebuilt)
            with rebuilt:
                _copy_readable(remains, rebuilt)
        for suffix in "-wal", "-shm", "-journal":  # which SQLite would apply to the new file
            path.with_name(path.name + suffix).unlink(missing_ok=True)


def _is_own_table(name: Any) -> bool:
    return str(name).startswith("tiepoint")


def _add_missing(connection: sqlite3.Connection) -> None:
    execute = connection.execute
    execute("PRAGMA page_size = 16384")
    with connection:
        execute("BEGIN")
        for table, columns in _TABLES.items():
            execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
        if len(_columns(connection, "images")) == len(("image_id", "name", "camera_id")):
            for name in _PRIOR_COLUMNS:
                execute(f"ALTER TABLE images ADD COLUMN {name} REAL")
        if not execute("SELECT 1 FROM tiepoint").fetchone():
            execute("INSERT INTO tiepoint VALUES (?, '')", [FORMAT_VERSION])


def _is_well_formed(connection: sqlite3.Connection) -> bool:
    """Whether every table begins with the columns of a new store's, and SQLite's own structures are sound."""
    with closing(sqlite3.connect(":memory:")) as new:
        _add_missing(new)
        wanted = {table: _columns(new, table) for table in _TABLES}
    if any(_columns(connection, table)[: len(columns)] != columns for table, columns in wanted.items()):
        return False
    return bool(connection.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",))


def _columns(connection: sqlite3.Connection, table: str) -> list[tuple[Any, ...]]:
    return [column[1:] for column in connection.execute(f"PRAGMA table_info({table})")]


def _readable_rows(remains: sqlite3.Connection, query: str, *values: int) -> Iterator[tuple[Any, ...]]:
    with suppress(sqlite3.DatabaseError, UnicodeDecodeError, MemoryError):
        yield from remains.execute(query, values)


def _copy_readable(remains: sqlite3.Connection, rebuilt: sqlite3.Connection) -> None:
    """Row by row, so that one bad page costs only what lay on it. The next run writes cameras and GPS anew."""
    for row in _readable_rows(remains, "SELECT pairs_source FROM tiepoint WHERE pairs_source NOT NULL"):
        rebuilt.execute("UPDATE tiepoint SET pairs_source = ?", row)
    columns_of = {table: [name for name, *_ in _columns(rebuilt, table)] for table in _TABLES}
    for (row_id,) in _readable_rows(remains, "SELECT rowid FROM tiepoint_checksums WHERE rowid > 0"):
        for table in "tiepoint_checksums", *(PHOTO_TABLES if row_id < PAIR_ID_BASE else PAIR_TABLES):
            _, *others = columns_of[table]
            for row in _readable_rows(remains, f"SELECT {', '.join(others)} FROM {table} WHERE rowid = ?", row_id):
                rebuilt.execute(f"INSERT OR IGNORE INTO {table} VALUES (?{', ?' * len(row)})", [row_id, *row])
