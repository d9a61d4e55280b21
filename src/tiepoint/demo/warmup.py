"""Filling the kernel cache by doing a small job of every kind."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tiepoint import models
from tiepoint.bundle.adjust import adjust
from tiepoint.bundle.pattern import MAX_NODES_TAKEN_AS_DENSE
from tiepoint.bundle.priors import DistancePrior
from tiepoint.bundle.solvers import SOLVERS
from tiepoint.demo.captures import orbit, write_photos
from tiepoint.demo.renderer import World
from tiepoint.estimation.fit import fit
from tiepoint.estimation.ransac import ransac
from tiepoint.features.extraction import extract_features
from tiepoint.features.guided import match_around
from tiepoint.formats.scenes import WRITERS, read_scene, write_scene
from tiepoint.geometry.camera import Camera
from tiepoint.photos.exif import read_photo
from tiepoint.pipeline.exporting import export_model
from tiepoint.pipeline.job import Stopwatch
from tiepoint.pipeline.localizing import Localizer
from tiepoint.pipeline.reconstruction import reconstruct
from tiepoint.progress import Progress, silent
from tiepoint.scene.scene import Scene

CAMERA = Camera("SIMPLE_PINHOLE", 320, 240, [280, 160, 120])
PHOTO_COUNT = MAX_NODES_TAKEN_AS_DENSE + 2


def warm_up(progress: Progress = silent) -> dict[str, float]:
    """The seconds that each part took."""
    stopwatch = Stopwatch()
    with tempfile.TemporaryDirectory() as name:
        scene = _reconstruct(Path(name), progress)
        stopwatch.lap("reconstruct")
        for solver in SOLVERS:
            adjust(scene, solver=solver, covariance=True, priors=DistancePrior([[0, 1]], 1.0, 1.0))
        adjust(_as_rig(scene), max_iterations=1)
        for format in WRITERS.keys() - {"ply"}:
            write_scene(scene, path := Path(name, format), format)
            read_scene(path)
        stopwatch.lap("adjust")
    _fit(progress)
    stopwatch.lap("fit")
    return stopwatch.seconds


def _as_rig(scene: Scene) -> Scene:
    frames, cameras = np.divmod(np.arange(scene.photo_count), 2)
    return replace(
        scene, cameras=scene.cameras[:1] * 2, camera_ids=None, camera_of_photo=cameras, frame_of_photo=frames
    )


def _reconstruct(folder: Path, progress: Progress) -> Scene:
    """Returns the scene with pinhole cameras, which every format holds."""
    names = write_photos(folder / "photos", World(), CAMERA, orbit(PHOTO_COUNT))
    reconstruct(folder / "photos", folder / "out", progress=progress)
    Localizer(folder / "out").locate(first := folder / "photos" / names[0])
    features = extract_features(read_photo(first, names[0]))  # these photos are too rich to need guided matching
    match_around(features, features, np.zeros((1, 2), np.int32), CAMERA.width, 1.0)
    return export_model(folder / "out", folder / "export", "splat")


def _fit(progress: Progress) -> None:
    rng = np.random.default_rng(0)
    points = rng.uniform(-5, 5, (100, 3))
    first, second = (CAMERA.project(points @ pose[:, :3].T + pose[:, 3]) for pose in orbit(2, arc_deg=40))
    flat, moved, on_sphere = points * (1, 1, 0), points + 1, points / np.linalg.norm(points, axis=1, keepdims=True)
    problems: list[tuple[Any, ...]] = [
        (models.Linear(), points[:, 0], moved[:, 0]),
        (models.Polynomial(2), points[:, 0], moved[:, 0] ** 2),
        (models.Curve(lambda x, params: x + params, [0]), points[:, 0], moved[:, 0]),
        (models.Custom(lambda x, y: y - x, lambda shift, x, y: x + shift - y, 1, jit=False), points, moved),
        (models.Line(), flat[:, 1:]),
        (models.Plane(), flat),
        (models.Circle(), flat[:, :2] / np.linalg.norm(flat, axis=1, keepdims=True)),
        (models.Sphere(), on_sphere),
        *(
            (model(), points[:, :size], moved[:, :size])
            for model in (models.Rigid, models.Similarity, models.Affine)
            for size in (2, 3)
        ),
        (models.Homography(), first, first + 1),
        (models.Fundamental(), first, second),
        (models.RelativePose(CAMERA, CAMERA), first, second),
        (models.AbsolutePose(CAMERA), first, points),
    ]
    for done, (model, *data) in enumerate(problems, 1):
        noisy = [each + rng.normal(0, 0.01, each.shape) for each in data]
        noisy[-1][::2] = rng.uniform(-1, 1, noisy[-1][::2].shape) * np.abs(noisy[-1]).max()
        ransac(model, *noisy)
        fit(model, *noisy, loss="cauchy")
        progress("Models", done, len(problems))
