"""Rotation matrices, rotation vectors and quaternions. An update is a small rotation applied on the left."""

import math

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.geometry.algebra import Matrix3, Vector3, dot
from tiepoint.jit import jitable


@jitable
def rotation_from_vector(vector: Vector3) -> Matrix3:
    """Rodrigues' formula, through the half angle so that small rotations lose no digits."""
    angle = math.sqrt(dot(vector, vector))
    factor = math.sin(angle / 2) / angle if angle > 1e-150 else 0.5
    return rotation_from_quaternion(math.cos(angle / 2), vector[0] * factor, vector[1] * factor, vector[2] * factor)


@jitable
def rotation_from_quaternion(w: float, x: float, y: float, z: float) -> Matrix3:
    """The rotation of a unit quaternion. From Python it takes arrays too."""
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        (2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    )


def rotations_from_quaternions(quaternions: Floats) -> Floats:
    """n×4 quaternions (w first, any length) to n×3×3 rotations."""
    unit = quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)
    return np.ascontiguousarray(np.moveaxis(np.array(rotation_from_quaternion(*unit.T)), 2, 0))


def rotations_from_vectors(vectors: Floats) -> Floats:
    """n×3 rotation vectors to n×3×3 rotations."""
    half_angle = np.linalg.norm(vectors, axis=1, keepdims=True) / 2
    return rotations_from_quaternions(np.hstack([np.cos(half_angle), vectors * np.sinc(half_angle / np.pi) / 2]))


def quaternions_from_rotations(rotations: Floats) -> Floats:
    """n×3×3 rotations to unit quaternions with w first and not negative: the largest row of 4qqᵀ, normalised."""
    trace = np.trace(rotations, axis1=1, axis2=2)
    outer = np.empty((len(rotations), 4, 4))
    outer[:, 0, 0] = 1 + trace
    outer[:, 0, 1:] = outer[:, 1:, 0] = rotations[:, [2, 0, 1], [1, 2, 0]] - rotations[:, [1, 2, 0], [2, 0, 1]]
    outer[:, 1:, 1:] = rotations + rotations.mT + (1 - trace)[:, None, None] * np.eye(3)
    rows = outer[np.arange(len(outer)), np.diagonal(outer, axis1=1, axis2=2).argmax(axis=1)]
    return rows / np.copysign(np.linalg.norm(rows, axis=1, keepdims=True), rows[:, :1])


def vectors_from_rotations(rotations: Floats) -> Floats:
    """n×3×3 rotations to rotation vectors of length up to π."""
    quaternions = quaternions_from_rotations(rotations)
    half_angle = np.arctan2(np.linalg.norm(quaternions[:, 1:], axis=1), quaternions[:, 0])
    return 2 * quaternions[:, 1:] / np.sinc(half_angle / np.pi)[:, None]


def rotation_angles_deg(rotations: Floats) -> Floats:
    return np.degrees(np.linalg.norm(vectors_from_rotations(rotations), axis=1))


def nearest_rotation(matrices: Floats) -> Floats:
    """To one matrix or each of a stack. For Σ target sourceᵀ it is the best `target_from_source` (Kabsch 1976)."""
    left, _, right = np.linalg.svd(matrices)
    nearest = left @ right
    if (is_mirror := np.linalg.det(nearest) < 0).any():
        nearest -= 2 * is_mirror[..., None, None] * left[..., -1:] * right[..., -1:, :]
    return nearest
