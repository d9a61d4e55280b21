from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scenes import make_scene, project, similarity

import tiepoint as tp


def test_reprojection_errors_are_distances_and_infinite_from_behind(rng):
    scene = make_scene(rng, ["OPENCV", "RADIAL_FISHEYE"])
    np.testing.assert_allclose(scene.reprojection_errors(), np.linalg.norm(project(scene) - scene.pixels, axis=1))
    turned = replace(scene, cam_from_world=scene.cam_from_world * [[-1], [1], [-1]])
    assert (np.isinf(turned.reprojection_errors()) == (scene.photo_index % 2 == 0)).all()


def test_a_similarity_moves_everything_and_no_pixel(rng):
    scene, matrix = make_scene(rng), similarity(rng, 3.0, (1, 2, 3))
    moved = scene.transformed(matrix)
    np.testing.assert_allclose(moved.centres, scene.centres @ matrix[:, :3].T + matrix[:, 3])
    np.testing.assert_allclose(moved.reprojection_errors(), scene.reprojection_errors())
    with pytest.raises(tp.InputError, match="similarity"):
        scene.transformed(np.diag([1, 2, 3, 1]))


def test_selections_renumber_and_carry_every_field(rng):
    scene = make_scene(rng, ["PINHOLE", "RADIAL"])
    scene = replace(scene, names=list("abcdef"), point_ids=range(60), sigmas=scene.reprojection_errors())
    part = scene.select_photos([4, 0, 2]).select_points(np.arange(60) % 2 == 1).pruned()
    assert (part.names, part.cameras) == (list("eac"), scene.cameras[:1])
    assert part.track_lengths.min() == 2
    np.testing.assert_array_equal(part.points, scene.points[part.point_ids])
    np.testing.assert_array_equal(part.reprojection_errors(), part.sigmas)


def test_lists_and_other_array_types_give_the_same_scene(rng):
    scene = make_scene(rng)
    frozen = np.asfortranarray(scene.points)
    frozen.flags.writeable = False
    other = replace(scene, points=frozen, pixels=scene.pixels.tolist(), photo_index=scene.photo_index.astype(float))
    np.testing.assert_array_equal(other.reprojection_errors(), scene.reprojection_errors())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"points": np.zeros((5, 3))}, "there are 5 points"),
        ({"points": np.zeros((60, 2))}, "shape n×3"),
        ({"camera_of_photo": [0, 0, 0, 0, 0, -1]}, r"camera_of_photo\[5\] is -1"),
        ({"camera_of_photo": [0.5] * 6}, "whole numbers"),
        ({"names": ["a"]}, "names has 1 rows"),
        ({"cameras": [None]}, "tiepoint.Camera"),
        ({"points": np.full((60, 3), 1e300)}, "too large"),
        ({"pixels": "none"}, "array of numbers"),
        ({"cam_from_world": np.ones((6, 3, 4))}, "R a rotation"),
    ],
)
def test_malformed_scenes_are_refused(rng, change, message):
    with pytest.raises(tp.InputError, match=message):
        replace(make_scene(rng), **change).check_values()


def test_a_lone_camera_and_names_that_are_paths_are_taken(rng):
    scene = make_scene(rng)
    other = replace(scene, cameras=scene.cameras[0], names=map(Path, "abcdef"))
    assert (other.cameras, other.names) == (scene.cameras, list("abcdef"))


@pytest.mark.parametrize("change", [{"points": None}, {"photo_index": None}, {"cameras": None}, {"names": "abcdef"}])
def test_a_field_that_is_no_collection_is_named(rng, change):
    with pytest.raises(tp.InputError, match=next(iter(change))):
        replace(make_scene(rng), **change)


@pytest.mark.parametrize("chosen", [[99], [True, False], [0.5]])
def test_a_wrong_choice_of_photos_is_bad_input(rng, chosen):
    with pytest.raises(tp.InputError, match="Choose photos"):
        make_scene(rng).select_photos(chosen)


@pytest.mark.parametrize(
    "edit",
    [
        lambda scene: scene.point_index.put(0, 10**8),
        lambda scene: scene.photo_index.put(0, -1),
        lambda scene: scene.camera_of_photo.put(0, 1),
        lambda scene: scene.cameras.clear(),
        lambda scene: scene.cameras.append(None),
        lambda scene: scene.names.pop(),
        lambda scene: scene.points.resize((3, 3), refcheck=False),
        lambda scene: scene.pixels.resize((len(scene.pixels), 1), refcheck=False),
    ],
)
def test_a_scene_edited_in_place_is_checked_at_each_use(rng, tmp_path, edit):
    edit(scene := replace(make_scene(rng), names=list("abcdef")))
    for use in (
        tp.adjust,
        tp.Scene.reprojection_errors,
        tp.Scene.pruned,
        tp.Scene.rows_within_photos,
        lambda scene: scene.track_lengths,
        lambda scene: scene.viewing_distance,
        lambda scene: scene.select_photos([0]),
        lambda scene: scene.transformed(np.eye(4)),
        lambda scene: tp.write_scene(scene, tmp_path / "model"),
    ):
        with pytest.raises(tp.InputError):
            use(scene)
