"""How long-running stages tell of their progress, without knowing who listens."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, stage: str, done: int, total: int) -> None:
        """`done` of `total` steps of a stage are finished. `total` may grow."""


def silent(stage: str, done: int, total: int) -> None:
    """The `Progress` of a caller who does not listen."""
