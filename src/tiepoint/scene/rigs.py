"""Cameras that are mounted together, whose photos of one instant make a frame."""

from dataclasses import dataclass

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.geometry.graphs import component_labels
from tiepoint.geometry.pose import centres_of, composed, inverted


def first_in_frame(frame_of_photo: Integers, ranks: Floats | Integers | Mask | None = None) -> Integers:
    """For each photo, the one of lowest rank in its frame."""
    order = np.arange(len(frame_of_photo)) if ranks is None else np.argsort(ranks, kind="stable")
    frames, firsts = np.unique(frame_of_photo[order], return_index=True)
    return order[firsts][np.searchsorted(frames, frame_of_photo)]


def rig_of_cameras(frame_of_photo: Integers, camera_of_photo: Integers, camera_count: int) -> Integers:
    """Cameras that frames join get the same number."""
    edges = np.column_stack([camera_of_photo, camera_of_photo[first_in_frame(frame_of_photo)]]).astype(np.int64)
    return component_labels(edges, camera_count)


def relative_poses(rotations: Floats, centres: Floats, photos: Integers, others: Integers) -> Floats:
    """Each photo's camera from the other's, at no cost in digits where the origin is far."""
    shifts = rotations[photos] @ (centres[others] - centres[photos])[..., None]
    return np.concatenate([rotations[photos] @ rotations[others].mT, shifts], axis=-1)


@dataclass(frozen=True)
class Rigs:
    """How a scene's poses follow from its frames and mountings, and the mountings from the poses."""

    camera_of_photo: Integers
    given: Floats  # each camera's cam_from_rig
    is_mounted: Mask  # for each photo
    leaders: Integers  # for each photo, the one whose pose stands for its frame's
    links: Integers  # n×2: a photo of each camera whose mounting is free, and one in its frame whose mounting is known
    has_scale: Mask  # for each photo, whether its rig has a baseline that is held

    @staticmethod
    def of(
        frame_of_photo: Integers, camera_of_photo: Integers, cam_from_rig: Floats, held: Mask, seen: Mask, fixed: Mask
    ) -> "Rigs":
        """`held` are cameras; `seen` and `fixed` are photos. A fixed photo holds its camera, as each rig holds one."""
        rigs, held = rig_of_cameras(frame_of_photo, camera_of_photo, len(held)), held.copy()
        is_mounted, is_posed = (np.bincount(rigs)[rigs] > 1)[camera_of_photo], seen | fixed
        held[camera_of_photo[fixed]] = True
        centres, has_scale = centres_of(cam_from_rig), np.zeros(len(held), bool)
        for rig in np.unique(rigs[camera_of_photo[is_mounted]]):
            has_scale[rigs == rig] = np.ptp(own, axis=0).any() if len(own := centres[held & (rigs == rig)]) else False

        is_known, links = held, []
        while (is_open := is_posed & is_mounted & ~is_known[camera_of_photo]).any():
            is_anchor = is_posed & ~is_open
            anchors = first_in_frame(frame_of_photo, ~is_anchor)
            if len(linked := np.flatnonzero(is_open & is_anchor[anchors])):
                links.append((photo := linked[0], anchors[photo]))
            else:  # the camera that is nearest to being the rig's own frame
                distances = (
                    np.abs(cam_from_rig - np.eye(3, 4)).sum(axis=(1, 2))[camera_of_photo] + 1e-9 * camera_of_photo
                )
                photo = np.where(is_open, distances, np.inf).argmin()
            is_known[camera_of_photo[photo]] = True
        pairs = np.array(links, int).reshape(-1, 2)
        ranks = 4 * ~is_posed + 2 * ~fixed + np.isin(camera_of_photo, camera_of_photo[pairs[:, 0]])
        leaders = first_in_frame(frame_of_photo, ranks)
        return Rigs(camera_of_photo, cam_from_rig, is_mounted, leaders, pairs, has_scale[camera_of_photo])

    @property
    def free_cameras(self) -> Integers:
        return self.camera_of_photo[self.links[:, 0]]

    def mountings(self, rotations: Floats, centres: Floats) -> Floats:
        mountings, steps = self.given.copy(), relative_poses(rotations, centres, *self.links.T)
        for (own, known), step in zip(self.camera_of_photo[self.links], steps, strict=True):
            mountings[own] = composed(step, mountings[known])
        return mountings

    def rigid(self, rotations: Floats, centres: Floats, mountings: Floats) -> tuple[Floats, Floats]:
        """With each photo where its mounting puts it beside its leader."""
        rotations, centres = rotations.copy(), centres.copy()
        leaders = self.leaders[led := np.flatnonzero(self.leaders != np.arange(len(self.leaders)))]
        steps = composed(mountings[self.camera_of_photo[led]], inverted(mountings[self.camera_of_photo[leaders]]))
        rotations[led] = steps[..., :3] @ rotations[leaders]
        centres[led] = centres[leaders] - (rotations[led].mT @ steps[..., 3:])[..., 0]
        return rotations, centres
