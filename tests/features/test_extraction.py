import cv2
import numpy as np
import pytest

from tiepoint.features import extraction
from tiepoint.features.extraction import features_of
from tiepoint.features.neighbours import match_descriptors


def as_rgb(grey):
    return np.dstack([np.rint(grey).clip(0, 255).astype(np.uint8)] * 3)


@pytest.fixture
def texture(rng):
    layers = [cv2.GaussianBlur(rng.normal(size=(400, 400)), None, sigma) * sigma for sigma in (1.5, 3, 6)]
    return as_rgb(128 + 70 * sum(layers))


@pytest.mark.parametrize("reduced", [False, True])
@pytest.mark.parametrize(("sigma", "sign"), [(3, 1), (5, -1), (9, 1)])
def test_a_blob_is_found_at_its_centre_and_scale(sigma, sign, reduced, monkeypatch):
    if reduced:
        monkeypatch.setattr(extraction, "MAX_WORKING_PIXELS", 30_000)
    y, x = np.mgrid[:200, :230] + 0.5  # the centre of the top-left pixel is (0.5, 0.5)
    centre = 101.3, 88.8
    features = features_of(
        as_rgb(128 + sign * 100 * np.exp(-((x - centre[0]) ** 2 + (y - centre[1]) ** 2) / (2 * sigma**2)))
    )
    np.testing.assert_allclose(features.keypoints[0, :2], centre, atol=0.02 * sigma)
    # A difference of Gaussians is labelled with the finer of its two blurs, a sixth of an octave below its own.
    assert features.keypoints[0, 2] == pytest.approx(sigma / 2 ** (1 / 6), rel=0.06)
    assert features.descriptors[0, 0] % 2 == (sign < 0)


@pytest.mark.parametrize(("angle_deg", "zoom"), [(0, 1.3), (37, 1), (200, 0.7)])
def test_matches_follow_a_known_similarity(texture, angle_deg, zoom):
    warp = cv2.getRotationMatrix2D((200, 200), angle_deg, zoom)
    first, second = (
        features_of(texture),
        features_of(cv2.warpAffine(texture, warp, (400, 400), flags=cv2.INTER_CUBIC) // 2 + 40),
    )
    matches, _ = match_descriptors(first.descriptors, second.descriptors, 0.8)
    a, b = first.keypoints[matches[:, 0]], second.keypoints[matches[:, 1]]
    errors = np.linalg.norm((a[:, :2] - 0.5) @ warp[:, :2].T + warp[:, 2] + 0.5 - b[:, :2], axis=1)
    assert len(matches) > 400
    assert np.mean(errors < 1.5) > 0.95
    assert np.median(errors) < 0.25
    assert np.median(abs(np.angle(np.exp(1j * (b[:, 3] - a[:, 3] + np.radians(angle_deg)))))) < np.radians(4)


def test_descriptors_fit_byte_instructions_and_have_colmaps_length(texture):
    descriptors = features_of(texture).descriptors
    assert descriptors.max() <= 127
    np.testing.assert_allclose(np.linalg.norm(descriptors.astype(float), axis=1), 512, rtol=0.02)


def test_an_underexposed_photo_keeps_its_features(texture):
    assert len(features_of(texture // 5).keypoints) > 0.85 * len(features_of(texture).keypoints)


def test_masked_pixels_give_no_features(texture):
    mask = np.ones((400, 400), bool)
    mask[:, 150:] = False
    keypoints = features_of(texture, mask).keypoints
    assert len(keypoints) > 100
    assert (keypoints[:, 0] + 2 * keypoints[:, 2]).max() < 150


def test_a_busy_corner_does_not_take_every_keypoint(texture, monkeypatch):
    monkeypatch.setattr(extraction, "MAX_BLOBS", 400)
    texture[100:] = 128 + (texture[100:] - 128.0) * 0.6
    keypoints = features_of(texture).keypoints
    assert len(np.unique(keypoints[:, :3], axis=0)) == 400
    assert np.mean(keypoints[:, 1] > 100) > 0.3


@pytest.mark.parametrize("shape", [(1, 1), (5, 300), (300, 300)])
def test_blank_and_tiny_photos_have_no_features(shape):
    features = features_of(as_rgb(np.full(shape, 200)))
    assert (features.keypoints.shape, features.descriptors.shape, features.colours.shape) == ((0, 4), (0, 128), (0, 3))
