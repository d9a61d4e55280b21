"""Finding marked points in a model, and the marks that are on the wrong target."""

from dataclasses import dataclass, replace

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.geometry.shutter import SHIFT, TURN, turned
from tiepoint.geometry.triangulation import POINTS_PER_TRACK, Sightings, triangulate_tracks
from tiepoint.placing.alignment import moved
from tiepoint.placing.anchors import MEDIAN_IN_SIGMAS
from tiepoint.placing.surface import surface_hits
from tiepoint.placing.survey import Survey
from tiepoint.scene.scene import Scene

LEAST_SIGMA_PX = 1.0
# A mark that is further from its point's projection is on another target: so many sigmas, within these bounds.
TOLERANCE_SIGMAS, TOLERANCE_DIAGONALS = 5.0, (0.005, 0.03)
MIN_ANGLE_DEG = 1.0
MIN_FOR_SCATTER = 6  # marks that agree with others
TRIED_SIZES = np.geomspace(1 / 8, 8, 801)  # of the photos, against those that may have been marked
MAX_SPREAD_SHARE = 0.25  # of the marks' spread at their given size, which another must reach to be believed


@dataclass(frozen=True)
class Marks:
    """The marks in a scene's photos, a row each, sorted by point."""

    labels: list[str]  # of the points
    point: Integers
    photo: Integers
    pixels: Floats
    sigmas_px: Floats
    is_given: Mask  # the others were inferred from the surface

    @staticmethod
    def of(survey: Survey, scene: Scene) -> "Marks":
        """With the sigma that their own scatter shows."""
        row_of = {name: row for row, name in enumerate(scene.photo_names())}
        rows = sorted({(label, row_of[photo], pixel) for label, photo, pixel in survey.marks if photo in row_of})
        labels, point = np.unique([label for label, _, _ in rows], return_inverse=True)
        photo, pixels = np.array([row[1] for row in rows], np.int32), np.array([row[2] for row in rows], float)
        marks = Marks(labels.tolist(), point, photo, pixels.reshape(-1, 2), np.full(len(rows), np.inf), point >= 0)
        points, agrees = marks.triangulated(scene)
        freedoms = 2 * np.bincount(point[agrees], minlength=len(labels))[point[agrees]]
        errors_px = marks.errors_px(scene, points)[agrees] * np.sqrt(freedoms / (freedoms - 3))
        scatter_px = np.median(errors_px) / MEDIAN_IN_SIGMAS[0] if len(errors_px) >= MIN_FOR_SCATTER else 0.0
        return replace(marks, sigmas_px=np.full(len(rows), max(scatter_px, LEAST_SIGMA_PX)))

    def positions_in(self, known: dict[str, Floats]) -> Floats:
        return np.array([known.get(label, np.full(3, np.nan)) for label in self.labels]).reshape(-1, 3)

    def triangulated(self, scene: Scene) -> tuple[Floats, Mask]:
        """Where two or more marks of a point agree, else NaN; and the marks that agree."""
        if not self.labels:
            return np.empty((0, 3)), np.empty(0, bool)
        sizes = np.array([(np.hypot(each.width, each.height), each.focal_length) for each in scene.cameras])
        diagonals, focal_lengths = sizes[scene.camera_of_photo[self.photo]].T
        tolerances = (
            np.clip(TOLERANCE_SIGMAS * self.sigmas_px, *np.outer(TOLERANCE_DIAGONALS, diagonals)) / focal_lengths
        )
        starts = np.searchsorted(self.point, np.arange(len(self.labels) + 1))
        rays, centres = self._rays(scene)
        sightings = Sightings(
            starts, np.arange(len(rays), dtype=np.int32), rays.astype(np.float32), tolerances, centres
        )
        points, owner = triangulate_tracks(sightings, MIN_ANGLE_DEG)
        return points[::POINTS_PER_TRACK], owner == POINTS_PER_TRACK * self.point

    def completed(self, scene: Scene) -> "Marks":
        """A point's only mark gets a second, where the surface under it appears in another photo."""
        rows = list(zip(self.point, self.photo, self.pixels, self.sigmas_px, self.is_given, strict=True))
        for point, photo, pixel, sigma_px, _ in [row for row in rows if (self.point == row[0]).sum() == 1]:
            (hit,), (roughness,), (neighbours,) = surface_hits(scene, photo, pixel[None])
            seers = np.bincount(scene.photo_index[np.isin(scene.point_index, neighbours)], minlength=scene.photo_count)
            seers[photo], baselines = 0, np.linalg.norm(scene.centres - scene.centres[photo], axis=1)
            other = np.argmax(baselines * (seers >= seers.max() / 2))
            along = hit + np.outer([0, roughness], hit - scene.centres[photo])
            seen, beyond = scene.cameras[scene.camera_of_photo[other]].project(
                moved(along, scene.cam_from_world[other])
            )
            if np.isfinite(doubt_px := np.linalg.norm(beyond - seen)):
                rows.append((point, other, seen, np.hypot(sigma_px, doubt_px), False))
        columns = map(np.array, zip(*sorted(rows, key=lambda row: row[0]), strict=True))
        return Marks(self.labels, *columns) if rows else self

    def size_of_marked_photos(self, scene: Scene) -> float:
        """As a share of these photos' size: that at which each point's marks come closest together on the surface."""
        if len(rows := np.flatnonzero(np.diff(self.point) == 0)) < MIN_FOR_SCATTER / 2:
            return 1.0
        frames = np.array([(each.width, each.height) for each in scene.cameras])[scene.camera_of_photo[self.photo]]
        scales = np.r_[1.0, TRIED_SIZES[(self.pixels / frames).max() * TRIED_SIZES <= 1]]
        hits = np.empty((len(self.point), len(scales), 3))
        for row, (photo, pixel) in enumerate(zip(self.photo, self.pixels, strict=True)):
            hits[row] = surface_hits(scene, photo, np.outer(scales, pixel)).points
        spreads = np.median(np.nan_to_num(np.linalg.norm(hits[rows] - hits[rows + 1], axis=2), nan=np.inf), axis=0)
        return float(1 / scales[spreads.argmin()]) if spreads.min() < MAX_SPREAD_SHARE * spreads[0] else 1.0

    def located(self, scene: Scene, expected: Floats) -> tuple[Floats, Mask]:
        """As `triangulated`, but a point without two marks that agree lies on the ray nearest to where it should."""
        points, agrees = self.triangulated(scene)
        rays, centres = self._rays(scene)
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
            sigmas=None if scene.sigmas is None else np.r_[scene.sigmas, self.sigmas_px[used]],
            colours=None,
            point_ids=None,
            keypoint_index=None,
        )

    def errors_px(self, scene: Scene, points: Floats) -> Floats:
        if not self.labels:
            return np.empty(0)
        bare = replace(scene.select_points(np.empty(0, int)), sigmas=None)
        marked = self.added_to(bare, points, np.ones(len(self.point), bool))
        return np.where(np.isfinite(points[self.point, 0]), marked.reprojection_errors(), np.nan)

    def _rays(self, scene: Scene) -> tuple[Floats, Floats]:
        """Their directions, and where the cameras were when these pixels were read."""
        cameras = (scene.cameras[camera] for camera in scene.camera_of_photo[self.photo])
        in_cam = np.array([camera.unproject(pixel) for camera, pixel in zip(cameras, self.pixels, strict=True)])
        in_cam, shifts = in_cam.reshape(-1, 3), np.zeros((len(in_cam), 3))
        if scene.readout_motions is not None:
            times = np.sum(self.pixels * scene.readout_gradients[self.photo], axis=1, keepdims=True) - 0.5
            motions = times * scene.readout_motions[self.photo]
            in_cam, shifts = np.column_stack(turned(in_cam.T, motions[:, TURN].T)), motions[:, SHIFT]
        rays, shifts = np.einsum("kni,nij->knj", [in_cam, shifts], scene.cam_from_world[self.photo, :, :3])
        return rays, scene.centres[self.photo] + shifts
