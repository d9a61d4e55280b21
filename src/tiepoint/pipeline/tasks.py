"""Extraction and matching as tasks: on this machine's threads, or with their data packed for workers elsewhere."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tiepoint.errors import InputError
from tiepoint.features.extraction import extract_features
from tiepoint.features.matching import Edge, match_edge
from tiepoint.geometry.graphs import reverse_cuthill_mckee
from tiepoint.machine import usable_memory_bytes
from tiepoint.parallel import imap, limit_threads
from tiepoint.photos.photo import Photo
from tiepoint.pipeline.feature_cache import budget_bytes, size_of
from tiepoint.scene.matches import Features, Pair

Result = TypeVar("Result")
Extracted = tuple[int, Features | InputError]  # a photo's row, and its features or why it has none

EXTRACTION_BYTES_PER_PIXEL, EXTRACTION_BYTES = 8, 200 << 20  # on each thread: the photo, and its scale space
MIN_EDGES_PER_TASK, MAX_EDGES_PER_TASK, SHARES_OF_THE_REST = 3, 48, 4
MAX_TASKS_UNDER_WAY = 1000


def extract_all(photos: Mapping[int, Photo], workers: Executor | None) -> Iterator[Extracted]:
    """In any order."""
    if workers:
        return _as_completed(workers, _extract_packed, (_packed(*each) for each in photos.items()))
    largest = max((photo.width * photo.height for photo in photos.values()), default=0)
    with limit_threads(max(usable_memory_bytes() // 2 // (EXTRACTION_BYTES_PER_PIXEL * largest + EXTRACTION_BYTES), 1)):
        return imap(lambda each: _extract(*each), photos.items())


def _extract(row: int, photo: Photo) -> Extracted:
    try:
        return row, extract_features(photo)
    except InputError as error:
        return row, error


def _packed(row: int, photo: Photo) -> tuple[tuple[Any, ...], int]:
    try:
        content, mask = photo.path.read_bytes(), photo.mask_path.read_bytes() if photo.mask_path else b""
    except OSError:
        content = mask = b""  # which the worker reports as an unreadable photo
    return (row, photo, content, mask), len(content) + len(mask)


def _extract_packed(row: int, photo: Photo, content: bytes, mask: bytes) -> Extracted:
    with tempfile.TemporaryDirectory() as folder:

        def unpacked(kind: str, original: Path, data: bytes) -> Path:
            (path := Path(folder, kind, original.name)).parent.mkdir()
            path.write_bytes(data)
            return path

        mask_path = photo.mask_path and unpacked("mask", photo.mask_path, mask)
        return _extract(row, replace(photo, path=unpacked("photo", photo.path, content), mask_path=mask_path))


def match_all(
    photos: Sequence[Photo], features: Sequence[Features], seed: int, workers: Executor | None, edges: list[Edge]
) -> Iterator[Pair]:
    """In any order."""
    edges = edges and _local(edges, len(photos))
    if not workers:
        yield from imap(lambda edge: match_edge(photos, features, seed, edge), edges)
        return

    def packed(batch: list[Edge]) -> tuple[tuple[Any, ...], int]:
        theirs = {row: features[row] for row in sorted({row for edge in batch for row in edge})}
        return ({row: photos[row] for row in theirs}, theirs, seed, batch), sum(map(size_of, theirs.values()))

    for pairs in _as_completed(workers, _match_packed, map(packed, _batches(edges))):
        yield from pairs


def _batches(edges: list[Edge]) -> Iterator[list[Edge]]:
    """Large at first, which sends each photo's features seldom, then ever smaller, so that workers finish together."""
    start = 0
    while start < len(edges):
        size = min(max((len(edges) - start) // SHARES_OF_THE_REST, MIN_EDGES_PER_TASK), MAX_EDGES_PER_TASK)
        yield edges[start : start + size]
        start += size


def _match_packed(photos: Any, features: Any, seed: int, edges: list[Edge]) -> list[Pair]:
    return [match_edge(photos, features, seed, edge) for edge in edges]


def _local(edges: list[Edge], photo_count: int) -> list[Edge]:
    """In an order in which neighbours share photos, whatever the photos' own order."""
    ends = np.array(edges)
    ranks = np.sort(np.argsort(reverse_cuthill_mckee(ends, photo_count))[ends], axis=1)
    return [edges[row] for row in np.lexsort(ranks.T)]


def _as_completed(
    workers: Executor, function: Callable[..., Result], tasks: Iterable[tuple[tuple[Any, ...], int]]
) -> Iterator[Result]:
    """Each task is its arguments and their size in bytes. Tasks are packed no sooner than the budget has room."""
    under_way: dict[Future[Result], int] = {}

    def finished(timeout: float | None) -> Iterator[Result]:
        for future in wait(under_way, timeout, FIRST_COMPLETED).done:
            del under_way[future]
            yield future.result()

    try:
        for arguments, size in tasks:
            under_way[workers.submit(function, *arguments)] = size
            yield from finished(0)
            while sum(under_way.values()) > budget_bytes() or len(under_way) >= MAX_TASKS_UNDER_WAY:
                yield from finished(None)
        while under_way:
            yield from finished(None)
    finally:
        for future in under_way:
            future.cancel()
