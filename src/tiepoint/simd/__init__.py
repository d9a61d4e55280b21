"""Moved to `tiepoint.jit.simd`."""

from tiepoint.jit.simd import *  # noqa: F403
