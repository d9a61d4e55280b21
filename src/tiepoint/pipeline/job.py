"""What all stages of a job share."""

import time
from dataclasses import dataclass
from typing import Any

from tiepoint.formats.ledger import Ledger
from tiepoint.pipeline.inputs import Inputs
from tiepoint.pipeline.options import Options
from tiepoint.progress import Progress


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        """Count the time since the last lap as this stage's."""
        before, self._last = self._last, time.perf_counter()
        self.seconds[stage] = round(self.seconds.get(stage, 0) + self._last - before, 3)


@dataclass(frozen=True)
class Job:
    inputs: Inputs
    options: Options
    source: str  # a hash of all that the results depend on
    ledger: Ledger  # of the output folder
    stopwatch: Stopwatch
    progress: Progress
    executor: Any  # an address, a Dask client, an Executor or None
