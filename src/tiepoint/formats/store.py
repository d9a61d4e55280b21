"""A job's own database: COLMAP's schema, and two tables that tell which of its contents are still valid."""

import sqlite3
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tiepoint.errors import InputError
from tiepoint.formats import database
from tiepoint.formats.colmap.model import MODEL_NAMES
from tiepoint.formats.database import DEGENERATE, PAIR_ID_BASE, UNCALIBRATED, in_order
from tiepoint.formats.sqlite import connected, table_names
from tiepoint.geometry.camera import Camera
from tiepoint.scene.matches import Features, Pair

FORMAT_VERSION = 1
MAX_WAITING_WRITES = 64  # so that a slow disk holds the job back, and does not fill the memory
_MATRIX = "rows INTEGER NOT NULL, cols INTEGER NOT NULL, data BLOB"
_OF_IMAGE = "image_id INTEGER PRIMARY KEY NOT NULL REFERENCES images ON DELETE CASCADE"
# The tables that every COLMAP since 3.0 has. A newer one adds its own when it opens the file.
_SCHEMA = f"""
PRAGMA page_size = 16384;
BEGIN;
CREATE TABLE cameras (camera_id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, model INTEGER NOT NULL,
    width INTEGER NOT NULL, height INTEGER NOT NULL, params BLOB, prior_focal_length INTEGER NOT NULL);
CREATE TABLE images (image_id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, name TEXT NOT NULL UNIQUE,
    camera_id INTEGER NOT NULL REFERENCES cameras);
CREATE TABLE keypoints ({_OF_IMAGE}, {_MATRIX});
CREATE TABLE descriptors ({_OF_IMAGE}, {_MATRIX}, type INTEGER NOT NULL DEFAULT 0);
CREATE TABLE matches (pair_id INTEGER PRIMARY KEY NOT NULL, {_MATRIX});
CREATE TABLE two_view_geometries (pair_id INTEGER PRIMARY KEY NOT NULL, {_MATRIX}, config INTEGER NOT NULL,
    F BLOB, E BLOB, H BLOB, qvec BLOB, tvec BLOB);
CREATE TABLE tiepoint_photos ({_OF_IMAGE}, source TEXT NOT NULL, colours BLOB);
CREATE TABLE tiepoint (format_version INTEGER NOT NULL, pairs_source TEXT NOT NULL);
INSERT INTO tiepoint VALUES ({FORMAT_VERSION}, '');
COMMIT;
"""


@dataclass(frozen=True)
class Entry:
    """A photo as the store knows it."""

    name: str
    source: str  # stands for everything that its features depend on
    camera: Camera  # a first guess
    focal_is_known: bool


