"""The record, kept in an output folder, of which files tiepoint wrote there and from what.

It lets a rerun skip finished work, and replace its own files but no one else's. It is also the journal from which a
killed run's renames are finished, and the folder's lock, which the operating system lifts however the process ends.
"""

import hashlib
import os
import shutil
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tiepoint.errors import InputError
from tiepoint.files import Permission
from tiepoint.formats.sqlite import DamagedDatabase, connected
from tiepoint.formats.swapping import swap_files
from tiepoint.parallel import run

LEDGER_NAME, DRAFTS_NAME = ".tiepoint-ledger", ".tiepoint-drafts"
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS files (file_group TEXT, name TEXT, digest TEXT, source TEXT);
CREATE INDEX IF NOT EXISTS by_name ON files (name);
-- While a group's files move, its rows up to this one are the old files, and the later rows the new.
CREATE TABLE IF NOT EXISTS moving (file_group TEXT, last_old_row INTEGER);
COMMIT;
"""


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
    permission: Permission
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

    def matching(self, patterns: Iterable[str]) -> set[Path]:
        return {path for pattern in patterns for path in self.folder.glob(pattern)}

    def check_may_replace(self, group: str, patterns: Iterable[str]) -> None:
        files = sorted(path for path in self.matching(patterns) if not path.is_dir())
        self.permission.check(files, _intact(self._connection, self.folder, group).__contains__)

    @contextmanager
    def publishing(
        self,
        group: str,
        source: str,
        *,
        displaces: Iterable[str] = (),
        caches: Iterable[str] = (),
        alone: Iterable[str] = (),
    ) -> Iterator[Path]:
        """Yield a folder of drafts, which take the place of the group's files once the block succeeds.

        The keywords are patterns of other files. Those in `displaces` would contradict the new ones, and go if that is
        permitted. Those in `caches` were derived from the old ones by another tool, and go with them. Those in `alone`
        would be mistaken for new ones, but may be the only copy of a photo: they are never deleted, only refused.
        """
        with _writing_to(self.folder):
            try:
                self._drafts.mkdir()
                yield self._drafts
                self._publish(group, source, self.matching(displaces), self.matching(caches), self.matching(alone))
            finally:
                if not self._moving():
                    shutil.rmtree(self._drafts, ignore_errors=True)

    def finish_interrupted(self) -> None:
        """Move in the rest of a killed run's files, unless someone has touched them or their places since."""
        with _writing_to(self.folder):
            for group, last_old_row in self._moving():
                query = "SELECT name, digest FROM files WHERE file_group = ? AND rowid > ?"
                new = dict(self._connection.execute(query, [group, last_old_row]))
                arriving = [name for name, digest in new.items() if digest_of(self.folder / name) != digest]
                arrived = {self.folder / name for name in new.keys() - arriving}
                leaving = _intact(self._connection, self.folder, group) - arrived
                is_blocked = any(os.path.lexists(path) for path in {self.folder / name for name in arriving} - leaving)
                if is_blocked or any(digest_of(self._drafts / name) != new[name] for name in arriving):
                    with self._connection:  # old and new stay on record, so that a rerun may replace either
                        self._connection.execute("DELETE FROM moving")
                else:
                    self._move(group, last_old_row, arriving, leaving)
            shutil.rmtree(self._drafts, ignore_errors=True)

    @property
    def _drafts(self) -> Path:
        return self.folder / DRAFTS_NAME

    def _moving(self) -> list[tuple[str, int]]:
        return self._connection.execute("SELECT file_group, last_old_row FROM moving").fetchall()

    def _publish(self, group: str, source: str, displaced: set[Path], caches: set[Path], others: set[Path]) -> None:
        drafts = [path for path in self._drafts.rglob("*") if path.is_file()]
        new = [path.relative_to(self._drafts).as_posix() for path in drafts]
        own = _intact(self._connection, self.folder, group)
        leaving = own | displaced | caches | set(filter(os.path.lexists, (self.folder / name for name in new)))
        self.permission.check(sorted(leaving), (own | caches if own else own).__contains__)
        if strays := others - leaving:
            raise InputError(
                f"{min(strays)} would be taken for one of the new photos. Move it, or choose another folder."
            )
        for parent in {(self.folder / name).parent for name in new}:
            parent.mkdir(parents=True, exist_ok=True)

        insert = "INSERT INTO files VALUES (?, ?, ?, ?)"
        adopted = [(group, path.relative_to(self.folder).as_posix(), digest_of(path), "") for path in leaving - own]
        rows = [(group, name, digest, source) for name, digest in zip(new, run(digest_of, drafts), strict=True)]
        with self._connection:  # from here on the new files win, whenever the process dies
            self._connection.executemany(insert, adopted)
            last_old_row = self._connection.execute("SELECT max(rowid) FROM files").fetchone()[0] or 0
            self._connection.executemany(insert, rows)
            self._connection.execute("INSERT INTO moving VALUES (?, ?)", [group, last_old_row])
        self._move(group, last_old_row, new, leaving)

    def _move(self, group: str, last_old_row: int, arriving: Sequence[str], leaving: set[Path]) -> None:
        swap_files(self._drafts, self.folder, arriving, leaving)
        with self._connection:
            self._connection.execute("DELETE FROM files WHERE file_group = ? AND rowid <= ?", [group, last_old_row])
            self._connection.execute("DELETE FROM moving")


