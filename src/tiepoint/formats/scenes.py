"""Reading and writing a scene in whichever format a path stands for."""

from pathlib import Path

from tiepoint.formats.colmap.folder import read_colmap, write_colmap
from tiepoint.formats.ply import write_ply
from tiepoint.scene.scene import Scene


def read_scene(path: str | Path) -> Scene:
    return read_colmap(Path(path))


def write_scene(scene: Scene, path: str | Path) -> None:
    scene.check_values()
    (write_ply if Path(path).suffix.lower() == ".ply" else write_colmap)(scene, Path(path))
