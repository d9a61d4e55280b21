"""How long a new process takes: with an empty kernel cache, with its own, and after `tiepoint warmup`."""

import os
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from fitting_peers import PINHOLE, make
from measuring import TIEPOINT, measure, print_table, timed

from tiepoint.demo.captures import orbit, write_photos
from tiepoint.demo.village import CAMERA, VILLAGE

LENS = "--camera", " ".join(map(str, [PINHOLE.model, PINHOLE.width, PINHOLE.height, *PINHOLE.params]))
FITS = (
    ("fit", "linear", "linear"),
    ("fit", "curve", "curve", "--formula", "a*exp(-b*x)+c"),
    ("ransac", "linear", "linear"),
    ("ransac", "circle", "circle"),
    ("ransac", "homography", "homography"),
    ("ransac", "fundamental", "fundamental"),
    ("ransac", "absolute", "absolutepose", *LENS),
    ("ransac", "relative", "relativepose", *LENS),
)


def rows(work: Path) -> Iterator[list[object]]:
    def first_and_later(name: str, *arguments: object) -> list[object]:
        os.environ["NUMBA_CACHE_DIR"] = str(work / f"cache of {name}")
        first = measure(*TIEPOINT, *arguments).seconds
        later = [work / "again" if each == work / "out" else each for each in arguments]
        return [f"tiepoint {name}", first, measure(*TIEPOINT, *later).seconds]

    for name, command in {
        "import sklearn.linear_model": (sys.executable, "-c", "import sklearn.linear_model"),
        "tiepoint --help": (*TIEPOINT, "--help"),
    }.items():
        yield [name, "", timed(partial(measure, *command), budget_s=2)[0]]
    for command, case, model, *options in FITS:
        np.savetxt(table := work / "table.txt", np.column_stack(make(case, 200, 0.3 * (command == "ransac")).data))
        yield first_and_later(f"{command} {model}", command, model, table, *options)
    write_photos(work / "photos", VILLAGE, CAMERA, orbit(12, arc_deg=180))
    yield first_and_later("reconstruct", "reconstruct", work / "photos", work / "out")
    yield first_and_later("warmup", "warmup")
    yield ["tiepoint demo, after warmup", "", measure(*TIEPOINT, "demo", work / "demo").seconds]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print_table(("New process", "Seconds with an empty cache", "Later"), rows(Path(folder)))
