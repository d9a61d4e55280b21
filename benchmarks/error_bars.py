"""The stated position sigmas against the true errors, on rendered photos through lenses that the model does not fit."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from from_tests import distances_after_similarity
from measuring import print_table
from scipy.spatial.distance import pdist

import tiepoint as tp
from tiepoint.demo.captures import loop, orbit, write_photos
from tiepoint.demo.renderer import World
from tiepoint.geometry.pose import centres_of

CAMERA = tp.Camera("SIMPLE_RADIAL", 800, 600, [700, 404, 297, -0.05])
PATHS = {"arc": orbit(10, arc_deg=120), "orbit": orbit(16), "walk": loop(60)[:14]}
HEADER = "Flaw, px", "Path", "Error, mm", "Error over sigma", "Within 3 sigma, %"


def add_flaw(folder: Path, flaw_px: float, rng: np.random.Generator) -> None:
    """The same waves in every photo, of about the photo's size."""
    pixels = np.dstack(np.meshgrid(np.arange(CAMERA.width), np.arange(CAMERA.height)))
    bent = (pixels + flaw_px * np.sin(pixels @ rng.normal(0, 0.008, (2, 2)) + rng.uniform(0, 6, 2))).astype(np.float32)
    for path in map(str, folder.iterdir()):
        cv2.imwrite(path, cv2.remap(cv2.imread(path), bent, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT))


def rows(flaws_px: list[float]) -> Iterator[list[object]]:
    for flaw_px in flaws_px:
        for seed, (name, poses) in enumerate(PATHS.items()):
            with tempfile.TemporaryDirectory() as scratch:
                write_photos(folder := Path(scratch, "photos"), World(), CAMERA, poses)
                add_flaw(folder, flaw_px, np.random.default_rng(seed))
                photos = tp.reconstruct(folder, Path(scratch, "out")).report["photos"]
            found, true = np.array([each["position"] for each in photos]), centres_of(poses)
            errors = distances_after_similarity(found, true)
            ratios = errors / [each["position_sigma"] for each in photos] * pdist(found).max() / pdist(true).max()
            yield [flaw_px, name, 1000 * errors.mean(), np.median(ratios), 100 * np.mean(ratios < 3)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flaws", nargs="+", type=float, default=[0, 0.3, 1], help="in pixels")
    print_table(HEADER, rows(parser.parse_args().flaws))
