"""Reading features and matches from a database in COLMAP's schema, whoever filled it.

SQLite lets any column hold any value, so each is checked before it is believed.
"""

import math
import sqlite3
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.errors import InputError
from tiepoint.formats.colmap import PAIR_ID_BASE
from tiepoint.formats.colmap.model import MODEL_NAMES
from tiepoint.formats.sqlite import connected, table_names
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.lens import FX, FY
from tiepoint.scene.matches import Features, Pair

DEGENERATE, CALIBRATED, UNCALIBRATED, WATERMARK = 1, 2, 3, 7  # among COLMAP's kinds of two-view geometry
WGS84, CAMERA_SENSOR = 0, 0  # among its coordinate systems, and its kinds of sensor
MAX_SIDE_PX, MAX_PARAMETER = 1 << 20, 1e9  # of a camera or a keypoint
MAX_OUTSIDE_SHARE = 0.25  # of a photo's longest side, by which a keypoint may lie beyond its edge
MAX_ENTRY = 1e30  # of a fundamental matrix, whose fourth powers must neither overflow nor vanish
MAX_GPS_SPREAD_DEG, MAX_HEIGHT_M = 0.1, 1e7
_IDENTITY = np.eye(3).tobytes()

Fix = tuple[float, float, float]  # latitude and longitude in degrees, and height in metres or NaN


@dataclass(frozen=True)
class Image:
    """A row of the table of images, with its camera."""

    id: int
    name: str
    camera_id: int
    camera: Camera
    focal_is_known: bool
    gps: Fix | None


@dataclass(frozen=True)
class Correspondences:
    images: list[Image]
    features: list[Features]  # without descriptors
    pairs: list[Pair]  # the raw matches, with no fundamental matrix, where the database has verified none


class StoredPhoto(NamedTuple):
    row: int  # its number in the pairs
    keypoint_count: int


class PairRow(NamedTuple):
    """A pair as it is stored."""

    pair_id: int
    verified_count: Any
    verified: Any
    kind: Any
    fundamental: Any
    putative: Any


def read_correspondences(path: Path) -> Correspondences:
    with connected(path, read_only=True) as connection:
        if missing := {"cameras", "images", "keypoints", "matches", "two_view_geometries"} - table_names(connection):
            raise InputError(f"{path} is not a COLMAP database: it has no table of {min(missing)}.")
        if path.stat().st_size % connection.execute("PRAGMA page_size").fetchone()[0]:  # SQLite would read on in zeros
            raise InputError(f"{path} is cut off. Copy it again, or extract and match the features again.")
        try:
            images = _read_images(connection)
            features = [_read_keypoints(connection, image) for image in images]
            stored = {image.id: StoredPhoto(row, len(features[row].keypoints)) for row, image in enumerate(images)}
            rows = pair_rows(connection, stored, raw=next(pair_rows(connection, stored), None) is None)
            pairs = [pair for row in rows if len((pair := _named_pair(row, stored, images)).matches)]
        except InputError as error:
            raise InputError(f"Cannot use {path}: {error}") from error
    return Correspondences(images, features, sorted(pairs, key=lambda pair: (pair.first, pair.second)))


def read_features(connection: sqlite3.Connection, image_id: int, *, with_descriptors: bool = True) -> Features:
    """Colours are grey, as the schema has no place for them."""

    def matrix(table: str, dtype: Any, widths: tuple[int, ...]) -> Any:
        row = connection.execute(f"SELECT data, rows, cols FROM {table} WHERE image_id = ?", [image_id]).fetchone()
        if row and row[1] and row[2] not in widths:
            raise InputError(f"its {table} have {row[2]!r} columns, and not {' or '.join(map(str, widths))}.")
        return matrix_of(table, dtype, *row) if row and row[1] else np.empty((0, widths[0]), dtype)

    keypoints = _with_scale_and_orientation(matrix("keypoints", np.float32, (4, 2, 6)))
    descriptors = matrix("descriptors", np.uint8, (128,)) if with_descriptors else np.empty((0, 128), np.uint8)
    if with_descriptors and len(descriptors) != len(keypoints):
        raise InputError(f"it has {len(keypoints)} keypoints, but {len(descriptors)} descriptors.")
    return Features(keypoints, descriptors, np.full((len(keypoints), 3), 128, np.uint8))


