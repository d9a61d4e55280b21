import cv2
import numpy as np
from prisms import texture

from tiepoint.features.extraction import features_of
from tiepoint.features.verification import match_pair, strengthened


def test_blurred_and_noisy_frames_get_more_matches_and_right_ones(rng):
    scene, warp = cv2.GaussianBlur(texture(0, 320, 240), (0, 0), 2), cv2.getRotationMatrix2D((160, 120), 4, 1.05)
    frames = scene, cv2.blur(cv2.warpAffine(scene, warp, (320, 240), borderMode=cv2.BORDER_REFLECT), (11, 1))
    first, second = (
        features_of(np.dstack([(each + rng.normal(0, 8, each.shape)).clip(0, 255).astype(np.uint8)] * 3))
        for each in frames
    )
    weak = match_pair((0, 1), first, second, 320, 0)
    here, there = strengthened(weak, first, second, 320, 0).matches.T
    misses = np.linalg.norm(
        first.keypoints[here, :2] @ warp[:, :2].T + warp[:, 2] - second.keypoints[there, :2], axis=1
    )
    assert np.sum(misses < 4) > 1.15 * len(weak.matches) and np.mean(misses < 4) > 0.85
