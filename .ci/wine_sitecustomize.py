"""Gives Wine's clock the coarse tick of Windows's. Dask waits for a clock to stand still, and would wait for ever."""

import time

TICK_SECONDS = 1 / 64
_time = time.time
time.time = lambda: _time() // TICK_SECONDS * TICK_SECONDS
