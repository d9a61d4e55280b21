"""A ray caster for photos with known cameras: houses on endless ground, under a texture that never repeats.

The world is in metres with z up and the ground at z = 0. Each square plot of a grid holds at most one house.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Bytes, Floats, Integers
from tiepoint.geometry.algebra import Vector3, dot, matrix3, multiply_transposed, row3, set_row3
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.pose import centres_of
from tiepoint.jit import inlined, jitable, kernel

PLOT_M = 8.0
VISIBLE_M = 1000.0
COARSEST_GRAIN_M, GRAIN_RATIO, OCTAVES = 4.0, 1.9, 11
CONTRAST = 0.55  # of each octave, as a share of the surface's colour
SUN = (0.48, -0.36, 0.8)
PALETTE = np.array(
    [(168, 200, 235), (118, 142, 92), (186, 104, 78), (190, 176, 148), (200, 168, 100), (140, 164, 188)], np.float32
)
SKY, GROUND, ROOF, FIRST_WALL = range(4)  # rows of PALETTE
SUBPIXELS = np.stack(np.meshgrid(*2 * [[1 / 6, 1 / 2, 5 / 6]]), axis=-1).reshape(-1, 2)
_RUN = 256  # rays that are textured together


class World(NamedTuple):
    seed: int = 0
    house_height_m: float = 5.0  # of the tallest; 0 leaves flat ground
    town_radius_m: float = math.inf  # there are no houses further from the origin


def render(world: World, camera: Camera, cam_from_world: Floats) -> Bytes:
    """An H×W×3 photo. Texture finer than a pixel is faded out, and edges are sampled nine times a pixel."""
    world = World(int(world.seed), float(world.house_height_m), float(world.town_radius_m))
    pose, centre = np.array(cam_from_world, float), centres_of(cam_from_world)
    pixel_angle = 1 / camera.focal_length

    def shade(rays_in_cam: Floats) -> tuple[Bytes, Integers]:
        colours, faces = np.empty((len(rays_in_cam), 3), np.uint8), np.empty(len(rays_in_cam), np.int32)
        _shade(world, pose, tuple(centre.tolist()), rays_in_cam, pixel_angle, colours, faces)
        return colours, faces

    colours, faces = shade(_pixel_rays(camera))
    photo, faces = colours.reshape(camera.height, camera.width, 3), faces.reshape(camera.height, camera.width)
    on_edge = np.zeros(faces.shape, bool)
    for before, after in (np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:]):
        differs = faces[before] != faces[after]
        on_edge[before] |= differs
        on_edge[after] |= differs
    rows, columns = np.nonzero(on_edge)
    samples, _ = shade(camera.unproject(np.column_stack([columns, rows])[:, None] + SUBPIXELS).reshape(-1, 3))
    photo[rows, columns] = samples.reshape(-1, len(SUBPIXELS), 3).mean(axis=1).round()
    return photo


@lru_cache(maxsize=2)
def _pixel_rays(camera: Camera) -> Floats:
    grid = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), axis=-1)
    return camera.unproject(grid.reshape(-1, 2) + 0.5)


@kernel
def _shade(
    world: World, pose: Floats, centre: Vector3, rays: Floats, pixel_angle: float, colours: Bytes, faces: Integers
) -> None:
    u, v, footprint = np.empty(_RUN), np.empty(_RUN), np.empty(_RUN, np.float32)
    brightness, paint = np.empty(_RUN, np.float32), np.empty((_RUN, 3))
    for start in range(0, len(rays), _RUN):
        count, finest = min(_RUN, len(rays) - start), math.inf
        for i in range(count):
            ray = multiply_transposed(matrix3(pose), row3(rays, start + i))
            distance, normal, face, material = _cast(world, centre, ray)
            x, y, z = centre[0] + distance * ray[0], centre[1] + distance * ray[1], centre[2] + distance * ray[2]
            u[i], v[i] = (x * normal[1] - y * normal[0], z) if material >= FIRST_WALL else (x, y)
            footprint[i] = 1e9 if material == SKY else distance * pixel_angle / abs(dot(normal, ray))
            light = 0.88 + 0.2 * dot(normal, SUN)
            red, green, blue = row3(PALETTE, material)
            set_row3(paint, i, (red * light, green * light, blue * light))
            faces[start + i], brightness[i], finest = face, 1, min(finest, footprint[i])
        for octave in range(OCTAVES):
            if COARSEST_GRAIN_M / GRAIN_RATIO**octave > finest:
                _add_octave(octave, u, v, footprint, faces[start : start + count], brightness)
        for i in range(count):
            for channel in range(3):
                colours[start + i, channel] = min(max(paint[i, channel] * brightness[i] + 0.5, 0.0), 255.0)


@jitable
def _add_octave(octave: int, u: Floats, v: Floats, footprint: Floats, faces: Integers, brightness: Floats) -> None:
    """Value noise on a lattice that is turned, so that the octaves' axes do not line up."""
    grain = COARSEST_GRAIN_M / GRAIN_RATIO**octave
    cos, sin = math.cos(octave + 0.3) / grain, math.sin(octave + 0.3) / grain
    contrast, one = np.float32(CONTRAST * min(0.3 + 0.2 * octave, 1.0)), np.float32(1)
    for i in range(len(faces)):
        x, y = cos * u[i] - sin * v[i], sin * u[i] + cos * v[i]
        column, row, salt = np.int32(np.floor(x)), np.int32(np.floor(y)), faces[i] + 7919 * octave
        right, up = _eased(np.float32(x - np.floor(x))), _eased(np.float32(y - np.floor(y)))
        below = _random(column, row, salt) * (one - right) + _random(column + 1, row, salt) * right
        above = _random(column, row + 1, salt) * (one - right) + _random(column + 1, row + 1, salt) * right
        visible = min(max(np.float32(grain) / footprint[i] - one, np.float32(0)), one)
        brightness[i] += contrast * visible * (below * (one - up) + above * up - np.float32(0.5))


