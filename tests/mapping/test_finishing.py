"""Completion and alignment, on rendered photos with their true poses."""

import numpy as np
import pytest
from photographs import CAMERA, POSES, VILLAGE

from tiepoint.demo.captures import write_photos
from tiepoint.features.extraction import extract_features
from tiepoint.features.matching import match_edge
from tiepoint.mapping.calibration.record import Calibration, Intrinsics
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.points.completion import complete_tracks
from tiepoint.mapping.points.structure import triangulate
from tiepoint.mapping.points.subpixel import align_observations
from tiepoint.mapping.points.tracks import build_tracks
from tiepoint.mapping.refinement import refine_points
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.photos.folder import find_photos


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    write_photos(folder := tmp_path_factory.mktemp("photos"), VILLAGE, CAMERA, POSES[:5])
    photos, _ = find_photos(folder)
    features = [extract_features(photo) for photo in photos]
    graph = ViewGraph.of(photos, features, [match_edge(photos, features, 0, (each, each + 1)) for each in range(4)])
    posed = Draft.posed(np.arange(5), [Intrinsics(CAMERA, Calibration(CAMERA))] * 5, POSES[:5])
    return photos, features, graph, triangulate(posed, build_tracks(graph), graph.keypoints, 0.75)


def test_completion_lengthens_tracks_with_observations_that_fit(mapped):
    _, features, graph, scene = mapped
    completed = triangulate(scene, complete_tracks(scene, graph, features, 0.75), graph.keypoints, 0.75)
    is_new = ~np.isin(completed.keypoint_index, scene.keypoint_index)
    assert is_new.sum() > 0.02 * len(scene.pixels)
    assert len(completed.points) < len(scene.points)
    assert np.median(completed.reprojection_errors()[is_new]) < 0.5


def test_alignment_halves_the_error_under_the_true_poses_and_knows_which_are_worst(mapped):
    photos, _, graph, scene = mapped
    scene = scene.select_points(scene.track_lengths >= 3)
    before, after = (refine_points(each) for each in (scene, align_observations(scene, graph.keypoints, photos)))
    errors = after.reprojection_errors()
    assert np.median(errors) < 0.5 * np.median(before.reprojection_errors())
    is_sure = after.sigmas < np.median(after.sigmas)
    assert errors[is_sure].mean() < 0.6 * errors[~is_sure].mean()
