"""Whatever the camera wrote, from pixels to a model."""

import json
import shutil

import cv2
import numpy as np
import pillow_heif
import pycolmap
import pytest
from photographs import CAMERA, POSES, VILLAGE, add_exif, make_exif, position_errors, write_video
from PIL import Image
from scipy.spatial.transform import Rotation

import tiepoint as tp
from tiepoint.demo.captures import orbit, write_photos
from tiepoint.demo.renderer import World, render
from tiepoint.geometry.pose import poses_from

MAX_ERROR_M = 0.02  # from 24 m away, where a pixel spans 0.06 m
pillow_heif.register_heif_opener()


@pytest.fixture
def run(tmp_path):
    return lambda **options: tp.reconstruct(tmp_path / "photos", tmp_path / "out", **options)


def left_out(result):
    return {photo["name"]: photo["left_out"] for photo in result.report["photos"] if photo["left_out"]}


def assert_whole_and_right(result, *, cameras=1):
    assert result.scene.photo_count == len(POSES) and len(result.scene.cameras) == cameras
    assert position_errors(result.scene).mean() < MAX_ERROR_M


def tilt_deg(scene):
    """Of the true vertical from the model's z, going by the first photo."""
    return np.degrees(np.arccos((scene.cam_from_world[0, :, :3].T @ POSES[0, :, :3])[2, 2].clip(max=1)))


def test_plain_photos(village_job):
    assert_whole_and_right(village_job)
    assert village_job.scene.cameras[0].focal_length == pytest.approx(CAMERA.focal_length, rel=0.005)
    assert tilt_deg(village_job.scene) < 1
    model, facts = pycolmap.Reconstruction(village_job.folder / "sparse" / "0"), village_job.report["models"][0]
    assert (model.num_reg_images(), model.num_points3D()) == (facts["photos"], facts["points"])
    assert model.compute_mean_reprojection_error() < 0.5
    assert f"element vertex {facts['points']}\n".encode() in (village_job.folder / "points.ply").read_bytes()
    assert json.loads((village_job.folder / "report.json").read_text()) == village_job.report
    assert facts["frame"]["unit"] == "arbitrary" and not facts["weak_links"]


def test_the_model_does_not_depend_on_the_threads(village_job, photos, run):
    np.testing.assert_array_equal(run(threads=1).scene.points, village_job.scene.points)


def test_mixed_orientations_share_a_calibration_and_stand_upright(tmp_path, run):
    turns = {1: 0, 6: -90, 8: 90}
    orientations = [1, 6, 6, 8, 6, 1, 6, 6]
    rolls = Rotation.from_euler("z", [[turns[each]] for each in orientations], degrees=True).as_matrix()
    names = write_photos(tmp_path / "photos", VILLAGE, CAMERA, rolls @ POSES)
    for name, orientation in zip(names, orientations, strict=True):
        add_exif(tmp_path / "photos" / name, orientation=orientation, Model="X")
    assert_whole_and_right(result := run())
    assert tilt_deg(result.scene) < 1


def test_every_kind_of_file(photos, run):
    (photos / "more").mkdir()
    kinds = {".png": "RGBA", ".JPG": "CMYK", ".jpeg": "L", ".heic": "RGB", ".webp": "RGB", ".tif": None, ".PNG": None}
    for path, (suffix, mode) in zip(sorted(photos.glob("*.jpg")), kinds.items(), strict=False):
        target = photos / "more" / path.with_suffix(suffix).name
        if mode:
            Image.open(path).convert(mode).save(target, quality=92)
        else:
            cv2.imwrite(target, cv2.imread(path) * np.uint16(257))
        path.unlink()
    assert_whole_and_right(run())


def test_clutter_is_skipped_and_bad_photos_get_a_reason(photos):
    content = (photos / "0002.jpg").read_bytes()
    clutter = {"Thumbs.db": b"x", "._0001.jpg": b"x", "notes.txt": b"x", "empty.jpg": b"", "cut.jpg": content[:9000]}
    for name, each in {**clutter, "0002 copy.jpg": content}.items():
        (photos / name).write_bytes(each)
    Image.new("RGB", (480, 360), "white").save(photos / "wall.jpg")
    (photos / "out").mkdir()
    shutil.copy(photos / "0000.jpg", photos / "out" / "mine.jpg")
    result = tp.reconstruct(photos, photos / "out")
    assert_whole_and_right(result)
    assert set(left_out(result)) == {"empty.jpg", "cut.jpg", "0002 copy.jpg", "wall.jpg"}
    assert "copy of 0002.jpg" in left_out(result)["0002 copy.jpg"]


def test_resaved_duplicates_do_no_harm(photos, run):
    for quality in 80, 90:
        Image.open(photos / "0002.jpg").save(photos / f"0002 at {quality}.jpg", quality=quality)
    scene = run().scene
    assert scene.photo_count >= len(POSES) and position_errors(scene).mean() < MAX_ERROR_M


