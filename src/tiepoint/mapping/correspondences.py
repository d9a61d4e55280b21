"""Scenes from tracks that the caller brings: one row for each observation, of a photo, a point and a pixel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.arrays import Integers
from tiepoint.bundle.adjust import adjust, adjust_with
from tiepoint.checks import as_numbers
from tiepoint.errors import EstimationError, InputError
from tiepoint.features.description import DESCRIPTOR_SIZE
from tiepoint.features.verification import cameras_for_rays, verify_matches
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.graphs import best_at_each_node, heaviest_forest
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.keypoints import Keypoints
from tiepoint.mapping.mapper import map_photos
from tiepoint.mapping.options import MappingOptions
from tiepoint.mapping.points import structure
from tiepoint.mapping.points.tracks import Tracks
from tiepoint.mapping.refinement import adjustment_options
from tiepoint.parallel import run, serial_blas
from tiepoint.photos.photo import Photo
from tiepoint.scene.matches import MIN_MATCHES, Features, Pair
from tiepoint.scene.scene import Scene

TOLERANCES = 2.0  # the caller's pixels may be noisier than a detector's
MIN_INSIDE_SHARE = 0.7
STRONGEST_PAIRS, OTHER_PAIRS = 8, 4  # for each photo; the others, taken at random, have the wider baselines


def map_tracks(
    *,
    photo_index: ArrayLike,
    point_index: ArrayLike,
    pixels: ArrayLike,
    sizes: ArrayLike | None = None,
    cameras: Camera | Sequence[Camera] | None = None,
    seed: int = 0,
) -> Scene:
    """Recover poses, calibration and points from tracks alone, some of whose observations may be wrong.

    Give `sizes` (one width and height, or one for each photo), or `cameras` to start from. The result is the largest
    scene that the tracks support; its `photo_ids` and `point_ids` are the numbers given here.
    """
    given = [cameras] if isinstance(cameras, Camera) else list(cameras or ())
    if (sizes is not None) == bool(given):
        raise InputError("Give either the photos' sizes or their cameras.")
    if sizes is not None:
        widths_and_heights = as_numbers(sizes, "sizes")
        if widths_and_heights.shape[-1:] != (2,) or not (widths_and_heights >= 1).all():
            raise InputError("sizes must be a positive width and height, or one such pair for each photo.")
        starts = [
            Camera("SIMPLE_PINHOLE", width, height, [1, 0, 0]) for width, height in widths_and_heights.reshape(-1, 2)
        ]
    starts = given or starts
    count = len(starts) if len(starts) > 1 else _count(photo_index, "photo_index")
    unposed = np.tile(np.eye(3, 4), (count, 1, 1))
    observed = _Observed.of(starts, np.arange(count) % len(starts), unposed, photo_index, point_index, pixels)
    photos = [
        Photo(f"{index:06d}", Path(), camera.width, camera.height, camera=camera if given else None)
        for index, camera in enumerate(starts[each] for each in observed.scene.camera_of_photo)
    ]
    is_inside = abs(observed.scene.pixels / observed.sizes[observed.scene.photo_index] - 0.5).max(axis=1) <= 0.55
    if is_inside.mean() < MIN_INSIDE_SHARE:
        raise InputError(
            f"{1 - is_inside.mean():.0%} of the pixels lie outside their photos. "
            "Give x and y from the top-left corner, and sizes as width and height."
        )
    with serial_blas():
        if not (pairs := observed.pairs(photos, seed)):
            raise EstimationError(f"No two photos share {MIN_MATCHES} points that fit one geometry. Give more tracks.")
        mapping = map_photos(photos, observed.features, pairs, MappingOptions(seed=seed, min_typical_points=0))
        scene = observed.triangulated(mapping.scenes[0])
    options = adjustment_options(scene, mapping.calibrations[0])
    return adjust_with(scene, replace(options, scale=None)).scene  # the noise is unknown


def triangulate(
    *,
    cameras: Camera | Sequence[Camera],
    camera_of_photo: ArrayLike,
    cam_from_world: ArrayLike,
    photo_index: ArrayLike,
    point_index: ArrayLike,
    pixels: ArrayLike,
) -> Scene:
    """Find points from known poses and cameras, which stay as they are. The arguments are those of `Scene`.

    Wrong observations are left out, and so are points seen under less than a degree; `point_ids` names the others.
    """
    observed = _Observed.of(cameras, camera_of_photo, cam_from_world, photo_index, point_index, pixels)
    scene = observed.triangulated(replace(observed.scene, photo_ids=np.arange(observed.scene.photo_count)))
    return adjust(scene, fixed_poses=True, free_intrinsics=()).scene


def _count(indices: ArrayLike, name: str) -> int:
    values = as_numbers(indices, name)
    if values.ndim != 1 or not len(values) or not 0 <= values.max() < 100 * len(values):
        raise InputError(f"{name} must be a list of numbers from 0 up, with one for each observation.")
    return int(values.max()) + 1


@dataclass(frozen=True)
class _Observed:
    """The caller's observations, sorted by photo so that they can stand as keypoints."""

    scene: Scene
    features: list[Features]

    @classmethod
    def of(cls, cameras: Camera | Sequence[Camera], *arrays: ArrayLike) -> "_Observed":
        camera_of_photo, cam_from_world, photo_index, labels, pixels = map(np.asarray, arrays)
        point_ids, point_index = np.unique(labels, return_inverse=True)
        scene = Scene(
            cameras=[cameras] if isinstance(cameras, Camera) else list(cameras),
            camera_of_photo=camera_of_photo,
            cam_from_world=cam_from_world,
            points=np.zeros((len(point_ids), 3)),
            point_ids=point_ids,
            photo_index=photo_index,
            point_index=point_index,
            pixels=pixels,
        )
        scene.check_values()
        scene = scene.select_observations(np.lexsort((scene.point_index, scene.photo_index)))
        table = np.pad(scene.pixels.astype(np.float32), ((0, 0), (0, 2)))
        return cls(
            scene,
            [
                Features(rows, np.empty((0, DESCRIPTOR_SIZE), np.uint8), np.zeros((len(rows), 3), np.uint8))
                for rows in np.split(table, scene.observations_per_photo.cumsum()[:-1])
            ],
        )

    @property
    def sizes(self) -> Integers:
        return np.array([(camera.width, camera.height) for camera in self.scene.cameras])[self.scene.camera_of_photo]

    def pairs(self, photos: Sequence[Photo], seed: int) -> list[Pair]:
        """Verified pairs of photos that see the same points."""
        from scipy.sparse import csr_array, triu  # slow to import, and the pipeline does without

        scene, sides = self.scene, self.sizes.max(axis=1)
        sees = csr_array((np.ones(len(scene.pixels), np.int32), (scene.photo_index, scene.point_index)))
        shared = triu(sees @ sees.T, 1)
        edges, counts = (each[shared.data >= MIN_MATCHES] for each in (np.column_stack(shared.coords), shared.data))
        at_random = counts * np.random.default_rng(seed).random(len(counts)) ** 4
        chosen = best_at_each_node(edges, counts, STRONGEST_PAIRS) | best_at_each_node(edges, at_random, OTHER_PAIRS)
        chosen |= heaviest_forest(edges, counts, scene.photo_count)
        seen = np.split(scene.point_index, scene.observations_per_photo.cumsum()[:-1])

        def verified(edge: list[int]) -> Pair:
            first, second = edge
            matches = np.column_stack(np.intersect1d(seen[first], seen[second], return_indices=True)[1:])
            ends, size_px = (self.features[first], self.features[second]), sides[edge].max()
            cameras = cameras_for_rays(photos[first], photos[second])
            return verify_matches((first, second), *ends, matches, np.zeros(len(matches)), size_px, seed, cameras)

        return [pair for pair in run(verified, edges[chosen].tolist()) if len(pair.matches)]

    def triangulated(self, posed: Scene) -> Scene:
        """The given tracks' points under these poses."""
        scene = self.scene
        tracks = Tracks.of_lengths(scene.track_lengths, np.argsort(scene.point_index, kind="stable").astype(np.int32))
        draft = Draft.from_scene(posed, np.asarray(posed.photo_ids))
        draft = structure.triangulate(draft, tracks, Keypoints.of(self.features, self.sizes), TOLERANCES)
        if not len(draft.points):
            raise EstimationError("No track's rays meet. Check that poses are cam_from_world and pixels are x, y.")
        # A track can give a second point from what the first leaves over; the first is the better supported.
        given, first = np.unique(
            scene.point_index[draft.keypoint_index[structure.middle_observations(draft)]], return_index=True
        )
        draft = draft.select_points(first)
        found = replace(draft.as_scene(), sigmas=None, keypoint_index=None)
        found = replace(found, cameras=posed.cameras, camera_of_photo=posed.camera_of_photo)
        return replace(found, pixels=scene.pixels[draft.keypoint_index], point_ids=np.asarray(scene.point_ids)[given])
