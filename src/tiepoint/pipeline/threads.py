"""Keeping libraries from starting threads of their own while tiepoint's pool fills the cores."""

from collections.abc import Iterator
from contextlib import contextmanager

import cv2

from tiepoint.parallel import serial_blas


@contextmanager
def serial_libraries() -> Iterator[None]:
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with serial_blas():
            yield
    finally:
        cv2.setNumThreads(before)
