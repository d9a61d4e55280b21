"""Time every public function and command on a small and a large input, beside a peer where there is one.

    python benchmarks/width.py [fitting] [adjusting] [files] [photos] [--only TEXT]

All inputs are made here, and everything runs with its default threads. "Speed" is the peer's time over tiepoint's.
"Growth" is the time for each row, observation or photo at the large size over that at the small one.
"""

import argparse
import tempfile
import warnings
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from measuring import print_table, timed

PARTS = "fitting", "adjusting", "files", "photos"


def measured(part: str, size: int, only: str) -> Iterator[tuple[str, str, float, float | None]]:
    with tempfile.TemporaryDirectory() as work:
        for task in import_module(f"tasks.{part}").tasks(size, Path(work)):
            if only in task.name:
                task.own()  # loads the kernels
                yield task.name, task.peer_name, timed(task.own)[0], task.peer and timed(task.peer)[0]


def rows(part: str, only: str, slower: list[tuple[float, str]]) -> Iterator[list[object]]:
    sizes = import_module(f"tasks.{part}").SIZES
    for both in zip(*(list(measured(part, size, only)) for size in sizes), strict=True):
        (name, peer_name, *_), cells = both[0], []
        for size, (_, _, own, peer) in zip(sizes, both, strict=True):
            cells += [f"{1e3 * own:.3g}" if own < 1 else f"{1e3 * own:,.0f}", f"{peer / own:.2f}x" if peer else ""]
            slower += [(peer / own, f"{name} at {size:,}")] if peer and peer < own else []
        yield [name, peer_name, *cells, f"{both[1][2] / both[0][2] * sizes[0] / sizes[1]:.2f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", default=PARTS)
    parser.add_argument("--only", default="", metavar="TEXT", help="the tasks whose names hold this")
    arguments, slower = parser.parse_args(), []
    warnings.simplefilter("ignore")  # the peers' own
    for part in arguments.parts:
        module = import_module(f"tasks.{part}")
        at_sizes = [cell for size in module.SIZES for cell in (f"ms, {size:,} {module.UNIT}", "Speed")]
        print_table([part.title(), "Peer", *at_sizes, "Growth"], rows(part, arguments.only, slower))
        print()
    print("Slower than the peer:", "; ".join(f"{name} ({ratio:.2f}x)" for ratio, name in sorted(slower)) or "nothing")
