"""Finding marked points in a model, and the marks that are on the wrong target."""

from dataclasses import dataclass, replace

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.geometry.triangulation import POINTS_PER_TRACK, Sightings, triangulate_tracks
from tiepoint.placing.survey import Survey
from tiepoint.scene.scene import Scene

MARK_SIGMA_PX = 1.0
MARK_TOLERANCE_DIAGONALS = 0.005  # a mark that is further from its point's projection is on another target
MIN_ANGLE_DEG = 1.0


@dataclass(frozen=True)
class Marks:
    """The marks in a scene's photos, a row each, sorted by point."""

    labels: list[str]  # of the points
    point: Integers
    photo: Integers
    pixels: Floats

    @staticmethod
    def of(survey: Survey, scene: Scene) -> "Marks":
        row_of = {name: row for row, name in enumerate(scene.photo_names())}
        rows = sorted({(label, row_of[photo], pixel) for label, photo, pixel in survey.marks if photo in row_of})
        labels, point = np.unique([label for label, _, _ in rows], return_inverse=True)
        photo, pixels = np.array([row[1] for row in rows], np.int32), np.array([row[2] for row in rows], float)
        return Marks(labels.tolist(), point, photo, pixels.reshape(-1, 2))

    def positions_in(self, known: dict[str, Floats]) -> Floats:
        return np.array([known.get(label, np.full(3, np.nan)) for label in self.labels]).reshape(-1, 3)

    def triangulated(self, scene: Scene) -> tuple[Floats, Mask]:
        """Where two or more marks of a point agree, else NaN; and the marks that agree."""
        if not self.labels:
            return np.empty((0, 3)), np.empty(0, bool)
        views = np.array([np.hypot(each.width, each.height) / each.focal_length for each in scene.cameras])
        tolerances = MARK_TOLERANCE_DIAGONALS * views[scene.camera_of_photo[self.photo]]
        starts = np.searchsorted(self.point, np.arange(len(self.labels) + 1))
        sightings = Sightings(starts, self.photo, self._rays(scene).astype(np.float32), tolerances, scene.centres)
        points, owner = triangulate_tracks(sightings, MIN_ANGLE_DEG)
        return points[::POINTS_PER_TRACK], owner == POINTS_PER_TRACK * self.point

    def located(self, scene: Scene, expected: Floats) -> tuple[Floats, Mask]:
        """As `triangulated`, but a point without two marks that agree lies on the ray nearest to where it should."""
        points, agrees = self.triangulated(scene)
        rays, centres = self._rays(scene), scene.centres[self.photo]
        depths = np.sum((expected[self.point] - centres) * rays, axis=1, keepdims=True)
        nearest = centres + np.where(depths > 0, depths, np.nan) * rays
        misses = np.linalg.norm(nearest - expected[self.point], axis=1)
        for row in np.argsort(misses):
            if np.isnan(points[self.point[row], 0]) and np.isfinite(misses[row]):
                points[self.point[row]], agrees[row] = nearest[row], True
        return points, agrees

    def added_to(self, scene: Scene, points: Floats, used: Mask) -> Scene:
        """The scene with the marked points after its own, for adjusting."""
        return replace(
            scene,
            points=np.vstack([scene.points, np.nan_to_num(points)]),
            photo_index=np.r_[scene.photo_index, self.photo[used]],
            point_index=np.r_[scene.point_index, len(scene.points) + self.point[used]],
            pixels=np.vstack([scene.pixels, self.pixels[used]]),
            sigmas=None if scene.sigmas is None else np.r_[scene.sigmas, np.full(used.sum(), MARK_SIGMA_PX)],
            colours=None,
            point_ids=None,
            keypoint_index=None,
        )

    def errors_px(self, scene: Scene, points: Floats) -> Floats:
        marked = self.added_to(scene.select_points(np.empty(0, int)), points, np.ones(len(self.point), bool))
        return np.where(np.isfinite(points[self.point, 0]), marked.reprojection_errors(), np.nan)

    def _rays(self, scene: Scene) -> Floats:
        cameras = (scene.cameras[camera] for camera in scene.camera_of_photo[self.photo])
        in_cam = np.array([camera.unproject(pixel) for camera, pixel in zip(cameras, self.pixels, strict=True)])
        return np.einsum("ni,nij->nj", in_cam.reshape(-1, 3), scene.cam_from_world[self.photo, :, :3])
