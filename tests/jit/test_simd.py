import numpy as np

from tiepoint.jit import kernel, simd

LANES = 16


@kernel
def exercise(a, b, out):
    x, y = simd.load(a, 1, LANES), simd.convert(simd.load(b, 0, LANES), np.float32)
    z = simd.splat(np.float32(1), LANES)
    z += 2 * x * y - x / (y + 1)
    simd.store(out, 0, simd.where((x > 0) & (y <= 100), -z, simd.sqrt(simd.maximum(x, 0.25))))
    return simd.total(x), simd.lane(y, 3), simd.mask_bits(x < 0), simd.trailing_zeros(simd.mask_bits(x < 0))


def test_vectors_agree_with_numpy(rng):
    a, b, out = rng.normal(size=17).astype("f4"), rng.integers(0, 256, 16, "u1"), np.empty(16, "f4")
    total, lane, bits, first = exercise(a, b, out)
    x, y = a[1:], b.astype(float)
    expected = np.where((x > 0) & (y <= 100), -(1 + 2 * x * y - x / (y + 1)), np.sqrt(np.maximum(x, 0.25)))
    np.testing.assert_allclose(out, expected, rtol=1e-5)
    np.testing.assert_allclose(total, x.sum(), rtol=1e-5)
    assert first == np.argmax(x < 0)
    assert (lane, bits) == (b[3], sum(1 << i for i in np.flatnonzero(x < 0)))
