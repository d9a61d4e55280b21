"""Each reader and writer of scenes and tables."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import ceres_peer
import numpy as np
import pandas as pd
import pycolmap
from made_scenes import street

import tiepoint as tp
from tasks import Task
from tiepoint.formats.control import read_control
from tiepoint.formats.tables.reading import read_table

SIZES, UNIT = (20, 400), "photos"
POINTS_PER_PHOTO, MARKS_PER_PHOTO, SHEET_ROWS_PER_PHOTO = 400, 5, 40


def tasks(photos: int, work: Path) -> Iterator[Task]:
    scene = street(photos, photos * POINTS_PER_PHOTO, "SIMPLE_RADIAL")
    model = ceres_peer.as_colmap(scene)
    (work / "peer").mkdir()
    peers = {"colmap": model.write_binary, "colmap-text": model.write_text, "ply": model.export_PLY}
    for format in "colmap", "colmap-text", "bal", "bundler", "nvm", "ply":
        name = format if "colmap" in format else f"scene.{format}"
        tp.write_scene(scene, path := work / name, format)
        target = work / ("peer" if "colmap" in format else "peer.ply")
        peer = ("COLMAP", partial(peers[format], target)) if format in peers else ()
        yield Task(f"write {format}", partial(tp.write_scene, scene, path, format), *peer)
        if format == "ply":
            yield Task(
                "read ply", partial(read_table, path), "COLMAP", partial(pycolmap.Reconstruction().import_PLY, path)
            )
        else:
            peer = ("COLMAP", partial(pycolmap.Reconstruction, path)) if format in peers else ()
            yield Task(f"read {format}", partial(tp.read_scene, path), *peer)

    table = pd.DataFrame(scene.points.round(6), columns=list("xyz"))
    labelled = table.assign(label=[f"p{row}" for row in range(len(table))])
    for name, content, layout in (
        ("CSV", table, {}),
        ("CSV with labels", labelled, {}),
        ("CSV with decimal commas", table, {"sep": ";", "decimal": ","}),
    ):
        content.to_csv(path := work / f"{name}.csv", index=False, **layout)
        to_the_last_digit = partial(pd.read_csv, path, float_precision="round_trip", **layout)
        yield Task(f"read {name}", partial(read_table, path), "pandas", to_the_last_digit)
    table[: photos * SHEET_ROWS_PER_PHOTO].to_excel(path := work / "table.xlsx", index=False)
    yield Task("read xlsx", partial(read_table, path), "pandas", partial(pd.read_excel, path))
    marks = np.random.default_rng(0).uniform(0, 1000, (photos * MARKS_PER_PHOTO, 5))
    np.savetxt(path := work / "gcp_list.txt", marks, "%f %f %f %f %f photo.jpg", header="EPSG:32611", comments="")
    yield Task("read control points", partial(read_control, path))
