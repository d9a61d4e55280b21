"""The folders that Gaussian splatting, nerfstudio and OpenMVS start from."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from tiepoint.arrays import Bytes, Floats
from tiepoint.export.undistortion import Undistortion, halved, halved_mask
from tiepoint.export.views import Group, seen_through, view_groups
from tiepoint.files import to_json
from tiepoint.formats.scenes import write_scene
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.pose import inverted
from tiepoint.geometry.shutter import SHIFT, TURN
from tiepoint.parallel import imap, run
from tiepoint.photos.photo import Photo
from tiepoint.photos.pixels import read_mask, read_pixels, stored_format, write_pixels
from tiepoint.progress import Progress
from tiepoint.scene.scene import Scene


@dataclass(frozen=True)
class Layout:
    model: str  # where the scene goes, in the format that this name stands for
    mask_name: str = "masks{reduction}/{stem}.png"
    masks_in_alpha: bool = False  # which is the only mask that Inria's trainer reads
    reductions: tuple[str, ...] = ("",)  # the ends of the names of the folders, each at half the size of the last
    pairs_by_order: bool = False  # gsplat finds a reduced photo by its place in the folder, so a stray shifts the rest

    @property
    def is_colmap(self) -> bool:
        return not Path(self.model).suffix

    @property
    def photo_folders(self) -> list[str]:
        return [f"images{reduction}" for reduction in self.reductions]


TRANSFORMS, HALVINGS = "transforms.json", ("", "_2", "_4", "_8")
LAYOUTS = {
    "splat": Layout("sparse/0", masks_in_alpha=True, reductions=HALVINGS, pairs_by_order=True),
    "nerfstudio": Layout(TRANSFORMS, reductions=HALVINGS),
    "openmvs": Layout("sparse", mask_name="images/{stem}.mask.png"),
    # These formats cannot hold a principal point or most distortions, so they need undistorted photos too.
    "bal": Layout("problem.txt"),
    "bundler": Layout("bundle.out"),
    "nvm": Layout("model.nvm"),
}


def write_layout(
    layout: Layout, scene: Scene, photos: Sequence[Photo], folder: Path, max_size: int | None, progress: Progress
) -> Scene:
    """`photos` are the scene's, in its order. If any has a mask, all get one. Returns the scene as written.

    The scene's `readout_motions` are undone in the photos. Its observations must already be corrected for them.
    """
    is_masked = run(lambda photo: bool(photo.mask_path or (photo.has_alpha and read_mask(photo) is not None)), photos)
    has_alpha, has_masks = [masked and layout.masks_in_alpha for masked in is_masked], any(is_masked)
    groups = view_groups(scene, photos)
    motions = _motions_per_depth(scene)
    stems = _plain_stems(photos, groups)
    suffixes = [
        ".jpg" if not alpha and _is_lossy(photo.path) else ".png"
        for photo, alpha in zip(photos, has_alpha, strict=True)
    ]

    def save(pixels: Bytes, name: str) -> None:
        (folder / name).parent.mkdir(exist_ok=True)
        write_pixels(pixels, folder / name)

    def undistort(undistortions: dict[str, Undistortion], index: int) -> None:
        whole = next(iter(undistortions.values())).reduced(read_pixels(photos[index]))
        usable = read_mask(photos[index]) if has_masks else None
        for view, shared in undistortions.items():
            undistortion = shared.with_readout(motions[index]) if index in motions else shared
            pixels, mask = undistortion.pixels(whole), undistortion.mask(usable) if has_masks else None
            for reduction in layout.reductions:
                if reduction:
                    pixels, mask = halved(pixels), None if mask is None else halved_mask(mask)
                if mask is not None:
                    save(mask, layout.mask_name.format(reduction=reduction, stem=stems[index] + view))
                name = f"images{reduction}/{stems[index]}{view}{suffixes[index]}"
                save(_cut_out(pixels, mask) if has_alpha[index] else pixels, name)

    def undistort_all_of(group: Group) -> Camera:
        moves = [motions[photo] for photo in group.photos.tolist() if photo in motions]
        undistortions = {
            view: Undistortion.of(group.camera, turn, max_size, moves) for view, turn in group.view_from_cam.items()
        }
        for _ in imap(partial(undistort, undistortions), group.photos.tolist()):
            done.append(group)
            progress("Undistorting", len(done), len(photos))
        return next(iter(undistortions.values())).pinhole

    done: list[Group] = []
    # The threads share out the cameras where each has few photos, and otherwise each camera's photos.
    each_group = imap if len(photos) < 4 * len(groups) else map
    scene, views = seen_through(scene, groups, list(each_group(undistort_all_of, groups)))
    names = [stems[photo] + view + suffixes[photo] for photo, view in views]
    # COLMAP's names are relative to the folder of images, and the other formats' to their own file.
    paths = names if layout.is_colmap else [f"images/{name}" for name in names]
    scene = replace(scene, names=paths)
    if layout.model == TRANSFORMS:
        masks = [layout.mask_name.format(reduction="", stem=stems[photo] + view) for photo, view in views if has_masks]
        _write_transforms(scene, masks, folder)
    else:
        write_scene(scene, folder / layout.model)
    if layout is LAYOUTS["bal"]:  # which has no place for names
        (folder / "list.txt").write_text("".join(f"{path}\n" for path in paths), "ascii")
    return scene


def _motions_per_depth(scene: Scene) -> dict[int, Floats]:
    """For the photos with a rolling shutter. A shift can be undone at one depth only: that of the median point."""
    motions: dict[int, Floats] = {}
    if scene.readout_motions is not None:
        for photo, rows in enumerate(scene.observations_by_photo()):
            if (motion := scene.readout_motions[photo]).any() and len(rows):
                depth_row = scene.cam_from_world[photo, 2]
                depth = np.median(scene.points[scene.point_index[rows]] @ depth_row[:3]) + depth_row[3]
                motions[photo] = np.r_[motion[TURN], motion[SHIFT] / depth]
    return motions


def _cut_out(pixels: Bytes, mask: Bytes | None) -> Bytes:
    """Black where it is transparent: Inria's trainer masks its rendering but not the photo, and gsplat drops alpha."""
    assert mask is not None
    return np.dstack([pixels & mask[..., None], mask])


