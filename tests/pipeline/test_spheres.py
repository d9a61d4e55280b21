"""360° photos, from their files to the exports, and a fisheye that looks backwards."""

import shutil

import cv2
import numpy as np
import pycolmap
import pytest
from photographs import CAMERA, VILLAGE, add_xmp, position_errors, similarity_onto
from PIL import Image
from prisms import texture
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

import tiepoint as tp
from tiepoint.demo.captures import looking_at, orbit, write_photos
from tiepoint.demo.renderer import World, render
from tiepoint.features.extraction import features_of
from tiepoint.features.neighbours import match_descriptors
from tiepoint.features.spheres import with_spheres_recognised
from tiepoint.features.verification import match_pair
from tiepoint.geometry.pose import centres_of, poses_from
from tiepoint.photos.exif import read_photo
from tiepoint.photos.folder import from_a_camera

SPHERE = tp.Camera("EQUIRECTANGULAR", 896, 448, [896, 448])
STEPS = np.arange(7)
CENTRES = np.column_stack([1.5 * STEPS - 4, 2 * np.sin(STEPS), 8 + 0.5 * np.cos(2 * STEPS)])
POSES = looking_at(CENTRES, CENTRES + np.column_stack([np.cos(STEPS), np.sin(STEPS), 0.1 * np.sin(3 * STEPS)]))


