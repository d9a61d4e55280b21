"""Moved to `tiepoint.jit.simd.byte_products`."""

from tiepoint.jit.simd.byte_products import *  # noqa: F403
