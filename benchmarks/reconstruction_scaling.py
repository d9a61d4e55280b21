"""How the whole command grows with the number of photos, on rendered captures with known poses."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measuring import TIEPOINT, measure, position_error, print_table

import tiepoint as tp
from tiepoint.demo.captures import loop, orbit, survey, write_photos
from tiepoint.demo.renderer import World
from tiepoint.geometry.pose import centres_of

CAMERA = tp.Camera("SIMPLE_RADIAL", 480, 360, [420, 240, 180, -0.05])
HEADER = (
    "Capture",
    "Photos",
    "Registered",
    "Seconds",
    "Times the first",
    "Peak GB",
    "Position error, m",
    "Ends share points",
)


def shuffled_survey(count: int) -> np.ndarray:
    rows = max(each for each in range(1, int(count**0.5) + 1) if count % each == 0)
    return np.random.default_rng(0).permutation(survey(rows, count // rows))


CAPTURES = {"loop": loop, "shuffled": shuffled_survey, "room": orbit}


def rows(captures: list[str], counts: list[int]) -> Iterator[list[object]]:
    for name in captures:
        times = []
        for count in counts:
            with tempfile.TemporaryDirectory() as scratch:
                photos, out, poses = Path(scratch, "photos"), Path(scratch, "out"), CAPTURES[name](count)
                write_photos(photos, World(), CAMERA, poses)
                run = measure(*TIEPOINT, "reconstruct", photos, out)
                scene = tp.read_scene(out / "sparse" / "0")
            times.append(run.seconds)
            numbers = np.array([int(Path(each).stem) for each in scene.names])
            error = position_error(scene.centres, centres_of(poses)[numbers])
            first, last = (scene.point_index[numbers[scene.photo_index] == end] for end in (0, count - 1))
            shared = "" if name == "shuffled" else len(np.intersect1d(first, last))
            yield [name, count, scene.photo_count, run.seconds, run.seconds / times[0], run.peak_gb, error, shared]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--captures", nargs="+", choices=CAPTURES, default=list(CAPTURES))
    parser.add_argument("--counts", nargs="+", type=int, default=[200, 2000])
    arguments = parser.parse_args()
    measure(*TIEPOINT, "warmup")
    print_table(HEADER, rows(arguments.captures, arguments.counts))
