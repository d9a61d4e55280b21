"""Rigs, on rendered photos."""

import json
import shutil

import numpy as np
import pytest
from photographs import CAMERA, VILLAGE, distances_after_similarity
from PIL import Image
from scipy.spatial.transform import Rotation

import tiepoint as tp
from tiepoint.demo.captures import orbit, write_photos
from tiepoint.geometry.pose import centres_of, composed, poses_from

FRAMES = orbit(7, arc_deg=80)
TURN = Rotation.from_euler("y", 6, degrees=True)
MOUNTING = poses_from(TURN.as_matrix(), np.array([1.5, 0.1, 0]))


@pytest.fixture(scope="module")
def stereo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rig") / "photos"
    write_photos(folder / "left", VILLAGE, CAMERA, FRAMES)
    write_photos(folder / "right", VILLAGE, CAMERA.with_params([440, 240, 180, -0.05]), composed(MOUNTING, FRAMES))
    (folder / "left" / "0002.jpg").unlink()
    return folder


def true_centres(scene):
    poses = {"left": FRAMES, "right": composed(MOUNTING, FRAMES)}
    return np.array([centres_of(poses[name.split("/")[0]][int(name[-8:-4])]) for name in scene.names])


def rig_file(path, turn=TURN, **changes):
    rotation, translation = np.roll(turn.as_quat(), 1).tolist(), (-turn.apply(centres_of(MOUNTING))).tolist()
    right = {"image_prefix": "right/", "cam_from_rig_rotation": rotation, "cam_from_rig_translation": translation}
    path.write_text(json.dumps([{"cameras": [{"image_prefix": "left/", "ref_sensor": True}, right | changes]}]))
    return path


def test_folders_give_rigid_frames_that_colmap_reads(stereo):
    result = tp.reconstruct(stereo, stereo.parent / "out", rig="folders")
    scene, model = result.scene, result.report["models"][0]
    assert (scene.photo_count, len(scene.cameras), model["rig_frames"]) == (13, 2, 7)
    assert model["frame"]["unit"] == "arbitrary" and not result.report["warnings"]
    np.testing.assert_allclose(scene.cam_from_rig[1, :, :3], TURN.as_matrix(), atol=0.01)
    assert distances_after_similarity(scene.centres, true_centres(scene)).mean() < 0.02
    theirs = pytest.importorskip("pycolmap").Reconstruction(result.folder / "sparse" / "0")
    theirs.update_point_3d_errors()
    assert (theirs.num_rigs(), theirs.num_frames()) == (1, 7) and theirs.compute_mean_reprojection_error() < 0.3


@pytest.mark.parametrize("is_right", [True, False])
def test_a_known_mounting_gives_metres(stereo, tmp_path, is_right):
    result = tp.reconstruct(
        stereo, stereo.parent / "out", rig=rig_file(tmp_path / "rig.json", TURN if is_right else TURN.inv())
    )
    scene, truth = result.scene, true_centres(result.scene)
    assert result.report["models"][0]["frame"]["scaled_by"] == "rig" and bool(result.report["warnings"]) != is_right
    assert np.linalg.norm(scene.centres[-1] - scene.centres[0]) == pytest.approx(
        np.linalg.norm(truth[-1] - truth[0]), rel=0.005
    )
    assert np.allclose(scene.cam_from_rig[1], MOUNTING, atol=1e-9) == is_right


def test_photos_that_were_not_taken_together_are_posed_singly(stereo, tmp_path):
    photos = shutil.copytree(stereo, tmp_path / "photos")
    for number, other in enumerate([3, 0, 6, 1, 5, 4, 2]):
        shutil.copy(stereo / "right" / f"{other:04d}.jpg", photos / "right" / f"{number:04d}.jpg")
    result = tp.reconstruct(photos, tmp_path / "out", rig="folders")
    assert result.scene.frame_of_photo is None and "do not move as a rig" in result.report["warnings"][0]
    assert result.scene.photo_count == 13


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"image_prefix": "other/"}, "no photo's name begins"),
        ({"image_prefix": "right/00"}, "same name"),
        ({"cam_from_rig_rotation": [0, 0, 0, 0]}, "not a quaternion"),
        ({"cam_from_rig_rotation": None}, "both a rotation"),
        ({"cam_from_rig_translaton": [0, 0, 0]}, "translaton"),
        ({"camera_model_name": "PINHOLE", "camera_params": [1, 2]}, "4 finite numbers"),
    ],
)
def test_slips_in_a_rig_file_are_named(stereo, tmp_path, changes, message):
    with pytest.raises(tp.InputError, match=message):
        tp.reconstruct(stereo, tmp_path / "out", rig=rig_file(tmp_path / "rig.json", **changes))


def test_a_distance_outweighs_the_baseline_and_a_blank_photo_may_be_marked(stereo, tmp_path):
    photos = shutil.copytree(stereo, tmp_path / "photos")
    Image.new("RGB", (480, 360)).save(photos / "right" / "0003.jpg")
    metres = 1.1 * np.linalg.norm(np.subtract(*centres_of(FRAMES[[0, 6]])))
    (gcp := tmp_path / "gcp.txt").write_text("".join(f"1 2 3 99 99 right/000{each}.jpg\n" for each in range(1, 6)))
    options = {"rig": rig_file(tmp_path / "rig.json"), "distances": [("left/0000.jpg", "left/0006.jpg", metres)]}
    with pytest.raises(tp.EstimationError, match="without control"):
        tp.reconstruct(photos, tmp_path / "out", gcp=gcp, **options)
    result = tp.read_reconstruction(tmp_path / "out")
    assert np.linalg.norm(result.scene.centres[5] - result.scene.centres[0]) == pytest.approx(metres)
    assert "1.1 times as large" in result.report["warnings"][0]
