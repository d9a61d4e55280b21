"""All that starts from photos, through the library, and then every command in a process of its own."""

import json
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pycolmap
from from_tests import write_video
from measuring import TIEPOINT, measure
from PIL import Image

import tiepoint as tp
from tasks import Task
from tiepoint.demo.captures import loop, write_photos
from tiepoint.demo.renderer import World
from tiepoint.geometry.geodesy import LocalFrame
from tiepoint.pipeline.exporting import FORMATS
from tiepoint.placing.destination import Destination
from tiepoint.report.page import write_page

SIZES, UNIT = (12, 120), "photos"
CAMERA = tp.Camera("SIMPLE_RADIAL", 640, 480, [520, 320, 240, 0.03])
SITE, CRS = LocalFrame(47.0, 8.0, 400.0), "EPSG:32632"


def tasks(size: int, work: Path) -> Iterator[Task]:
    photos, out, numbers = work / "photos", work / "out", count()
    poses = loop(SIZES[1], step_m=2, height_m=10)[:size]
    names = write_photos(photos, World(seed=3), CAMERA, poses)
    write_video(work / "film.mp4", [np.asarray(Image.open(photos / name)) for name in names])
    write_photos(work / "query", World(seed=3), CAMERA, loop(SIZES[1], step_m=2, height_m=11)[:1])
    query, control = work / "query" / "0000.jpg", write_control(work / "gcp_list.txt", names, poses)
    job = tp.reconstruct(photos, out, gcp=control)

    def afresh(function: Callable[..., object], source: Path, *more: object, **options: object) -> Callable[[], None]:
        def call() -> None:
            function(source, target := work / str(next(numbers)), *more, **options)
            shutil.rmtree(target)

        return call

    def undistort(source: Path, target: Path) -> None:
        pycolmap.undistort_images(target, source / "sparse" / "0", photos)

    yield Task("reconstruct: photos", afresh(tp.reconstruct, photos))
    yield Task("reconstruct: video", afresh(tp.reconstruct, work / "film.mp4"))
    yield Task("reconstruct: database", afresh(tp.reconstruct, out / "database.db"))
    yield Task("reconstruct: database, control points", afresh(tp.reconstruct, out / "database.db", gcp=control))
    yield Task("reconstruct: database, known poses", afresh(tp.reconstruct, out / "database.db", poses=out))
    yield Task("reconstruct: nothing changed", partial(tp.reconstruct, photos, out, gcp=control))
    yield Task("read_reconstruction", lambda: tp.read_reconstruction(out).scene)
    yield Task("report.html", partial(write_page, json.dumps(job.report), [job.scene], work / "report.html"))
    yield Task("Localizer", partial(tp.Localizer, out))
    yield Task("Localizer.locate", partial(tp.Localizer(out).locate, query))
    for format in FORMATS:
        peer = ("COLMAP", afresh(undistort, out)) if format in ("splat", "nerfstudio", "openmvs") else ()
        yield Task(f"export_model: {format}", afresh(tp.export_model, out, format), *peer)

    command = partial(measure, *TIEPOINT)
    yield Task("tiepoint reconstruct", afresh(partial(command, "reconstruct"), photos))
    yield Task("tiepoint export", afresh(partial(command, "export"), out, "--format", "splat"))
    yield Task("tiepoint localize", partial(command, "localize", out, query))
    yield Task("tiepoint adjust", afresh(partial(command, "adjust"), out))
    yield Task("tiepoint fit", partial(command, "fit", "plane", out / "points.ply", "--loss", "cauchy"))
    yield Task("tiepoint ransac", partial(command, "ransac", "plane", out / "points.ply"))


def write_control(path: Path, names: list[str], poses: np.ndarray) -> Path:
    """Points on the ground, a little to the side of where six of the photos look."""
    lines = [CRS]
    for number, pose in enumerate(poses[:: len(poses) // 6]):
        centre, ray = -pose[:, 3] @ pose[:, :3], np.array([0, 0.2 * (-1) ** number, 1]) @ pose[:, :3]
        point = centre - centre[2] / ray[2] * ray
        in_cam = poses[:, :, :3] @ point + poses[:, :, 3]
        place = Destination.of(CRS, SITE, CRS, None).coordinates_of(point[None])[0]
        pixels = CAMERA.project(in_cam)
        is_seen = (abs(in_cam[:, :2]) < 0.4 * in_cam[:, 2:]).all(axis=1)
        lines += [" ".join(map(str, [*place, *pixels[row], names[row], number])) for row in np.flatnonzero(is_seen)]
    path.write_text("\n".join(lines))
    return path
