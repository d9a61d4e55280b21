"""The made data and the scoring that benchmarks share with the tests."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from fitting_data import CASES, PINHOLE, decay, largest_positive
from photographs import distances_after_similarity, write_video

__all__ = ["CASES", "PINHOLE", "decay", "distances_after_similarity", "largest_positive", "write_video"]
