"""Time, memory and accuracy of whole commands, and the table that they are printed in."""

import csv
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

TIEPOINT = sys.executable, "-m", "tiepoint"


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_gb: float
    output: str


def measure(*command: object) -> Run:
    start = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{output[-2000:]}")
    return Run(time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6), output)


def measure_colmap(*arguments: object) -> Run:
    """A stage's own seconds, without those of starting Python."""
    run = measure(sys.executable, Path(__file__).with_name("colmap_stage.py"), *arguments)
    return replace(run, seconds=float(run.output.split()[-1]))


def read_true_centres(path: Path) -> dict[str, np.ndarray]:
    """A CSV file with a header, in which a row starts with a photo's name and ends with its x, y and z."""
    return {row[0]: np.array(row[-3:], float) for row in list(csv.reader(path.read_text().splitlines()))[1:]}


def position_error(centres: np.ndarray, truth: np.ndarray) -> float:
    """The mean distance after the best similarity."""
    centres, truth = centres - centres.mean(axis=0), truth - truth.mean(axis=0)
    turned = Rotation.align_vectors(truth, centres)[0].apply(centres)
    return np.linalg.norm(turned * np.vdot(turned, truth) / np.vdot(turned, turned) - truth, axis=1).mean()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print(
            "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row) + " |",
            flush=True,
        )
