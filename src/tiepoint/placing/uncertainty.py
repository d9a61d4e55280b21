"""Error bars on poses and calibration."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.mapping.redundancy import adjust_capture
from tiepoint.scene.scene import Scene


@dataclass(frozen=True)
class Uncertainty:
    """Standard deviations. A pose's are along its least certain direction."""

    gauge: str  # what they are relative to
    camera_sigmas: list[Floats]
    pose_covariances: Floats
    position_sigmas: Floats
    rotation_sigmas_deg: Floats

    @staticmethod
    def of(scene: Scene, options: dict[str, Any]) -> "Uncertainty":
        """For a scene that is at its optimum under these keywords of `adjust_capture`."""
        covariance = adjust_capture(scene, **options, max_iterations=0, covariance="cameras").covariance
        assert covariance and covariance.poses is not None and covariance.centres is not None
        return Uncertainty(
            covariance.gauge,
            [np.sqrt(each.diagonal().clip(0)) for each in covariance.intrinsics],
            covariance.poses,
            _largest_sigmas(covariance.centres),
            np.degrees(_largest_sigmas(covariance.poses[:, :3, :3])),
        )

    @staticmethod
    def unknown(scene: Scene) -> "Uncertainty":
        per_photo, cameras = np.full(scene.photo_count, np.nan), [each.params * np.nan for each in scene.cameras]
        return Uncertainty("not computed", cameras, np.full((scene.photo_count, 6, 6), np.nan), per_photo, per_photo)


def _largest_sigmas(covariances: Floats) -> Floats:
    is_finite = np.isfinite(np.abs(covariances).max(axis=(1, 2)))
    variances = np.linalg.eigvalsh(np.where(is_finite[:, None, None], covariances, 0))[:, -1]
    return np.where(is_finite, np.sqrt(variances.clip(0)), np.inf)
