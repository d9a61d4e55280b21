"""Each export is read by other code, and its points are projected through its cameras onto its pixels."""

import json
import shutil

import cv2
import numpy as np
import pycolmap
import pytest
from photographs import add_exif
from PIL import Image, ImageOps
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

import tiepoint as tp
from tiepoint.demo.captures import survey, write_photos
from tiepoint.demo.renderer import World

CAMERAS = [
    tp.Camera("OPENCV", 400, 300, [380, 372, 212, 143, -0.2, 0.05, 0.003, -0.002]),
    tp.Camera("OPENCV_FISHEYE", 400, 300, [260, 260, 196, 155, 0.03, 0, 0, 0]),
]
NAMES = ["a/é 1.JPG", "a_e_1.jpg", "사진.png", "b.v2.jpg"]
ORIENTATIONS = {NAMES[0]: 3, NAMES[1]: 6, NAMES[3]: 8}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A true scene over flat ground, whose points all photos see; and the brightness of the ground at each."""
    folder, poses, camera_of_photo = tmp_path_factory.mktemp("source"), survey(2, 2, step_m=3), [0, 0, 1, 1]
    cameras = [CAMERAS[each] for each in camera_of_photo]
    (folder / "photos" / "a").mkdir(parents=True)
    for old, new in zip(write_photos(folder, World(house_height_m=0), cameras, poses), NAMES, strict=True):
        Image.open(folder / old).save(folder / "photos" / new, quality=98)
    for name, orientation in ORIENTATIONS.items():
        add_exif(folder / "photos" / name, orientation=orientation)
    points = np.column_stack([np.random.default_rng(0).uniform(-5, 5, (600, 2)), np.zeros(600)])
    pixels = [each.project(points @ pose[:, :3].T + pose[:, 3]) for each, pose in zip(cameras, poses, strict=True)]
    scene = tp.Scene(
        cameras=CAMERAS, camera_of_photo=camera_of_photo, cam_from_world=poses, points=points, names=NAMES,
        photo_index=np.repeat(range(4), 600), point_index=np.tile(range(600), 4), pixels=np.vstack(pixels),
    )  # fmt: skip
    tp.write_scene(scene, folder / "model")
    return folder, brightness(folder / "photos" / NAMES[0], (400, 300) - pixels[0])


def brightness(path, pixels):
    """OpenCV obeys EXIF, so an orientation left in an export would show."""
    grey = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE).astype(float)
    return map_coordinates(grey, pixels.T[::-1] - 0.5)


def perspective(points_in_cam, focal, path):
    """For the formats that leave the principal point at the centre of the photo."""
    return focal * points_in_cam[:, :2] / points_in_cam[:, 2:] + np.divide(Image.open(path).size, 2)


def read_colmap(dest, model_folder):
    model = pycolmap.Reconstruction(dest / model_folder)
    model.update_point_3d_errors()
    assert model.compute_mean_reprojection_error() < 1e-3 and model.compute_mean_track_length() == 4
    points = np.array([point.xyz for _, point in sorted(model.points3D.items())])
    for image in model.images.values():
        path, camera = dest / "images" / image.name, image.camera
        assert camera.model_name == "PINHOLE" and Image.open(path).size == (camera.width, camera.height)
        assert camera.params[2:].tolist() == [camera.width / 2, camera.height / 2]
        yield path, camera.img_from_cam(image.cam_from_world() * points)


def read_nerfstudio(dest):
    transforms = json.loads((dest / "transforms.json").read_text())
    body = (dest / transforms["ply_file_path"]).read_bytes().partition(b"end_header\n")[2]
    points = np.frombuffer(body, [("xyz", "<f4", 3), ("rgb", "u1", 3)])["xyz"]
    for frame in transforms["frames"]:
        matrix = np.array(frame["transform_matrix"])
        right, up, back = ((points - matrix[:3, 3]) @ matrix[:3, :3]).T
        pixels = frame["cx"] - frame["fl_x"] * right / back, frame["cy"] + frame["fl_y"] * up / back
        yield dest / frame["file_path"], np.transpose(pixels)


def read_nvm(dest):
    lines = [line.split() for line in (dest / "model.nvm").read_text().splitlines() if line.strip()]
    points = np.array([line[:3] for line in lines[7:607]], float)
    for name, *numbers in lines[2:6]:
        focal, *quaternion, x, y, z = map(float, numbers[:8])
        in_cam = Rotation.from_quat(quaternion, scalar_first=True).apply(points - (x, y, z))
        yield dest / name, perspective(in_cam, focal, dest / name)


def listed(dest):
    return [dest / line.split()[0] for line in (dest / "list.txt").read_text().splitlines()]


def read_bundler(dest):
    lines = [line.split() for line in (dest / "bundle.out").read_text().splitlines()[2:]]
    points = np.array(lines[20::3], float)
    for path, camera in zip(listed(dest), np.array(lines[:20], float).reshape(4, 5, 3), strict=True):
        yield path, perspective((points @ camera[1:4].T + camera[4]) * (1, -1, -1), camera[0, 0], path)


def read_bal(dest):
    numbers = np.array((dest / "problem.txt").read_text().split()[3 + 4 * 2400 :], float)
    for path, camera in zip(listed(dest), numbers[:36].reshape(4, 9), strict=True):
        in_cam = Rotation.from_rotvec(camera[:3]).apply(numbers[36:].reshape(-1, 3)) + camera[3:6]
        yield path, perspective(in_cam * (1, -1, -1), camera[6], path)


READERS = {
    "splat": lambda dest: read_colmap(dest, "sparse/0"),
    "openmvs": lambda dest: read_colmap(dest, "sparse"),
    "nerfstudio": read_nerfstudio,
    "nvm": read_nvm,
    "bundler": read_bundler,
    "bal": read_bal,
}


@pytest.mark.parametrize("format", READERS)
def test_points_land_on_their_pixels(source, tmp_path, format):
    folder, expected = source
    tp.export_model(folder / "model", tmp_path, format, photos=folder / "photos")
    views = list(READERS[format](tmp_path))
    assert sorted(path for path, _ in views) == sorted((tmp_path / "images").iterdir()) and len(views) == 4
    for path, pixels in views:
        assert path.name.isascii() and " " not in path.name and path.name.count(".") == 1
        shifts = (0, 0), (0.3, 0), (-0.3, 0), (0, 0.3), (0, -0.3)
        likeness = [np.corrcoef(brightness(path, pixels + shift), expected)[0, 1] for shift in shifts]
        assert likeness[0] == max(likeness) > 0.9  # the fisheye resolves less of the texture
        if format in ("splat", "nerfstudio"):
            assert np.corrcoef(brightness(tmp_path / "images_2" / path.name, pixels / 2), expected)[0, 1] > 0.85
            assert [8 * side for side in Image.open(tmp_path / "images_8" / path.name).size] == [*Image.open(path).size]


@pytest.mark.parametrize("format", ["colmap", "colmap-text"])
def test_a_plain_model_keeps_its_lenses(source, tmp_path, format):
    tp.export_model(source[0] / "model", tmp_path, format)
    model = pycolmap.Reconstruction(tmp_path)
    assert (tmp_path / ("cameras.bin" if format == "colmap" else "cameras.txt")).exists()
    assert [model.cameras[each].params.tolist() for each in (1, 2)] == [camera.params.tolist() for camera in CAMERAS]


def test_a_file_takes_the_scene_as_it_is_or_not_at_all(source, tmp_path):
    tp.export_model(source[0] / "model", tmp_path / "cloud.ply", "ply")
    assert b"element vertex 600" in (tmp_path / "cloud.ply").read_bytes()
    with pytest.raises(tp.InputError, match="--overwrite"):
        tp.export_model(source[0] / "model", tmp_path / "cloud.ply", "ply")
    with pytest.raises(tp.InputError, match="OPENCV"):
        tp.export_model(source[0] / "model", tmp_path / "problem.txt", "bal")


def test_masks_follow_the_pixels_and_are_on_all_frames(source, tmp_path):
    folder, _ = source
    (tmp_path / "masks").mkdir()
    Image.fromarray(np.tile(np.arange(400) > 180, (300, 1))).save(tmp_path / "masks" / "b.v2.png")
    tp.export_model(folder / "model", tmp_path / "n", "nerfstudio", photos=folder / "photos", masks=tmp_path / "masks")
    frames = json.loads((tmp_path / "n" / "transforms.json").read_text())["frames"]
    *blank, mask = (tmp_path / "n" / frame["mask_path"] for frame in frames)
    assert all(Image.open(path).getextrema() == (255, 255) for path in blank)
    columns, pixels = tp.read_scene(folder / "model").pixels[3::4, 0], list(read_nerfstudio(tmp_path / "n"))[3][1]
    clear = np.abs(columns - 181) > 3
    np.testing.assert_array_equal(brightness(mask, pixels)[clear] > 127, columns[clear] > 181)


def test_reduced_masks_lie_where_nerfstudio_looks(source, tmp_path):
    (tmp_path / "masks").mkdir()
    Image.fromarray(np.tile(np.arange(400) > 180, (300, 1))).save(tmp_path / "masks" / "사진.png")
    tp.export_model(
        source[0] / "model", tmp_path / "n", "nerfstudio", photos=source[0] / "photos", masks=tmp_path / "masks"
    )
    full = np.asarray(Image.open(tmp_path / "n" / "masks" / "photo.png"))
    for factor in 2, 4, 8:
        blocks = full.reshape(len(full) // factor, factor, -1, factor).min(axis=(1, 3))
        np.testing.assert_array_equal(Image.open(tmp_path / "n" / f"masks_{factor}" / "photo.png"), blocks)
        assert len(list(tmp_path.glob(f"n/masks_{factor}/*"))) == 4


def test_splat_has_masks_and_transparency_in_alpha_over_black(source, tmp_path):
    photos = shutil.copytree(source[0] / "photos", tmp_path / "photos")
    cut_out = Image.open(photos / NAMES[2]).convert("RGBA")
    cut_out.paste((9, 9, 9, 0), (0, 0, 150, 300))
    cut_out.save(photos / NAMES[2])
    (tmp_path / "drawn").mkdir()
    Image.fromarray(np.tile(np.arange(300) > 110, (400, 1))).save(
        tmp_path / "drawn" / "b.v2.png"
    )  # on the upright photo
    tp.export_model(source[0] / "model", tmp_path, "splat", photos=photos, masks=tmp_path / "drawn")
    for name in "photo.png", "b_v2.png":
        for end in "", "_4":
            pixels = np.asarray(Image.open(tmp_path / f"images{end}" / name))
            np.testing.assert_array_equal(pixels[..., 3], Image.open(tmp_path / f"masks{end}" / name))
            left, _, right = np.array_split(pixels, [pixels.shape[1] // 5, pixels.shape[1] // 2], axis=1)
            assert not left.any() and right[..., 3].all() and right[..., :3].mean() > 30
    assert (tmp_path / "images" / "a_e_1.jpg").exists()


def test_photos_come_out_as_a_viewer_shows_them(source, tmp_path):
    scene = tp.export_model(source[0] / "model", tmp_path, "splat", photos=source[0] / "photos")
    assert len(scene.cameras) == 4
    for original, name in zip(NAMES, scene.names, strict=True):
        shown, exported = (
            ImageOps.exif_transpose(Image.open(source[0] / "photos" / original)),
            Image.open(tmp_path / "images" / name),
        )
        assert (shown.width > shown.height) == (exported.width > exported.height)
        coarse, turned = (
            np.asarray(each.convert("L").resize((8, 8), Image.Resampling.BOX)) for each in (shown, exported)
        )
        likeness = [np.corrcoef(coarse.ravel(), np.rot90(turned, turns).ravel())[0, 1] for turns in range(4)]
        assert np.argmax(likeness) == 0


def test_a_size_limit_keeps_points_on_their_pixels(source, tmp_path):
    folder, _ = source
    for name, limit in ("full", None), ("small", 205):
        tp.export_model(folder / "model", tmp_path / name, "splat", photos=folder / "photos", max_size=limit)
    for (full, there), (small, pixels) in zip(
        *(READERS["splat"](tmp_path / name) for name in ("full", "small")), strict=True
    ):
        assert max(Image.open(small).size) == 200
        shifts = (0, 0), (0.3, 0), (-0.3, 0), (0, 0.3), (0, -0.3)
        likeness = [np.corrcoef(brightness(small, pixels + shift), brightness(full, there))[0, 1] for shift in shifts]
        assert likeness[0] == max(likeness) > 0.85
    for format, limit in ("splat", 10), ("colmap", 200):
        with pytest.raises(tp.InputError, match="--max-size"):
            tp.export_model(folder / "model", tmp_path / "none", format, photos=folder / "photos", max_size=limit)


@pytest.mark.parametrize(
    ("options", "suffix"),
    [({"format": "WEBP"}, ".jpg"), ({"format": "JPEG"}, ".jpg"), ({"format": "WEBP", "lossless": True}, ".png")],
)
def test_only_a_lossless_photo_becomes_a_png(source, tmp_path, options, suffix):
    photos = shutil.copytree(source[0] / "photos", tmp_path / "photos")
    Image.open(source[0] / "photos" / NAMES[2]).save(photos / NAMES[2], **options)
    assert tp.export_model(source[0] / "model", tmp_path, "openmvs", photos=photos).names[2] == f"photo{suffix}"


@pytest.mark.parametrize(
    ("format", "derived"),
    [("splat", ["images_4_png/a_e_1.png", "sparse/0/points3D.ply"]), ("openmvs", ["depth0001.dmap"])],
)
def test_a_second_export_clears_what_trainers_derived_from_the_first(source, tmp_path, format, derived):
    folder, dest = source[0], tmp_path / "scene"
    tp.export_model(folder / "model", dest, format, photos=folder / "photos")
    *stale, result = (dest / name for name in (*derived, "output/point_cloud.ply"))
    for path in *stale, result:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"theirs")
    tp.write_scene(tp.read_scene(folder / "model").select_photos([1, 2, 3]), tmp_path / "fewer")
    tp.export_model(tmp_path / "fewer", dest, format, photos=folder / "photos")
    assert not any(path.exists() for path in stale) and result.exists()
    assert {len(list(each.iterdir())) for each in dest.glob("images*")} == {3}


def test_an_export_spares_other_files_and_the_originals(source, tmp_path):
    folder, _ = source
    for _ in "first", "again":
        tp.export_model(folder / "model", tmp_path, "splat", photos=folder / "photos")
    (tmp_path / "images" / "holiday.jpg").write_text("mine")
    for overwrite in False, True:
        with pytest.raises(tp.InputError, match="holiday"):
            tp.export_model(folder / "model", tmp_path, "splat", photos=folder / "photos", overwrite=overwrite)
    with pytest.raises(tp.InputError, match="original"):
        tp.export_model(tmp_path / "sparse" / "0", tmp_path, "splat", photos=tmp_path / "images", overwrite=True)
    with pytest.raises(tp.InputError, match="--photos"):
        tp.export_model(folder / "model", tmp_path, "splat", photos=tmp_path)