@pytest.mark.parametrize("claimed_mm", [14, 120])
def test_a_wrong_focal_length_is_corrected(photos, run, claimed_mm):
    for path in photos.iterdir():
        add_exif(path, Model="X", FocalLengthIn35mmFilm=claimed_mm)
    assert_whole_and_right(result := run())
    assert result.scene.cameras[0].focal_length == pytest.approx(CAMERA.focal_length, rel=0.005)


@pytest.mark.parametrize("has_exif", [True, False])
def test_a_change_of_zoom_gets_its_own_calibration(tmp_path, run, has_exif):
    cameras = 5 * [CAMERA] + 3 * [CAMERA.with_params(CAMERA.params * (1.3, 1, 1, 1))]
    for name, camera in zip(write_photos(tmp_path / "photos", VILLAGE, cameras, POSES), cameras, strict=True):
        if has_exif:
            add_exif(tmp_path / "photos" / name, Model="X", FocalLength=camera.focal_length / 20)
    scene = run().scene
    found = [scene.cameras[camera].focal_length for camera in scene.camera_of_photo]
    assert found == pytest.approx([camera.focal_length for camera in cameras], rel=0.01)


def test_a_known_camera_is_a_start_or_stays_fixed(photos, run):
    assert run(camera=CAMERA, fix_camera=True).scene.cameras == [CAMERA]
    (camera,) = run(camera="radial 400, 240, 180, 0, 0").scene.cameras
    assert camera.model == "RADIAL" and camera.focal_length == pytest.approx(CAMERA.focal_length, rel=0.005)
    with pytest.raises(tp.InputError, match="480×360"):
        run(camera=tp.Camera("SIMPLE_PINHOLE", 360, 480, [420, 180, 240]))


def test_given_poses_are_kept_and_get_points(photos, run, tmp_path):
    posed = tp.Scene(
        cameras=[CAMERA], camera_of_photo=[0] * 7, cam_from_world=POSES[:7], names=[f"000{n}.jpg" for n in range(7)],
        points=[], photo_index=[], point_index=[], pixels=[],
    )  # fmt: skip
    tp.write_scene(posed, tmp_path / "posed")
    scene = (result := run(poses=tmp_path / "posed")).scene
    np.testing.assert_allclose(scene.cam_from_world, POSES[:7], atol=1e-12)
    assert scene.cameras == [CAMERA] and list(left_out(result)) == ["0007.jpg"]
    assert np.mean(np.abs(scene.points[:, 2]) < 0.05) > 0.4  # on the ground

    tp.write_scene(posed.transformed(2 * np.eye(3, 4)), tmp_path / "posed")
    np.testing.assert_allclose(run(poses=tmp_path / "posed").scene.centres, 2 * scene.centres, atol=1e-9)


def test_a_fisheye_needs_only_to_be_named(tmp_path, run):
    fisheye = tp.Camera("OPENCV_FISHEYE", 640, 480, [300, 300, 320, 240, 0.02, 0, 0, 0])
    write_photos(tmp_path / "photos", VILLAGE, fisheye, POSES)
    assert_whole_and_right(result := run(camera="OPENCV_FISHEYE"))
    assert result.scene.cameras[0].focal_length == pytest.approx(300, rel=0.01)


@pytest.mark.parametrize("by", ["alpha", "folder"])
def test_masked_pixels_give_no_features(tmp_path, photos, run, by):
    mask = Image.new("L", (480, 360), 255)
    mask.paste(0, (0, 0, 120, 360))
    (tmp_path / "masks").mkdir()
    for path in list(photos.iterdir()):
        mask.save(tmp_path / "masks" / f"{path.name}.png")
        if by == "alpha":
            Image.merge("RGBA", [*Image.open(path).split(), mask]).save(path.with_suffix(".png"), exif=make_exif())
            path.unlink()
    assert_whole_and_right(result := run(masks=tmp_path / "masks" if by == "folder" else None))
    assert min(keypoints[:, 0].min() for keypoints in result.scene.keypoints) > 120


def test_what_an_option_did_not_reach_is_named(tmp_path, photos, run):
    (tmp_path / "masks").mkdir()
    Image.new("L", (480, 360), 255).save(tmp_path / "masks" / "0000.png")
    Image.open(photos / "0007.jpg").resize((400, 300)).save(photos / "0007.jpg", quality=95)
    (tmp_path / "marks.txt").write_text("nan nan nan 9 9 0001.jpg a\nnan nan nan 9 9 lost.jpg a")
    masks, camera, marks = run(masks=tmp_path / "masks", camera=CAMERA, gcp=tmp_path / "marks.txt").report["warnings"]
    assert "0001.jpg" in masks and "0007.jpg" in camera and "lost.jpg" in marks


def test_a_model_too_large_for_error_bars_is_still_written(photos, run, monkeypatch):
    def refuse(*_):
        raise tp.InputError("It is too large.")

    monkeypatch.setattr("tiepoint.bundle.simulation.gauged_factor", refuse)
    assert_whole_and_right(result := run())
    assert result.report["photos"][0]["position_sigma"] is None and "too large" in result.report["warnings"][0]


