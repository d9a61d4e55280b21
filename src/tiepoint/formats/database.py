"""Reading features and matches from a database in COLMAP's schema, whoever filled it."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.errors import InputError
from tiepoint.formats.colmap.model import MODEL_NAMES
from tiepoint.formats.sqlite import connected, table_names
from tiepoint.geometry.camera import Camera
from tiepoint.scene.matches import Features, Pair

PAIR_ID_BASE = 2147483647  # a pair's ID is this times the smaller image ID, plus the larger
DEGENERATE, UNCALIBRATED, WATERMARK = 1, 3, 7  # among COLMAP's kinds of two-view geometry
WGS84 = 0  # among its coordinate systems


@dataclass(frozen=True)
class Image:
    """A row of the table of images, with its camera."""

    id: int
    name: str
    camera_id: int
    camera: Camera
    focal_is_known: bool
    gps: tuple[float, float, float] | None


@dataclass(frozen=True)
class Correspondences:
    images: list[Image]
    features: list[Features]  # without descriptors
    pairs: list[Pair]  # the raw matches, with no fundamental matrix, where the database has verified none


def read_correspondences(path: Path) -> Correspondences:
    with connected(path, read_only=True) as connection:
        if missing := {"cameras", "images", "keypoints", "matches", "two_view_geometries"} - table_names(connection):
            raise InputError(f"{path} is not a COLMAP database: it has no table of {min(missing)}.")
        try:
            images = _read_images(connection)
            ids = [image.id for image in images]
            features = [read_features(connection, image_id, with_descriptors=False) for image_id in ids]
            verified = read_pairs(connection, ids)
            pairs = [pair for pair in verified or read_pairs(connection, ids, raw=True) if len(pair.matches)]
        except (ValueError, TypeError, IndexError) as error:
            raise InputError(f"Cannot use {path}: {error}") from error
    for pair in pairs:
        for photo, keypoints in zip((pair.first, pair.second), np.r_[pair.matches, pair.unverified].T, strict=True):
            if keypoints.min() < 0 or keypoints.max() >= len(features[photo].keypoints):
                raise InputError(f"{path}: a match names a keypoint that {images[photo].name} lacks. Match again.")
    return Correspondences(images, features, pairs)


def read_features(connection: sqlite3.Connection, image_id: int, *, with_descriptors: bool = True) -> Features:
    """Colours are grey, as the schema has no place for them."""

    def matrix(table: str, dtype: Any, columns: int) -> Any:
        row = connection.execute(f"SELECT rows, cols, data FROM {table} WHERE image_id = ?", [image_id]).fetchone()
        return _array(row[2], dtype, row[:2]) if row and row[0] else np.empty((0, columns), dtype)

    keypoints = _with_scale_and_orientation(matrix("keypoints", np.float32, 4))
    descriptors = matrix("descriptors", np.uint8, 128) if with_descriptors else np.empty((0, 128), np.uint8)
    return Features(keypoints, descriptors, np.full((len(keypoints), 3), 128, np.uint8))


def read_pairs(connection: sqlite3.Connection, image_ids: Sequence[int], *, raw: bool = False) -> list[Pair]:
    """The pairs among these images, failed ones too, numbered by their places in the list."""
    place = {image_id: index for index, image_id in enumerate(image_ids)}
    source = (
        "rows, data, 0, NULL, NULL FROM matches"
        if raw
        else "g.rows, g.data, config, F, matches.data FROM two_view_geometries g LEFT JOIN matches USING (pair_id)"
    )
    pairs = []
    for pair_id, count, content, kind, matrix, putative in connection.execute(f"SELECT pair_id, {source}"):
        first, second = (place.get(image_id) for image_id in divmod(pair_id, PAIR_ID_BASE))
        if first is not None and second is not None and first != second:
            matches = _array(content, np.int32, (count, 2))[: 0 if kind in (DEGENERATE, WATERMARK) else count]
            is_known = matrix and matrix != np.eye(3).tobytes()  # hloc's stand-in where it skips verification
            fundamental = _array(matrix, np.float64, (3, 3)) if is_known else np.zeros((3, 3))
            unverified = _array(putative if len(matches) and putative != content else None, np.int32, (-1, 2))
            if len(unverified):
                unverified = unverified[~np.isin(unverified[:, 0], matches[:, 0])]
            pairs.append(in_order(Pair(first, second, matches, fundamental, unverified)))
    return sorted(pairs, key=lambda pair: (pair.first, pair.second))


def in_order(pair: Pair) -> Pair:
    if pair.first < pair.second:
        return pair
    matches, unverified = (each[:, ::-1].copy() for each in (pair.matches, pair.unverified))
    return Pair(pair.second, pair.first, matches, pair.fundamental.T.copy(), unverified)


def _read_images(connection: sqlite3.Connection) -> list[Image]:
    fixes = _read_gps(connection)
    rows = connection.execute(
        """SELECT image_id, name, camera_id, model, width, height, params, prior_focal_length
        FROM images JOIN cameras USING (camera_id) ORDER BY image_id"""
    )
    images = []
    for image_id, name, camera_id, model, width, height, params, focal_is_known in rows:
        camera = Camera(MODEL_NAMES[model], width, height, np.frombuffer(params))
        images.append(Image(image_id, name, camera_id, camera, bool(focal_is_known), fixes.get(image_id)))
    return images


def _read_gps(connection: sqlite3.Connection) -> dict[int, Any]:
    columns = {name for _, name, *_ in connection.execute("PRAGMA table_info(pose_priors)")}
    if not columns:
        return {}
    image = "image_id" if "image_id" in columns else "corr_data_id"  # renamed in COLMAP 4
    rows = connection.execute(f"SELECT {image}, position FROM pose_priors WHERE coordinate_system = ?", [WGS84])
    fixes = {image_id: np.frombuffer(position).tolist() for image_id, position in rows}
    return {image_id: tuple(fix) for image_id, fix in fixes.items() if 0 < abs(fix[0]) <= 90 and abs(fix[1]) <= 180}


def _with_scale_and_orientation(keypoints: Floats) -> Floats:
    """COLMAP stores a position alone, or with scale and orientation, or with a 2×2 affine shape."""
    if not np.isfinite(keypoints).all() or keypoints.shape[1] not in (2, 4, 6):
        raise InputError("its keypoints must be rows of 2, 4 or 6 finite numbers.")
    if keypoints.shape[1] == 4:
        return keypoints
    a, b, c, d = keypoints[:, 2:].T if keypoints.shape[1] == 6 else np.tile([[1], [0], [0], [1]], len(keypoints))
    return np.column_stack([keypoints[:, :2], np.sqrt(np.abs(a * d - b * c)), np.arctan2(c, a)]).astype(np.float32)


def _array(content: bytes | None, dtype: Any, shape: tuple[int, int]) -> Any:
    """A writable copy, which is the one kind of array that kernels are compiled for."""
    return np.frombuffer(content or b"", dtype).reshape(shape).copy()
