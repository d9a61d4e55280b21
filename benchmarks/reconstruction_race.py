"""Race `tiepoint reconstruct` against COLMAP on a folder of photos: time, memory and accuracy.

tiepoint gets no options, and its time is the whole command's. COLMAP is told about a shared camera and the order of
frames, and its time leaves out starting Python. pycolmap scores both, over points seen three times or more.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measuring import TIEPOINT, measure, measure_colmap, position_error, print_table, read_true_centres

HEADER = (
    "",
    "Seconds",
    "Times tiepoint's",
    "Peak GB",
    "Photos",
    "Observations",
    "Track length",
    "Error, px",
    "Position error",
)


def quality(folder: Path, truth: dict[str, np.ndarray]) -> list[object]:
    from colmap_stage import largest_model  # pycolmap must load after zlib

    if (model := largest_model(folder)) is None:
        return [0, "", "", "", ""]
    model.update_point_3d_errors()
    lengths, errors = np.transpose([(point.track.length(), point.error) for point in model.points3D.values()])
    lengths, errors = lengths[lengths >= 3], errors[lengths >= 3]
    known = [(each.projection_center(), truth[each.name]) for each in model.images.values() if each.name in truth]
    position = position_error(*np.swapaxes(known, 0, 1)) if known else ""
    return [model.num_reg_images(), int(lengths.sum()), lengths.mean(), np.average(errors, weights=lengths), position]


def race(options: argparse.Namespace, work: Path) -> Iterator[list[object]]:
    truth = read_true_centres(options.truth) if options.truth else {}
    flags = ["--one-camera"] * options.one_camera + ["--sequential"] * options.sequential
    measure(*TIEPOINT, "reconstruct", options.photos, work / "warm")  # compiles whatever is not cached
    own = measure(*TIEPOINT, "reconstruct", options.photos, work / "tiepoint")
    yield ["tiepoint", own.seconds, 1, own.peak_gb, *quality(work / "tiepoint" / "sparse" / "0", truth)]
    front = measure_colmap("front", options.photos, work, *flags)
    for mapper in options.mappers:
        run = measure_colmap(mapper, options.photos, work)
        seconds, peak_gb = front.seconds + run.seconds, max(front.peak_gb, run.peak_gb)
        yield [f"COLMAP, {mapper}", seconds, seconds / own.seconds, peak_gb, *quality(work / mapper, truth)]
    if truth and options.one_camera and "global" in options.mappers:
        measure_colmap("tuned", options.photos, work)
        yield ["COLMAP, tuned", "", "", "", *quality(work / "tuned", truth)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--truth", type=Path, help="CSV with a header: a photo's name first, its x, y, z last")
    parser.add_argument("--one-camera", action="store_true")
    parser.add_argument("--sequential", action="store_true")
    parser.add_argument("--mappers", nargs="*", default=["global", "incremental"], choices=["global", "incremental"])
    parser.add_argument("--keep", type=Path, help="a new folder to leave the models in")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        print_table(HEADER, race(arguments, folder))
        stages = json.loads((folder / "tiepoint" / "report.json").read_text())["seconds"]
        print("\ntiepoint's stages:", ", ".join(f"{stage} {seconds:.2f} s" for stage, seconds in stages.items()))
