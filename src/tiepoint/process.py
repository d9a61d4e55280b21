"""Changing a setting of the whole process for a while, although calls on several threads may overlap.

Saving a setting and putting it back fails there: a call that starts second saves the first one's value, and restores it
last.
"""

import os
import re
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

_lock = threading.Lock()
_holders: Counter[Hashable] = Counter()
_changes: dict[Hashable, ExitStack] = {}


@contextmanager
def held(setting: Hashable, change: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
    """Of overlapping blocks that name one setting, the first to start enters `change()`; the last to end exits it."""
    with _lock:
        if not _holders[setting]:
            _changes[setting] = ExitStack()
            _changes[setting].enter_context(change())
        _holders[setting] += 1
    try:
        yield
    finally:
        with _lock:
            _holders[setting] -= 1
            if not _holders[setting]:
                _changes.pop(setting).close()


@contextmanager
def ignored_warnings(*, module: str = "", message: str = "", category: type[Warning] = Warning) -> Iterator[None]:
    """As `warnings.filterwarnings("ignore", ...)` for one block. It adds one filter and takes that one away again."""
    entry = ("ignore", re.compile(message), category, re.compile(module), 0)
    filters: Any = warnings.filters
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):  # the filters were reset meanwhile
            filters.remove(entry)


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)  # the thread that held it is not in the child
