"""Store a small OUT folder as a release writes it, for `test_released_folders.py`. Run once for each new format:

    PYTHONPATH=RELEASE/src:RELEASE/tests python tests/releases/store.py

where RELEASE is a checkout of that release. `format-1.tar.xz` is from version 0.1.0, commit 9885166. The photos lie
inside the folder, so that it records no absolute path. `report.html` is left out, as it holds megabytes of Plotly.
"""

import tarfile
import tempfile
from pathlib import Path

from photographs import GEODETIC_FROM_WORLD, SITE_CRS, add_exif

import tiepoint as tp
from tiepoint.demo.captures import orbit, write_photos
from tiepoint.demo.renderer import World
from tiepoint.geometry.pose import centres_of

CAMERA = tp.Camera("SIMPLE_RADIAL", 192, 144, [168, 96, 72, -0.05])
POSES = orbit(5, arc_deg=60)
HELD_OUT = 2  # a photo for locating, which the model has not seen


def anonymous(entry):
    entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = 0, 0, "", "", 0
    return None if entry.name.endswith("report.html") else entry


with tempfile.TemporaryDirectory() as folder:
    out = Path(folder, "out")
    names = write_photos(out / "photos", World(town_radius_m=14), CAMERA, POSES)
    for name, centre in zip(names, centres_of(POSES), strict=True):
        add_exif(out / "photos" / name, gps=GEODETIC_FROM_WORLD.transform(*centre))
    (out / "photos" / names[HELD_OUT]).rename(Path(folder, names[HELD_OUT]))
    version = tp.reconstruct(out / "photos", out, crs=SITE_CRS, gps_accuracy_m=0.05).report["format_version"]
    with tarfile.open(Path(__file__).with_name(f"format-{version}.tar.xz"), "w:xz") as archive:
        for path in Path(folder).iterdir():
            archive.add(path, path.name, filter=anonymous)