def test_two_scenes_give_two_models(photos, run):
    write_photos(photos / "elsewhere", World(seed=1), CAMERA, POSES[:5])
    assert_whole_and_right(result := run())
    assert [name[:9] for name in result.model(1).names] == 5 * ["elsewhere"]
    shutil.rmtree(photos / "elsewhere")
    assert len(run().report["models"]) == 1 and not (result.folder / "sparse" / "1").exists()


def turning_on_the_spot(folder):
    pans = Rotation.from_euler("y", 10 * np.arange(6)[:, None], degrees=True).as_matrix()
    write_photos(folder, VILLAGE, CAMERA, poses_from(pans @ POSES[0, :, :3], np.tile([20.0, 0, 13], (6, 1))))


def nothing_in_common(folder):
    for seed in range(3):
        write_photos(folder / str(seed), World(seed), CAMERA, POSES[2 * seed :][:1])


def blank_walls(folder):
    for shade in 200, 210, 220:
        Image.new("L", (480, 360), shade).save(folder / f"{shade}.jpg")


@pytest.mark.parametrize(
    ("capture", "error", "message"),
    [
        (lambda folder: None, tp.InputError, "no readable photo"),
        (lambda folder: (folder / "a.jpg").write_text("x"), tp.InputError, "not an image"),
        (lambda folder: write_photos(folder, VILLAGE, CAMERA, POSES[:1]), tp.EstimationError, "at least two"),
        (turning_on_the_spot, tp.EstimationError, "one spot"),
        (nothing_in_common, tp.EstimationError, "overlap"),
        (blank_walls, tp.EstimationError, "texture"),
    ],
)
def test_no_model_is_made_up(tmp_path, run, capture, error, message):
    (tmp_path / "photos").mkdir()
    capture(tmp_path / "photos")
    for _ in "first", "rerun":
        with pytest.raises(error, match=message):
            run()
    assert not (tmp_path / "out" / "sparse").exists()


def test_a_video(tmp_path):
    poses = orbit(8, arc_deg=50)
    sweep = Rotation.from_euler("z", np.linspace(0, 50, 50)[:, None], degrees=True).as_matrix()
    poses = np.concatenate([poses[0, :, :3] @ sweep.mT, np.tile(poses[0, :, 3:], (50, 1, 1))], axis=2)
    write_video(tmp_path / "clip.mp4", [render(VILLAGE, CAMERA, pose) for pose in poses])
    result = tp.reconstruct(tmp_path / "clip.mp4", tmp_path / "out")
    numbers = [int(name[:6]) for name in result.scene.names]
    assert result.scene.names == sorted(path.name for path in (tmp_path / "out" / "frames").iterdir())
    assert 6 <= len(numbers) <= 25 and numbers[-1] >= 44 and len(result.scene.cameras) == 1
    assert position_errors(result.scene, poses).mean() < 3 * MAX_ERROR_M
    assert tp.reconstruct(tmp_path / "clip.mp4", tmp_path / "out").was_current
    write_video(tmp_path / "other.mp4", [render(VILLAGE, CAMERA, pose) for pose in poses[::25]])
    with pytest.raises(tp.InputError, match="another video"):
        tp.reconstruct(tmp_path / "other.mp4", tmp_path / "out")
    assert tp.export_model((tmp_path / "out").rename(tmp_path / "moved"), tmp_path / "s", "splat").photo_count > 5


def test_points_have_error_bars_in_python_and_in_the_cloud(village_job):
    sigmas, scene = village_job.point_sigmas(), village_job.scene
    content = (village_job.folder / "points.ply").read_bytes().partition(b"property float sigma\nend_header\n")[2]
    cloud = np.frombuffer(content, [("position", "<f4", 3), ("colour", "u1", 3), ("sigma", "<f4")])
    np.testing.assert_allclose(cloud["position"], scene.points, atol=1e-4)
    np.testing.assert_allclose(cloud["sigma"], sigmas, rtol=1e-6)
    assert np.median(sigmas) == village_job.report["models"][0]["point_sigma"]
    assert np.median(sigmas[scene.track_lengths <= 3]) > np.median(sigmas[scene.track_lengths >= 6]) > 0


def test_a_photo_stored_mirrored_is_left_out_with_the_remedy(photos, run):
    Image.open(photos / "0003.jpg").transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(
        photos / "0003.jpg", exif=make_exif(orientation=2)
    )
    result = run()
    assert "mirrored" in left_out(result)["0003.jpg"] and position_errors(result.scene).mean() < MAX_ERROR_M


@pytest.mark.parametrize(("kind", "lowest", "span"), [(np.uint16, 30000, 700), (np.float32, -20, 15)])
def test_temperatures(kind, lowest, span, photos, run):
    for path in list(photos.iterdir()):
        Image.fromarray((lowest + span / 255 * np.asarray(Image.open(path).convert("L"), float)).astype(kind)).save(
            path.with_suffix(".tif")
        )
        path.unlink()
    assert_whole_and_right(run())
