"""Filling the kernel cache by doing a small job of every kind."""

import tempfile
from pathlib import Path

from tiepoint.geometry.camera import Camera
from tiepoint.pipeline.captures import orbit, write_photos
from tiepoint.pipeline.exporting import export_model
from tiepoint.pipeline.job import Stopwatch
from tiepoint.pipeline.localizing import Localizer
from tiepoint.pipeline.reconstruction import reconstruct
from tiepoint.pipeline.renderer import World
from tiepoint.progress import Progress, silent


def warm_up(progress: Progress = silent) -> dict[str, float]:
    """The seconds that each part took."""
    stopwatch = Stopwatch()
    with tempfile.TemporaryDirectory() as name:
        photos, out = Path(name, "photos"), Path(name, "out")
        names = write_photos(photos, World(), Camera("SIMPLE_PINHOLE", 480, 360, [420, 240, 180]), orbit(6, arc_deg=80))
        reconstruct(photos, out, progress=progress)
        Localizer(out).locate(photos / names[0])
        export_model(out, Path(name, "export"), "splat")
    stopwatch.lap("reconstruct")
    return stopwatch.seconds
