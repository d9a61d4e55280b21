"""Bundler's bundle.out (version 0.3), and the list of photos beside it."""

import re
from itertools import chain
from pathlib import Path

import numpy as np

from tiepoint.errors import InputError
from tiepoint.files import replacing
from tiepoint.formats.centred import (
    Y_UP_Z_BACK,
    centred_scene,
    centred_view,
    check_focal_lengths,
    points_as_text,
    read_points,
    write_pieces,
)
from tiepoint.formats.cursors import in_any_case
from tiepoint.formats.numbers import END_OF_LINE, Numbers, as_text, lines_of, read_text, without_comments
from tiepoint.scene.scene import Scene

HEADER = b"# Bundle file v0.3\n"
_FOCAL_LENGTH_HINT = re.compile(r"\s+[01]\s+[\d.eE+-]+$")  # what Bundler's own lists add to a name


def read_bundler(text: bytes, path: Path) -> Scene:
    numbers = Numbers(without_comments(text), path)
    photo_count, point_count = numbers.counts(2, "the counts of cameras and points")
    photos = numbers.take(photo_count, 15, f"{photo_count} cameras")
    photo_index, centred, fields = read_points(numbers, point_count, photo_count)
    numbers.finish()
    cameras = numbers.finite(photos, "a camera's parameter")
    registered = (cameras[:, 0] != 0) | (np.bincount(photo_index, minlength=photo_count) > 0)  # the rest are all zeros
    check_focal_lengths(numbers, photos[registered, 0])
    poses = np.concatenate([cameras[:, 3:12].reshape(-1, 3, 3), cameras[:, 12:, None]], axis=2)
    names = _read_names(path, photo_count)
    return centred_scene(
        "RADIAL",
        cameras[registered, :3],
        (registered.cumsum() - 1)[photo_index],
        centred * Y_UP_Z_BACK[:2],
        cam_from_world=Y_UP_Z_BACK[:, None] * poses[registered],
        names=names and [names[photo] for photo in np.flatnonzero(registered)],
        **fields,
    )


def write_bundler(scene: Scene, path: Path) -> None:
    lenses, centred = centred_view(scene, "RADIAL", "Bundler", names_photos=True)
    poses, ends = Y_UP_Z_BACK[:, None] * scene.cam_from_world, np.full(len(scene.points), END_OF_LINE)
    cameras = np.concatenate([lenses[:, None], poses[:, :, :3], poses[:, None, :, 3]], axis=1)
    pieces = chain(
        [HEADER, b"%d %d\n" % (scene.photo_count, len(scene.points))],
        as_text(lines_of(cameras.reshape(-1, 3))),
        points_as_text(scene, centred * Y_UP_Z_BACK[:2], lambda points, colours: [points, ends, colours, ends]),
    )
    lines = [f"{name} 0 0" if _FOCAL_LENGTH_HINT.search(name) else name for name in scene.one_line_names("Bundler")]
    with replacing(path) as draft, replacing(list_beside(path)) as list_draft:
        write_pieces(draft, pieces)
        list_draft.write_bytes("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))
        path.unlink(missing_ok=True)  # so that a kill between the renames cannot give it the new names


def list_beside(path: Path) -> Path:
    """list.txt for bundle.out, and NAME.list.txt for NAME.bundle.out or NAME.out."""
    name = re.sub(r"(?i)((?<![^.])bundle\.)?out(\.\w+)?$|(?<=\.)\w+$|$", "list.txt", path.name, count=1)
    return in_any_case(path.with_name(name))


def _read_names(path: Path, count: int) -> list[str] | None:
    if not (names_file := list_beside(path)).is_file():
        return None
    lines = [line.strip().decode(errors="surrogateescape") for line in read_text(names_file).splitlines()]
    names = [_FOCAL_LENGTH_HINT.sub("", line) for line in lines if line]
    if len(names) != count:
        raise InputError(f"{names_file} lists {len(names)} photos, but {path.name} has {count} cameras.")
    return names
