"""Exports of photos with a rolling shutter, against what a global shutter would have shown."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from prisms import texture
from scipy.spatial.transform import Rotation

import tiepoint as tp
from tiepoint.export.layouts import LAYOUTS, write_layout
from tiepoint.photos.exif import read_photo
from tiepoint.progress import silent

WALL, DEPTH, PX_PER_UNIT = cv2.GaussianBlur(texture(0, 800, 800), (0, 0), 1.5), 4, 80
MOTIONS = np.array([[0.03, -0.04, 0.02, 0.1, -0.08, 0.05], np.zeros(6)])


def photo_of_wall(camera, motion):
    pixels = np.dstack(np.meshgrid(np.arange(camera.width), np.arange(camera.height))).reshape(-1, 2) + 0.5
    times = pixels[:, [axis := int(camera.width >= camera.height)]] / (camera.width, camera.height)[axis] - 0.5
    rays, centres = Rotation.from_rotvec(times * motion[:3]).apply(camera.unproject(pixels)), times * motion[3:]
    hits = (centres + rays * (DEPTH - centres[:, 2:]) / rays[:, 2:])[:, :2] * PX_PER_UNIT + 400
    return cv2.remap(WALL, np.float32(hits).reshape(camera.height, camera.width, 2), None, cv2.INTER_LINEAR)


@pytest.mark.parametrize(("size", "max_size"), [((400, 300), None), ((300, 400), 256)])
def test_a_rolling_shutter_is_undone_up_to_the_edges(tmp_path, rng, size, max_size):
    camera = tp.Camera("SIMPLE_RADIAL", *size, [350, size[0] / 2 + 5, size[1] / 2, -0.05])
    points = np.column_stack([rng.uniform(-1, 1, (20, 2)), np.full(20, DEPTH)])
    scene = tp.Scene(
        cameras=[camera], camera_of_photo=[0, 0], cam_from_world=[np.eye(3, 4)] * 2, points=points,
        photo_index=np.repeat([0, 1], 20), point_index=np.tile(range(20), 2),
        pixels=np.tile(camera.project(points), (2, 1)), readout_motions=MOTIONS,
    )  # fmt: skip
    for index, motion in enumerate(MOTIONS):
        Image.fromarray(photo_of_wall(camera, motion)).save(tmp_path / f"{index}.png")
    photos = [read_photo(tmp_path / f"{index}.png", f"{index}.png") for index in range(2)]
    written = write_layout(LAYOUTS["openmvs"], scene, photos, tmp_path, max_size, silent)
    assert written.reprojection_errors().max() < 1e-6
    expected = photo_of_wall(written.cameras[0], np.zeros(6)).astype(float)
    for name in written.names:
        errors = abs(cv2.imread(str(tmp_path / "images" / name), 0) - expected)
        assert errors.mean() < 1.5 and errors.max() < 12  # resampling blurs; a shift by one pixel would give 6 and 30


def test_an_export_undoes_the_motion_that_the_report_gives_each_photo(village_job, tmp_path):
    report = json.loads((path := shutil.copytree(village_job.folder, tmp_path / "out") / "report.json").read_text())
    for name, sign in ("left", 1), ("right", -1):
        report["photos"][2]["readout_motion"] = [0, 0.04 * sign, 0, 0, 0, 0]
        path.write_text(json.dumps(report))
        names = tp.export_model(
            tmp_path / "out", tmp_path / name, "openmvs", photos=village_job.recorded("photo_folder")
        ).names
    left, right = ([(tmp_path / side / "images" / name).read_bytes() for name in names] for side in ("left", "right"))
    assert np.flatnonzero([one != other for one, other in zip(left, right, strict=True)]).tolist() == [2]
