import numpy as np

from tiepoint.features.patches import SAMPLES, align_patches, cut_patches


def test_a_patch_that_fixes_no_position_never_gets_a_sigma_of_nan(rng):
    """Around a lone speck the normal equations are singular, and rounding may make a variance negative."""
    slots = np.arange(2000, dtype=np.int32)
    image = (16_000 + 9000 * (rng.random((256, 256)) < 0.004)).astype(np.uint16)
    frames = np.float32(np.c_[rng.uniform(20, 236, (len(slots), 2)), np.tile([1, 0, 0, 1], (len(slots), 1))])
    patches, quality = np.zeros((len(slots), SAMPLES), np.uint16), np.empty((len(slots), 2), np.float32)
    cut_patches(image, frames, slots, patches)
    align_patches(image, frames, slots, patches, quality)
    is_settled = np.isfinite(quality[:, 0])
    assert is_settled.any() and (quality[is_settled, 1] >= 0).all()
