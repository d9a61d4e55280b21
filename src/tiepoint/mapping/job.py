"""What all steps of mapping share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tiepoint.arrays import Mask
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.graphs import expand_ranges
from tiepoint.mapping.calibration.focal_lengths import zoomed_camera
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.photos.photo import Photo


@dataclass(frozen=True)
class Job:
    photos: Sequence[Photo]
    graph: ViewGraph
    cameras: dict[int, Camera]  # the first guess for each photo; one object for those that seem to share a camera
    seed: int

    def among(self, chosen: Mask) -> "Job":
        return replace(self, graph=self.graph.among(chosen))

    def zoomed(self, zoom: float) -> "Job":
        """With other focal lengths to start from, except in cameras that were given."""
        zoomed = {id(camera): zoomed_camera(camera, zoom) for camera in self.cameras.values()}
        cameras = {photo: self.photos[photo].camera or zoomed[id(camera)] for photo, camera in self.cameras.items()}
        return replace(self, cameras=cameras)

    def cut_out(self, chosen: Mask) -> tuple["Job", Callable[[Draft], Draft]]:
        """A job that holds nothing but the chosen photos, renumbered, and what gives its scenes the old numbers."""
        photos, graph, keypoints = np.flatnonzero(chosen).tolist(), self.graph.among(chosen), self.graph.keypoints
        rows = expand_ranges(keypoints.start[photos], np.diff(keypoints.start)[photos])[1].astype(np.int32)
        bounds = np.r_[0, graph.match_counts.cumsum()]
        own_keypoints = replace(
            keypoints,
            start=np.r_[0, np.diff(keypoints.start)[photos].cumsum()],
            photo=np.searchsorted(photos, keypoints.photo[rows]).astype(np.int32),
            pixels=keypoints.pixels[rows],
            scales=keypoints.scales[rows],
            colours=keypoints.colours[rows],
            sizes=keypoints.sizes[photos],
        )
        matches = np.searchsorted(rows, graph.own_matches()).astype(np.int32)
        own = ViewGraph(
            own_keypoints, np.searchsorted(photos, graph.edges), np.column_stack([bounds[:-1], bounds[1:]]), matches
        )
        cameras = dict(enumerate(self.cameras[photo] for photo in photos))

        def put_back(scene: Draft) -> Draft:
            return replace(scene, photo_ids=np.take(photos, scene.photo_ids), keypoint_index=rows[scene.keypoint_index])

        return Job([self.photos[photo] for photo in photos], own, cameras, self.seed), put_back
