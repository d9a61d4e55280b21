"""The kernel cache, on a copy of the package in processes of its own."""

import errno
import importlib.util
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import tiepoint

CALLEE = """
from tiepoint.jit import jitable

@jitable
def offset():
    return 1
"""
CALLER = """
from tiepoint.callee import offset
from tiepoint.jit import kernel

@kernel
def shifted(x):
    return x + offset()
"""
REPORT = """
from tiepoint.caller import shifted
print(shifted(10), "compiled" if shifted.stats.cache_misses else "loaded")
"""
EDIT = """
path = Path(sys.argv[1], "callee.py")
path.write_text(path.read_text().replace("return 1", "return 20"))
"""


@pytest.fixture
def run(tmp_path):
    """Runs the steps in a new process, which has the two modules above in its tiepoint."""
    copy = shutil.copytree(Path(tiepoint.__file__).parent, tmp_path / "tiepoint", ignore=lambda *_: ["__pycache__"])
    (copy / "callee.py").write_text(CALLEE)
    (copy / "caller.py").write_text(CALLER)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run(*steps):
        script = "\n".join(["import sys; from pathlib import Path", *steps])
        return subprocess.check_output([sys.executable, "-c", script, copy], env=environment, text=True).splitlines()

    return run


def test_a_second_process_compiles_nothing_until_a_callee_in_another_file_changes(run):
    assert run(REPORT) == ["11 compiled"]
    assert run(REPORT, "print('numba.np.linalg' in sys.modules)") == ["11 loaded", "False"]  # nor imports the compiler
    assert run(EDIT, REPORT) == ["30 compiled"]


@pytest.mark.parametrize("imported", ["callee", "caller"])
def test_code_imported_before_an_edit_is_not_cached_as_the_edited_code(run, imported):
    assert run(f"import tiepoint.{imported}", EDIT, REPORT) == ["11 compiled"]
    assert run(REPORT) == ["30 compiled"]


def test_code_reloaded_after_an_edit_is_not_taken_from_the_cache(run):
    reload = "from importlib import reload; import tiepoint; reload(tiepoint.callee); reload(tiepoint.caller)"
    assert run(REPORT, EDIT, reload, REPORT) == ["11 compiled", "30 compiled"]


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Gives one kernel again and again as a new process would find it, with its cache in `tmp_path`."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    path = tmp_path / "doubling.py"
    path.write_text("from tiepoint.jit import kernel\n@kernel\ndef twice(x): return 2 * x")

    def fresh_kernel():
        specification = importlib.util.spec_from_file_location("doubling", path)
        monkeypatch.setitem(sys.modules, "doubling", module := importlib.util.module_from_spec(specification))
        specification.loader.exec_module(module)
        return module.twice

    return fresh_kernel


def test_a_damaged_file_is_compiled_again_and_replaced(fresh_kernel, tmp_path, rng):
    assert fresh_kernel()(21) == 42
    (path,) = (tmp_path / "cache").glob("*/*")
    whole = path.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in (0, len(whole) // 3, len(whole) - 1)]
    for damaged in b"", whole[:32], whole[:-1], bytes(len(whole)), rng.bytes(len(whole)), *flipped:
        path.write_bytes(damaged)
        for is_healed in False, True:
            twice = fresh_kernel()
            assert (twice(21), bool(twice.stats.cache_hits)) == (42, is_healed)


def test_a_full_disk_costs_one_line_and_leaves_no_file(fresh_kernel, tmp_path, monkeypatch, caplog):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    assert (fresh_kernel()(21), fresh_kernel()(0.5)) == (42, 1)
    (warning,) = [record.message for record in caplog.records if record.levelno >= logging.WARNING]
    assert "No space left on device" in warning
    assert list((tmp_path / "cache").glob("*/*")) == []


def test_kernels_run_where_no_folder_can_be_made_for_them(fresh_kernel, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(os, "makedirs", refuse)
    assert fresh_kernel()(21) == 42
