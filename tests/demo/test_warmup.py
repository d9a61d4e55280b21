import subprocess
import sys

SCRIPT = """
import importlib, pkgutil, tiepoint
from tiepoint.demo.warmup import warm_up

warm_up()
for found in pkgutil.walk_packages(tiepoint.__path__, "tiepoint."):
    if found.name != "tiepoint.__main__":
        members = vars(importlib.import_module(found.name)).items()
        print(*(f"{found.name}.{name}" for name, each in members if getattr(each, "signatures", None) == []))
"""


def test_no_kernel_is_left_to_compile():
    left = set(subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split())
    assert left <= {"tiepoint.estimation.refinement._reweigh"}  # only kernels call it, and theirs hold a copy
