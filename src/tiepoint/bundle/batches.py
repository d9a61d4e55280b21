"""Points in batches of eight, one to each lane of a vector, with their observations in rows.

Row k of a batch holds the k-th observation of each of its points. Points are ordered so that those of a batch have
tracks of like length, and so that nearby batches touch nearby nodes. A spare lane repeats a real one, with no weight.
"""

from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.bundle.tracks import Tracks
from tiepoint.jit import inlined, kernel
from tiepoint.jit.intrinsics import borrowed
from tiepoint.lanes import LANES, aligned_zeros, unsigned
from tiepoint.parallel import run_ranges
from tiepoint.scene.scene import Scene

WINDOW = 1 << 9  # points, within which they are sorted by track length


class Batches(NamedTuple):
    starts: Integers  # batch b owns rows starts[b] to starts[b + 1]
    point: Integers  # batches×lanes
    length: Integers  # batches×lanes; 0 in a spare lane
    photo: Integers  # rows×lanes
    measured: Floats  # rows×3×lanes: pixel x and y, and 1/sigma
    node_span: Integers  # batches×2: the lowest photo node, and one past the highest


def make_batches(scene: Scene, tracks: Tracks, photo_node: Integers) -> Batches:
    lengths = np.diff(tracks.starts).astype(np.int32)
    spans = np.empty((len(lengths), 2), np.int32)
    _node_spans(tracks.starts, tracks.photo, photo_node, spans)
    point, length = _into_lanes(lengths, spans[:, 0].clip(max=spans[:, 1].max()))
    starts = np.concatenate([[0], length[:, 0].cumsum()])
    rows = int(starts[-1])
    batches = Batches(
        starts,
        point,
        length,
        np.empty((rows, LANES), np.int32),
        aligned_zeros(rows, 3, LANES),
        np.empty((len(point), 2), np.int32),
    )
    sigmas = np.empty(0) if scene.sigmas is None else scene.sigmas
    run_ranges(
        lambda *part: _fill(tracks, scene.pixels, sigmas, photo_node, spans, batches, *part), len(point), grain=4000
    )
    return batches


def _into_lanes(lengths: Integers, first_nodes: Integers) -> tuple[Integers, Integers]:
    """The points that have tracks, and their lengths: by first node, and within each window from the longest down."""
    points = np.flatnonzero(lengths)
    small_keys = first_nodes[points].astype(np.min_scalar_type(first_nodes.max()))  # 16 bits get a radix sort
    spare = 0, -len(points) % LANES
    points = np.pad(points[np.argsort(small_keys, kind="stable")], spare, "edge")
    length = np.pad(lengths[points[: len(small_keys)]], spare)
    window, place = np.arange(len(points)) // WINDOW, np.arange(len(points)) & WINDOW - 1
    keys = (window * (length.max() + 1) - length) * WINDOW + place  # a plain sort is much faster than an indirect one
    order = window * WINDOW + (np.sort(keys) & WINDOW - 1)
    return points[order].reshape(-1, LANES), length[order].reshape(-1, LANES)


@kernel
def _node_spans(starts: Integers, photos: Integers, photo_node: Integers, spans: Integers) -> None:
    for point in range(len(spans)):
        lowest, highest = np.uint32(0x7FFFFFFF), -1
        for entry in range(starts[point], starts[point + 1]):
            node = photo_node[unsigned(photos[unsigned(entry)])]
            lowest, highest = min(lowest, np.uint32(node)), max(highest, node)  # unsigned, "no node" is never lowest
        spans[point, 0], spans[point, 1] = lowest, highest + 1


@kernel
def _fill(
    tracks: Tracks,
    pixels: Floats,
    sigmas: Floats,
    photo_node: Integers,
    spans: Integers,
    batches: Batches,
    start: int,
    stop: int,
) -> None:
    tracks, batches, photo_node = borrowed((tracks, batches, photo_node))
    for batch in range(start, stop):
        first_row, lowest, highest = batches.starts[batch], 0x7FFFFFFF, 0
        for lane in range(LANES):
            point, length = batches.point[batch, lane], batches.length[batch, lane]
            _sort_track(tracks, tracks.starts[point], length, photo_node)
            lowest, highest = min(lowest, spans[point, 0]), max(highest, spans[point, 1])
            for step in range(batches.starts[batch + 1] - first_row):
                row, entry = unsigned(first_row + step), unsigned(tracks.starts[point] + step * (step < length))
                observation = unsigned(tracks.observation[entry])
                batches.photo[row, lane] = tracks.photo[entry]
                batches.measured[row, 0, lane] = pixels[observation, 0]
                batches.measured[row, 1, lane] = pixels[observation, 1]
                batches.measured[row, 2, lane] = (step < length) / (sigmas[observation] if len(sigmas) else 1.0)
        batches.node_span[batch, 0], batches.node_span[batch, 1] = lowest, highest


@inlined
def _sort_track(tracks: Tracks, start: int, length: int, photo_node: Integers) -> None:
    """By node, in place."""
    photos, observations = tracks.photo, tracks.observation
    for entry in range(start + 1, start + length):
        photo, observation, place = photos[entry], observations[entry], entry
        while place > start and photo_node[unsigned(photos[unsigned(place - 1)])] > photo_node[unsigned(photo)]:
            photos[place], observations[place], place = photos[place - 1], observations[place - 1], place - 1
        photos[place], observations[place] = photo, observation
