"""Opening SQLite files so that their failures are errors that a user can act on."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tiepoint.errors import InputError


@contextmanager
def connected(path: Path, *, read_only: bool = False) -> Iterator[sqlite3.Connection]:
    """A connection that any thread may use, one at a time. Work that was not committed is rolled back."""
    # Even a reader opens for writing where it can: only then is a killed writer's journal rolled back.
    address = f"{path.resolve().as_uri()}?mode={'rw' if read_only else 'rwc'}"
    try:
        with closing(sqlite3.connect(address, timeout=1, check_same_thread=False, uri=True)) as connection:
            connection.execute(f"PRAGMA query_only = {read_only}")
            connection.execute("PRAGMA synchronous = NORMAL")
            yield connection
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise InputError(f"Another run is using {path.parent}. Wait for it, or choose another folder.") from error
        raise InputError(f"Cannot use {path}: {error}.") from error


def table_names(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
