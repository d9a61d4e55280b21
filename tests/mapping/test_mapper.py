from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from synthetic import CAMERA, capture, points_ahead

import tiepoint as tp
from tiepoint.demo.captures import looking_at, loop, orbit, survey
from tiepoint.mapping import groups, stages
from tiepoint.mapping.mapper import map_photos, triangulate_photos
from tiepoint.mapping.options import MappingOptions


def ball(rng, count=700, radius=9):
    return rng.uniform(-radius, radius, (count, 3)) * [1, 1, 0.5]


def ring(rng, count=48, **options):
    poses = loop(count)
    return capture(poses, points_ahead(poses, rng), rng, **options)


def only_scene(made, executor=None, start=None, **options):
    mapping = map_photos(*made.inputs(), MappingOptions(**options), executor=executor, start=start)
    assert [scene.photo_count for scene in mapping.scenes] == [len(made.photos)]
    assert mapping.left_out == {}
    return mapping.scenes[0]


def test_an_orbit_is_calibrated_with_no_more_terms_than_it_has(rng):
    made = capture(orbit(16), ball(rng), rng)
    scene = only_scene(made)
    assert made.position_errors(scene).max() < 0.01
    (camera,) = scene.cameras
    assert camera.model == "SIMPLE_RADIAL"
    np.testing.assert_allclose(camera.params, CAMERA.params, atol=0.003, rtol=0.001)
    assert np.median(scene.sigmas) == pytest.approx(0.3, rel=0.1)


@pytest.mark.parametrize(
    "truth",
    [
        tp.Camera("SIMPLE_RADIAL", 1000, 750, [850, 521, 362, 0.02]),
        tp.Camera("RADIAL", 1000, 750, [650, 500, 375, -0.28, 0.08]),
        tp.Camera("OPENCV", 1000, 750, [850, 865, 490, 380, -0.05, 0.04, 0.002, -0.003]),
        tp.Camera("RADIAL_FISHEYE", 1000, 750, [400, 504, 372, 0.02, -0.01]),
    ],
    ids=lambda camera: camera.model,
)
def test_the_data_decides_the_lens(truth, rng):
    made = capture(orbit(16, radius_m=14, height_m=9), ball(rng, 1500, 12), rng, truth)
    scene = only_scene(made)
    assert [camera.model for camera in scene.cameras] == [truth.model]
    rays = truth.unproject(rng.uniform([150, 100], [850, 650], (50, 2)))
    np.testing.assert_allclose(scene.cameras[0].project(rays), truth.project(rays), atol=1.5)
    assert made.position_errors(scene).max() < 0.01


@pytest.mark.parametrize(
    "focals", [[850] * 8 + [1150] * 8, [850] * 15 + [900], np.geomspace(600, 1500, 16)[np.arange(16) * 7 % 16]]
)
def test_photos_share_a_camera_just_when_they_share_a_zoom(focals, rng):
    cameras = [CAMERA.with_params([focal, 500, 375, -0.04]) for focal in focals]
    scene = only_scene(capture(orbit(16), ball(rng), rng, cameras))
    assert len(scene.cameras) == len(set(focals))
    np.testing.assert_allclose([scene.cameras[each].focal_length for each in scene.camera_of_photo], focals, rtol=0.005)


@pytest.mark.parametrize("hint", [400, 1050, 2500])
def test_a_wrong_focal_length_in_exif_is_overruled(hint, rng):
    scene = only_scene(capture(orbit(16), ball(rng), rng, focal_length=hint))
    assert scene.cameras[0].focal_length == pytest.approx(850, rel=0.002)


def test_a_fixed_camera_stays(rng):
    given = CAMERA.with_params([853, 500, 375, -0.04])
    assert only_scene(capture(orbit(12), ball(rng), rng, camera=given, camera_is_fixed=True)).cameras == [given]


