"""The keypoints of all photos in one table, so that a match or an observation is a row number."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiepoint.arrays import Bytes, Floats, Integers, Mask
from tiepoint.geometry.algebra import matrix3, multiply_transposed, set_row3
from tiepoint.geometry.graphs import expand_ranges
from tiepoint.geometry.lens import unproject
from tiepoint.geometry.shutter import turned
from tiepoint.jit import kernel
from tiepoint.mapping.draft import Draft
from tiepoint.parallel import run_ranges
from tiepoint.scene.matches import Features, tolerance_px

# A keypoint's position is less sure the larger its blob: the variance has a floor and a part that grows with scale.
SIGMA_FLOOR_PX, SIGMA_PER_SCALE = 0.25, 0.1


@dataclass(frozen=True, eq=False)
class Keypoints:
    start: Integers  # photo i has the rows from start[i] up to start[i + 1]
    photo: Integers
    pixels: Floats
    scales: Floats
    colours: Bytes
    sizes: Integers  # each photo's width and height

    @classmethod
    def of(cls, features: Sequence[Features], sizes: Integers) -> "Keypoints":
        keypoints, colours = zip(*((each.keypoints[:, :3], each.colours) for each in features), strict=True)
        counts, table = [len(each) for each in keypoints], np.concatenate(keypoints, dtype=np.float32)
        photo = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        return cls(
            np.cumsum([0, *counts]), photo, table[:, :2].copy(), table[:, 2].copy(), np.concatenate(colours), sizes
        )

    @property
    def photo_count(self) -> int:
        return len(self.sizes)

    @property
    def tolerances_px(self) -> Floats:
        """For each photo."""
        return tolerance_px(self.sizes.max(axis=1))

    def cut_out(self, chosen: Mask) -> tuple["Keypoints", Integers]:
        """Those of the chosen photos, renumbered, and their rows in this table."""
        counts = np.diff(self.start)[chosen]
        photo, rows = (each.astype(np.int32) for each in expand_ranges(self.start[:-1][chosen], counts))
        start = np.r_[0, counts.cumsum()]
        return Keypoints(
            start, photo, self.pixels[rows], self.scales[rows], self.colours[rows], self.sizes[chosen]
        ), rows

    def sigmas(self, rows: Integers) -> Floats:
        return np.hypot(SIGMA_FLOOR_PX, SIGMA_PER_SCALE * self.scales[rows])

    def places_in(self, scene: Draft) -> Integers:
        """Each photo's position in a scene, or -1."""
        places = np.full(self.photo_count, -1, np.int32)
        places[scene.photo_ids] = np.arange(scene.photo_count)
        return places

    def rays(self, scene: Draft, rows: Integers) -> Floats:
        """Unit directions in a scene's frame; NaN for photos that it lacks."""
        rays = np.empty((len(rows), 3), np.float32)  # as precise as the pixels
        arrays = (
            self.places_in(scene),
            scene.lenses[scene.camera_of_photo],
            scene.cam_from_world,
            self.photo,
            self.pixels,
        )
        run_ranges(lambda start, stop: _cast(*arrays, rows[start:stop], rays[start:stop]), len(rows), grain=20_000)
        return rays if scene.readout_motions is None else self._from_middle_line(scene, rows, rays)

    def _from_middle_line(self, scene: Draft, rows: Integers, rays: Floats) -> Floats:
        """A rolling shutter's rays as if from one pose: exactly so for points at the usual distance."""
        assert scene.readout_motions is not None
        places, units = self.places_in(scene)[self.photo[rows]], np.array([[1], [scene.viewing_distance]])
        motions = (scene.readout_motions.reshape(-1, 2, 3) / units @ scene.cam_from_world[:, :, :3]).astype(np.float32)
        times = np.einsum("ni,ni->n", self.pixels[rows], scene.readout_gradients.astype(np.float32)[places]) - 0.5
        turns, shifts = np.moveaxis(motions[places] * times[:, None, None], 0, 2)
        rays = np.column_stack(turned(rays.T, turns) + shifts)
        return rays / np.linalg.norm(rays, axis=1, keepdims=True)


@kernel
def _cast(
    places: Integers, lenses: Floats, poses: Floats, photo: Integers, pixels: Floats, rows: Integers, rays: Floats
) -> None:
    for index, row in enumerate(rows):
        place = places[photo[row]]
        if place < 0:
            set_row3(rays, index, (np.nan, np.nan, np.nan))
        else:
            ray_in_cam = unproject(lenses[place], float(pixels[row, 0]), float(pixels[row, 1]))
            set_row3(rays, index, multiply_transposed(matrix3(poses[place]), ray_in_cam))
