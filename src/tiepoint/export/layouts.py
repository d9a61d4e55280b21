"""The folders that Gaussian splatting, nerfstudio and OpenMVS start from."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from tiepoint.export.undistortion import Undistortion, halved
from tiepoint.files import to_json
from tiepoint.formats.scenes import write_scene
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.pose import inverted
from tiepoint.parallel import imap
from tiepoint.photos.photo import Photo
from tiepoint.photos.pixels import JPEG_SUFFIXES, read_mask, read_pixels, write_pixels
from tiepoint.progress import Progress
from tiepoint.scene.scene import Scene


@dataclass(frozen=True)
class Layout:
    model: str  # where the scene goes, in the format that this name stands for
    mask_name: str = "masks/{stem}.png"
    keeps_alpha: bool = False  # which is the only mask that Inria's trainer reads
    halvings: int = 0  # 3 adds images_2, images_4 and images_8


TRANSFORMS = "transforms.json"
LAYOUTS = {
    "splat": Layout("sparse/0", keeps_alpha=True, halvings=3),
    "nerfstudio": Layout(TRANSFORMS),
    "openmvs": Layout("sparse", mask_name="images/{stem}.mask.png"),
    # These formats cannot hold a principal point or most distortions, so they need undistorted photos too.
    "bal": Layout("problem.txt"),
    "bundler": Layout("bundle.out"),
    "nvm": Layout("model.nvm"),
}


def write_layout(layout: Layout, scene: Scene, photos: Sequence[Photo], folder: Path, progress: Progress) -> Scene:
    """`photos` are the scene's, in its order. If any has a mask, all get one. Returns the scene as written."""
    names = _plain_names(photos)
    has_masks = any(photo.mask_path or (photo.has_alpha and read_mask(photo) is not None) for photo in photos)
    masks = [layout.mask_name.format(stem=PurePosixPath(name).stem) for name in names] if has_masks else []

    def save(pixels: np.ndarray, name: str) -> None:
        (folder / name).parent.mkdir(exist_ok=True)
        write_pixels(pixels, folder / name)

    def undistort(undistortion: Undistortion, index: int) -> None:
        pixels = undistortion.pixels(read_pixels(photos[index]))
        if masks:
            save(mask := undistortion.mask(read_mask(photos[index])), masks[index])
            if layout.keeps_alpha and photos[index].has_alpha and names[index].endswith(".png"):
                pixels = np.dstack([pixels, mask])
        save(pixels, f"images/{names[index]}")
        for level in range(1, layout.halvings + 1):
            save(pixels := halved(pixels), f"images_{2**level}/{names[index]}")

    def undistort_all_of(camera: int) -> Camera:
        undistortion = Undistortion.of(scene.cameras[camera])
        for _ in imap(partial(undistort, undistortion), np.flatnonzero(scene.camera_of_photo == camera).tolist()):
            done.append(camera)
            progress("Undistorting", len(done), len(photos))
        return undistortion.pinhole

    done: list[int] = []
    # The threads share out the cameras where each has few photos, and otherwise each camera's photos.
    each_camera = imap if len(photos) < 4 * len(scene.cameras) else map
    pinholes = list(each_camera(undistort_all_of, range(len(scene.cameras))))
    # COLMAP's names are relative to the folder of images, and the other formats' to their own file.
    paths = [f"images/{name}" for name in names] if Path(layout.model).suffix else names
    scene = replace(_seen_through(scene, pinholes), names=paths)
    if layout.model == TRANSFORMS:
        _write_transforms(scene, masks, folder)
    else:
        write_scene(scene, folder / layout.model)
    if layout is LAYOUTS["bal"]:  # which has no place for names
        (folder / "list.txt").write_text("".join(f"{path}\n" for path in paths))
    return scene


def _plain_names(photos: Sequence[Photo]) -> list[str]:
    """Flat ASCII names with one dot, distinct in any letter case. Whatever was not a JPEG is kept lossless."""
    names = []
    taken: set[str] = set()
    for photo in photos:
        path = PurePosixPath(photo.name)
        unaccented = unicodedata.normalize("NFKD", str(path.with_suffix(""))).encode("ascii", "ignore").decode()
        stem = base = re.sub(r"[^\w-]+", "_", unaccented).lstrip("-") or "photo"
        while stem.lower() in taken:
            stem = f"{base}_{len(taken)}" if stem == base else f"{stem}_"
        taken.add(stem.lower())
        names.append(stem + (".jpg" if path.suffix.lower() in JPEG_SUFFIXES else ".png"))
    return names


def _seen_through(scene: Scene, pinholes: list[Camera]) -> Scene:
    """Observations move with the pixels. One that is cropped away stays, outside the photo, so tracks stay whole."""
    pixels, camera_of_row = np.empty_like(scene.pixels), scene.camera_of_photo[scene.photo_index]
    order = np.argsort(camera_of_row, kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(camera_of_row, minlength=len(pinholes)))[:-1])
    for camera, pinhole, rows in zip(scene.cameras, pinholes, groups, strict=True):
        rays = camera.unproject(scene.pixels[rows])
        pixels[rows] = np.where(rays[:, 2:] > 0, pinhole.project(rays), np.nan)
    scene = replace(scene, cameras=pinholes, pixels=pixels, keypoints=None, keypoint_index=None)
    return scene.select_observations(np.isfinite(pixels[:, 0])).pruned()


def _write_transforms(scene: Scene, masks: list[str], folder: Path) -> None:
    frames = []
    for index, world_from_cam in enumerate(inverted(scene.cam_from_world)):
        camera = scene.cameras[scene.camera_of_photo[index]]
        with_right_up_back_axes = world_from_cam * (1, -1, -1, 1)
        frames.append(
            {
                "file_path": scene.photo_names()[index],
                **({"mask_path": masks[index]} if masks else {}),
                "transform_matrix": np.vstack([with_right_up_back_axes, (0, 0, 0, 1)]),
                **_intrinsics(camera),
            }
        )
    shared = _intrinsics(scene.cameras[0]) if len(scene.cameras) == 1 else {}
    transforms = {"camera_model": "OPENCV", **shared, "ply_file_path": "points.ply", "frames": frames}
    (folder / TRANSFORMS).write_text(to_json(transforms, indent=1))
    write_scene(scene, folder / "points.ply")


def _intrinsics(pinhole: Camera) -> dict[str, float]:
    values = *pinhole.params.tolist(), pinhole.width, pinhole.height
    return dict(zip(("fl_x", "fl_y", "cx", "cy", "w", "h"), values, strict=True))
