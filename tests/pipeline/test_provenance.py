"""A model stays with its own photos, and no command destroys what the model was made from."""

import json
import shutil

import numpy as np
import pytest
from interruptions import snapshots, visible
from photographs import CAMERA, POSES, VILLAGE
from PIL import Image

import tiepoint as tp
from tiepoint.cli import run
from tiepoint.demo.captures import write_photos


@pytest.fixture(scope="module")
def few(village, tmp_path_factory):
    """Four photos, the first with a mask, and their model. They lie in OUT, so that a copy of it stands alone."""
    out = tmp_path_factory.mktemp("few")
    shutil.copytree(village, out / "photos", ignore=shutil.ignore_patterns("000[4-7].jpg"))
    (out / "masks").mkdir()
    Image.fromarray(np.tile(np.arange(480) > 20, (360, 1))).save(out / "masks" / "0000.png")
    tp.reconstruct(out / "photos", out, masks=out / "masks")
    return out


@pytest.fixture
def out(few, tmp_path):
    return shutil.copytree(few, tmp_path / "out")


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    """Photos of another place, under the same names."""
    write_photos(folder := tmp_path_factory.mktemp("others"), VILLAGE._replace(seed=5), CAMERA, POSES[:4])
    return folder


def test_other_photos_replace_a_model_only_with_overwrite(out, others, village_job, tmp_path):
    folder = shutil.copytree(others, tmp_path / "others")
    shutil.copy(out / "photos" / "0001.jpg", folder / "stray.jpg")
    before = visible(out)
    for source in folder, village_job.folder / "database.db":
        with pytest.raises(tp.InputError, match=r"other photos.*--overwrite"):
            tp.reconstruct(source, out)
    (tmp_path / "clip.mp4").write_bytes(b"never opened")
    with pytest.raises(tp.InputError, match="--overwrite"):
        tp.reconstruct(tmp_path / "clip.mp4", out)
    assert visible(out) == before
    (out / "report.json").unlink()
    with pytest.raises(tp.InputError, match="other photos"):
        tp.reconstruct(others, out)
    assert tp.reconstruct(others, out, overwrite=True).recorded("photo_folder").samefile(others)


def test_photos_that_were_moved_renamed_or_saved_again_resume(out, tmp_path):
    moved = shutil.move(out / "photos", tmp_path / "moved")
    for path in sorted(moved.iterdir()):
        path.rename(moved / f"trip {path.name}")
    assert tp.reconstruct(moved, out).scene.names[0] == "trip 0000.jpg"
    for path in moved.iterdir():
        path.write_bytes(path.read_bytes() + b"\0")
    assert tp.reconstruct(moved, out).scene.photo_count == 4


def test_a_model_is_not_replaced_by_the_job_that_reads_it(out):
    before = visible(out)
    with pytest.raises(tp.InputError, match="destroy the original"):
        tp.reconstruct(out / "photos", out, poses=out / "sparse" / "0", overwrite=True)
    assert visible(out) == before


def test_an_export_notices_a_changed_photo(out, tmp_path):
    shutil.copy(out / "photos" / "0003.jpg", out / "photos" / "0002.jpg")
    for options in {}, {"photos": out / "photos", "masks": out / "masks", "overwrite": True}:
        with pytest.raises(tp.InputError, match=r"0002\.jpg has changed"):
            tp.export_model(out, tmp_path / "scene", "splat", **options)
    assert tp.export_model(out / "sparse" / "0", tmp_path / "scene", "nvm", photos=out / "photos").photo_count == 4


@pytest.mark.parametrize("name", ["0000.png", "0001.png"], ids=["changed", "added"])
def test_an_export_takes_other_masks_only_when_they_are_named(out, tmp_path, name):
    Image.fromarray(np.tile(np.arange(480) > 99, (360, 1))).save(out / "masks" / name)
    with pytest.raises(tp.InputError, match=f"mask of {name[:4]}.*--masks"):
        tp.export_model(out, tmp_path / "scene", "splat")
    assert tp.export_model(out, tmp_path / "scene", "splat", masks=out / "masks").photo_count == 4


@pytest.mark.parametrize("place", ["images", "images_4", "images_4_png"])
def test_an_export_spares_the_originals_wherever_they_lie(out, tmp_path, place):
    (tmp_path / "scene" / place).mkdir(parents=True)
    original = tmp_path / "scene" / place / ("0001.png" if place.endswith("png") else "0001.jpg")
    original.hardlink_to(out / "photos" / "0001.jpg")
    with pytest.raises(tp.InputError, match="destroy the original"):
        tp.export_model(out, tmp_path / "scene", "splat", overwrite=True)
    assert visible(tmp_path / "scene") == {f"{place}/{original.name}": (out / "photos" / "0001.jpg").read_bytes()}


