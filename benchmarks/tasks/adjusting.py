"""The adjuster with each camera model, loss, prior and covariance, and what else is done to a scene."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import ceres_peer
import numpy as np
import pycolmap
from made_scenes import street

import tiepoint as tp
from tasks import Task
from tiepoint.estimation.losses import LOSSES
from tiepoint.geometry.camera import PARAM_NAMES

SIZES, UNIT = (20, 200), "photos"
POINTS_PER_PHOTO = 150


def tasks(photos: int, work: Path) -> Iterator[Task]:
    made = partial(street, photos, photos * POINTS_PER_PHOTO)
    for model in PARAM_NAMES:
        yield adjusting(f"adjust: {model}", made(model, shared=True))
    for model in "SIMPLE_RADIAL", "OPENCV":
        yield adjusting(f"adjust: {model} for each photo", made(model))
    scene = made("SIMPLE_RADIAL", shared=True)
    for loss in LOSSES[1:]:
        yield adjusting(f"adjust: {loss}", scene, loss)
    yield Task("adjust: no options", partial(tp.adjust, scene))
    yield Task("adjust: iterative solver", partial(tp.adjust, scene, "squared", solver="iterative"))
    solved = tp.adjust(scene, "squared").scene
    yield from priors(scene, solved)
    for level in "intrinsics", "cameras", "all":
        own = partial(tp.adjust, solved, "squared", max_iterations=0, covariance=level)
        yield Task(f"covariance: {level}", own, "COLMAP", partial(ceres_peer.covariance, solved, level))
    yield from scene_methods(solved)


def adjusting(name: str, scene: tp.Scene, loss: str = "squared") -> Task:
    peer = ("Ceres", lambda: ceres_peer.solve(scene, loss)[0]) if loss in ceres_peer.LOSSES else ()
    return Task(name, partial(tp.adjust, scene, loss, 1.0), *peer)


def priors(scene: tp.Scene, solved: tp.Scene) -> Iterator[Task]:
    own = partial(tp.adjust, scene, "squared", priors=tp.PositionPrior(True, solved.centres, 1.0))
    yield Task("prior: positions", own, "Ceres", lambda: ceres_peer.solve(scene, "squared", centres=solved.centres)[0])
    ends = np.linspace(0, len(scene.points) - 1, 20).astype(int)
    lengths = np.linalg.norm(solved.points[ends[::2]] - solved.points[ends[1::2]], axis=1)
    for name, prior in {
        "orientations": tp.OrientationPrior(True, solved.cam_from_world[:, :, :3], 1.0),
        "focal length": tp.IntrinsicPrior(True, "f", 900, 20),
        "20 control points": tp.PointPrior(ends, solved.points[ends], 0.02),
        "every point": tp.PointPrior(True, solved.points, 1.0),
        "10 distances": tp.DistancePrior(ends.reshape(-1, 2), lengths, 0.01),
    }.items():
        yield Task(f"prior: {name}", partial(tp.adjust, scene, "squared", priors=prior))


def scene_methods(scene: tp.Scene) -> Iterator[Task]:
    model, (camera,) = ceres_peer.as_colmap(scene), scene.cameras
    (peer_camera,), rays = model.cameras.values(), camera.unproject(scene.pixels)
    yield Task("project", partial(camera.project, rays), "COLMAP", partial(peer_camera.img_from_cam, rays))
    unproject = partial(peer_camera.cam_from_img, scene.pixels)
    yield Task("unproject", partial(camera.unproject, scene.pixels), "COLMAP", unproject)
    yield Task("Scene", partial(replace, scene))
    yield Task("reprojection_errors", scene.reprojection_errors, "COLMAP", model.update_point_3d_errors)
    moved = partial(scene.transformed, np.eye(3, 4))
    yield Task("transformed", moved, "COLMAP", lambda: copy.copy(model).transform(pycolmap.Sim3d()))
    yield Task("select_photos and pruned", lambda: scene.select_photos(np.arange(scene.photo_count // 2)).pruned())
    tracks = {name: getattr(scene, name) for name in ("photo_index", "point_index", "pixels")}
    poses = {name: getattr(scene, name) for name in ("cameras", "camera_of_photo", "cam_from_world")}
    yield Task("triangulate", partial(tp.triangulate, **tracks, **poses))
    yield Task("map_tracks", partial(tp.map_tracks, **tracks, cameras=camera))