@inlined
def _eased(share: np.float32) -> np.float32:
    return share * share * (np.float32(3) - np.float32(2) * share)


@inlined
def _random(a: int | np.int32, b: int | np.int32, c: int) -> np.float32:
    """A hash of three integers, uniform in [0, 1), with the mixing steps of MurmurHash3's finaliser."""
    bits = np.uint32(np.uint32(a * 0x1E3779B1) ^ np.uint32(b * 0x7FEB352D) ^ np.uint32(c * 0x27D4EB2F))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.float32(np.int32(bits >> np.uint32(8))) * np.float32(2.0**-24)


@inlined
def _cast(world: World, start: Vector3, ray: Vector3) -> tuple[float, Vector3, int, int]:
    """The first surface on a ray: its distance, normal, a number of its own and its material.

    The ray walks from plot to plot (Amanatides and Woo 1987) while it is below the tallest roof.
    """
    hits_ground = ray[2] * VISIBLE_M < -start[2]
    end = -start[2] / ray[2] if hits_ground else VISIBLE_M
    to_roofs = (world.house_height_m - start[2]) / ray[2]
    near, far = (max(to_roofs, 0.0), end) if ray[2] < 0 else (0.0, min(to_roofs, end))
    if near < far:
        column = math.floor((start[0] + near * ray[0]) / PLOT_M)
        row = math.floor((start[1] + near * ray[1]) / PLOT_M)
        while near < far:
            distance, normal, face, material = _hit_house(world, column, row, start, ray)
            if distance < end:
                return distance, normal, face, material
            to_column = abs(((column + (ray[0] > 0)) * PLOT_M - start[0]) / ray[0]) if ray[0] else math.inf
            to_row = abs(((row + (ray[1] > 0)) * PLOT_M - start[1]) / ray[1]) if ray[1] else math.inf
            if to_column < to_row:
                near, column = to_column, column + (1 if ray[0] > 0 else -1)
            else:
                near, row = to_row, row + (1 if ray[1] > 0 else -1)
    return (end, (0.0, 0.0, 1.0), world.seed, GROUND) if hits_ground else (0.0, SUN, -1, SKY)


@inlined
def _hit_house(world: World, column: int, row: int, start: Vector3, ray: Vector3) -> tuple[float, Vector3, int, int]:
    """Clip the ray by the four walls and two roof planes of a plot's house. A miss is infinitely far."""
    x, y, salt = (column + 0.5) * PLOT_M, (row + 0.5) * PLOT_M, 8 * world.seed
    offset = start[0] - x, start[1] - y, start[2]
    passes_by = (offset[0] * ray[1] - offset[1] * ray[0]) ** 2 > (0.4 * PLOT_M) ** 2 * (1 - ray[2] ** 2)
    if passes_by or x * x + y * y > world.town_radius_m**2:
        return math.inf, SUN, -1, SKY
    half_length = PLOT_M * (0.2 + 0.12 * _random(column, row, salt))
    half_width = PLOT_M * (0.15 + 0.08 * _random(column, row, salt + 1))
    ridge = world.house_height_m * (0.6 + 0.4 * _random(column, row, salt + 2))
    tangent = 2 * float(_random(column, row, salt + 3)) - 1  # of half the house's heading
    cos, sin = (1 - tangent**2) / (1 + tangent**2), 2 * tangent / (1 + tangent**2)
    enters, leaves, normal, side = 0.0, math.inf, SUN, -1
    for index, (outward, reach) in enumerate((
        ((cos, sin, 0.0), half_length), ((-cos, -sin, 0.0), half_length),
        ((-sin, cos, 0.0), half_width), ((sin, -cos, 0.0), half_width),
        ((-0.6 * sin, 0.6 * cos, 0.8), 0.8 * ridge), ((0.6 * sin, -0.6 * cos, 0.8), 0.8 * ridge),
    )):  # fmt: skip
        approach = dot(outward, ray)
        crossing = (float(reach) - dot(outward, offset)) / approach
        if approach >= 0:
            leaves = min(leaves, crossing)
        elif crossing > enters:
            enters, normal, side = crossing, outward, index
    face = int(_random(column, row, salt + 4) * 2**24)
    material = ROOF if side >= 4 else FIRST_WALL + face % (len(PALETTE) - FIRST_WALL)
    return enters if 0 < enters < leaves else math.inf, normal, 8 * face + side, material
