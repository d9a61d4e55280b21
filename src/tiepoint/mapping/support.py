"""Which of a scene's poses the data supports."""

import numpy as np

from tiepoint.arrays import Mask
from tiepoint.geometry.graphs import largest_component
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.view_graph import ViewGraph

MIN_CONFIRMED_SHARE = 0.5  # of a pair's matches; a false pair keeps some by chance
MIN_OBSERVATIONS = 12


def supported_photos(scene: Draft, confirmed: ViewGraph) -> Mask:
    """The largest group of photos that confirmed pairs join, and that points seen three times tie to one scale."""
    is_tied = scene.track_lengths[scene.point_index] >= min(3, scene.photo_count)
    is_held = np.bincount(scene.photo_index[is_tied], minlength=scene.photo_count) >= MIN_OBSERVATIONS
    edges = confirmed.keypoints.places_in(scene)[confirmed.edges]
    return is_held & largest_component(edges[is_held[edges].all(axis=1)], scene.photo_count)
