"""Camera paths through the rendered world, and writing their photos."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.arrays import Floats
from tiepoint.demo.renderer import World, render
from tiepoint.files import replacing
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.pose import poses_from
from tiepoint.geometry.rotation import rotations_from_vectors
from tiepoint.parallel import imap
from tiepoint.photos.pixels import write_pixels
from tiepoint.progress import Progress, silent


def looking_at(centres: ArrayLike, targets: ArrayLike, *, up: ArrayLike = (0, 0, 1)) -> Floats:
    """`cam_from_world` of cameras that stand at `centres`, face `targets` and have `up` at the top of their photos."""
    centres = np.asarray(centres, float)
    forward = np.asarray(targets, float) - centres
    right = np.cross(forward, np.asarray(up, float))
    axes = np.stack([right, np.cross(forward, right), forward], axis=-2)
    return poses_from(axes / np.linalg.norm(axes, axis=-1, keepdims=True), centres)


def orbit(count: int, *, radius_m: float = 20, height_m: float = 13, arc_deg: float = 360) -> Floats:
    """Round the origin, looking in. The height and aim wander, as they do by hand, which determines the lens."""
    step = np.arange(count)
    angle = np.radians(arc_deg) * step / count
    centres = np.column_stack([np.cos(angle), np.sin(angle), height_m / radius_m * (1 + 0.12 * np.sin(2.4 * step))])
    aims = 0.08 * np.column_stack([np.sin(1.7 * step), np.cos(1.1 * step), np.zeros(count)])
    return looking_at(radius_m * centres, radius_m * aims)


def loop(count: int, *, step_m: float = 2.5, height_m: float = 12) -> Floats:
    """A closed ring, looking outward and down, so that each photo covers new ground until the last meets the first."""
    angle = 2 * np.pi * np.arange(count) / count
    outward = np.column_stack([np.cos(angle), np.sin(angle), np.zeros(count)])
    ring = outward * count * step_m / (2 * np.pi)
    return _shaken(looking_at(np.add(ring, (0, 0, height_m)), ring + outward * height_m), degrees=2)


def survey(rows: int, columns: int, *, step_m: float = 8, height_m: float = 30, shake_deg: float = 2) -> Floats:
    """A drone's back-and-forth flight, centred on the origin and looking straight down."""
    row, column = np.divmod(np.arange(rows * columns), columns)
    heading = 1 - 2 * (row % 2)
    ground = step_m * np.column_stack([heading * (column - (columns - 1) / 2), row - (rows - 1) / 2, 0 * row])
    return _shaken(looking_at(np.add(ground, (0, 0, height_m)), ground, up=np.outer(heading, (1, 0, 0))), shake_deg)


def _shaken(cam_from_world: Floats, degrees: float) -> Floats:
    turns = np.random.default_rng(0).normal(0, np.radians(degrees), (len(cam_from_world), 3))
    return rotations_from_vectors(turns) @ cam_from_world


def write_photos(
    folder: Path, world: World, camera: Camera | Sequence[Camera], poses: Floats, *, progress: Progress = silent
) -> list[str]:
    """Render a JPEG without EXIF for each pose, with one camera or one each. Return their names."""
    cameras = [camera] * len(poses) if isinstance(camera, Camera) else camera

    def write(index: int) -> str:
        pixels = render(world, cameras[index], poses[index])
        with replacing(folder / (name := f"{index:04d}.jpg")) as draft:
            write_pixels(pixels, draft)
        return name

    names = []
    for name in imap(write, range(len(poses))):
        names.append(name)
        progress("Rendering", len(names), len(poses))
    return names
