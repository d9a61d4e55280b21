"""A folder that holds one COLMAP model."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from tiepoint.errors import InputError
from tiepoint.files import replacing
from tiepoint.formats.colmap import MODEL_FILES
from tiepoint.formats.colmap.binary import binary_files, read_binary
from tiepoint.formats.colmap.frames import posed_by_frames, rig_files
from tiepoint.formats.colmap.model import model_from_scene, scene_from_model
from tiepoint.formats.colmap.text import read_text_model, text_files
from tiepoint.formats.cursors import in_any_case
from tiepoint.parallel import run
from tiepoint.scene.scene import Scene

_READERS = {".bin": read_binary, ".txt": read_text_model}


def find_model(folder: Path) -> tuple[Path, str]:
    """The folder that holds the model's files, and their suffix. As COLMAP does, binary files are preferred to text."""
    for place in folder, folder / "sparse/0", folder / "sparse", folder / "0":
        for suffix in _READERS:
            if in_any_case(place / f"cameras{suffix}").exists():
                return place, suffix
    raise InputError(f"{folder} holds no COLMAP model: there is no cameras.bin or cameras.txt in it or in sparse/0.")


def read_colmap(folder: Path) -> Scene:
    place, suffix = find_model(folder)
    return posed_by_frames(scene_from_model(_READERS[suffix](place), place, suffix), place, suffix)


def write_colmap(scene: Scene, folder: Path, *, as_text: bool = False) -> None:
    """An older model in the folder is replaced only once all of the new one is on disk."""
    model = model_from_scene(replace(scene, names=scene.one_line_names("COLMAP text")) if as_text else scene)
    files = (text_files if as_text else binary_files)(model) | rig_files(scene, model, ".txt" if as_text else ".bin")
    with ExitStack() as drafts:
        paths = {name: drafts.enter_context(replacing(folder / name)) for name in files}
        run(lambda name: _write_through(paths[name], files[name]), files)
        for old in MODEL_FILES:  # all of them, so that a kill among the renames cannot mix two models
            in_any_case(folder / old).unlink(missing_ok=True)


def _write_through(path: Path, pieces: Iterable[Any]) -> None:
    with path.open("wb") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())
