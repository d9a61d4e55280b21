"""Why a photo, or all of them, got no pose, and what to do about it."""

from collections.abc import Sequence

import numpy as np

from tiepoint.scene.matches import Features, Pair

FEW_FEATURES = 100

NO_GIVEN_POSE = "The given poses do not name it. Add its pose, or run without them."
AMBIGUOUS = (
    "The photos fit two different models, as parts of the subject look exactly alike. "
    "Name the photos in the order in which they were taken, or keep more of the surroundings in view."
)
MISPLACED = (
    "It fits the model only on what may be a repeated structure, and lacks the rest of what it should show from there. "
    "Take more photos between it and its neighbours."
)
UNDETERMINED = "Its matches leave its pose open: they are too few or too close together. Take more photos from near it."
_TEXTURE = "Keep textured things in view, in focus and well lit."
TOO_FEW_POINTS = f"The photos that overlap here share too few points to check a model by. {_TEXTURE}"
_OVERLAP = "Take more photos, each overlapping the next by two thirds."
_UNMATCHED = (
    "It has nothing in common with any other photo. Take photos between it and the rest, overlapping by two thirds."
)
_UNSUPPORTED = (
    "Its matches fit no pose beside the other photos: they are too few, or on repeated or moving things. "
    "Take more photos from near its viewpoint."
)


def reasons_without_pose(features: Sequence[Features], pairs: Sequence[Pair]) -> list[str]:
    """For each photo, the likely reason should it get no pose."""
    matched = {photo for pair in pairs for photo in (pair.first, pair.second)}
    reasons = [_UNSUPPORTED if photo in matched else _UNMATCHED for photo in range(len(features))]
    for photo, each in enumerate(features):
        if len(each.keypoints) < FEW_FEATURES:
            reasons[photo] = f"It has only {len(each.keypoints)} features. {_TEXTURE}"
    return reasons


def reason_without_scene(features: Sequence[Features], pairs: Sequence[Pair]) -> str:
    if pairs:
        return f"The matches of the {len(features)} photos fit no 3D structure. {_OVERLAP}"
    if np.median([len(each.keypoints) for each in features]) < FEW_FEATURES:
        return f"The photos are almost blank. {_TEXTURE}"
    return f"The {len(features)} photos have nothing in common. {_OVERLAP}"


def one_spot(count: int, total: int, parallax_deg: float) -> str:
    which = f"all {count}" if count == total else f"{count} overlapping"
    return (
        f"No 3D structure: {which} photos were taken from one spot (largest parallax {parallax_deg:.1f}°). "
        "Move sideways between shots."
    )
