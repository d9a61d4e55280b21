"""Time, memory and accuracy of whole commands, and the table that they are printed in."""

import csv
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

TIEPOINT = sys.executable, "-m", "tiepoint"


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_gb: float
    output: str


class Seconds(float):
    """What a function returns to `timed` when only a part of its work counts."""


def timed(function: Callable[[], Any], budget_s: float = 0.1) -> tuple[float, Any]:
    """The median seconds of as many calls as the budget allows, and the result."""
    times, end = [], time.perf_counter() + budget_s
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        result = function()
        times.append(result if isinstance(result, Seconds) else time.perf_counter() - start)
    return float(np.median(times)), result


def measure(*command: object, limit_s: float | None = None) -> Run:
    start = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        (timer := threading.Timer(limit_s, process.kill)).start()
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        timer.cancel()
    if limit_s and time.perf_counter() - start > limit_s:
        raise TimeoutError
    if status:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{output[-2000:]}")
    return Run(time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6), output)


def measure_colmap(*arguments: object, limit_s: float | None = None) -> Run:
    """A stage's own seconds, without those of starting Python."""
    run = measure(sys.executable, Path(__file__).with_name("colmap_stage.py"), *arguments, limit_s=limit_s)
    return replace(run, seconds=float(run.output.split()[-1]))


def read_true_centres(path: Path) -> dict[str, np.ndarray]:
    """A CSV file with a header, in which a row starts with a photo's name and ends with its x, y and z."""
    return {row[0]: np.array(row[-3:], float) for row in list(csv.reader(path.read_text().splitlines()))[1:]}


def position_error(centres: np.ndarray, truth: np.ndarray) -> float:
    """The mean distance after the best similarity."""
    from from_tests import distances_after_similarity  # here, since a command's peak memory starts from its parent's

    return distances_after_similarity(centres, truth).mean()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print(
            "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row) + " |",
            flush=True,
        )