def test_later_commands_spare_the_jobs_files(out, tmp_path, capsys):
    tp.write_scene(tp.read_scene(out), poses := tmp_path / "poses", "colmap")
    tp.reconstruct(out / "photos", out, poses=poses)
    before = visible(tmp_path)
    for command in (
        ["export", out, poses, "--format", "colmap"],
        ["export", out, out / "points.ply", "--format", "ply"],
        ["export", out / "sparse" / "0", out, "--format", "splat", "--photos", out / "photos"],
        ["adjust", out, out / "sparse" / "0"],
        ["adjust", out, tmp_path / "new", "--covariance", out / "photos" / "0002.jpg"],
    ):
        assert run([*map(str, command), "--overwrite"]) == 2 and "destroy the original" in capsys.readouterr().err
    assert visible(tmp_path) == before


def test_an_export_does_not_replace_another_jobs_model(few, out):
    with pytest.raises(tp.InputError, match="--overwrite"):
        tp.export_model(few, out, "splat")


def test_exported_copies_are_not_taken_for_photos(out, village):
    for dest in out / "photos", out / "photos" / "for" / "nerf":
        tp.export_model(out, dest, "splat")
    (cache := out / "photos" / "images_4_png").mkdir()
    Image.open(village / "0001.jpg").save(cache / "0001.png")
    shutil.copy(village / "0004.jpg", out / "photos" / "images" / "0003.jpg")  # no longer a copy
    names = [photo["name"] for photo in tp.reconstruct(out / "photos", out).report["photos"]]
    assert names == ["0000.jpg", "0001.jpg", "0002.jpg", "0003.jpg", "images/0003.jpg"]


@pytest.mark.parametrize("back_at", ["Features", "the end"])
def test_a_photo_that_was_briefly_missing_is_read_again(out, tmp_path, back_at):
    def progress(stage, done, total):
        if stage == "Features" and done == 1:
            last.rename(tmp_path / last.name)
        elif stage == back_at and done == total:
            (tmp_path / last.name).rename(last)

    last = out / "photos" / "0003.jpg"
    assert tp.reconstruct(last.parent, tmp_path / "new", threads=1, progress=progress).scene.photo_count == 3
    if not last.exists():
        (tmp_path / last.name).rename(last)
    assert tp.reconstruct(last.parent, tmp_path / "new").scene.photo_count == 4


def test_a_photo_that_stays_damaged_is_not_tried_for_ever(out):
    (last := out / "photos" / "0003.jpg").write_bytes(last.read_bytes()[:2000])
    assert tp.reconstruct(last.parent, out).scene.photo_count == 3
    assert tp.reconstruct(last.parent, out).was_current


def test_a_kill_at_any_moment_leaves_one_whole_result(out, tmp_path):
    (out / "photos" / "0003.jpg").unlink()
    with snapshots(out, tmp_path / "killed") as copies:
        tp.reconstruct(out / "photos", out)
    counts = []
    for copy in copies:
        job = tp.read_reconstruction(copy)
        assert job.scene.photo_count == job.report["registered"] and len(job.point_sigmas()) == len(job.scene.points)
        assert np.median(job.scene.reprojection_errors()) < 0.5
        counts.append(job.scene.photo_count)
    assert counts == sorted(counts, reverse=True) and set(counts) == {3, 4}


def places_in(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places_in(child, (*path, key))


def test_a_damaged_report_is_refused_or_does_no_harm(out):
    text, points = (out / "report.json").read_bytes(), tp.read_scene(out).points
    refused = set()
    for *parents, key in places_in(json.loads(text)):
        for wrong in None, "../\0", [], {}:
            holder = report = json.loads(text)
            for parent in parents:
                holder = holder[parent]
            holder[key] = wrong
            (out / "report.json").write_text(json.dumps(report), "utf-8")
            try:
                job = tp.read_reconstruction(out)
                np.testing.assert_array_equal(job.scene.points, points)
                assert len(job.point_sigmas()) == len(points)
                assert "\0" not in str(job.recorded("photo_folder"))
            except tp.Error:
                refused.add(key)
    assert {"models", "folder", "photo_folder", "origin"} <= refused and "seconds" not in refused


@pytest.mark.parametrize("name", ["report.json", "point_sigmas.npz", "provenance.json", ".tiepoint-ledger"])
def test_a_damaged_file_names_a_remedy_that_works(out, tmp_path, name):
    (out / name).write_bytes((out / name).read_bytes()[:100])
    with pytest.raises(tp.InputError, match=r"is (missing or )?damaged.*--overwrite"):
        tp.read_reconstruction(out).point_sigmas()
        tp.export_model(out, tmp_path / "scene", "nvm")
        tp.reconstruct(out / "photos", out)
    assert len(tp.reconstruct(out / "photos", out, overwrite=True).point_sigmas()) == len(tp.read_scene(out).points)


def test_error_bars_of_another_model_are_refused(out):
    np.savez(out / "point_sigmas.npz", np.ones(7))
    with pytest.raises(tp.InputError, match="does not belong"):
        tp.read_reconstruction(out).point_sigmas()


def test_the_demo_does_not_mix_its_photos_with_the_users(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tiepoint.demo.village.PHOTO_COUNT", 2)
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "holiday.jpg").write_bytes(b"mine")
    assert run(["demo", str(tmp_path), "--overwrite"]) == 2 and "holiday.jpg" in capsys.readouterr().err
    assert visible(tmp_path) == {"photos/holiday.jpg": b"mine"}
