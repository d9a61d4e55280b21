"""Writing a scene alone, to a file or a COLMAP folder, under the rule for what may be replaced."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tiepoint.files import Permission
from tiepoint.formats.colmap import model_files
from tiepoint.formats.ledger import files_of, locked_folder
from tiepoint.formats.scenes import files_written, write_scene
from tiepoint.scene.scene import Scene


@dataclass(frozen=True)
class Destination:
    """Only a folder has a ledger. A lone file is never known for tiepoint's own, so replacing it takes `overwrite`."""

    path: Path
    format: str
    inputs: list[Path]
    overwrite: bool

    @property
    def is_folder(self) -> bool:
        return self.format.startswith("colmap")

    def check(self, beside: Iterable[Path] = ()) -> None:
        """Refuse before any work is done. `beside` are the other files that the command will write."""
        own = files_of(self.path, [self.format]) if self.is_folder and not self.overwrite else set()
        Permission(self.inputs, self.overwrite).check(
            [*files_written(self.path, self.format), *beside], own.__contains__
        )

    def write(self, scene: Scene) -> None:
        if not self.is_folder:
            self.check()
            write_scene(scene, self.path, self.format)
            return
        with (
            locked_folder(self.path, inputs=self.inputs, overwrite=self.overwrite) as ledger,
            ledger.publishing(self.format, "", displaces=model_files(".")) as drafts,
        ):
            write_scene(scene, drafts, self.format)
