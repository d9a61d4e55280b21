"""Choosing few tracks that fix the poses nearly as well as all: the longest in each part of each photo, and some
through every pair, however weak.
"""

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.jit import kernel
from tiepoint.mapping.points.tracks import Tracks, build_tracks
from tiepoint.mapping.view_graph import ViewGraph

GRID = 8  # cells along each side of a photo
TRACKS_PER_CELL, MIN_OBSERVATIONS = 2, 12_000  # a small job can afford more to a cell
TRACKS_PER_PAIR = 24


def spread_tracks(graph: ViewGraph) -> Tracks:
    tracks = build_tracks(graph)
    return tracks.select(choose_spread(tracks, graph))


def choose_spread(tracks: Tracks, graph: ViewGraph, observations: int = MIN_OBSERVATIONS) -> Mask:
    """The cells' quotas add up to `observations` or more. Tracks overfill the cells that they pass through."""
    keypoints = graph.keypoints
    per_cell = max(TRACKS_PER_CELL, -(-observations // (GRID**2 * max(len(np.unique(graph.edges)), 1))))
    room = np.full(keypoints.photo_count * GRID**2, per_cell)
    chosen, longest_first = np.zeros(len(tracks.lengths), bool), np.argsort(-tracks.lengths, kind="stable")
    _fill_cells(
        tracks.start,
        tracks.rows,
        longest_first,
        keypoints.photo,
        keypoints.pixels,
        GRID / keypoints.sizes,
        room,
        chosen,
    )
    track_of = np.full(len(keypoints.photo), -1, np.int32)
    track_of[tracks.rows] = np.arange(len(chosen), dtype=np.int32).repeat(tracks.lengths)
    _cover_pairs(graph.match_ranges, graph.matches, track_of, tracks.lengths, chosen)
    return chosen


@kernel
def _fill_cells(
    start: Integers,
    rows: Integers,
    order: Integers,
    photo: Integers,
    pixels: Floats,
    cells_per_px: Floats,
    room: Integers,
    chosen: Mask,
) -> None:
    for track in order:
        for is_taking in range(2):
            for row in rows[start[track] : start[track + 1]]:
                x = min(max(int(pixels[row, 0] * cells_per_px[photo[row], 0]), 0), GRID - 1)
                y = min(max(int(pixels[row, 1] * cells_per_px[photo[row], 1]), 0), GRID - 1)
                cell = (photo[row] * GRID + y) * GRID + x
                chosen[track] |= room[cell] > 0
                room[cell] -= is_taking
            if not chosen[track]:
                break


@kernel
def _cover_pairs(
    match_ranges: Integers, matches: Integers, track_of: Integers, lengths: Integers, chosen: Mask
) -> None:
    """Count a pair's chosen tracks; then, as far as needed, take those seen more than twice; then any."""
    for edge in range(len(match_ranges)):
        needed = TRACKS_PER_PAIR
        for is_chosen, least_length in (True, 2), (False, 3), (False, 2):
            for row in range(match_ranges[edge, 0], match_ranges[edge, 1]):
                if needed == 0:
                    break
                track = track_of[matches[row, 0]]
                if track < 0 or track != track_of[matches[row, 1]]:
                    continue
                if chosen[track] == is_chosen and lengths[track] >= least_length:
                    chosen[track] = True
                    needed -= 1
