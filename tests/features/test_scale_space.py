import numpy as np
from scipy.ndimage import gaussian_filter

from tiepoint.features.scale_space import LEVELS, UNITS_PER_GREY, build_octave, sigma_of


def test_levels_are_gaussian_blurs(rng):
    image = (rng.integers(0, 256, (90, 101)) * UNITS_PER_GREY).astype(np.uint16)
    levels = build_octave(image, 0.5)
    for level in range(LEVELS):
        expected = gaussian_filter(image.astype(float), np.sqrt(sigma_of(level) ** 2 - 0.25))
        inner = np.s_[25:-25, 25:76]
        np.testing.assert_allclose(levels[level][inner], expected[inner], atol=0.1 * UNITS_PER_GREY)
