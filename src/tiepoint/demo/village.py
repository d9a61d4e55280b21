"""The demo: photos of a rendered village, reconstructed from their pixels alone and compared with the truth."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.demo.captures import orbit, write_photos
from tiepoint.demo.renderer import World
from tiepoint.formats.ledger import locked_folder
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.pose import centres_of
from tiepoint.geometry.rotation import rotation_angles_deg
from tiepoint.pipeline.finished import Reconstruction
from tiepoint.pipeline.reconstruction import reconstruct
from tiepoint.placing.alignment import aligning
from tiepoint.progress import Progress, silent
from tiepoint.scene.scene import Scene

VILLAGE = World(town_radius_m=14)
CAMERA = Camera("SIMPLE_RADIAL", 960, 720, [820, 484, 357, -0.06])
PHOTO_COUNT = 24


@dataclass(frozen=True)
class Errors:
    """Means over the photos, once the model is laid onto the truth."""

    position_error_m: float
    rotation_error_deg: float
    focal_error_px: float
    viewing_distance_m: float


def run_demo(out: Path, *, overwrite: bool = False, progress: Progress = silent) -> tuple[Reconstruction, Errors]:
    poses = orbit(PHOTO_COUNT)
    with (
        locked_folder(out, overwrite=overwrite) as ledger,
        ledger.publishing("demo", "", alone=["photos/[!.]*"]) as drafts,
    ):
        names = write_photos(drafts / "photos", VILLAGE, CAMERA, poses, progress=progress)
    result = reconstruct(out / "photos", out, overwrite=overwrite, progress=progress)
    return result, compare(result.scene, dict(zip(names, poses, strict=True)), CAMERA)


def compare(scene: Scene, true_poses: dict[str, Floats], true_camera: Camera) -> Errors:
    scene = scene.select_photos(np.isin(scene.photo_names(), list(true_poses)))
    truth = np.array([true_poses[name] for name in scene.photo_names()])
    scene = scene.transformed(aligning(scene.centres, centres_of(truth)))
    focal_lengths = np.array([camera.focal_length for camera in scene.cameras])[scene.camera_of_photo]
    return Errors(
        float(np.linalg.norm(scene.centres - centres_of(truth), axis=1).mean()),
        float(rotation_angles_deg(scene.cam_from_world[:, :, :3] @ truth[:, :, :3].mT).mean()),
        float(np.abs(focal_lengths - true_camera.focal_length).mean()),
        scene.viewing_distance,
    )