def with_operator(photo, sway_px):
    """Richly textured, underfoot and up to the horizon on one side."""
    figure = np.zeros(photo.shape[:2], bool)
    figure[370:], figure[230:, 100:220] = True, True
    skin = np.dstack([texture(1, SPHERE.width, SPHERE.height)] * 3)
    return np.where(np.roll(figure, sway_px, axis=1)[..., None], np.roll(skin, sway_px, axis=1), photo)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Of all poses but the last, whose photo lies beside the folder."""
    (folder := tmp_path_factory.mktemp("spheres") / "photos").mkdir()
    for index, pose in enumerate(POSES):
        path = folder / f"{index}.jpg" if index < len(POSES) - 1 else folder.with_name("new.jpg")
        Image.fromarray(with_operator(render(VILLAGE, SPHERE, pose), index % 3)).save(path, quality=95)
    return tp.reconstruct(folder, folder.with_name("out"))


def test_spheres_without_tags_are_posed_despite_their_operator(job):
    assert job.scene.cameras == [SPHERE] and job.scene.photo_count == 6
    assert position_errors(job.scene, POSES).max() < 0.01
    assert np.mean(job.scene.pixels[:, 1] > 375) < 1e-3
    assert all(0 < photo["position_sigma"] < 0.01 * job.scene.viewing_distance for photo in job.report["photos"])
    model = pycolmap.Reconstruction(job.folder / "sparse/0")
    stated = model.compute_mean_reprojection_error()
    model.update_point_3d_errors()
    assert model.compute_mean_reprojection_error() == pytest.approx(stated, rel=1e-4) and stated < 0.3


def test_colmap_maps_from_the_database_of_spheres(job, tmp_path):
    database = shutil.copy(job.folder / "database.db", tmp_path)
    (model,) = pycolmap.global_mapping(database, tmp_path, tmp_path).values()
    assert model.num_reg_images() == 6
    assert position_errors(tp.reconstruct(database, tmp_path / "out").scene, POSES).max() < 0.03


def test_both_kinds_of_photo_are_located_among_spheres(job, tmp_path):
    localizer, to_world = tp.Localizer(job.folder), similarity_onto(job.scene.centres, CENTRES[:-1])
    found = localizer.locate(job.folder.with_name("new.jpg"))
    assert found.camera == SPHERE and np.linalg.norm(to_world(found.position) - CENTRES[-1]) < 0.03
    flat, pose = tp.Camera("SIMPLE_PINHOLE", 480, 240, [220, 240, 120]), looking_at([(0, 0, 9)], [(6, 5, 0)])
    found = localizer.locate(tmp_path / write_photos(tmp_path, VILLAGE, flat, pose)[0])
    assert not found.camera.is_spherical and np.linalg.norm(to_world(found.position) - centres_of(pose)) < 0.2


def test_spheres_and_ordinary_photos_make_one_model(job, tmp_path):
    shutil.copytree(job.folder.with_name("photos"), tmp_path / "photos")
    poses, camera = (
        looking_at(CENTRES[:3] + 1, [(6, 6, 0), (7, 4, 0), (8, 6, 0)]),
        CAMERA.with_params([300, 240, 180, 0]),
    )
    for index, pose in enumerate(poses, len(POSES)):
        Image.fromarray(render(VILLAGE, camera, pose)).save(tmp_path / "photos" / f"{index}.png")
    scene = tp.reconstruct(tmp_path / "photos", tmp_path / "out").scene
    assert scene.photo_count == 9 and position_errors(scene, np.concatenate([POSES, poses])).max() < 0.05


def test_an_export_cuts_spheres_into_views_that_show_their_points(job, tmp_path):
    written = tp.export_model(job.folder, tmp_path, "splat")
    model = pycolmap.Reconstruction(tmp_path / "sparse/0")
    model.update_point_3d_errors()
    faces = "front", "right", "back", "left", "up"
    assert written.names == [f"{photo}_{face}.jpg" for photo in range(6) for face in faces]
    assert len(written.pixels) == len(job.scene.pixels) and model.compute_mean_reprojection_error() < 0.4
    for view in 0, 1, 2, 3:
        rows = (written.photo_index == view) & (written.pixels[:, 1] < written.cameras[0].height)
        cut, whole = (
            map_coordinates(cv2.imread(str(path), 0).astype(float), pixels.T[::-1] - 0.5, mode="nearest")
            for path, pixels in [
                (tmp_path / "images" / written.names[view], written.pixels[rows]),
                (job.folder.with_name("photos") / "0.jpg", job.scene.pixels[rows]),
            ]
        )
        assert np.corrcoef(cut, whole)[0, 1] > 0.97


def test_spheres_from_one_spot_are_refused(tmp_path):
    write_photos(tmp_path / "photos", VILLAGE, SPHERE, poses_from(POSES[:4, :, :3], CENTRES[[0] * 4]))
    with pytest.raises(tp.EstimationError, match="all 4 photos were taken from one spot"):
        tp.reconstruct(tmp_path / "photos", tmp_path / "out", camera="EQUIRECTANGULAR", fix_camera=True)


def test_features_match_between_the_poles_the_seam_and_the_horizon():
    pose, turn = looking_at([(0, 0, 4)], [(1, 0, 4)])[0], Rotation.from_rotvec([np.pi / 2, 0.3, 0]).as_matrix()
    level, tilted = (
        features_of(render(World(house_height_m=0), SPHERE, each), is_spherical=True) for each in (pose, turn @ pose)
    )
    matches, _ = match_descriptors(level.descriptors, tilted.descriptors, 0.8)
    here, there = level.keypoints[matches[:, 0]], tilted.keypoints[matches[:, 1]]
    rays = SPHERE.unproject(here[:, :2])
    errors = SPHERE.distances(rays @ turn.T, there[:, :2])
    near_nadir, on_seam = rays[:, 1] > np.cos(0.25), abs(here[:, 0] - 448) > 440
    for region, least in (near_nadir, 20), (on_seam, 10):
        assert np.sum(errors[region] < 0.7) > max(least, 0.8 * region.sum())
        assert np.median(there[region, 2] / here[region, 2]) == pytest.approx(1, abs=0.06)


def test_a_mask_on_a_sphere_holds_at_the_pole_and_the_seam():
    usable = np.ones((SPHERE.height, SPHERE.width), bool)
    usable[400:], usable[:, :60] = False, False
    x, y = features_of(render(VILLAGE, SPHERE, POSES[0]), usable, is_spherical=True).keypoints[:, :2].T
    assert 60 < x.min() < 75 and 885 < x.max() < 895 and 385 < y.max() < 400


def test_an_operator_alone_links_no_photos():
    first, second = (
        features_of(with_operator(render(World(seed), SPHERE, POSES[0]), 4 * seed), is_spherical=True)
        for seed in (0, 1)
    )
    assert len(match_descriptors(first.descriptors, second.descriptors, 0.8)[0]) > 100
    assert len(match_pair((0, 1), first, second, SPHERE.width, 0, (SPHERE, SPHERE)).matches) == 0


@pytest.mark.parametrize("border_px", [0, 20])
def test_ordinary_photos_of_that_shape_are_not_spheres(tmp_path, border_px):
    camera = tp.Camera("SIMPLE_RADIAL", 640, 320, [400, 320, 160, -0.1])
    for index, pose in enumerate(orbit(4, arc_deg=40)):
        pixels = render(VILLAGE, camera, pose)
        pixels[:, :border_px] = pixels[:, 640 - border_px :] = 0
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
    photos = [read_photo(path, path.name) for path in sorted(tmp_path.iterdir())]
    assert with_spheres_recognised(photos, 0) == photos


@pytest.mark.parametrize(
    ("size", "cropped", "is_spherical"),
    [((200, 100), (400, 200), True), ((160, 90), (400, 200), False), ((200, 50), (400, 100), None)],
)
def test_tags_tell_a_scaled_sphere_from_a_reframed_or_partial_one(tmp_path, size, cropped, is_spherical):
    Image.new("RGB", size).save(path := tmp_path / "a.jpg")
    area = {"CroppedAreaImageWidthPixels": cropped[0], "CroppedAreaImageHeightPixels": cropped[1]}
    add_xmp(path, "GPano", ProjectionType="equirectangular", FullPanoWidthPixels=400, **area)
    if is_spherical is None:
        with pytest.raises(tp.InputError, match="part of the sphere"):
            from_a_camera(read_photo(path, "a.jpg"))
    else:
        assert read_photo(path, "a.jpg").is_spherical == is_spherical


def test_colmap_can_project_all_of_a_fisheye_past_180_degrees(tmp_path):
    camera, poses = tp.Camera("SIMPLE_FISHEYE", 640, 400, [180, 320, 200]), orbit(6, radius_m=8, height_m=8, arc_deg=70)
    write_photos(tmp_path / "photos", World(), camera, poses)
    scene = tp.reconstruct(tmp_path / "photos", tmp_path / "out", camera="OPENCV_FISHEYE").scene
    model = pycolmap.Reconstruction(tmp_path / "out/sparse/0")
    model.update_point_3d_errors()
    assert model.compute_mean_reprojection_error() < 0.3 and position_errors(scene, poses).max() < 0.02
    assert camera.unproject(scene.pixels)[:, 2].min() < 0.03
