import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tiepoint.geometry import pose, rotation


@pytest.mark.parametrize("angle", [0, 1e-10, 1, np.pi - 1e-9])
def test_conversions_agree_with_scipy(angle, rng):
    axes = rng.normal(size=(20, 3))
    vectors = angle * axes / np.linalg.norm(axes, axis=1)[:, None]
    matrices = Rotation.from_rotvec(vectors).as_matrix()
    np.testing.assert_allclose(rotation.rotations_from_vectors(vectors), matrices, atol=1e-14)
    np.testing.assert_allclose(rotation.rotation_from_vector(vectors[0]), matrices[0], atol=1e-14)
    np.testing.assert_allclose(rotation.vectors_from_rotations(matrices), vectors, atol=1e-14)


def test_a_pose_and_its_inverse_cancel(rng):
    centres = rng.normal(size=(5, 3))
    poses = pose.poses_from(rotation.rotations_from_vectors(rng.normal(size=(5, 3))), centres)
    np.testing.assert_allclose(pose.centres_of(poses), centres)
    np.testing.assert_allclose(pose.composed(pose.inverted(poses), poses), [np.eye(3, 4)] * 5, atol=1e-14)
    np.testing.assert_allclose(pose.transform(poses[0], centres[0]), 0, atol=1e-14)
