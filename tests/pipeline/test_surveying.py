"""GPS, control points and distances, on a rendered flight over flat ground."""

import csv
import shutil

import numpy as np
import pyproj
import pytest
from photographs import GEODETIC_FROM_WORLD, SITE_CRS, add_exif, add_xmp, in_crs, marks_of, position_errors
from PIL import Image
from scipy.spatial.transform import Rotation

import tiepoint as tp
from tiepoint.demo.captures import survey, write_photos
from tiepoint.demo.renderer import World
from tiepoint.formats.ply import read_ply_points
from tiepoint.geometry.pose import centres_of

CAMERA = tp.Camera("RADIAL", 400, 300, [420, 200, 150, -0.06, 0])
POSES = survey(3, 6, step_m=9, shake_deg=4)
TARGETS = np.array([(-20, -9, 0), (20, -10, 0), (21, 9, 0), (-19, 10, 0), (1, 1, 0), (-8, -5, 0), (10, 4, 0)], float)


@pytest.fixture(scope="module")
def flown(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flown")
    write_photos(folder / "photos", World(), CAMERA, POSES)
    return folder


@pytest.fixture
def flight(flown, tmp_path):
    return shutil.copytree(flown / "photos", tmp_path / "photos")


def add_gps(folder, positions):
    for path, position in zip(sorted(folder.iterdir()), positions, strict=True):
        if np.isfinite(position).all():
            add_exif(path, gps=GEODETIC_FROM_WORLD.transform(*position))


def control_rows(rng, poses=POSES, camera=CAMERA, targets=TARGETS):
    return [
        [*place, *(pixel - 0.5 + rng.normal(0, 0.2, 2)), f"{photo:04d}.jpg", f"g{number}"]
        for number, (target, place) in enumerate(zip(targets, in_crs(targets), strict=True))
        for photo, pixel in marks_of(target, camera, poses)[:4]
    ]


def write_control(path, rows, crs=SITE_CRS):
    path.write_text("\n".join([crs, *(" ".join(map(str, row)) for row in rows)]))
    return path


def in_world(result, points):
    """By the pipeline that the report records, and PROJ alone."""
    recorded = pyproj.Transformer.from_pipeline(result.report["models"][0]["frame"]["proj"])
    geodetic = recorded.transform(*points.T, direction="INVERSE")
    return np.transpose(GEODETIC_FROM_WORLD.transform(*geodetic, direction="INVERSE"))


def misses(result, poses=POSES):
    return np.linalg.norm(in_world(result, result.scene.centres) - centres_of(poses), axis=1)


def flagged(result, key="residuals"):
    return [row for row in result.report["models"][0][key] if row["flagged"]]


def test_gps_with_gaps_and_a_bad_fix(flight, tmp_path, rng):
    fixes = centres_of(POSES) + rng.normal(0, 0.5, (18, 3))
    fixes[[2, 9]], fixes[5, 0] = np.nan, fixes[5, 0] + 100
    add_gps(flight, fixes)
    add_exif(flight / "0002.jpg", gps=(0, 0, 0))
    result = tp.reconstruct(flight, tmp_path / "out")
    assert result.report["models"][0]["frame"]["scaled_by"] == "gps"
    assert [row["name"] for row in flagged(result)] == ["0005.jpg"] and "0005.jpg" in result.report["warnings"][0]
    assert misses(result).mean() < 0.6 and position_errors(result.scene, POSES).mean() < 0.03


def test_coarse_gps_gives_a_scale_and_bends_nothing(flight, tmp_path, rng):
    free = tp.reconstruct(flight, tmp_path / "out").scene
    add_gps(flight, centres_of(POSES) + rng.normal(0, 2, (18, 3)))
    result = tp.reconstruct(flight, tmp_path / "out")
    assert result.report["models"][0]["frame"]["scaled_by"] == "gps" and misses(result).mean() < 2
    np.testing.assert_allclose(position_errors(result.scene, POSES), position_errors(free, POSES), atol=1e-6)


def test_heights_of_zero_among_real_ones_are_missing(flight, tmp_path, rng):
    for number, position in enumerate(centres_of(POSES) + rng.normal(0, 0.3, (18, 3))):
        longitude, latitude, height = GEODETIC_FROM_WORLD.transform(*position)
        add_exif(flight / f"{number:04d}.jpg", gps=(longitude, latitude, height * (number % 2)))
    result = tp.reconstruct(flight, tmp_path / "out")
    assert not flagged(result) and misses(result).mean() < 0.5


@pytest.mark.parametrize("noise_m", [0, 40])
def test_gps_that_is_stuck_or_coarser_than_the_scene_claims_nothing(photos, village_job, tmp_path, rng, noise_m):
    add_gps(photos, rng.normal(0, noise_m, (8, 3)))
    result = tp.reconstruct(photos, tmp_path / "out")
    assert result.report["models"][0]["frame"]["unit"] == "arbitrary" and "not used" in result.report["warnings"][0]
    assert position_errors(result.scene).mean() < 1.2 * position_errors(village_job.scene).mean()


def test_control_with_a_wrong_mark_a_wrong_coordinate_and_a_missing_height(flight, tmp_path, rng):
    add_gps(flight, centres_of(POSES) + rng.normal(0, 0.5, (18, 3)) + (4, -3, 25))
    rows = control_rows(rng)
    for row in rows:
        row[2] = np.nan if row[6] == "g1" else row[2]
        row[0] += 9 * (row[6] == "g5")
    wrong = next(row for row in rows if row[6] == "g4")
    wrong[3] += 30
    result = tp.reconstruct(flight, tmp_path / "out", gcp=write_control(tmp_path / "gcp.txt", rows), check=["g6"])
    assert [(mark["label"], mark["photo"]) for mark in flagged(result, "marks")] == [("g4", wrong[5])]
    assert [row["name"] for row in flagged(result)] == ["g5"]
    residuals = {row["name"]: row for row in result.report["models"][0]["residuals"]}
    assert residuals["g1"]["residual_m"][2] is None
    assert residuals["g6"]["kind"] == "check" and np.linalg.norm(residuals["g6"]["residual_m"]) < 0.15
    assert np.median(np.abs(in_world(result, result.scene.points)[:, 2])) < 0.1 and misses(result).mean() < 0.4

    sound = write_control(
        tmp_path / "gcp.txt", [row for row in rows if row is not wrong and row[6] not in ("g5", "g6")]
    )
    without = tp.reconstruct(flight, tmp_path / "sound", gcp=sound)
    np.testing.assert_allclose(misses(without), misses(result), atol=0.01)


# Two points leave the roll to the photos. One leaves it to GPS, whose tilt is worth 0.2 m at the flight's height.
@pytest.mark.parametrize(
    ("labels", "has_gps", "max_miss_m"), [("g0 g2", False, 1.5), ("g0 g2 g3", False, 0.3), ("g4", True, 0.6)]
)
def test_the_least_control_that_places_a_model(flight, tmp_path, rng, labels, has_gps, max_miss_m):
    if has_gps:
        add_gps(flight, centres_of(POSES) + rng.normal(0, 0.2, (18, 3)) + (4, -3, 25))
    gcp = write_control(tmp_path / "gcp.txt", [row for row in control_rows(rng) if row[6] in labels])
    result = tp.reconstruct(flight, tmp_path / "out", gcp=gcp)
    assert result.report["models"][0]["frame"]["scaled_by"] == "control"
    assert misses(result).mean() < max_miss_m


def test_control_in_the_wrong_zone_is_caught_by_gps(flight, tmp_path, rng):
    add_gps(flight, centres_of(POSES))
    with pytest.raises(tp.InputError, match="km from the photos"):
        tp.reconstruct(flight, tmp_path / "out", gcp=write_control(tmp_path / "g", control_rows(rng), "EPSG:32718"))


def dome_m(points):
    """How far the ground sags along its length, over 54 m."""
    centred = points - np.median(points, axis=0)
    x, y, z = (centred @ np.linalg.svd(centred, full_matrices=False)[2].T).T
    curvature = np.linalg.lstsq(np.column_stack([x**2, x, y, np.ones_like(x)]), z)[0][0]
    return abs(curvature) * 27**2


def test_priors_flatten_the_ground_where_a_similarity_cannot(tmp_path, rng):
    """Looking straight down on flat ground, radial distortion and a dome look alike (James and Robson 2014)."""
    photos, camera = tmp_path / "photos", CAMERA.with_params([600, 200, 150, -0.06, 0])
    for name in write_photos(photos, World(house_height_m=0), camera, poses := survey(1, 20, step_m=3, shake_deg=0)):
        grainy = np.asarray(Image.open(photos / name)) + rng.normal(0, 12, (300, 400, 1))
        Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(photos / name, quality=90)
    free = tp.reconstruct(photos, tmp_path / "out").scene
    bent = dome_m(free.points * 57 / np.linalg.norm(free.centres[-1] - free.centres[0]))

    targets = np.array([(x, y, 0.0) for x in (-26, -13, 0, 13, 26) for y in (-6, 6)])
    gcp = write_control(tmp_path / "gcp.txt", control_rows(rng, poses, camera, targets))
    by_control = dome_m(tp.reconstruct(photos, tmp_path / "out", gcp=gcp).scene.points)
    add_gps(photos, centres_of(poses) + rng.normal(0, 0.03, (20, 3)))
    by_gps = dome_m(tp.reconstruct(photos, tmp_path / "out").scene.points)
    print(f"dome: {bent:.3f} m free, {by_control:.3f} m with control, {by_gps:.3f} m with GPS")
    assert bent > 0.15 and max(by_control, by_gps) < bent / 4


def test_cameras_and_points_come_out_in_the_users_system(flight, tmp_path, rng):
    (flight / "0000.jpg").rename(flight / "=0000.jpg")
    result = tp.reconstruct(flight, tmp_path / "out", gcp=write_control(tmp_path / "gcp.txt", control_rows(rng)))
    np.testing.assert_allclose(
        read_ply_points(result.folder / "survey" / "points.ply"), in_crs(in_world(result, result.scene.points)), 0, 1e-4
    )
    tp.export_model(result.folder, tmp_path / "other", "survey", crs="EPSG:32718")
    *rows, first = list(csv.reader((tmp_path / "other" / "cameras.csv").read_text().splitlines()))[1:]
    assert first[0] == "'=0000.jpg"
    table, points = np.array([row[1:] for row in rows], float), read_ply_points(tmp_path / "other" / "points.ply")
    seen = result.scene.photo_index == 0
    right, up, back = Rotation.from_euler("XYZ", table[0, 3:], degrees=True).inv().apply(points - table[0, :3]).T
    pixels = result.scene.cameras[0].project(np.column_stack([right, -up, -back]))[result.scene.point_index[seen]]
    assert np.median(np.linalg.norm(pixels - result.scene.pixels[seen], axis=1)) < 0.6

    tp.export_model(result.folder, tmp_path / "other", "survey", crs="EPSG:4326")
    degrees = np.loadtxt(tmp_path / "other" / "points.csv", delimiter=",", skiprows=1)[:, :2]
    np.testing.assert_allclose(degrees, in_crs(in_world(result, result.scene.points), "EPSG:4326")[:, :2], 0, 2e-9)


def test_a_distance_between_marks_sets_the_scale(flight, tmp_path, rng):
    rows = [["NaN"] * 3 + row[3:] for row in control_rows(rng)]
    span = "g0", "g2", np.linalg.norm(TARGETS[0] - TARGETS[2])
    result = tp.reconstruct(flight, tmp_path / "out", gcp=write_control(tmp_path / "m.txt", rows, ""), distances=[span])
    assert result.report["models"][0]["frame"]["unit"] == "m"
    assert np.linalg.norm(result.scene.centres[5] - result.scene.centres[0]) == pytest.approx(45, rel=0.003)


def test_a_distance_outweighs_gps(flight, tmp_path, rng):
    add_gps(flight, 1.02 * centres_of(POSES) + rng.normal(0, 1, (18, 3)))
    centres = tp.reconstruct(flight, tmp_path / "out", distances=[("0000.jpg", "0005", 45)]).scene.centres
    assert np.linalg.norm(centres[5] - centres[0]) == pytest.approx(45, rel=0.002)


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda rows: [[row[1], row[0], *row[2:]] for row in rows], {}, "east"),
        (lambda rows: rows, {"crs": "EPSG:27700"}, "far outside"),
        (lambda rows: [[*row[:3], 4 * row[3], *row[4:]] for row in rows], {}, "resized"),
        (lambda rows: [[*row[:5], "other.jpg"] for row in rows], {}, "other.jpg"),
        (lambda rows: rows, {"check": ["g9"]}, "g9"),
        (lambda rows: rows, {"distances": [("g0", "0001.jpg", 3)]}, "two photos"),
    ],
)
def test_unusable_control_is_explained(flown, tmp_path, rng, spoil, options, message):
    gcp = write_control(tmp_path / "gcp.txt", spoil(control_rows(rng)))
    with pytest.raises(tp.Error, match=message):
        tp.reconstruct(flown / "photos", flown / "out", gcp=gcp, **options)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: [row for row in rows if row[6] == "g0"], "It takes two"),
        (lambda rows: [[*row[:3], 0.5 * row[3], 0.5 * row[4], *row[5:]] for row in rows], "about 0.50 times"),
        (lambda rows: [[2 * rows[0][0] - row[0], *row[1:]] for row in rows], "upside down"),
        (lambda rows: [[*rows[7 * int(row[6][1]) % 11][:2], int(row[6][1]), *row[3:]] for row in rows], "shape"),
    ],
)
def test_control_that_fails_does_not_cost_the_model(flown, tmp_path, rng, spoil, message):
    gcp = write_control(tmp_path / "gcp.txt", spoil(control_rows(rng)))
    for _ in "fresh", "rerun":
        with pytest.raises(tp.EstimationError, match=message):
            tp.reconstruct(flown / "photos", flown / "out", gcp=gcp)
    result = tp.read_reconstruction(flown / "out")
    assert result.report["models"][0]["frame"]["unit"] == "arbitrary" and not (flown / "out" / "survey").exists()
    assert position_errors(result.scene, POSES).mean() < 0.03


