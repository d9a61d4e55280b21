"""Time every camera model, loss, prior and covariance of the adjuster, and every scene reader and writer.

    python benchmarks/adjust_width.py [PHOTOS...]

Each size is a made street with 2,000 observations a photo. The default is 30 and 500 photos.
"""

import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from made_scenes import street

import tiepoint as tp
from tiepoint.estimation.losses import LOSSES
from tiepoint.formats.ply import read_ply_points
from tiepoint.geometry.camera import PARAM_NAMES

POINTS_PER_PHOTO = 465
Row = tuple[str, float, str]


def seconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=1, repeat=2))


def adjusting(name: str, scene: tp.Scene, loss: str = "squared", **options) -> Row:
    results = []
    took = seconds(lambda: results.append(tp.adjust(scene, loss, **options)))
    return name, took, f"{results[0].iterations} iterations, {results[0].stop_reason}"


def adjustments(photos: int) -> Iterator[Row]:
    for model in PARAM_NAMES:
        yield adjusting(f"{model}, shared", street(photos, photos * POINTS_PER_PHOTO, model, shared=True))
    for model in "SIMPLE_RADIAL", "OPENCV":
        yield adjusting(f"{model}, one each", street(photos, photos * POINTS_PER_PHOTO, model))
    scene = street(photos, photos * POINTS_PER_PHOTO)
    for loss in LOSSES:
        yield adjusting(f"RADIAL, one each, {loss}", scene, loss)
    yield adjusting("iterative solver", scene, solver="iterative")
    for level in "intrinsics", "cameras", "all":
        yield adjusting(f"with covariance of {level}", scene, covariance=level)
    solved, ends = tp.adjust(scene, "squared").scene, np.linspace(0, len(scene.points) - 1, 20).astype(int)
    lengths = np.linalg.norm(solved.points[ends[::2]] - solved.points[ends[1::2]], axis=1)
    priors = {
        "a position for each photo": tp.PositionPrior(True, solved.centres, 1.0, loss="cauchy"),
        "an orientation for each photo": tp.OrientationPrior(True, solved.cam_from_world[:, :, :3], 1.0),
        "a focal length for each photo": tp.IntrinsicPrior(True, "f", 900, 20),
        "20 control points": tp.PointPrior(ends, solved.points[ends], 0.02),
        "a position for each point": tp.PointPrior(True, solved.points, 1.0),
        "10 scale bars": tp.DistancePrior(ends.reshape(-1, 2), lengths, 0.01),
    }
    for name, prior in priors.items():
        yield adjusting(f"prior: {name}", scene, priors=prior)


def files(photos: int, work: Path) -> Iterator[Row]:
    import pycolmap

    scene = street(photos, photos * POINTS_PER_PHOTO, "SIMPLE_RADIAL")
    (work / "peer").mkdir()
    for format in "colmap", "colmap-text", "bal", "bundler", "nvm", "ply":
        path = work / (format if "colmap" in format else f"scene.{format}")
        own = [seconds(partial(tp.write_scene, scene, path, format))]
        own.append(seconds(partial(read_ply_points if format == "ply" else tp.read_scene, path)))
        notes = ["", ""]
        if "colmap" in format:
            model = pycolmap.Reconstruction(path)
            write = partial(model.write_binary if format == "colmap" else model.write_text, work / "peer")
            peer = seconds(write), seconds(partial(pycolmap.Reconstruction, path))
            notes = [f"{theirs / ours:.1f}x as fast as pycolmap" for theirs, ours in zip(peer, own, strict=True)]
        yield from zip((f"write {format}", f"read {format}"), own, notes, strict=True)


def main() -> None:
    sizes = [int(each) for each in sys.argv[1:]] or [30, 500]
    columns = []
    for photos in sizes:
        with tempfile.TemporaryDirectory() as work:
            columns.append([*adjustments(photos), *files(photos, Path(work))])
    print("| Task |" + "".join(f" {photos} photos (ms) | |" for photos in sizes))
    print("|---|" + "---|---|" * len(sizes))
    for row in zip(*columns, strict=True):
        print(f"| {row[0][0]} |" + "".join(f" {took * 1e3:.0f} | {note} |" for _, took, note in row))


if __name__ == "__main__":
    main()
