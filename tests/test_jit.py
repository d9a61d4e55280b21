"""The kernel cache, on a copy of the package in processes of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import tiepoint

SCRIPT = """
import tiepoint as tp
from tiepoint.geometry.camera import _project_all
pixel = tp.Camera("SIMPLE_PINHOLE", 9, 9, [2, 0, 0]).project([3, 0, 1])
print(pixel[0], len(_project_all.stats.cache_misses))
"""


def test_a_second_process_compiles_nothing_until_a_callee_in_another_file_changes(tmp_path):
    copy = shutil.copytree(Path(tiepoint.__file__).parent, tmp_path / "tiepoint", ignore=lambda *_: ["__pycache__"])

    def run():
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-B", "-c", SCRIPT], env=environment, text=True).split()

    assert run() == ["6.0", "1"]
    assert run() == ["6.0", "0"]
    callee = copy / "geometry" / "lens.py"
    callee.write_text(callee.read_text().replace("fx * bent_u + lens[CX]", "fx * bent_u + lens[CX] + 1"))
    assert run() == ["7.0", "1"]
