"""What the mapper's stages take and give."""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from tiepoint.arrays import Integers, Mask
from tiepoint.geometry.camera import Camera
from tiepoint.mapping.calibration.record import Calibration, Intrinsics, zoomed_camera
from tiepoint.mapping.draft import NO_SCENE, Draft
from tiepoint.mapping.options import MappingOptions
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.photos.photo import Photo


@dataclass(frozen=True)
class MappingState:
    photos: Sequence[Photo]
    graph: ViewGraph
    first_intrinsics: Sequence[Intrinsics]  # for each photo
    options: MappingOptions
    scene: Draft = NO_SCENE  # which has no photos until a stage finds some, and again if one finds them wrong
    repeats: Integers = field(default_factory=lambda: np.empty((0, 2), int))  # pairs dropped as repeated structure

    @property
    def has_scene(self) -> bool:
        return self.scene.photo_count > 0

    def with_scene(self, scene: Draft) -> "MappingState":
        return replace(self, scene=scene)

    def among(self, chosen: Mask) -> "MappingState":
        return replace(self, graph=self.graph.among(chosen))

    def without_repeats(self, pairs: Integers) -> "MappingState":
        return (
            replace(self, graph=self.graph.without(pairs), repeats=np.r_[self.repeats, pairs]) if len(pairs) else self
        )

    def informed_by(self, scene: Draft) -> "MappingState":
        """With what a scene has learnt of a shared camera as the start and the hint for that camera's other photos."""
        users: dict[Calibration, list[Intrinsics]] = {}
        for photo, own in zip(scene.photo_ids.tolist(), scene.intrinsics, strict=True):
            users.setdefault(self.first_intrinsics[photo].calibration, []).append(own)
        learnt = {
            first: Intrinsics(camera, replace(calibration, focal_hint=calibration.focal_hint or camera.focal_length))
            for first, ((camera, calibration), *others) in users.items()
            if len(others) >= self.options.few_photos and all(each.camera is camera for each in others)
        }
        return replace(self, first_intrinsics=[learnt.get(each.calibration, each) for each in self.first_intrinsics])

    def zoomed(self, zoom: float) -> "MappingState":
        """With other focal lengths to start from, except in cameras that were given."""
        zoomed = [
            own._replace(camera=photo.camera or zoomed_camera(own.camera, zoom))
            for photo, own in zip(self.photos, self.first_intrinsics, strict=True)
        ]
        return replace(self, first_intrinsics=zoomed)

    @property
    def intrinsics(self) -> list[Intrinsics]:
        """For every photo. One outside the scene takes those of the previous photo that it first shared with."""
        known = dict(zip(self.scene.photo_ids.tolist(), self.scene.intrinsics, strict=True))
        sharers: dict[Calibration, list[int]] = {}
        for photo in sorted(known):
            sharers.setdefault(self.first_intrinsics[photo].calibration, []).append(photo)

        def inherited(photo: int, first: Intrinsics) -> Intrinsics:
            others = sharers.get(first.calibration)
            return known[others[max(bisect(others, photo) - 1, 0)]] if others else first

        return [known.get(photo) or inherited(photo, first) for photo, first in enumerate(self.first_intrinsics)]

    @property
    def cameras(self) -> list[Camera]:
        return [each.camera for each in self.intrinsics]

    def cut_out(self, chosen: Mask) -> tuple["MappingState", Callable[["MappingState"], "MappingState"]]:
        """A state that holds nothing but the chosen photos, renumbered, and what gives its results the old numbers."""
        photos, (graph, rows) = np.flatnonzero(chosen), self.graph.cut_out(chosen)

        def put_back(own: MappingState) -> MappingState:
            scene = replace(own.scene, photo_ids=photos[own.scene.photo_ids])
            scene = replace(scene, keypoint_index=rows[scene.keypoint_index])
            return self.without_repeats(photos[own.repeats]).with_scene(scene)

        intrinsics = list(compress(self.first_intrinsics, chosen))
        return MappingState(list(compress(self.photos, chosen)), graph, intrinsics, self.options), put_back
