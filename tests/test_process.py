"""Overlapping calls leave the process as they found it."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import permutations

import cv2
import pytest
from threadpoolctl import ThreadpoolController

from tiepoint.pipeline.threads import serial_libraries
from tiepoint.process import held, ignored_warnings


def settings():
    blas = ThreadpoolController().select(user_api="blas").info()
    return cv2.getNumThreads(), [each["num_threads"] for each in blas], list(warnings.filters)


@contextmanager
def on_a_thread(block):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(block.__enter__).result()
        yield thread
        thread.submit(block.__exit__, None, None, None).result()


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_libraries_stay_serial_until_the_last_call_ends_and_are_then_as_before(order):
    before, calls = settings(), [ExitStack() for _ in order]
    threads = [call.enter_context(on_a_thread(serial_libraries())) for call in calls]
    for index in order:
        opencv, blas, _ = threads[index].submit(settings).result()
        calls[index].close()
        assert opencv == 1 and set(blas) <= {1}
    assert settings() == before


def test_overlapping_filters_ignore_only_their_own_warnings_and_are_all_removed():
    before, first, second = settings(), ExitStack(), ExitStack()
    with pytest.warns(UserWarning) as heard:
        inside = settings()
        first.enter_context(ignored_warnings(message="Glyph"))
        second.enter_context(ignored_warnings(message="Glyph"))
        first.close()
        warnings.warn("Glyph during", stacklevel=1)
        warnings.warn("Other", stacklevel=1)
        second.close()
        warnings.warn("Glyph after", stacklevel=1)
        assert settings() == inside
    assert [str(each.message) for each in heard] == ["Other", "Glyph after"]
    assert settings() == before


def test_a_change_that_fails_is_tried_again():
    with pytest.raises(ZeroDivisionError), held("setting", lambda: 1 / 0):
        pass
    with held("setting", lambda: ignored_warnings(message="changed")):
        assert warnings.filters[0][1].pattern == "changed"
