"""Error bars on poses, calibration and points.

They are those of the most general lens that the photos might have, whatever the mapper chose or held, so they include
what its lens model leaves out. Without a survey they are stated after the similarity that best fits the truth.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tiepoint.arrays import Floats, Mask
from tiepoint.bundle.gauge import Motions
from tiepoint.bundle.options import AdjustOptions
from tiepoint.bundle.priors import ScenePrior
from tiepoint.bundle.simulation import ErrorSamples, sample_errors, sampled_point_covariances
from tiepoint.bundle.unknowns import CENTRE, ROTATION
from tiepoint.geometry.camera import params_from_lens
from tiepoint.geometry.graphs import unique_edges
from tiepoint.mapping.calibration.record import Calibration, Intrinsics
from tiepoint.mapping.redundancy import followers_problem, keyframe_scene, leading_keyframes, with_short_tracks
from tiepoint.mapping.refinement import calibrated_options
from tiepoint.scene.scene import Scene

MAX_ROTATION_SIGMA_DEG = 8.0  # beyond it a pose is not determined
SURVEYED, BEST_FIT = (
    "in the frame of the survey",
    "after the similarity that best fits the cameras to their true places",
)


@dataclass(frozen=True)
class Uncertainty:
    """Standard deviations. Those of a position or a rotation are along its least certain direction."""

    gauge: str  # what they are relative to
    camera_sigmas: list[Floats]
    position_sigmas: Floats
    rotation_sigmas_deg: Floats
    point_sigmas: Floats
    is_determined: Mask  # for each photo

    @staticmethod
    def of(
        scene: Scene,
        calibrations: Sequence[Calibration],
        survey: Sequence[ScenePrior] = (),
        keyframes: Sequence[int] = (),
        pose_errors: Floats | None = None,
    ) -> "Uncertainty":
        """`survey` has the measurements that the scene was adjusted to, which name no photos but `keyframes`.

        `pose_errors` (photos×6×n) are independent motions, of one sigma each, that those measurements do not show.
        """
        general, options = generalised(scene, calibrations)
        samples = capture_errors(general, replace(options, priors=[*options.priors, *survey]), keyframes)
        if pose_errors is not None:
            signs = np.random.default_rng(1).choice([-1, 1], (pose_errors.shape[2], samples.poses.shape[2]))
            samples = samples._replace(poses=samples.poses + pose_errors @ signs)
        if not survey:
            samples = samples._replace(poses=after_best_similarity(samples.poses, scene.centres))
        users = np.unique(scene.camera_of_photo, return_index=True)[1]
        camera_sigmas = [
            np.sqrt(np.square(params_from_lens(camera.model) @ samples.lenses[user]).mean(axis=1))
            * bool(calibration.free)
            for camera, calibration, user in zip(scene.cameras, calibrations, users, strict=True)
        ]
        is_determined = _turns_from_neighbours_deg(scene, samples.poses) < MAX_ROTATION_SIGMA_DEG
        points = largest_sigmas(sampled_point_covariances(general, options.scale, samples))
        return Uncertainty(
            SURVEYED if survey else BEST_FIT, camera_sigmas, *pose_sigmas(samples.poses), points, is_determined
        )

    @staticmethod
    def unknown(scene: Scene) -> "Uncertainty":
        per_photo, cameras = np.full(scene.photo_count, np.nan), [each.params * np.nan for each in scene.cameras]
        return Uncertainty(
            "not computed", cameras, per_photo, per_photo, np.full(len(scene.points), np.nan), np.isnan(per_photo)
        )


def generalised(scene: Scene, calibrations: Sequence[Calibration]) -> tuple[Scene, AdjustOptions]:
    """The same scene with every lens term that it might have, and options that free them under their true priors."""
    is_shared = (np.bincount(scene.camera_of_photo, minlength=len(calibrations)) > 1).tolist()
    general = list(map(Intrinsics.generalised, map(Intrinsics, scene.cameras, calibrations), is_shared))
    records: dict[Calibration, Calibration] = {}
    freed = [records.setdefault(old, new.calibration) for old, new in zip(calibrations, general, strict=True)]
    scene = replace(scene, cameras=[each.camera for each in general])
    return scene, calibrated_options(scene, freed, np.ones(len(freed)))


def capture_errors(scene: Scene, options: AdjustOptions, keyframes: Sequence[int] = ()) -> ErrorSamples:
    """A photo that follows a keyframe has that one's error, which stands for that of the points, plus its own."""
    rng, leaders = np.random.default_rng(0), leading_keyframes(scene, np.asarray(keyframes, int))
    samples = sample_errors(with_short_tracks(led := keyframe_scene(scene, leaders)), options, rng)
    if led is scene:
        return samples
    own, follows = sample_errors(*followers_problem(scene, leaders, options), rng), leaders != np.arange(len(leaders))
    poses, lenses, fields = (each[leaders] for each in samples[:3])
    poses[follows] += own.poses[follows]
    lenses[follows] += own.lenses[follows]
    return ErrorSamples(poses, lenses, fields, samples.noise)


def after_best_similarity(pose_errors: Floats, centres: Floats) -> Floats:
    """The similarity is fitted to the centres. Orientations settle what those leave open, as a line of them does."""
    motions = Motions.around(centres)
    effects, weights = motions.of_poses(centres), np.repeat([motions.reach / np.sqrt(len(centres)), 1], 3)[:, None]
    fitted = np.linalg.lstsq(*((weights * each).reshape(-1, each.shape[2]) for each in (effects, pose_errors)))[0]
    return pose_errors - effects @ fitted


def _turns_from_neighbours_deg(scene: Scene, pose_errors: Floats) -> Floats:
    """Each photo's least sigma against those that share its points, so that drift along a chain does not count."""
    photos, points = (
        each[np.argsort(scene.point_index, kind="stable")] for each in (scene.photo_index, scene.point_index)
    )
    edges = unique_edges(np.column_stack([photos[:-1], photos[1:]])[points[:-1] == points[1:]])
    least = np.full(scene.photo_count, np.inf)
    for some in np.array_split(edges, len(edges) // 10_000 + 1):
        np.minimum.at(least, some, pose_sigmas(pose_errors[some[:, 0]] - pose_errors[some[:, 1]])[1][:, None])
    return least


def pose_sigmas(pose_errors: Floats) -> tuple[Floats, Floats]:
    """Of each photo's position, and of its rotation in degrees."""
    covariances = pose_errors @ pose_errors.mT / pose_errors.shape[2]
    return largest_sigmas(covariances[:, CENTRE, CENTRE]), np.degrees(
        largest_sigmas(covariances[:, ROTATION, ROTATION])
    )


def largest_sigmas(covariances: Floats) -> Floats:
    """By the closed form for a symmetric 3×3 matrix (Smith 1961), since LAPACK takes a microsecond for each."""
    (xx, xy, xz), (_, yy, yz), (_, _, zz) = np.moveaxis(covariances, 0, 2)
    with np.errstate(invalid="ignore", over="ignore"):
        mean = (xx + yy + zz) / 3
        xx, yy, zz = xx - mean, yy - mean, zz - mean
        radius = np.sqrt((xx * xx + yy * yy + zz * zz) / 6 + (xy * xy + xz * xz + yz * yz) / 3)
        determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
        angle = np.arccos(np.clip(determinant / (2 * radius**3 + 1e-300), -1, 1)) / 3
        return np.sqrt(np.nan_to_num(mean + 2 * radius * np.cos(angle), nan=np.inf, posinf=np.inf))
