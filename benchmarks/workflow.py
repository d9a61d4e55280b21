"""Time what surrounds a reconstruction, as whole commands: resuming, exporting, locating a photo, and video.

    python benchmarks/workflow.py PHOTOS [--truth truth.csv] [--kills N] [--video]

`--truth` (a name, then nine rotation and three centre values a row) scores the located photo. `--kills` kills that many
runs at random moments and checks each rerun. `--video` treats the photos as a film's frames.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from from_tests import write_video
from measuring import TIEPOINT, measure, print_table, read_true_centres
from PIL import Image

import tiepoint as tp
from tiepoint.placing.alignment import aligning

UNDISTORT = "import sys, zlib, pycolmap; pycolmap.undistort_images(*sys.argv[1:])"
Row = tuple[str, float, str]


def seconds(*command: object) -> float:
    return measure(*command).seconds


def exports(photos: Path, work: Path) -> Iterator[Row]:
    peer = seconds(sys.executable, "-c", UNDISTORT, work / "peer", work / "out" / "sparse" / "0", photos)
    yield "pycolmap.undistort_images", peer, ""
    for name in "splat", "nerfstudio", "openmvs":
        own = seconds(*TIEPOINT, "export", work / "out", work / name, "--format", name)
        yield f"export --format {name}", own, f"{peer / own:.1f}x faster"


def localizing(photos: Path, work: Path, truth_path: Path | None) -> Row:
    names = tp.read_scene(work / "out" / "sparse" / "0").photo_names()
    query = photos / names[len(names) // 2]
    (shutil.copytree(photos, work / "others") / names[len(names) // 2]).unlink()
    job = tp.reconstruct(work / "others", work / "without")
    found = tp.Localizer(job.folder).locate(query)
    result = f"{found.inliers} inliers"
    if truth_path:
        truth = read_true_centres(truth_path)
        to_truth = aligning(job.scene.centres, np.array([truth[name] for name in job.scene.photo_names()]))
        result += f", {np.linalg.norm(to_truth @ np.r_[found.position, 1] - truth[query.name]):.4f} from the truth"
    return "localize a photo left out", seconds(*TIEPOINT, "localize", job.folder, query), result


def killing(photos: Path, work: Path, kills: int, duration: float) -> Row:
    def model(out: Path) -> list[bytes]:
        return [path.read_bytes() for path in sorted(out.glob("sparse/*/*.bin"))]

    command, times, same = [*TIEPOINT, "reconstruct", photos, work / "killed"], [], 0
    for moment in np.random.default_rng().uniform(0, duration, kills):
        shutil.rmtree(work / "killed", ignore_errors=True)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            time.sleep(moment)
            process.kill()
        times.append(seconds(*command))
        same += model(work / "killed") == model(work / "out")
    return "rerun after a kill (mean)", float(np.mean(times)), f"{same} of {kills} models identical"


def filming(photos: Path, work: Path) -> Row:
    write_video(work / "film.mp4", [np.asarray(Image.open(path).convert("RGB")) for path in sorted(photos.iterdir())])
    own = seconds(*TIEPOINT, "reconstruct", work / "film.mp4", work / "film")
    job = tp.read_reconstruction(work / "film")
    frames = [int(Path(name).stem) for name in job.scene.photo_names()]
    result = (
        f"{len(frames)} of {len(job.report['photos'])} keyframes in one model, frames {min(frames)} to {max(frames)}"
    )
    return "reconstruct as a video", own, result


def rows(photos: Path, truth: Path | None, kills: int, video: bool, work: Path) -> Iterator[Row]:
    first = seconds(*TIEPOINT, "reconstruct", photos, work / "out")
    stages = tp.read_reconstruction(work / "out").report["seconds"]
    yield "reconstruct", first, ", ".join(f"{stage} {value:.2f}" for stage, value in stages.items())
    again = seconds(*TIEPOINT, "reconstruct", photos, work / "out")
    yield "rerun with nothing changed", again, f"{again / first:.0%} of the first run"
    if video:
        yield filming(photos, work)
    else:
        yield from exports(photos, work)
        yield localizing(photos, work, truth)
    if kills:
        yield killing(photos, work, kills, first)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--truth", type=Path)
    parser.add_argument("--kills", type=int, default=0)
    parser.add_argument("--video", action="store_true")
    with tempfile.TemporaryDirectory() as folder:
        print_table(("Command", "Seconds", "Result"), rows(**vars(parser.parse_args()), work=Path(folder)))
