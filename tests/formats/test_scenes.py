import bz2
import gzip
import re
import shutil
import struct
import subprocess
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from damage import damaged
from scenes import camera_of, make_scene, project, similarity
from scipy.spatial.transform import Rotation

import tiepoint as tp
from tiepoint.formats import cursors, numbers
from tiepoint.geometry.camera import PARAM_NAMES

NAMES = ["a b (1).jpg", "sub/[x] é.JPG", "사진.png", "12 0 34", "5", "none.jpg"]
TARGETS = {
    "colmap": "model",
    "colmap-text": "model",
    "bal": "problem.txt",
    "bundler": "bundle.out",
    "nvm": "model.nvm",
}


def scene_for(format, rng, **options):
    """With awkward names, IDs with gaps, spare keypoints and a photo that sees nothing."""
    models = list(PARAM_NAMES) if "colmap" in format else ["SIMPLE_RADIAL", "SIMPLE_PINHOLE", "RADIAL"]
    models = rng.choice(models[:2] if format == "nvm" else models, 3)
    scene = make_scene(rng, models, **options)
    scene = replace(scene, cameras=[camera_of(model, cx=500, cy=400) for model in models])
    scene = scene.select_observations(
        np.flatnonzero(scene.photo_index < 5)[np.argsort(scene.point_index[scene.photo_index < 5], kind="stable")]
    )
    pixels = project(scene) + rng.normal(0, 0.5, scene.pixels.shape)
    keypoints = [np.vstack([rng.uniform(0, 800, (2, 2)), pixels[scene.photo_index == photo]]) for photo in range(6)]
    return replace(
        scene,
        pixels=pixels,
        names=NAMES,
        colours=rng.integers(0, 256, scene.points.shape),
        camera_ids=[9, 2, 4_000_000_000],
        photo_ids=np.cumsum(rng.integers(1, 99, 6)),
        point_ids=rng.permutation(10_000)[: len(scene.points)] + 2**40,
        keypoints=keypoints,
        keypoint_index=scene.rows_within_photos() + 2,
    )


def round_trip(scene, format, folder):
    tp.write_scene(scene, folder / TARGETS[format], format)
    return tp.read_scene(folder / TARGETS[format])


@pytest.mark.parametrize("format", TARGETS)
@pytest.mark.parametrize("seed", range(4))
def test_what_a_format_holds_survives_even_far_from_the_origin(format, seed, tmp_path, monkeypatch):
    monkeypatch.setattr(numbers, "CHUNK", 50 + seed)
    rng = np.random.default_rng(seed)
    scene = scene_for(format, rng).transformed(similarity(rng, 1.0, seed % 2 * np.array([4.2e6, 0.9e6, 4.7e6])))
    back = round_trip(scene, format, tmp_path)
    np.testing.assert_allclose(back.reprojection_errors(), scene.reprojection_errors(), atol=1e-5)
    np.testing.assert_allclose(back.centres, scene.centres, atol=1e-7, rtol=0)
    same = ["points", "photo_index", "point_index"]
    same += ["names", "colours", "keypoint_index"] * (format != "bal")
    same += ["pixels", "camera_ids", "photo_ids", "point_ids", "camera_of_photo"] * ("colmap" in format)
    for name in same:
        np.testing.assert_array_equal(getattr(back, name), getattr(scene, name), name)
    if "colmap" in format:
        assert back.cameras == scene.cameras
        np.testing.assert_array_equal(np.vstack(back.keypoints), np.vstack(scene.keypoints))


@pytest.mark.parametrize("format", TARGETS)
def test_scenes_without_points_or_photos_survive(rng, format, tmp_path):
    scene = scene_for(format, rng).select_points([])
    assert repr(round_trip(scene, format, tmp_path)).endswith("6 photos, 0 points, 0 observations)")
    assert round_trip(scene.select_photos([]), format, tmp_path).photo_count == 0


