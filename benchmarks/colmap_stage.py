"""One stage of COLMAP with its default settings, in a process of its own. The last line printed is its seconds.

python benchmarks/colmap_stage.py front|global|incremental|tuned PHOTOS WORK [--one-camera] [--sequential]
"""

import shutil
import sys
import time
from pathlib import Path

import pycolmap


def largest_model(folder: Path) -> pycolmap.Reconstruction | None:
    models = [pycolmap.Reconstruction(path.parent) for path in folder.rglob("cameras.bin")]
    return max(models, key=lambda model: model.num_reg_images(), default=None)


def run(stage: str, photos: Path, work: Path, flags: list[str]) -> float:
    database, out = work / "database.db", work / stage
    out.mkdir(parents=True)
    if stage in ("global", "incremental"):
        database = shutil.copy(database, work / f"{stage}.db")
    start = time.perf_counter()
    if stage == "front":
        mode = pycolmap.CameraMode.SINGLE if "--one-camera" in flags else pycolmap.CameraMode.AUTO
        pycolmap.extract_features(database, photos, camera_mode=mode)
        (pycolmap.match_sequential if "--sequential" in flags else pycolmap.match_exhaustive)(database)
    elif stage == "global":
        pycolmap.calibrate_view_graph(database)
        pycolmap.global_mapping(database, photos, out)
    elif stage == "incremental":
        pycolmap.incremental_mapping(database, photos, out)
    elif model := largest_model(work / "global"):
        expert = pycolmap.BundleAdjustmentOptions(refine_principal_point=True, print_summary=False)
        expert.ceres.loss_function_type = pycolmap.LossFunctionType.CAUCHY
        expert.ceres.solver_options.function_tolerance = 1e-5
        pycolmap.bundle_adjustment(model, expert)
        model.write(out)
    return time.perf_counter() - start


if __name__ == "__main__":
    pycolmap.logging.minloglevel = 2
    pycolmap.set_random_seed(0)
    print(run(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:]))
