"""From calibrated poses to the finished scene: every track, completed and sharpened, in one last adjustment."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tiepoint.arrays import Mask
from tiepoint.errors import EstimationError
from tiepoint.formats.colmap.reach import within_reach
from tiepoint.mapping.calibration.selection import select_calibration
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.keypoints import Keypoints
from tiepoint.mapping.points.completion import complete_tracks
from tiepoint.mapping.points.spread import choose_spread
from tiepoint.mapping.points.structure import triangulate
from tiepoint.mapping.points.subpixel import align_observations
from tiepoint.mapping.points.tracks import Tracks, build_tracks
from tiepoint.mapping.redundancy import with_cameras_of
from tiepoint.mapping.refinement import noise_of, refine, refine_points
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.photos.photo import Photo
from tiepoint.scene.matches import Features

TOLERANCES = 0.75
# A very large scene keeps its longest tracks, evenly spread: the rest would add gigabytes and no accuracy.
MAX_OBSERVATIONS, MIN_OBSERVATIONS_PER_PHOTO = 4_000_000, 1000
OUTLIER_SIGMAS, MIN_OUTLIER_PX = 6.0, 1.0
FINAL_TOLERANCE = 1e-5  # the slow bend of a long chain of photos costs next to nothing


def all_points(scene: Draft, graph: ViewGraph, photos: Sequence[Photo], features: Sequence[Features]) -> Draft:
    """The scene with every point that its poses confirm."""
    keypoints, confirmed = graph.keypoints, graph.confirmed_by(scene, 1.0)
    tracks = build_tracks(confirmed)
    if len(tracks.rows) > (affordable := max(MAX_OBSERVATIONS, MIN_OBSERVATIONS_PER_PHOTO * scene.photo_count)):
        tracks = tracks.select(choose_spread(tracks, confirmed, affordable // 3))
    scene = triangulate(scene, tracks, keypoints, TOLERANCES)
    if not len(scene.points):
        raise EstimationError("No match fits the poses. Check that they are cam_from_world, with the right cameras.")
    scene = triangulate(scene, complete_tracks(scene, confirmed, features, TOLERANCES), keypoints, TOLERANCES)
    # Nothing checks a point that is seen twice, so it is kept only where there are no better ones.
    scene = scene.select_points((scene.track_lengths > 2) | _spread_points(scene, confirmed))
    return align_observations(scene, keypoints, photos)


def polish(scene: Draft, graph: ViewGraph, photos: Sequence[Photo]) -> Draft:
    """Sharper observations may show more lens terms. Those, and slow bends of the scene, are settled on a spread."""
    spread = refine(scene.select_points(_spread_points(scene, graph)), frees_readout=True)
    factor = noise_of(spread)
    spread = refine(replace(spread, sigmas=spread.sigmas * factor), frees_readout=True, tolerance=FINAL_TOLERANCE)
    spread = select_calibration(spread, photos)
    scene = replace(scene, sigmas=scene.sigmas * factor).with_intrinsics(spread.intrinsics)
    scene = refine_points(with_cameras_of(spread, scene), max_iterations=3)
    return refine(scene, is_last=True, frees_readout=True, max_iterations=10, tolerance=FINAL_TOLERANCE)


def published(scene: Draft, keypoints: Keypoints, photos: Sequence[Photo]) -> Draft:
    """Without outliers and what COLMAP cannot project; with names, colours, and keypoints numbered by photo."""
    tolerances_px = keypoints.tolerances_px[scene.photo_ids][scene.photo_index]
    limits_px = np.clip(OUTLIER_SIGMAS * scene.sigmas, MIN_OUTLIER_PX, tolerances_px)
    scene = scene.select_observations((scene.reprojection_errors() < limits_px) & within_reach(scene)).pruned()
    scene = scene.select_photos(np.argsort(scene.photo_ids))
    pixels, lengths = keypoints.pixels.copy(), scene.track_lengths
    pixels[scene.keypoint_index] = scene.pixels
    colour_sums = np.add.reduceat(keypoints.colours[scene.keypoint_index], lengths.cumsum() - lengths, dtype=np.int32)
    return replace(
        scene,
        names=[photos[each].name for each in scene.photo_ids],
        colours=np.rint(colour_sums / lengths[:, None]),
        keypoints=[pixels[keypoints.start[each] : keypoints.start[each + 1]] for each in scene.photo_ids],
        keypoint_index=scene.keypoint_index - keypoints.start[scene.photo_ids][scene.photo_index],
    )


def _spread_points(scene: Draft, graph: ViewGraph) -> Mask:
    graph = graph.among(graph.keypoints.places_in(scene) >= 0)
    return choose_spread(Tracks.of_lengths(scene.track_lengths, scene.keypoint_index), graph)