@pytest.mark.parametrize("name", ["a.txt.bz2", "A.TXT.GZ", "b.bundle.out", "c.OUT.gz", "d.nvm", "new/folder", "v1.2"])
def test_the_name_picks_the_format(rng, name, tmp_path):
    scene = scene_for("nvm", rng)
    tp.write_scene(scene, tmp_path / name)
    back = tp.read_scene(str(tmp_path / name))
    np.testing.assert_array_equal(back.points, scene.points)
    assert back.names == (None if ".txt" in name.lower() else NAMES)
    assert (tmp_path / name).is_dir() == (back.photo_ids is not None)


@pytest.mark.parametrize(
    ("name", "camera", "message"),
    [
        ("a.txt", camera_of("OPENCV"), "OPENCV"),
        ("a.txt", camera_of("RADIAL_FISHEYE"), "FISHEYE"),
        ("a.out", camera_of("PINHOLE"), "PINHOLE"),
        ("a.nvm", camera_of("RADIAL"), "only SIMPLE_RADIAL"),
        ("a.nvm", camera_of("SIMPLE_RADIAL"), "principal point"),
        ("a.obj", camera_of("RADIAL"), "No format"),
        ("images.txt", camera_of("RADIAL"), "Give the folder"),
    ],
)
def test_a_write_that_would_change_the_geometry_is_refused(rng, name, camera, message, tmp_path):
    with pytest.raises(tp.InputError, match=message):
        tp.write_scene(replace(make_scene(rng), cameras=[camera], names=NAMES), tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_typed_from_each_formats_definition(newline, tmp_path):
    """A camera at the origin with f = 100 sees (1, 2, 10), which lies right of its axis and below it."""
    gain = 1 + 0.5 * 0.05 + 0.25 * 0.05**2
    files = {
        "p.txt": f"1 1 1\n0 0   {10 * gain:e} {-20 * gain:.12e}\n0 0 0 0 0 0 100 .5 +0.25\n1 -2 -10\n",
        "p.out": "# Bundle file v0.3\n2 1\n" + "0 0 0\n" * 5 + "100 0.5 0.25\n1 0 0\n0 1 0\n0 0 1\n0 0 0\n"
        f"1 -2 -10\n9 8 7\n1 1 33 {10 * gain} {-20 * gain}\n",
        "p.nvm": f'NVM_V3\n\n1\nmy"photo.jpg\t100 1 0 0 0 0 0 0 0.5 0\n\n1\n{1.025} {2.05} 10 9 8 7 1 0 33 10 20\n\n'
        "1\nother.jpg 100 1 0 0 0 0 0 0 0 0\n0\n\n0\n#the PLY files\n0\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text("\ufeff" + text, encoding="utf-8", newline=newline)
        scene = tp.read_scene(tmp_path / name)
        assert scene.photo_count == 1
        assert scene.reprojection_errors()[0] < 1e-5
        assert (scene.pixels[0] > scene.cameras[0].params[1:3]).all()
    assert scene.names == ["my photo.jpg"]


@pytest.mark.parametrize("format", ["colmap", "colmap-text"])
def test_pycolmap_reads_what_is_written(rng, format, tmp_path):
    pycolmap = pytest.importorskip("pycolmap")
    scene = scene_for(format, rng)
    tp.write_scene(scene, tmp_path, format)
    model = pycolmap.Reconstruction(tmp_path)
    written = model.compute_mean_reprojection_error()
    model.update_point_3d_errors()
    assert model.compute_mean_reprojection_error() == pytest.approx(written)
    assert written == pytest.approx(scene.reprojection_errors().mean(), rel=0.1)
    assert (model.num_images(), model.compute_num_observations()) == (6, len(scene.pixels))


@pytest.fixture(params=["write_binary", "write_text"])
def rig_model(request, tmp_path):
    pycolmap = pytest.importorskip("pycolmap")
    options = pycolmap.SyntheticDatasetOptions(num_rigs=2, num_cameras_per_rig=2, num_frames_per_rig=2, num_points3D=9)
    model = pycolmap.synthesize_dataset(options)
    for name in "old", "rig":
        (tmp_path / name).mkdir()
        getattr(model, request.param)(tmp_path / name)
        model.transform(pycolmap.Sim3d(2.0, pycolmap.Rotation3d([0.1, 0.2, 0.3]), [1, 2, 3]))
    for stale in (tmp_path / "old").glob("images.*"):
        shutil.copy(stale, tmp_path / "rig")
    return tmp_path / "rig"


def test_poses_come_from_frames(rig_model):
    scene = tp.read_scene(rig_model)
    assert scene.reprojection_errors().max() < 1e-6 and len(set(scene.frame_of_photo)) == 4


@pytest.mark.parametrize("format", ["colmap", "colmap-text"])
def test_rigs_survive_both_ways(rig_model, tmp_path, format):
    pycolmap = pytest.importorskip("pycolmap")
    scene = tp.read_scene(rig_model).select_photos(np.arange(1, 8))
    tp.write_scene(scene, tmp_path / "again", format)
    theirs, ours = (pycolmap.Reconstruction(each) for each in (rig_model, tmp_path / "again"))
    assert (ours.num_rigs(), ours.num_frames(), ours.num_reg_images()) == (2, 4, 7)
    for number, image in ours.images.items():
        np.testing.assert_allclose(
            image.cam_from_world().matrix(), theirs.image(number).cam_from_world().matrix(), atol=1e-12
        )
    np.testing.assert_allclose(tp.read_scene(tmp_path / "again").cam_from_rig, scene.cam_from_rig, atol=1e-12)
    scene.cam_from_world[-1, 0, 3] += 0.1
    with pytest.raises(tp.InputError, match="not where its rig puts it"):
        tp.write_scene(scene, tmp_path / "loose", format)


def test_writing_over_a_model_leaves_nothing_stale(rng, rig_model):
    (rig_model / "points3D.ply").touch()
    (rig_model / "notes.txt").touch()
    tp.write_scene(make_scene(rng), rig_model)
    assert {path.name for path in rig_model.iterdir()} == {"cameras.bin", "images.bin", "points3D.bin", "notes.txt"}


def test_a_failed_write_keeps_the_old_model(rng, rig_model):
    before = {path: path.read_bytes() for path in rig_model.iterdir()}
    with pytest.raises(tp.InputError, match="null character"):
        tp.write_scene(replace(make_scene(rng), names=["a\0"] * 6), rig_model)
    assert before == {path: path.read_bytes() for path in rig_model.iterdir()}


def read_damaged(path, files, rng, trials):
    refusals = 0
    for file in rng.choice(files, trials):
        content = file.read_bytes()
        file.write_bytes(damaged(content, rng))
        try:
            scene = tp.read_scene(path)
            assert len(scene.reprojection_errors()) == len(scene.pixels)
        except tp.InputError as error:
            assert str(file.parent) in str(error)
            refusals += 1
        file.write_bytes(content)
    assert refusals > trials / 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", TARGETS)
def test_damaged_files_raise_only_input_errors(rng, format, tmp_path):
    round_trip(scene_for(format, rng, points=8), format, tmp_path)
    read_damaged(tmp_path / TARGETS[format], sorted(path for path in tmp_path.rglob("*.*")), rng, 500)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.txt.gz", "a.nvm.bz2", "colmap.nvm"])
def test_damaged_archives_and_dialects_raise_only_input_errors(rng, name, tmp_path):
    write = write_nvm_as_colmap_does if name == "colmap.nvm" else tp.write_scene
    write(scene_for("nvm", rng, points=8), tmp_path / name)
    read_damaged(tmp_path / name, [tmp_path / name], rng, 200)


@pytest.mark.filterwarnings("error")
def test_damaged_rigs_raise_only_input_errors(rng, rig_model):
    read_damaged(rig_model, [*rig_model.glob("rigs.*"), *rig_model.glob("frames.*")], rng, 200)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 1000000000000 1\n0 0 1 1\n", "line 2: too few numbers for 1 cameras"),
        ("1 1 1\n0 1 1 1\n0 0 0 0 0 0 9 0 0\n1 1 1\n", "line 2: a point's index must be whole and from 0 to 0, not 1"),
        ("1 1 1\n0 0 1 1\n0 0 0 0 0 0 9 0 0\n1 NaN 1\n", "line 4: a point's position must be finite"),
        ("1 1 " + "9" * 400, "line 1: the counts"),
        ("1 1 1\n0 0 1,5 1\n", "line 2: '1,5' is not a number"),
        ("1 1", "line 1: too few numbers"),
    ],
)
def test_errors_name_the_place(text, message, tmp_path):
    (tmp_path / "p.txt").write_text(text)
    with pytest.raises(tp.InputError, match=f"p.txt, {message}"):
        tp.read_scene(tmp_path / "p.txt")


