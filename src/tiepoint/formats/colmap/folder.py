"""A folder that holds one COLMAP model."""

from contextlib import ExitStack
from pathlib import Path

from tiepoint.files import replacing
from tiepoint.formats.colmap.binary import binary_files, read_binary
from tiepoint.formats.colmap.model import model_from_scene, scene_from_model
from tiepoint.scene.scene import Scene

# Left beside a new model, any of these would be read in its place or together with it.
_MODEL_FILES = {
    *(stem + suffix for stem in ("cameras", "images", "points3D", "rigs", "frames") for suffix in (".bin", ".txt")),
    "points3D.ply",
}


def read_colmap(folder: Path) -> Scene:
    return scene_from_model(read_binary(folder), folder, ".bin")


def write_colmap(scene: Scene, folder: Path) -> None:
    """An older model in the folder is replaced only once all of the new one is on disk."""
    files = binary_files(model_from_scene(scene))
    with ExitStack() as drafts:
        for name, pieces in files.items():
            with drafts.enter_context(replacing(folder / name)).open("wb") as file:
                file.writelines(pieces)
        for stale in _MODEL_FILES - set(files):
            (folder / stale).unlink(missing_ok=True)
