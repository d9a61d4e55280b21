"""What `width.py` times. Each module has two SIZES, their UNIT, and `tasks(size, work)` for a scratch folder."""

from collections.abc import Callable
from typing import NamedTuple


class Task(NamedTuple):
    name: str
    own: Callable[[], object]
    peer_name: str = ""
    peer: Callable[[], object] | None = None