def test_driving_straight_ahead_at_changing_speed(rng):
    centres = np.outer(np.cumsum(rng.uniform(0.3, 2, 30)), [1, 0, 0]) + rng.normal(0, 0.01, (30, 3))
    poses = looking_at(centres, centres + rng.normal([10, 0, 0], 0.3, (30, 3)))
    made = capture(poses, points_ahead(poses, rng, depths=(5, 25)), rng)
    assert made.position_errors(only_scene(made)).max() < 0.03


def test_flat_ground(rng):
    made = capture(survey(3, 6), rng.uniform([-45, -25, 0], [45, 25, 0], (2500, 3)), rng, reach=8, focal_length=850)
    assert made.position_errors(only_scene(made)).max() < 0.05


def test_a_loop_closes_despite_false_pairs(rng):
    made = ring(rng)
    for first in range(0, 24, 2):
        made.add_false_pair(first, first + 20, like=first + 1)
    assert made.position_errors(only_scene(made)).max() < 0.05


def test_unrelated_scenes_stay_apart_though_a_false_pair_joins_them(rng):
    far = orbit(6, arc_deg=120)
    far[:, :, 3] -= far[:, :, :3] @ [500, 0, 0]
    made = capture(np.r_[orbit(9, arc_deg=180), far], np.r_[ball(rng), ball(rng) + np.array([500, 0, 0])], rng)
    made.add_false_pair(2, 11, like=3)
    scenes = map_photos(*made.inputs()).scenes
    assert [scene.photo_ids.tolist() for scene in scenes] == [list(range(9)), list(range(9, 15))]


def test_a_photo_with_only_false_matches_or_none_is_left_out_with_its_reason(rng):
    made = capture(orbit(12), ball(rng), rng)
    made.pairs = [pair for pair in made.pairs if pair.second < 10]
    made.pairs.append(made.pair(0, 10, rng.permuted(np.tile(np.arange(40), (2, 1)), axis=1).T))
    mapping = map_photos(*made.inputs())
    assert mapping.scenes[0].photo_count == 10
    assert "fit no pose" in mapping.left_out["0010"]
    assert "nothing in common" in mapping.left_out["0011"]


def test_what_global_mapping_misses_is_registered_or_merged(rng, monkeypatch):
    solve, made = stages.solve_poses, ring(rng)

    def first_few(graph, *arguments):
        return solve(graph.among(np.arange(48) < graph.edges.min() + 12), *arguments)

    monkeypatch.setattr(stages, "solve_poses", first_few)
    assert made.position_errors(only_scene(made, max_seed_pairs=0, max_growth_rounds=2)).max() < 0.05


def test_a_scene_is_grown_from_a_pair_when_global_mapping_fails(rng):
    made = capture(orbit(16), ball(rng), rng)
    assert made.position_errors(only_scene(made, max_global_passes=0)).max() < 0.01


@pytest.mark.parametrize("photos_per_part", [8, 30])
def test_mapping_in_parts_is_as_accurate(photos_per_part, rng, monkeypatch):
    made = ring(rng, 60)
    whole = made.position_errors(only_scene(made)).mean()
    assembled, assemble = [], groups.assemble
    monkeypatch.setattr(groups, "assemble", lambda *given: assembled.append(assemble(*given)) or assembled[-1])
    with ThreadPoolExecutor(1) as executor:
        scene = only_scene(made, executor=executor, photos_per_part=photos_per_part)
    assert made.position_errors(assembled[0]).max() < 0.5
    assert made.position_errors(scene).mean() < 1.1 * whole


@pytest.mark.parametrize("k", [0, -0.15])
@pytest.mark.parametrize(("count", "step"), [(10, 0.3), (6, 0.7), (2, 0.4)])
def test_turning_on_the_spot_is_refused(count, step, k, rng):
    angles = step * np.arange(count)
    poses = looking_at(rng.normal(0, 0.005, (count, 3)), 20 * np.c_[np.cos(angles), np.sin(angles), 0 * angles])
    made = capture(poses, points_ahead(poses, rng, 200), rng, CAMERA.with_params([850, 500, 375, k]))
    with pytest.raises(tp.EstimationError, match=f"all {count} photos were taken from one spot"):
        map_photos(*made.inputs())


