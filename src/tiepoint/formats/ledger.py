"""The record, kept in an output folder, of which files tiepoint wrote there and from what.

It lets a rerun skip finished work, and replace its own files but no one else's. It is also the folder's lock, which
the operating system lifts however the process ends.
"""

import hashlib
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tiepoint.errors import InputError
from tiepoint.formats.sqlite import connected

LEDGER_NAME, DRAFTS_NAME = ".tiepoint-ledger", ".tiepoint-drafts"


def digest_of(path: Path) -> str:
    """A hash of a file's content; empty where it cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


@dataclass(frozen=True)
class Ledger:
    """Files are written in groups. A group's `source` stands for everything that its content depends on."""

    folder: Path
    overwrite: bool
    _connection: sqlite3.Connection

    def files(self, group: str) -> list[str]:
        rows = self._connection.execute("SELECT DISTINCT name FROM files WHERE file_group = ? ORDER BY name", [group])
        return [name for (name,) in rows]

    def sources(self, group: str) -> list[str]:
        rows = self._connection.execute("SELECT DISTINCT source FROM files WHERE file_group = ?", [group])
        return [source for (source,) in rows]

    def is_current(self, group: str, source: str) -> bool:
        """Whether the group was made from this source, and all its files are as they were written."""
        rows = self._connection.execute("SELECT name, digest, source FROM files WHERE file_group = ?", [group])
        checks = [made_from == source and digest_of(self.folder / name) == digest for name, digest, made_from in rows]
        return bool(checks) and all(checks)

    def check_may_replace(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if not self.overwrite and path.exists() and not self._is_ours(path):
                raise InputError(
                    f"{path} was not written by tiepoint, or has been changed since. "
                    "Choose another folder, or pass --overwrite to replace it."
                )

    @contextmanager
    def publishing(self, group: str, source: str, *, displaces: Iterable[str] = ()) -> Iterator[Path]:
        """Yield a folder of drafts, which take the place of the group's files once the block succeeds.

        Files that match the patterns in `displaces` would contradict the new ones, and go too.
        """
        drafts = self.folder / DRAFTS_NAME
        shutil.rmtree(drafts, ignore_errors=True)
        try:
            drafts.mkdir()
            yield drafts
            self._publish(group, source, drafts, self.matching(displaces))
        except OSError as error:
            raise InputError(f"Cannot write to {self.folder}: {error.strerror or error}.") from error
        finally:
            shutil.rmtree(drafts, ignore_errors=True)

    def matching(self, patterns: Iterable[str]) -> set[Path]:
        return {path for pattern in patterns for path in self.folder.glob(pattern)}

    def _publish(self, group: str, source: str, drafts: Path, displaced: set[Path]) -> None:
        new = {path.relative_to(drafts).as_posix(): digest_of(path) for path in drafts.rglob("*") if path.is_file()}
        targets = {self.folder / name for name in new}
        self.check_may_replace(sorted(targets | displaced))
        stale = displaced.union(filter(self._is_ours, {self.folder / name for name in self.files(group)} - targets))
        # Old and new are both on record while the files move, so that a run killed here is recognised and redone.
        with self._connection:
            rows = [(group, name, digest, source) for name, digest in new.items()]
            newest = self._connection.execute("SELECT max(rowid) FROM files").fetchone()[0] or 0
            self._connection.executemany("INSERT INTO files VALUES (?, ?, ?, ?)", rows)
        for path in stale - targets:
            path.unlink()
            if not any(path.parent.iterdir()):
                path.parent.rmdir()
        for name in sorted(new):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (drafts / name).replace(self.folder / name)
        with self._connection:
            self._connection.execute("DELETE FROM files WHERE file_group = ? AND rowid <= ?", [group, newest])

    def _is_ours(self, path: Path) -> bool:
        record = path.relative_to(self.folder).as_posix(), digest_of(path)
        return bool(self._connection.execute("SELECT 1 FROM files WHERE name = ? AND digest = ?", record).fetchone())


@contextmanager
def locked_folder(folder: Path, *, overwrite: bool = False) -> Iterator[Ledger]:
    """Make the folder if need be, and keep other runs out of it until the block ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    with connected(folder / LEDGER_NAME) as connection:
        connection.executescript(
            """PRAGMA locking_mode = EXCLUSIVE;
            BEGIN EXCLUSIVE;
            CREATE TABLE IF NOT EXISTS files (file_group TEXT, name TEXT, digest TEXT, source TEXT);
            CREATE INDEX IF NOT EXISTS by_name ON files (name);
            COMMIT;"""
        )
        yield Ledger(folder, overwrite, connection)
