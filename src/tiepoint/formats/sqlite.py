"""Opening SQLite files so that their failures are errors that a user can act on."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tiepoint.errors import InputError


class DamagedDatabase(InputError):
    """The file is corrupt, is no SQLite file, or lacks a table or column."""


@contextmanager
def connected(path: Path, *, read_only: bool = False, salvage: bool = False) -> Iterator[sqlite3.Connection]:
    """A connection that any thread may use, one at a time. Work that was not committed is rolled back.

    With `salvage`, SQLite reads what is left of a file that was cut short.
    """
    if read_only and not os.access(path, os.F_OK):
        raise InputError(f"Cannot use {path}: there is no such file.")
    try:
        # By its path, since SQLite takes no URI with a host, which is what a Windows share's would be.
        # Even a reader opens for writing where it can: only then is a killed writer's journal rolled back.
        with closing(sqlite3.connect(path.absolute(), timeout=1, check_same_thread=False)) as connection:
            connection.execute(f"PRAGMA writable_schema = {salvage}")
            connection.execute(f"PRAGMA query_only = {read_only}")
            connection.execute("PRAGMA synchronous = NORMAL")
            yield connection
    except (sqlite3.Error, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise InputError(f"Another run is using {path.parent}. Wait for it, or choose another folder.") from error
        raise (DamagedDatabase if is_damage(error) else InputError)(f"Cannot use {path}: {error}.") from error


def is_damage(error: sqlite3.Error | UnicodeDecodeError) -> bool:
    """Whether the file's content is at fault, and not a lock, a permission or the disk."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
    return code in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def table_names(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
