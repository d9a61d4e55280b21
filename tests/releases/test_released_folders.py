"""An OUT folder of each released format opens, exports, locates and resumes. `store.py` says how they were made."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pycolmap
import pytest
from photographs import SITE_CRS, in_crs

import tiepoint as tp
from tiepoint.demo.captures import orbit
from tiepoint.geometry.pose import centres_of
from tiepoint.report.schema import FORMAT_VERSION

ARCHIVES = sorted(Path(__file__).parent.glob("format-*.tar.xz"))
NAMES, HELD_OUT = ["0000.jpg", "0001.jpg", "0003.jpg", "0004.jpg"], "0002.jpg"
CENTRES = {f"{index:04d}.jpg": centre for index, centre in enumerate(centres_of(orbit(5, arc_deg=60)))}
OPTIONS = {"crs": SITE_CRS, "gps_accuracy_m": 0.05}


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def out(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "out"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_is_surveyed(folder, names):
    rows = np.genfromtxt(folder / "cameras.csv", delimiter=",", skip_header=1, usecols=(1, 2, 3))
    np.testing.assert_allclose(rows, in_crs([CENTRES[name] for name in names]), rtol=0, atol=0.05)


def test_every_earlier_format_has_a_stored_folder():
    assert {f"format-{version}.tar.xz" for version in (1, *range(1, FORMAT_VERSION))} <= {
        path.name for path in ARCHIVES
    }


def test_it_opens_whole_and_unchanged(out):
    before, stored = contents(out), json.loads((out / "report.json").read_bytes())
    job, model = tp.read_reconstruction(out), pycolmap.Reconstruction(out / "sparse" / "0")
    assert list(job.scene.names) == NAMES and job.report["registered"] == len(NAMES)
    np.testing.assert_array_equal(job.scene.points, [point.xyz for _, point in sorted(model.points3D.items())])
    np.testing.assert_allclose(job.scene.centres, [photo["position"] for photo in stored["photos"]], atol=1e-9)
    assert job.report["models"][0]["frame"]["origin"] == stored["models"][0]["frame"]["origin"]
    assert contents(out) == before


@pytest.mark.parametrize("format", ["splat", "nerfstudio", "openmvs", "colmap", "colmap-text", "ply"])
def test_it_exports(out, format, tmp_path):
    stored = tp.read_reconstruction(out).scene
    exported = tp.export_model(out, tmp_path / "export", format)
    np.testing.assert_allclose(exported.centres, stored.centres, atol=1e-9)
    assert len(exported.points) > 0.9 * len(stored.points)
    assert len(list(tmp_path.glob("export/images/*"))) == (
        len(NAMES) if format in ("splat", "nerfstudio", "openmvs") else 0
    )


def test_it_exports_a_survey(out, tmp_path):
    tp.export_model(out, tmp_path / "export", "survey")
    assert_is_surveyed(tmp_path / "export", NAMES)


def test_it_locates_a_new_photo_and_is_left_unchanged(out):
    before = contents(out)
    found = tp.Localizer(out).locate(out.parent / HELD_OUT)
    distances = np.linalg.norm(tp.read_reconstruction(out).scene.centres - found.position, axis=1)
    truth = [np.linalg.norm(CENTRES[name] - CENTRES[HELD_OUT]) for name in NAMES]
    np.testing.assert_allclose(distances, truth, atol=0.1)
    assert contents(out) == before


def test_it_resumes_to_the_same_model_and_takes_a_new_photo(out):
    stored = tp.read_reconstruction(out).scene
    resumed = tp.reconstruct(out / "photos", out, **OPTIONS).scene
    assert list(resumed.names) == NAMES and len(resumed.points) > 0.8 * len(stored.points)
    np.testing.assert_allclose(resumed.centres, stored.centres, atol=0.05)

    shutil.move(out.parent / HELD_OUT, out / "photos")
    assert tp.reconstruct(out / "photos", out, **OPTIONS).report["registered"] == len(CENTRES)
    assert_is_surveyed(out / "survey", sorted(CENTRES))
    assert tp.reconstruct(out / "photos", out, **OPTIONS).was_current


def test_other_photos_do_not_replace_its_model(out, village):
    before = contents(out / "sparse")
    with pytest.raises(tp.InputError, match="--overwrite"):
        tp.reconstruct(village, out)
    assert contents(out / "sparse") == before


def test_a_photo_that_has_changed_since_is_not_exported(out, tmp_path):
    shutil.copy(out.parent / HELD_OUT, out / "photos" / NAMES[1])
    with pytest.raises(tp.InputError, match=NAMES[1]):
        tp.export_model(out, tmp_path / "export", "splat")