def _is_lossy(path: Path) -> bool:
    """Such a photo gains nothing from PNG but ten times the size."""
    if (format := stored_format(path)) == "WEBP":
        with path.open("rb") as file:
            return b"VP8L" not in file.read(4096)  # the tag of a lossless picture's chunk
    return format in ("JPEG", "HEIF", "AVIF")


def _plain_stems(photos: Sequence[Photo], groups: list[Group]) -> list[str]:
    """Flat ASCII names without a dot, distinct in any letter case, and with the ends that their views get."""
    stems, views_of = [], {photo: group.view_from_cam for group in groups for photo in group.photos.tolist()}
    taken: set[str] = set()
    for index, photo in enumerate(photos):
        path = PurePosixPath(photo.name)
        unaccented = unicodedata.normalize("NFKD", str(path.with_suffix(""))).encode("ascii", "ignore").decode()
        stem = base = re.sub(r"[^\w-]+", "_", unaccented).lstrip("-") or "photo"
        while any(stem.lower() + view in taken for view in views_of[index]):
            stem = f"{base}_{len(taken)}" if stem == base else f"{stem}_"
        taken.update(stem.lower() + view for view in views_of[index])
        stems.append(stem)
    return stems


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
    (folder / TRANSFORMS).write_text(to_json(transforms, indent=1), "utf-8")
    write_scene(scene, folder / "points.ply")


def _intrinsics(pinhole: Camera) -> dict[str, float]:
    values = *pinhole.params.tolist(), pinhole.width, pinhole.height
    return dict(zip(("fl_x", "fl_y", "cx", "cy", "w", "h"), values, strict=True))