def test_a_slow_video_is_not_mistaken_for_turning_on_the_spot(rng):
    steps = np.linspace(0, 1, 60)[:, None]
    poses = looking_at([0, -20, 10] + steps * [4, 0, 0] + steps**2 * [0, 0, 1], steps * [10, 0, 0])
    made = capture(poses, ball(rng, 400), rng)
    assert made.position_errors(only_scene(made)).max() < 0.02


def test_two_photos_are_enough(rng):
    made = capture(orbit(2, arc_deg=40), ball(rng), rng, focal_length=850)
    assert only_scene(made).reprojection_errors().mean() < 0.3


def test_the_same_seed_gives_the_same_scene(rng):
    made = ring(rng, 24)
    first, second = only_scene(made, seed=3), only_scene(made, seed=3)
    assert first.points.tobytes() == second.points.tobytes()


def test_known_poses_are_kept(rng):
    points = ball(rng)
    made = capture(orbit(8), points, rng)
    posed = tp.Scene(
        cameras=[CAMERA],
        camera_of_photo=[0] * 7,
        cam_from_world=made.poses[:7],
        names=[photo.name for photo in made.photos[:7]],
        points=[],
        photo_index=[],
        point_index=[],
        pixels=[],
    )
    mapping = triangulate_photos(*made.inputs(), posed)
    (scene,) = mapping.scenes
    assert list(mapping.left_out) == ["0007"]
    np.testing.assert_allclose(scene.cam_from_world, posed.cam_from_world, atol=1e-12)
    truth = points[[made.seen[photo][row] for photo, row in zip(scene.photo_index, scene.keypoint_index, strict=True)]]
    assert np.median(np.linalg.norm(scene.points[scene.point_index] - truth, axis=1)) < 0.01
    with pytest.raises(tp.EstimationError, match="No match fits"):
        triangulate_photos(*made.inputs(), replace(posed, cam_from_world=orbit(7, radius_m=3, arc_deg=10)[::-1]))


def test_points_on_one_line_hold_no_answer(rng):
    made = capture(orbit(8, arc_deg=120), np.outer(rng.uniform(-8, 8, 300), [1, 0.3, 0.2]), rng)
    with pytest.raises(tp.EstimationError):
        map_photos(*made.inputs())


def test_mapping_goes_on_from_an_existing_model(rng):
    made = ring(rng, 24)
    start = only_scene(made).select_photos(np.arange(10))
    scene = only_scene(made, start=start, max_global_passes=0, max_seed_pairs=0)
    assert made.position_errors(scene).max() < 0.05
    assert np.linalg.norm(scene.centres[:10] - start.centres, axis=1).max() < 0.02 * np.ptp(start.centres)


def two_blocks(rng, links):
    """Photos 0 to 5 and 6 to 11. The links between them match points that no other pair does."""
    made = capture(orbit(12), ball(rng, 2400), rng, reach=6)
    kinds = {pair: kind for kind, pair in enumerate(links, 2)}
    pairs = []
    for pair in made.pairs:
        kind = kinds.get((pair.first, pair.second), pair.first // 6 if pair.first // 6 == pair.second // 6 else -1)
        matches = pair.matches[made.seen[pair.first][pair.matches[:, 0]] % 4 == kind]
        pairs += [made.pair(pair.first, pair.second, matches)] if len(matches) else []
    return replace(made, pairs=pairs)


def test_one_pair_does_not_fix_the_scale_between_two_blocks(rng):
    assert [scene.photo_count for scene in map_photos(*two_blocks(rng, [(5, 6)]).inputs()).scenes] == [6, 6]


def test_two_pairs_do(rng):
    made = two_blocks(rng, [(5, 6), (0, 11)])
    assert made.position_errors(only_scene(made)).max() < 0.05
