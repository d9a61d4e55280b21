"""Keeping libraries from starting threads of their own while tiepoint's pool fills the cores."""

from collections.abc import Iterator
from contextlib import contextmanager

import cv2

from tiepoint.parallel import serial_blas
from tiepoint.process import held


@contextmanager
def serial_libraries() -> Iterator[None]:
    with held("OpenCV's threads", _serial_opencv), serial_blas():
        yield


@contextmanager
def _serial_opencv() -> Iterator[None]:
    # Both 0 and 1 mean no threads, but 1 also waits for OpenCV's workers to end, which in a forked child is for ever.
    before = cv2.getNumThreads()
    cv2.setNumThreads(0)
    try:
        yield
    finally:
        cv2.setNumThreads(before if before > 1 else 0)