class Store:
    """One thread does all the work on the file, in the order asked, so that writing holds up no one."""

    def __init__(self, connection: sqlite3.Connection, thread: ThreadPoolExecutor) -> None:
        self._connection, self._thread = connection, thread
        self._writes: deque[Future[None]] = deque()

    def register(self, entries: Sequence[Entry], pairs_source: str) -> list[int]:
        """Make these the stored photos, dropping whatever came from another source. Returns their IDs."""
        return self._thread.submit(self._register, entries, pairs_source).result()

    def ids_with_features(self) -> set[int]:
        query = "SELECT image_id FROM tiepoint_photos WHERE colours IS NOT NULL"
        return self._thread.submit(lambda: {image_id for (image_id,) in self._connection.execute(query)}).result()

    def read_features(self, image_id: int) -> Features | None:
        return self._thread.submit(self._read_features, image_id).result()

    def read_pairs(self, image_ids: Sequence[int]) -> dict[tuple[int, int], Pair]:
        pairs = self._thread.submit(database.read_pairs, self._connection, image_ids).result()
        return {(pair.first, pair.second): pair for pair in pairs}

    def write_features(self, image_id: int, features: Features) -> None:
        self._write(self._write_features, image_id, features)

    def write_pairs(self, image_ids: Sequence[int], pairs: Sequence[Pair]) -> None:
        self._write(self._write_pairs, image_ids, pairs)

    def write_calibration(self, cameras: Mapping[int, Camera], camera_of_image: Mapping[int, int]) -> None:
        """Replace the guesses for these images. A camera's ID must be that of one of its images."""
        self._write(self._write_calibration, cameras, camera_of_image)

    def remove(self, image_ids: Sequence[int]) -> None:
        self._write(self._remove, image_ids)

    def flush(self) -> None:
        while self._writes:
            self._writes.popleft().result()

    def _write(self, work: Callable[..., None], *arguments: Any) -> None:
        def in_transaction() -> None:
            with self._connection:
                work(*arguments)

        while self._writes and (self._writes[0].done() or len(self._writes) > MAX_WAITING_WRITES):
            self._writes.popleft().result()  # a full disk stops the job now, not after hours
        self._writes.append(self._thread.submit(in_transaction))

    def _register(self, entries: Sequence[Entry], pairs_source: str) -> list[int]:
        execute, wanted = self._connection.execute, {(entry.name, entry.source) for entry in entries}
        with self._connection:
            stored = execute("SELECT image_id, name, source FROM images LEFT JOIN tiepoint_photos USING (image_id)")
            id_of = {(name, source): image_id for image_id, name, source in stored}
            self._remove([id_of[stale] for stale in id_of.keys() - wanted])
            if execute("UPDATE tiepoint SET pairs_source = ?1 WHERE pairs_source != ?1", [pairs_source]).rowcount:
                execute("DELETE FROM matches")
                execute("DELETE FROM two_view_geometries")
            for entry in entries:
                if (key := (entry.name, entry.source)) not in id_of:
                    id_of[key] = execute("INSERT INTO images (name, camera_id) VALUES (?, 0)", [entry.name]).lastrowid
                    execute("INSERT INTO tiepoint_photos VALUES (?, ?, NULL)", [id_of[key], entry.source])
                self._write_camera(id_of[key], entry.camera, entry.focal_is_known)
            execute("UPDATE images SET camera_id = image_id")
        return [id_of[entry.name, entry.source] for entry in entries]

    def _remove(self, image_ids: Sequence[int]) -> None:
        if not image_ids:
            return
        for table in "images", "keypoints", "descriptors", "tiepoint_photos":
            self._connection.executemany(f"DELETE FROM {table} WHERE image_id = ?", [[each] for each in image_ids])
        for table in "matches", "two_view_geometries":
            for member in f"pair_id / {PAIR_ID_BASE}", f"pair_id % {PAIR_ID_BASE}":
                self._connection.execute(f"DELETE FROM {table} WHERE {member} NOT IN (SELECT image_id FROM images)")

    def _read_features(self, image_id: int) -> Features | None:
        row = self._connection.execute("SELECT colours FROM tiepoint_photos WHERE image_id = ?", [image_id]).fetchone()
        if row is None or row[0] is None:
            return None
        colours = np.frombuffer(row[0], np.uint8).reshape(-1, 3).copy()
        return replace(database.read_features(self._connection, image_id), colours=colours)

    def _write_features(self, image_id: int, features: Features) -> None:
        execute = self._connection.execute
        for table, matrix in ("keypoints", features.keypoints), ("descriptors", features.descriptors):
            execute(f"INSERT INTO {table} (image_id, rows, cols, data) VALUES (?, ?, ?, ?)", _row(image_id, matrix))
        execute("UPDATE tiepoint_photos SET colours = ? WHERE image_id = ?", [features.colours.tobytes(), image_id])

    def _write_pairs(self, image_ids: Sequence[int], pairs: Sequence[Pair]) -> None:
        for pair in pairs:
            pair = in_order(replace(pair, first=image_ids[pair.first], second=image_ids[pair.second]))
            row = _row(key := PAIR_ID_BASE * pair.first + pair.second, pair.matches)
            raw = _row(key, np.concatenate([pair.matches, pair.unverified]))
            self._connection.execute("REPLACE INTO matches (pair_id, rows, cols, data) VALUES (?, ?, ?, ?)", raw)
            self._connection.execute(
                "REPLACE INTO two_view_geometries (pair_id, rows, cols, data, config, F) VALUES (?, ?, ?, ?, ?, ?)",
                [*row, UNCALIBRATED if len(pair.matches) else DEGENERATE, pair.fundamental.tobytes()],
            )

    def _write_calibration(self, cameras: Mapping[int, Camera], camera_of_image: Mapping[int, int]) -> None:
        for camera_id, camera in cameras.items():
            self._write_camera(camera_id, camera, True)
        self._connection.executemany("UPDATE images SET camera_id = ?2 WHERE image_id = ?1", camera_of_image.items())
        self._connection.execute("DELETE FROM cameras WHERE camera_id NOT IN (SELECT camera_id FROM images)")

    def _write_camera(self, camera_id: int, camera: Camera, focal_is_known: bool) -> None:
        row = camera_id, MODEL_NAMES.index(camera.model), camera.width, camera.height, camera.params.tobytes()
        self._connection.execute("REPLACE INTO cameras VALUES (?, ?, ?, ?, ?, ?)", [*row, focal_is_known])


def _row(key: int, matrix: np.ndarray) -> list[Any]:
    return [key, *matrix.shape, matrix.tobytes()]


def check_is_store(path: Path) -> None:
    """Refuse a file that another tool, or another version of the format, has put where the store belongs."""
    if not path.exists():
        return
    with connected(path, read_only=True) as connection:
        if not (tables := table_names(connection)):
            return
        if "tiepoint" not in tables:
            raise InputError(f"{path} belongs to another tool.")
        if (version := connection.execute("SELECT format_version FROM tiepoint").fetchone()[0]) != FORMAT_VERSION:
            raise InputError(f"{path} has format {version}, and this tiepoint reads format {FORMAT_VERSION}.")


@contextmanager
def opened_store(path: Path, *, read_only: bool = False) -> Iterator[Store]:
    """Writes that were asked for are finished even if the block fails, so that no work is lost."""
    check_is_store(path)
    with connected(path, read_only=read_only) as connection, ThreadPoolExecutor(1, "tiepoint-store") as thread:
        if not table_names(connection):
            connection.executescript(_SCHEMA)
        yield (store := Store(connection, thread))
        store.flush()