def pair_rows(connection: sqlite3.Connection, images: Container[int], *, raw: bool = False) -> Iterator[PairRow]:
    """The pairs among the images with these IDs, failed ones too."""
    source = (
        "rows, data, 0, NULL, NULL FROM matches"
        if raw
        else "g.rows, g.data, config, F, matches.data FROM two_view_geometries g LEFT JOIN matches USING (pair_id)"
    )
    for row in map(PairRow._make, connection.execute(f"SELECT CAST(pair_id AS INTEGER), {source}")):
        first, second = divmod(row.pair_id or 0, PAIR_ID_BASE)
        if first in images and second in images and first != second:
            yield row


def checked_pair(row: PairRow, stored: Mapping[int, StoredPhoto]) -> Pair:
    """`stored` holds the photos by their IDs."""
    first, second = (stored[image_id] for image_id in divmod(row.pair_id, PAIR_ID_BASE))

    def indices(content: bytes | None, count: int) -> Integers:
        matches = matrix_of("matches", np.uint32, content, count, 2)
        if count and (matches[:, 0].max() >= first.keypoint_count or matches[:, 1].max() >= second.keypoint_count):
            raise InputError("a match names a keypoint that one of them lacks.")
        return matches.view(np.int32)

    matches = indices(None, 0) if row.kind in (DEGENERATE, WATERMARK) else indices(row.verified, row.verified_count)
    unverified = matches[:0]
    if len(matches) and row.putative and row.putative != row.verified:
        unverified = indices(row.putative, len(row.putative) // 8 if isinstance(row.putative, bytes) else 0)
        unverified = unverified[~np.isin(unverified[:, 0], matches[:, 0])]
    return in_order(Pair(first.row, second.row, matches, _fundamental(row.fundamental), unverified))


def matrix_of(what: str, dtype: Any, content: Any, rows: Any, columns: int) -> Any:
    """A writable copy, which is the one kind of array that kernels are compiled for."""
    content, row_bytes = content or b"", columns * np.dtype(dtype).itemsize
    if not (isinstance(content, bytes) and isinstance(rows, int) and len(content) == rows * row_bytes):
        raise InputError(f"its {what} are not {rows!r} rows of {columns} numbers.")
    return np.frombuffer(content, dtype).reshape(rows, int(columns)).copy()


def in_order(pair: Pair) -> Pair:
    if pair.first < pair.second:
        return pair
    matches, unverified = (each[:, ::-1].copy() for each in (pair.matches, pair.unverified))
    essential = None if pair.essential is None else pair.essential.T
    return Pair(pair.second, pair.first, matches, pair.fundamental.T.copy(), unverified, essential)


def _named_pair(row: PairRow, stored: Mapping[int, StoredPhoto], images: list[Image]) -> Pair:
    try:
        return checked_pair(row, stored)
    except InputError as error:
        first, second = (images[stored[image_id].row].name for image_id in divmod(row.pair_id, PAIR_ID_BASE))
        raise InputError(f"the pair of {first} and {second}: {error} Match again.") from error


def _fundamental(content: Any) -> Floats:
    """Zeros where it is not to be had, so that it is estimated. hloc stores the identity if it skips verification."""
    if isinstance(content, bytes) and len(content) == len(_IDENTITY) and content != _IDENTITY:
        matrix = np.frombuffer(content).reshape(3, 3)
        if 1 / MAX_ENTRY < sum(map(abs, matrix.ravel().tolist())) < MAX_ENTRY:
            return matrix.copy()
    return np.zeros((3, 3))


def _read_images(connection: sqlite3.Connection) -> list[Image]:
    fixes = _read_pose_priors(connection) or _read_prior_columns(connection)
    rows = connection.execute(
        """SELECT image_id, name, camera_id, prior_focal_length, model, width, height, params
        FROM images LEFT JOIN cameras USING (camera_id) ORDER BY image_id"""
    )
    images: dict[str, Image] = {}
    for image_id, name, camera_id, focal_is_known, *camera in rows:
        if not (isinstance(name, str) and name not in images and all(map(_is_id, (image_id, camera_id)))):
            raise InputError(f"image {image_id!r} lacks a name of its own, or a valid ID. Extract the features again.")
        try:
            images[name] = Image(image_id, name, camera_id, _camera(*camera), bool(focal_is_known), fixes.get(image_id))
        except InputError as error:
            raise InputError(f"camera {camera_id}, of {name}: {error}") from error
    return list(images.values())


def _is_id(value: Any) -> bool:
    return isinstance(value, int) and 0 <= value < PAIR_ID_BASE


def _camera(model: Any, width: Any, height: Any, params: Any) -> Camera:
    has_size = all(isinstance(side, int) and side <= MAX_SIDE_PX for side in (width, height))
    if not (has_size and isinstance(model, int) and isinstance(params, bytes) and len(params) % 8 == 0):
        raise InputError("it is missing or damaged. Extract the features again.")
    name = MODEL_NAMES[model] if 0 <= model < len(MODEL_NAMES) else f"number {model}"
    with np.errstate(all="ignore"):
        camera = Camera(name, width, height, np.frombuffer(params))
    if np.abs(camera.params).max() > MAX_PARAMETER or camera.lens[[FX, FY]].min() < 1:
        raise InputError(f"no lens has the parameters {camera.params.tolist()}. Correct them.")
    return camera


def _read_keypoints(connection: sqlite3.Connection, image: Image) -> Features:
    try:
        features = read_features(connection, image.id, with_descriptors=False)
    except InputError as error:
        raise InputError(f"{image.name}: {error} Extract the features again.") from error
    size = np.array([image.camera.width, image.camera.height])
    pixels, scales = features.keypoints[:, :2], features.keypoints[:, 2]
    if (np.abs(pixels - size / 2) > size / 2 + MAX_OUTSIDE_SHARE * size.max()).any() or (
        abs(scales) > MAX_SIDE_PX
    ).any():
        raise InputError(
            f"{image.name} has keypoints far outside its {size[0]}×{size[1]} pixels. "
            "Give its camera the size at which they were found, or extract the features again."
        )
    return features


def _read_pose_priors(connection: sqlite3.Connection) -> dict[int, Fix]:
    """Where COLMAP has kept GPS since 3.10. In 4.0 the table came to serve other sensors too."""
    if not (columns := _column_names(connection, "pose_priors")):
        return {}
    image, sensor = ("image_id", CAMERA_SENSOR) if "image_id" in columns else ("corr_data_id", "corr_sensor_type")
    rows = connection.execute(
        f"""SELECT {image}, position FROM pose_priors WHERE coordinate_system = {WGS84} AND {sensor} = {CAMERA_SENSOR}
        AND typeof(position) = 'blob' AND length(position) = 24"""
    )
    return {image_id: fix for image_id, position in rows if (fix := _fix(*np.frombuffer(position).tolist()))}


def _read_prior_columns(connection: sqlite3.Connection) -> dict[int, Fix]:
    """Where it kept GPS before, and Cartesian positions too, which as degrees would lie far apart or out of range."""
    if not {"prior_tx", "prior_ty", "prior_tz"} <= _column_names(connection, "images"):
        return {}
    rows = connection.execute(
        """SELECT image_id, prior_tx, prior_ty, CAST(prior_tz AS REAL) FROM images
        WHERE typeof(prior_tx) = 'real' AND typeof(prior_ty) = 'real'"""
    )
    fixes = {image_id: fix for image_id, *position in rows if (fix := _fix(*position))}
    degrees = np.reshape([fix[:2] for fix in fixes.values()], (-1, 2))
    is_gps = len(fixes) > 1 and np.median(np.hypot(*(degrees - np.median(degrees, axis=0)).T)) < MAX_GPS_SPREAD_DEG
    return fixes if is_gps else {}


def _fix(latitude: float, longitude: float, height: float | None) -> Fix | None:
    if latitude == longitude == 0 or not (abs(latitude) <= 90 and abs(longitude) <= 180):
        return None
    return latitude, longitude, height if height is not None and abs(height) < MAX_HEIGHT_M else math.nan


def _column_names(connection: sqlite3.Connection, table: str) -> set[str]:
    return {name for _, name, *_ in connection.execute(f"PRAGMA table_info({table})")}


def _with_scale_and_orientation(keypoints: Floats) -> Floats:
    """COLMAP stores a position alone, or with scale and orientation, or with a 2×2 affine shape."""
    if not (np.isfinite(keypoints).all() and np.abs(keypoints).max(initial=0) < MAX_PARAMETER):
        raise InputError("its keypoints hold numbers that are not finite, or absurdly large.")
    if keypoints.shape[1] == 4:
        return keypoints
    a, b, c, d = keypoints[:, 2:].T if keypoints.shape[1] == 6 else np.tile([[1], [0], [0], [1]], len(keypoints))
    return np.column_stack([keypoints[:, :2], np.sqrt(np.abs(a * d - b * c)), np.arctan2(c, a)]).astype(np.float32)