def _intact(connection: sqlite3.Connection, folder: Path, group: str) -> set[Path]:
    """The group's files that are as they were written."""
    rows = connection.execute("SELECT name, digest FROM files WHERE file_group = ?", [group]).fetchall()
    checks = run(lambda row: os.path.lexists(folder / row[0]) and digest_of(folder / row[0]) == row[1], rows)
    return {folder / name for (name, _), is_intact in zip(rows, checks, strict=True) if is_intact}


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror or error}.") from error


@contextmanager
def locked_folder(folder: Path, *, inputs: Iterable[Path] = (), overwrite: bool = False) -> Iterator[Ledger]:
    """Make the folder if need be, and keep other runs out of it until the block ends. `inputs` are never replaced."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    with ExitStack() as stack:
        try:
            connection = stack.enter_context(_opened(path := folder / LEDGER_NAME))
        except DamagedDatabase:
            if not overwrite:
                raise
            with _writing_to(folder):
                path.unlink()
            connection = stack.enter_context(_opened(path))
        ledger = Ledger(folder, Permission(inputs, overwrite), connection)
        ledger.finish_interrupted()
        yield ledger


@contextmanager
def _opened(path: Path, *, read_only: bool = False) -> Iterator[sqlite3.Connection]:
    """Locked, unless it is only read."""
    is_sound = False
    try:
        with connected(path, read_only=read_only) as connection:
            if not read_only:
                connection.executescript(_SCHEMA)
                connection.execute("SELECT file_group, last_old_row FROM moving").fetchall()
                _check_write_version(connection, path)
            _check_sound(connection)
            is_sound = True
            yield connection
    except DamagedDatabase as error:
        if is_sound:  # it is another database's, from the caller's block
            raise
        raise DamagedDatabase(
            f"{path}, the record of which files tiepoint wrote, is damaged. Pass --overwrite to start a new one."
        ) from error


def _check_write_version(connection: sqlite3.Connection, path: Path) -> None:
    """SQLite takes a file with a wrong byte 18 for read-only, as it does one that really is."""
    try:
        connection.execute("DELETE FROM moving WHERE 0")
    except sqlite3.OperationalError as error:
        # Only now may the file be read directly: closing it drops this process's locks on it.
        if error.sqlite_errorcode == sqlite3.SQLITE_READONLY and path.read_bytes()[18] > 2:
            raise sqlite3.DatabaseError("its header is corrupt") from error
    finally:
        connection.rollback()


def _check_sound(connection: sqlite3.Connection) -> None:
    """Files are deleted on a ledger's word, so none of its names may lead out of its folder."""
    if connection.execute("PRAGMA integrity_check").fetchone() != ("ok",):
        raise sqlite3.DatabaseError("it is corrupt")
    for row in connection.execute("SELECT name, file_group, digest, source FROM files").fetchall():
        is_text = all(isinstance(cell, str) and "\0" not in cell for cell in row)
        if not is_text or (name := Path(row[0])).anchor or not name.parts or ".." in name.parts:
            raise sqlite3.DatabaseError(f"it lists {row[0]!r}")


def finish_interrupted(path: Path) -> None:
    """Before a reader opens `path`, finish the renames of a run that was killed while writing it."""
    path = path.absolute()
    for folder in path, *path.parents[:3]:  # as far up as from sparse/0/cameras.bin
        if all(os.path.lexists(folder / name) for name in (DRAFTS_NAME, LEDGER_NAME)):
            with suppress(InputError), locked_folder(folder):  # which fails while that run is still at work
                pass


def files_of(folder: Path, groups: Collection[str]) -> set[Path]:
    """Those that tiepoint wrote to a folder in these groups, and that are unchanged."""
    if not (os.access(path := folder / LEDGER_NAME, os.F_OK) and path.stat().st_size):
        return set()
    with _opened(path, read_only=True) as connection:
        return {path for group in groups for path in _intact(connection, folder, group)}
