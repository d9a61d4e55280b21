"""A job's own database: COLMAP's schema, and tables that tell which of its contents are still valid."""

import sqlite3
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tiepoint.errors import InputError
from tiepoint.formats import database
from tiepoint.formats.colmap import PAIR_ID_BASE
from tiepoint.formats.colmap.model import MODEL_NAMES
from tiepoint.formats.database import CALIBRATED, DEGENERATE, UNCALIBRATED, WGS84, Fix, StoredPhoto, in_order
from tiepoint.formats.sqlite import connected
from tiepoint.formats.store_file import (
    PAIR_TABLES,
    PHOTO_TABLES,
    check_is_store,
    fails_checksum,
    has_checksum,
    make_writable,
    record_checksum,
    recorded_checksums,
)
from tiepoint.geometry.camera import Camera
from tiepoint.scene.matches import Features, Pair

MAX_WAITING_WRITES = 64  # so that a slow disk holds the job back, and does not fill the memory


@dataclass(frozen=True)
class Entry:
    """A photo as the store knows it."""

    name: str
    source: str  # stands for everything that its features depend on
    camera: Camera  # a first guess
    focal_is_known: bool
    gps: Fix | None = None


class Store:
    """One thread does all the work on the file, in the order asked, so that writing holds up no one."""

    def __init__(self, connection: sqlite3.Connection, thread: ThreadPoolExecutor) -> None:
        self._connection, self._thread = connection, thread
        self._writes: deque[Future[None]] = deque()

    def register(self, entries: Sequence[Entry], pairs_source: str) -> list[int]:
        """Make these the stored photos, dropping whatever came from another source. Returns their IDs."""
        return self._thread.submit(self._register, entries, pairs_source).result()

    def image_ids(self) -> dict[str, int]:
        """By name."""
        return self._thread.submit(lambda: dict(self._connection.execute("SELECT name, image_id FROM images"))).result()

    def ids_with_features(self) -> set[int]:
        """Those whose checksums show that they are as they were written."""
        return self._thread.submit(self._ids_with_features).result()

    def fails_checksum(self, image_id: int) -> bool:
        """Never for features that were stored without one."""
        return self._thread.submit(fails_checksum, self._connection, image_id).result()

    def read_features(self, image_id: int) -> Features | None:
        """None where they are missing or malformed."""
        return self._thread.submit(self._read_features, image_id).result()

    def read_pairs(self, image_ids: Sequence[int]) -> dict[tuple[int, int], Pair]:
        """Those that were made from the features now stored, numbered by their places in the list. Drops the rest."""
        return self._thread.submit(self._read_pairs, image_ids).result()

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
            sources = {image_id: (name, source) for image_id, name, source in stored}
            self._remove([image_id for image_id, key in sources.items() if key not in wanted])
            id_of = {key: image_id for image_id, key in sources.items()}
            if execute("UPDATE tiepoint SET pairs_source = ?1 WHERE pairs_source != ?1", [pairs_source]).rowcount:
                self._remove_pairs("1")
            for entry in entries:
                if (key := (entry.name, entry.source)) not in id_of:
                    id_of[key] = execute("INSERT INTO images (name, camera_id) VALUES (?, 0)", [entry.name]).lastrowid
                    execute("INSERT INTO tiepoint_photos VALUES (?, ?, NULL)", [id_of[key], entry.source])
                self._write_camera(id_of[key], entry.camera, entry.focal_is_known)
            execute("UPDATE images SET camera_id = image_id")
            image_ids = [id_of[entry.name, entry.source] for entry in entries]
            self._write_gps({each: entry.gps for each, entry in zip(image_ids, entries, strict=True) if entry.gps})
        return image_ids

    def _write_gps(self, fixes: Mapping[int, Fix]) -> None:
        """For COLMAP up to 3.9, and in the table of 3.10, which 4.0 converts whenever it finds it."""
        execute, unknown = self._connection.execute, np.full((3, 3), np.nan).tobytes()
        execute("UPDATE images SET prior_tx = NULL, prior_ty = NULL, prior_tz = NULL")
        execute("DROP TABLE IF EXISTS pose_priors")
        execute(
            """CREATE TABLE pose_priors (image_id INTEGER PRIMARY KEY NOT NULL REFERENCES images ON DELETE CASCADE,
            position BLOB, coordinate_system INTEGER NOT NULL, position_covariance BLOB)"""
        )
        for image_id, fix in fixes.items():
            execute("UPDATE images SET prior_tx = ?, prior_ty = ?, prior_tz = ? WHERE image_id = ?", [*fix, image_id])
            row = image_id, np.array(fix, float).tobytes(), WGS84, unknown
            execute("INSERT INTO pose_priors VALUES (?, ?, ?, ?)", row)

    def _remove(self, image_ids: Sequence[int]) -> None:
        """These images, and whatever belongs to no image."""
        execute, absent = self._connection.execute, "NOT IN (SELECT image_id FROM images)"
        self._connection.executemany("DELETE FROM images WHERE image_id = ?", [[each] for each in image_ids])
        for table in PHOTO_TABLES:
            execute(f"DELETE FROM {table} WHERE image_id {absent}")
        execute(f"DELETE FROM tiepoint_checksums WHERE id < {PAIR_ID_BASE} AND id {absent}")
        self._remove_pairs(f"rowid / {PAIR_ID_BASE} {absent} OR rowid % {PAIR_ID_BASE} {absent}")

    def _remove_pairs(self, condition: str) -> None:
        for table in *PAIR_TABLES, "tiepoint_checksums":
            self._connection.execute(f"DELETE FROM {table} WHERE rowid >= {PAIR_ID_BASE} AND ({condition})")

    def _ids_with_features(self) -> set[int]:
        recorded = recorded_checksums(self._connection)
        image_ids = [image_id for (image_id,) in self._connection.execute("SELECT image_id FROM images")]
        return {each for each in image_ids if has_checksum(self._connection, each, recorded.get(each))}

    def _read_features(self, image_id: int) -> Features | None:
        row = self._connection.execute("SELECT colours FROM tiepoint_photos WHERE image_id = ?", [image_id]).fetchone()
        if row and row[0] is not None:
            with suppress(InputError):
                features = database.read_features(self._connection, image_id)
                colours = database.matrix_of("colours", np.uint8, row[0], len(features.keypoints), 3)
                return replace(features, colours=colours)
        return None

    def _read_pairs(self, image_ids: Sequence[int]) -> dict[tuple[int, int], Pair]:
        recorded = {key: crc for key, crc in recorded_checksums(self._connection).items() if key >= PAIR_ID_BASE}
        sound = {key for key, crc in recorded.items() if has_checksum(self._connection, key, crc)}
        with self._connection:
            for key in recorded.keys() - sound:
                self._remove_pairs(f"rowid = {key}")
        counts = dict(self._connection.execute("SELECT image_id, rows FROM keypoints"))
        stored, pairs = {each: StoredPhoto(row, counts[each]) for row, each in enumerate(image_ids)}, {}
        for row in database.pair_rows(self._connection, stored):
            if row.pair_id in sound:
                with suppress(InputError):
                    pair = database.checked_pair(row, stored)
                    pairs[pair.first, pair.second] = pair
        return pairs

    def _write_features(self, image_id: int, features: Features) -> None:
        execute = self._connection.execute
        for table, matrix in ("keypoints", features.keypoints), ("descriptors", features.descriptors):
            execute(f"REPLACE INTO {table} (image_id, rows, cols, data) VALUES (?, ?, ?, ?)", _row(image_id, matrix))
        execute("UPDATE tiepoint_photos SET colours = ? WHERE image_id = ?", [features.colours.tobytes(), image_id])
        record_checksum(self._connection, image_id)

    def _write_pairs(self, image_ids: Sequence[int], pairs: Sequence[Pair]) -> None:
        for pair in pairs:
            pair = in_order(replace(pair, first=image_ids[pair.first], second=image_ids[pair.second]))
            row = _row(key := PAIR_ID_BASE * pair.first + pair.second, pair.matches)
            raw = _row(key, np.concatenate([pair.matches, pair.unverified]))
            self._connection.execute("REPLACE INTO matches (pair_id, rows, cols, data) VALUES (?, ?, ?, ?)", raw)
            kind, essential = (UNCALIBRATED, None) if pair.essential is None else (CALIBRATED, pair.essential.tobytes())
            self._connection.execute(
                """REPLACE INTO two_view_geometries (pair_id, rows, cols, data, config, F, E)
                VALUES (?, ?, ?, ?, ?, ?, ?)""",
                [*row, kind if len(pair.matches) else DEGENERATE, pair.fundamental.tobytes(), essential],
            )
            record_checksum(self._connection, key)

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


@contextmanager
def opened_store(path: Path, *, read_only: bool = False) -> Iterator[Store]:
    """Writes that were asked for are finished even if the block fails, so that no work is lost."""
    check_is_store(path)
    if not read_only:
        make_writable(path)
    with connected(path, read_only=read_only) as connection, ThreadPoolExecutor(1, "tiepoint-store") as thread:
        connection.text_factory = lambda text: text.decode(errors="replace")  # a garbled name is just a stale one
        yield (store := Store(connection, thread))
        store.flush()
