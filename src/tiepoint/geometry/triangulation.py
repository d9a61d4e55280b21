"""Points from rays seen in several photos, of which some may be wrong."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.geometry.algebra import (
    Vector3,
    add,
    cross,
    dot,
    inverse,
    multiply,
    normalised,
    row3,
    scaled,
    set_row3,
    subtract,
)
from tiepoint.jit import inlined, jitable, kernel
from tiepoint.parallel import run_ranges

MAX_TRIED_PAIRS = 24
POINTS_PER_TRACK = 2  # what the first point leaves of a track may be a second point, joined to it by a false match
UNUSED = -1


class Sightings(NamedTuple):
    """Rays in the world's frame, sorted by track."""

    track_start: Integers  # track t is the rows from track_start[t] up to track_start[t + 1]
    photo: Integers
    direction: Floats  # unit vectors, in single precision
    tolerance_rad: Floats
    centres: Floats  # of the photos


def triangulate_tracks(sightings: Sightings, min_angle_deg: float) -> tuple[Floats, Integers]:
    """Points, and each ray's point or UNUSED. Track t gives the points from POINTS_PER_TRACK·t on; unused ones are NaN.

    A point needs two rays that pass within their tolerance of it and meet at `min_angle_deg` or more.
    """
    track_count = len(sightings.track_start) - 1
    points = np.full((POINTS_PER_TRACK * track_count, 3), np.nan)
    point_of_ray = np.full(len(sightings.photo), UNUSED, np.int32)
    max_cosine = math.cos(math.radians(min_angle_deg))
    run_ranges(partial(_triangulate, sightings, max_cosine, points, point_of_ray), track_count, grain=2000)
    return points, point_of_ray


@kernel
def _triangulate(rays: Sightings, max_cosine: float, points: Floats, owner: Integers, first: int, last: int) -> None:
    for track in range(first, last):
        start, stop = rays.track_start[track], rays.track_start[track + 1]
        for label in range(POINTS_PER_TRACK * track, POINTS_PER_TRACK * (track + 1)):
            point = _best_meeting(rays, start, stop, max_cosine, owner)
            for _ in range(2):
                _claim(rays, start, stop, point, owner, label)
                point = _nearest_point(rays, start, stop, point, owner, label)
            _claim(rays, start, stop, point, owner, label)
            if _widest_cosine(rays, start, stop, point, owner, label) > max_cosine:
                _claim(rays, start, stop, (math.nan, math.nan, math.nan), owner, label)
                break
            set_row3(points, label, point)


@inlined
def _direction(rays: Sightings, row: int) -> Vector3:
    """Of unit length to double precision, which the cosines of small angles need."""
    return normalised(scaled(row3(rays.direction, row), 1.0))


@inlined
def _offset(rays: Sightings, row: int, point: Vector3) -> Vector3:
    return subtract(point, row3(rays.centres, rays.photo[row]))


@inlined
def _miss(rays: Sightings, row: int, point: Vector3) -> float:
    """The squared angle between a ray and a point, in tolerances; infinite or NaN where the point is not ahead."""
    offset, direction = _offset(rays, row, point), row3(rays.direction, row)
    aside, ahead = cross(offset, direction), dot(offset, direction)
    return dot(aside, aside) / (ahead * rays.tolerance_rad[row]) ** 2 if ahead > 0 else math.inf


@jitable
def _best_meeting(rays: Sightings, start: int, stop: int, max_cosine: float, owner: Integers) -> Vector3:
    """Of the midpoints of pairs of unused rays, the one that the most rays pass closest to."""
    count, best, best_support, tried = stop - start, (math.nan, math.nan, math.nan), 0.0, 0
    step = count // 8 + 1
    for gap in range(count // 2, 0, -1):
        for index in range(0, gap if 2 * gap == count else count, step):
            one, other = start + index, start + (index + gap) % count
            a, b = _direction(rays, one), _direction(rays, other)
            cosine = dot(a, b)
            if owner[one] != UNUSED or owner[other] != UNUSED or not cosine < max_cosine:
                continue
            origin = row3(rays.centres, rays.photo[one])
            baseline = scaled(_offset(rays, other, origin), -1.0)
            along_a = (dot(a, baseline) - cosine * dot(b, baseline)) / (1 - cosine * cosine)
            on_b = add(baseline, scaled(b, cosine * along_a - dot(b, baseline)))
            point = add(origin, scaled(add(scaled(a, along_a), on_b), 0.5))
            support, missed = 0.0, 0
            for row in range(start, stop):
                if owner[row] == UNUSED:
                    miss = _miss(rays, row, point)
                    support, missed = (support + 2 - miss, missed) if miss < 1 else (support, missed + 1)
            if support > best_support:
                best, best_support = point, support
            tried += 1
            if missed == 0 or tried == MAX_TRIED_PAIRS:
                return best
    return best


@jitable
def _claim(rays: Sightings, start: int, stop: int, point: Vector3, owner: Integers, label: int) -> None:
    for row in range(start, stop):
        if owner[row] == UNUSED or owner[row] == label:
            owner[row] = label if _miss(rays, row, point) < 1 else UNUSED


@jitable
def _nearest_point(rays: Sightings, start: int, stop: int, guess: Vector3, owner: Integers, label: int) -> Vector3:
    """Least squares on the distances from the claimed rays, weighted to be angles at the guess's range."""
    zero = 0.0, 0.0, 0.0
    x_row, y_row, z_row, pull = zero, zero, zero, zero
    for row in range(start, stop):
        if owner[row] == label:
            offset, d = _offset(rays, row, guess), _direction(rays, row)
            weight = 1 / (dot(offset, offset) * rays.tolerance_rad[row] ** 2)
            x_row = add(x_row, subtract((weight, 0.0, 0.0), scaled(d, weight * d[0])))
            y_row = add(y_row, subtract((0.0, weight, 0.0), scaled(d, weight * d[1])))
            z_row = add(z_row, subtract((0.0, 0.0, weight), scaled(d, weight * d[2])))
            pull = add(pull, scaled(subtract(scaled(d, dot(d, offset)), offset), weight))
    return add(guess, multiply(inverse((x_row, y_row, z_row)), pull))


@jitable
def _widest_cosine(rays: Sightings, start: int, stop: int, point: Vector3, owner: Integers, label: int) -> float:
    """Nearly the least cosine between the point's lines of sight: from one to its farthest, and on to that one's."""
    least, anchor = 1.0, -1
    for _ in range(2):
        farthest = anchor
        for row in range(start, stop):
            if owner[row] == label:
                anchor = row if anchor < 0 else anchor
                a, b = _offset(rays, anchor, point), _offset(rays, row, point)
                cosine = dot(a, b) / math.sqrt(dot(a, a) * dot(b, b))
                if cosine < least:
                    least, farthest = cosine, row
        anchor = farthest
    return least
