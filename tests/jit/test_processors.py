"""The matcher as each kind of x86 processor gets it. All are compiled; those that this one can execute are run."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from tiepoint.jit.simd import CPU_FEATURES

SCRIPT = """
import sys, numba, pytest
from tiepoint.features.neighbours import _search_all

words = numba.types.Array(numba.int32, 2, "C", readonly=True)
_search_all.compile(signature := (words, words, numba.int64, numba.int32[:, ::1]))
code = _search_all.inspect_asm(signature)
print(*(name for name in ("vpdpbusd", "vpmaddubsw", "ymm", "zmm") if name in code))
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[1:]]) if sys.argv[1:] else 0)
"""
AGAINST_BRUTE_FORCE = Path(__file__).parents[1] / "features" / "test_neighbours.py"


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="needs an x86 processor")
@pytest.mark.parametrize(
    ("features", "instructions"),
    [
        pytest.param([], "", id="portable"),
        pytest.param(["+avx2"], "vpmaddubsw ymm", id="AVX2"),
        pytest.param(["+avx2", "+avxvnni"], "vpdpbusd ymm", id="AVX-VNNI"),
        pytest.param(["+avx512f", "+avx512bw"], "vpmaddubsw zmm", id="AVX-512"),
        pytest.param(["+avx512f", "+avx512bw", "+avx512vnni"], "vpdpbusd zmm", id="AVX-512 VNNI"),
    ],
)
def test_the_matcher_uses_the_processors_own_instruction_and_agrees_with_brute_force(features, instructions, tmp_path):
    target = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": ",".join(features), "NUMBA_CACHE_DIR": str(tmp_path)}
    tests = [AGAINST_BRUTE_FORCE] if set(features) <= set(CPU_FEATURES) else []
    command = [sys.executable, "-c", SCRIPT, *tests]
    ended = subprocess.run(command, env=os.environ | target, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    used = set(ended.stdout.splitlines()[0].split())
    assert used - {"ymm" if "zmm" in used else ""} == set(instructions.split())
