"""A scene while it is being mapped."""

from dataclasses import dataclass, field

from tiepoint.arrays import Floats, Integers
from tiepoint.scene.scene import Scene


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Draft(Scene):
    """Some of a capture's photos. Its observations are sorted by point, and remember where they came from."""

    photo_ids: Integers = field()  # positions in the list of all photos
    keypoint_index: Integers = field()  # rows of the table of all keypoints
    sigmas: Floats = field()
