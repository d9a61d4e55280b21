"""The mapper alone beside COLMAP's global one, on a made survey in which a tenth of the pairs are false.

Both read the same database. A false pair is a repeated structure: its matches obey an epipolar geometry of their own.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measuring import TIEPOINT, measure, measure_colmap, position_error, print_table
from scipy.spatial import KDTree

import tiepoint as tp
from tiepoint.demo.captures import survey
from tiepoint.formats.store import Entry, opened_store
from tiepoint.geometry.pose import centres_of, composed, inverted
from tiepoint.scene.matches import Features, Pair

CAMERA = tp.Camera("SIMPLE_RADIAL", 1600, 1200, [1400, 800, 600, 0])
POINTS_PER_M2, NOISE_PX, NEIGHBOURS, FALSE_SHARE, FALSE_MATCHES = 0.4, 0.5, 12, 0.1, 60
HEADER = "Views", "Mapper", "Seconds", "Times tiepoint's", "Peak GB", "Registered", "Position error, m"


def write_database(path: Path, poses: np.ndarray, rng: np.random.Generator) -> None:
    centres = centres_of(poses)
    low, high = centres.min(axis=0)[:2] - 25, centres.max(axis=0)[:2] + 25
    points = rng.uniform([*low, 0], [*high, 8], (int(POINTS_PER_M2 * np.prod(high - low)), 3))
    seen, pixels = [], []
    for pose, near in zip(poses, KDTree(points[:, :2]).query_ball_point(centres[:, :2], 26), strict=True):
        projected = CAMERA.project(points[near] @ pose[:, :3].T + pose[:, 3])
        inside = (abs(projected / (CAMERA.width, CAMERA.height) - 0.5) < 0.5).all(axis=1)
        seen.append(np.array(near)[inside])
        pixels.append(projected[inside] + rng.normal(0, NOISE_PX, (inside.sum(), 2)))

    ray_from_pixel = np.linalg.inv([[1400, 0, 800], [0, 1400, 600], [0, 0, 1]])
    nearest = KDTree(centres).query(centres, NEIGHBOURS + 1)[1][:, 1:]
    pairs = {}
    for first, second in sorted({(min(a, b), max(a, b)) for a, row in enumerate(nearest.tolist()) for b in row}):
        matches = np.column_stack(np.intersect1d(seen[first], seen[second], return_indices=True)[1:]).astype(np.int32)
        relative = composed(poses[second], inverted(poses[first]))
        fundamental = ray_from_pixel.T @ np.cross(np.eye(3), relative[:, 3]) @ relative[:, :3] @ ray_from_pixel
        if len(matches) >= 20:
            pairs[first, second] = Pair(first, second, matches, fundamental)
    true_pairs = list(pairs.values())
    while len(pairs) < len(true_pairs) / (1 - FALSE_SHARE):
        like, other = true_pairs[rng.integers(len(true_pairs))], int(rng.integers(len(poses)))
        if other > like.first and (like.first, other) not in pairs:
            own, copied = rng.permutation(like.matches)[:FALSE_MATCHES].T
            matches = np.column_stack([own, len(pixels[other]) + np.arange(len(own))]).astype(np.int32)
            pixels[other] = np.r_[pixels[other], pixels[like.second][copied]]
            pairs[like.first, other] = Pair(like.first, other, matches, like.fundamental)

    with opened_store(path) as store:
        ids = store.register([Entry(f"{index:05d}", "", CAMERA, True) for index in range(len(poses))], "")
        for image_id, each in zip(ids, pixels, strict=True):
            keypoints = np.c_[each, np.ones_like(each)].astype(np.float32)
            store.write_features(
                image_id, Features(keypoints, np.empty((0, 128), "u1"), np.zeros((len(each), 3), "u1"))
            )
        store.write_pairs(ids, list(pairs.values()))
        store.write_calibration({ids[0]: CAMERA}, dict.fromkeys(ids, ids[0]))


def quality(model: Path, poses: np.ndarray) -> list[object]:
    scene = tp.read_scene(model)
    return [scene.photo_count, position_error(scene.centres, centres_of(poses)[list(map(int, scene.names))])]


def rows(sides: list[int], colmap_minutes: float) -> Iterator[list[object]]:
    for side in sides:
        poses = survey(side, side)
        with tempfile.TemporaryDirectory() as scratch:
            work = Path(scratch)
            write_database(work / "database.db", poses, np.random.default_rng(0))
            own = measure(*TIEPOINT, "reconstruct", work / "database.db", work / "out")
            yield [len(poses), "tiepoint", own.seconds, 1, own.peak_gb, *quality(work / "out" / "sparse" / "0", poses)]
            try:
                run = measure_colmap("global", work, work, limit_s=60 * colmap_minutes)
            except TimeoutError:
                yield [len(poses), "COLMAP", f"stopped after {colmap_minutes:g} minutes", "", "", "", ""]
            else:
                scores = quality(work / "global" / "0", poses)
                yield [len(poses), "COLMAP", run.seconds, run.seconds / own.seconds, run.peak_gb, *scores]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", nargs="+", type=int, default=[32, 100], help="of the square grids of views")
    parser.add_argument("--colmap-minutes", type=float, default=20, help="after which COLMAP is stopped")
    arguments = parser.parse_args()
    measure(*TIEPOINT, "warmup")
    print_table(HEADER, rows(arguments.sides, arguments.colmap_minutes))