def test_a_huge_count_and_an_unsupported_model_are_refused(rng, tmp_path):
    tp.write_scene(make_scene(rng), tmp_path)
    (tmp_path / "points3D.bin").write_bytes(struct.pack("<Q", 10**12) + bytes(100))
    with pytest.raises(tp.InputError, match=r"points3D.bin, byte 8: .* 1000000000000 records"):
        tp.read_scene(tmp_path)
    (tmp_path / "cameras.bin").write_bytes(struct.pack("<QIIQQ5d", 1, 1, 18, 640, 480, 1, 1, 1, 1, 1))
    with pytest.raises(tp.InputError, match="number 18 is not supported"):
        tp.read_scene(tmp_path)


def test_swapped_arguments_are_named(rng, tmp_path):
    with pytest.raises(tp.InputError, match="takes a Scene first"):
        tp.write_scene(tmp_path / "model", make_scene(rng))


@pytest.mark.parametrize("compressor", [gzip, bz2])
def test_an_archive_is_unpacked_no_further_than_its_limit(compressor, tmp_path, monkeypatch):
    monkeypatch.setattr(cursors, "ALWAYS_UNPACKED_BYTES", 2 << 20)
    path = tmp_path / ("a.txt.gz" if compressor is gzip else "a.txt.bz2")
    path.write_bytes(compressor.compress(b" " * (1 << 20)) * 60)
    tracemalloc.start()
    with pytest.raises(tp.InputError, match="unpacks to over 2 MiB"):
        tp.read_scene(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 << 20


def write_nvm_as_colmap_does(scene, path):
    cameras = [scene.cameras[each].as_model("SIMPLE_RADIAL").params for each in scene.camera_of_photo]
    turns = np.roll(Rotation.from_matrix(scene.cam_from_world[:, :, :3]).as_quat(), 1, axis=1)
    lines = [["NVM_V3 "], [" "], [scene.photo_count]]
    for name, (f, _, _, k), turn, centre in zip(scene.photo_names(), cameras, turns, scene.centres, strict=True):
        lines.append([name, f, *turn, *centre, -k, 0])
    lines += [[], [len(scene.points)]]
    for point, position in enumerate(scene.points):
        rows = np.flatnonzero(scene.point_index == point)
        marks = [each for row in rows for each in (scene.photo_index[row], row, *scene.pixels[row])]
        lines.append([*position, 0, 0, 0, len(rows), *marks])
    path.write_text("".join(" ".join(map(str, line)) + "\n" for line in lines), encoding="utf-8")


def test_nvm_with_pixels_from_the_corner_gets_its_principal_points_back(rng, tmp_path):
    """The first two cameras differ only in being held upright, and the last photo sees nothing."""
    cameras = [camera_of("SIMPLE_RADIAL", k=-0.2, cx=cx, cy=cy) for cx, cy in ((505, 395), (400, 500))]
    scene = replace(make_scene(rng, ["RADIAL"] * 3, points=400), cameras=[*cameras, camera_of("SIMPLE_RADIAL", f=700)])
    scene = replace(scene, pixels=project(scene) + rng.normal(0, 0.5, scene.pixels.shape))
    scene = scene.select_observations(scene.photo_index < 5)
    scene = scene.select_observations(np.argsort(scene.point_index, kind="stable"))
    write_nvm_as_colmap_does(scene, tmp_path / "a.nvm")
    back = tp.read_scene(tmp_path / "a.nvm")
    np.testing.assert_array_equal(back.pixels, scene.pixels)
    np.testing.assert_allclose(back.lenses, scene.lenses[scene.camera_of_photo], atol=0.15)
    np.testing.assert_allclose(back.reprojection_errors(), scene.reprojection_errors(), atol=0.2)


@pytest.mark.skipif(not shutil.which("colmap"), reason="needs the colmap command, such as Debian's 3.8")
@pytest.mark.parametrize(("kind", "given", "made"), [("NVM", "a.nvm", "a.nvm"), ("Bundler", "a", "a.bundle.out")])
def test_what_the_colmap_command_converts_is_read(rng, kind, given, made, tmp_path):
    scene = replace(make_scene(rng, points=300), names=[f"{row} é.jpg" for row in range(6)])
    tp.write_scene(scene, tmp_path)
    paths = "--input_path", tmp_path, "--output_path", tmp_path / given
    subprocess.run(["colmap", "model_converter", *paths, "--output_type", kind], check=True)
    back = tp.read_scene(tmp_path / made)
    assert sorted(back.names) == scene.names
    np.testing.assert_allclose(np.sort(back.reprojection_errors()), np.sort(scene.reprojection_errors()), atol=0.1)


SAVED = {
    "doubled line ends": lambda text: text.replace(b"\n", b"\r\r\n"),
    "indented, with tabs": lambda text: re.sub(rb"(?<=\.\d)(\d*) (?=[-\d])", rb"\1\t", text).replace(b"\n", b"\n  "),
    "padded": lambda text: b"\xef\xbb\xbf\n" + text.replace(b"\n", b" \r\n") + b"\n \n",
    "unterminated": bytes.rstrip,
}


@pytest.mark.parametrize("way", [*SAVED, "capitals", "UTF-16"])
@pytest.mark.parametrize("format", ["colmap-text", "bal", "bundler", "nvm"])
def test_text_as_people_save_it(rng, format, way, tmp_path):
    clean, target = round_trip(scene_for(format, rng, points=8), format, tmp_path), tmp_path / TARGETS[format]
    for path in set(tmp_path.rglob("*.*")):
        if way == "UTF-16":
            path.write_text(path.read_text("utf-8"), "utf-16")
        elif way in SAVED:
            path.write_bytes(SAVED[way](path.read_bytes()))
        elif path != target:
            path.rename(path.with_name(path.name.upper()))
    if way == "UTF-16":
        with pytest.raises(tp.InputError, match="Save it as UTF-8"):
            tp.read_scene(target)
        return
    back = tp.read_scene(target)
    assert (back.names, back.cameras) == (clean.names, clean.cameras)
    np.testing.assert_array_equal(back.reprojection_errors(), clean.reprojection_errors())


@pytest.mark.parametrize("keypoint_lines", ["\n", ""])
def test_known_poses_as_scripts_write_them(keypoint_lines, tmp_path):
    (tmp_path / "cameras.txt").write_text("1 PINHOLE 640 480 500 500 320 240")
    lines = (f"{row} 1 0 0 0 {row} 0 0 1 00{row}.jpg\n{keypoint_lines}" for row in (1, 2, 3))
    (tmp_path / "images.txt").write_text("".join(lines))
    (tmp_path / "points3D.txt").touch()
    scene = tp.read_scene(tmp_path)
    assert scene.names == ["001.jpg", "002.jpg", "003.jpg"] and scene.centres[:, 0].tolist() == [-1, -2, -3]