@pytest.mark.parametrize("origin", [(100, 200, 10), (451_000, 5_632_000, 300)])
def test_control_in_a_local_grid(flown, tmp_path, rng, origin):
    rows = [[*(TARGETS[int(row[6][1])] + origin), *row[3:]] for row in control_rows(rng)]
    result = tp.reconstruct(flown / "photos", flown / "out", gcp=write_control(tmp_path / "gcp.txt", rows, ""))
    table = np.loadtxt(result.folder / "survey" / "cameras.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3))
    assert np.linalg.norm(table - origin - centres_of(POSES), axis=1).mean() < 0.4
    assert result.report["models"][0]["frame"]["origin"] is None and np.abs(result.scene.centres).max() < 5000


def test_one_mark_for_each_point_and_no_gps(flown, tmp_path, rng):
    rows = list({row[6]: row for row in control_rows(rng) if row[6] < "g4"}.values())
    result = tp.reconstruct(flown / "photos", flown / "out", gcp=write_control(tmp_path / "gcp.txt", rows))
    assert misses(result).mean() < 0.6 and len(result.report["models"][0]["marks"]) == 4


def test_each_unused_mark_has_its_reason_and_rough_ones_are_kept(flown, tmp_path, rng):
    rows = [[*row[:3], *(row[3:5] + rng.normal(0, 2, 2)), *row[5:]] for row in control_rows(rng)]
    rows[-1][3] += 40
    rows += [[*rows[0][:5], "gone.jpg", "g0"], [*rows[0][:3], 4000, 50, "0017.jpg", "g0"]]
    result = tp.reconstruct(flown / "photos", flown / "out", gcp=write_control(tmp_path / "gcp.txt", rows))
    assert {mark["photo"]: mark["reason"] for mark in result.report["models"][0]["marks"] if mark["reason"]} == {
        rows[-3][5]: "on the wrong target",
        "gone.jpg": "no single photo has this name",
        "0017.jpg": "outside the photo",
    }


def test_control_that_is_worse_than_stated_widens_the_error_bars(flown, tmp_path, rng):
    slips = rng.normal(0, 0.7, (7, 3))
    rows = [[*(row[:3] + slips[int(row[6][1])]), *row[3:]] for row in control_rows(rng)]
    gcp = write_control(tmp_path / "gcp.txt", rows)
    result = tp.reconstruct(flown / "photos", flown / "out", gcp=gcp, gcp_accuracy_m=0.01)
    assert "stated to be good to 0.01 m" in result.report["warnings"][0]
    assert (misses(result) < [3 * photo["position_sigma"] for photo in result.report["photos"]]).all()


def test_a_second_flight_with_other_heights(flight, tmp_path, rng):
    add_gps(flight, centres_of(POSES) + rng.normal(0, 0.15, (18, 3)) + np.outer(np.arange(18) > 11, (0, 0, -9)))
    result = tp.reconstruct(flight, tmp_path / "out")
    assert misses(result).mean() < 0.3 and not flagged(result) and "2 flights" in result.report["warnings"][0]


def test_rtk_fixes_count_by_their_own_accuracy(flight, tmp_path, rng):
    for number, centre in enumerate(centres_of(POSES)):
        sigma = 0.01 if number % 2 else 1.0
        longitude, latitude, height = GEODETIC_FROM_WORLD.transform(*rng.normal(centre, sigma))
        place = {"GpsLatitude": latitude, "GpsLongitude": longitude, "AbsoluteAltitude": height}
        add_xmp(flight / f"{number:04d}.jpg", **place, RtkStdLon=sigma, RtkStdLat=sigma, RtkStdHgt=sigma)
    assert misses(tp.reconstruct(flight, tmp_path / "out")).mean() < 0.04


def test_fixes_without_hemispheres_give_no_place_unless_control_does(flight, tmp_path, rng):
    for number, centre in enumerate(centres_of(POSES)):
        longitude, latitude, height = GEODETIC_FROM_WORLD.transform(*rng.normal(centre, 0.2))
        add_exif(flight / f"{number:04d}.jpg", gps=(longitude, latitude, height), without=(1, 3))
    result = tp.reconstruct(flight, tmp_path / "out")
    frame, centres = result.report["models"][0]["frame"], result.scene.centres
    assert (frame["unit"], frame["origin"]) == ("m", None) and "hemispheres" in result.report["warnings"][0]
    assert np.linalg.norm(centres[5] - centres[0]) == pytest.approx(45, rel=0.01)
    gcp = write_control(tmp_path / "gcp.txt", [row for row in control_rows(rng) if row[6] == "g4"])
    assert misses(tp.reconstruct(flight, tmp_path / "out", gcp=gcp)).mean() < 0.6


def test_control_without_heights_leaves_them_to_the_main_flight(flight, tmp_path, rng):
    add_gps(flight, centres_of(POSES) + rng.normal(0, 0.1, (18, 3)) + np.outer(np.arange(18) > 11, (0, 0, 15)))
    rows = [[*row[:2], np.nan, *row[3:]] for row in control_rows(rng)]
    result = tp.reconstruct(flight, tmp_path / "out", gcp=write_control(tmp_path / "gcp.txt", rows))
    assert misses(result).mean() < 0.3 and result.report["models"][0]["point_sigma"] < 0.5


def test_two_control_points_outweigh_gps_but_do_not_vouch_for_the_site(flight, tmp_path, rng):
    add_gps(flight, centres_of(POSES) + rng.normal(0, 1, (18, 3)))
    gcp = write_control(tmp_path / "gcp.txt", [row for row in control_rows(rng) if row[6] in ("g0", "g2")])
    result = tp.reconstruct(flight, tmp_path / "out", gcp=gcp, gcp_accuracy_m=0.02)
    model = result.report["models"][0]
    assert model["rms_m"]["control"] < 0.1 and not result.report["warnings"]
    assert model["frame"]["accuracy_m"] > misses(result).mean()


@pytest.mark.parametrize("has_gps", [False, True])
def test_a_distance_in_feet_is_outvoted(flight, tmp_path, rng, has_gps):
    if has_gps:
        add_gps(flight, centres_of(POSES) + rng.normal(0, 0.2, (18, 3)))
    distances = [("0000", "0005", 45 / 0.3048), *[("0006", "0011", 45), ("0012", "0017", 45)] * (not has_gps)]
    result = tp.reconstruct(flight, tmp_path / "out", distances=distances)
    assert np.linalg.norm(result.scene.centres[5] - result.scene.centres[0]) == pytest.approx(45, rel=0.01)
    assert len(flagged(result)) == 1 and "147.638 m" in result.report["warnings"][0]


def test_heights_that_are_all_zero_are_missing(flight, tmp_path, rng):
    for number, centre in enumerate(centres_of(POSES)):
        add_exif(flight / f"{number:04d}.jpg", gps=(*GEODETIC_FROM_WORLD.transform(*centre)[:2], 0))
    report = tp.reconstruct(flight, tmp_path / "out").report
    assert "No measurement has a height" in report["warnings"][0] and report["models"][0]["frame"]["vertical_sigma_deg"]
