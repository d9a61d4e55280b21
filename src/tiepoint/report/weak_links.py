"""Where a model hangs by a thread, and so may bend or change its scale."""

import numpy as np

from tiepoint.arrays import Integers
from tiepoint.geometry.graphs import component_labels, heaviest_forest
from tiepoint.report.schema import WeakLink
from tiepoint.scene.scene import Scene

# A link is weak with under this share of the typical link's points; always below the least, never above the ample.
MIN_SHARE_OF_TYPICAL, LEAST_POINTS, AMPLE_POINTS = 0.12, 30, 100
MAX_REPORTED = 20


def weak_links(scene: Scene, edges: Integers) -> list[WeakLink]:
    """Among pairs of the scene's photos, weakest first. An edge of the heaviest tree is the best across its cut."""
    if not len(edges):
        return []
    shared = _shared_points(scene, edges)
    in_tree = heaviest_forest(edges, shared, scene.photo_count)
    edges, shared, names = edges[in_tree], shared[in_tree], scene.photo_names()
    links: list[WeakLink] = []
    for edge in np.argsort(shared, kind="stable")[:MAX_REPORTED]:
        if shared[edge] < np.clip(MIN_SHARE_OF_TYPICAL * np.median(shared), LEAST_POINTS, AMPLE_POINTS):
            parts = component_labels(np.delete(edges, edge, axis=0), scene.photo_count)
            (beyond, outer), (_, inner) = sorted((int(np.sum(parts == parts[end])), names[end]) for end in edges[edge])
            subject = f"{outer} is" if beyond == 1 else f"{beyond} photos, from {outer} on, are"
            advice = (
                f"{subject} tied to the rest by only {shared[edge]} points, at {inner}. Add photos between the two."
            )
            links.append(
                WeakLink(photos=[outer, inner], shared_points=int(shared[edge]), photos_beyond=beyond, advice=advice)
            )
    return links


def _shared_points(scene: Scene, edges: Integers) -> Integers:
    by_photo = scene.point_index[np.argsort(scene.photo_index, kind="stable")]
    points_of = np.split(by_photo, np.cumsum(scene.observations_per_photo)[:-1])
    last_marked_by, marked = np.full(len(scene.points), -1), -1
    shared = np.empty(len(edges), int)
    for edge, (first, second) in enumerate(edges.tolist()):
        if first != marked:
            last_marked_by[points_of[first]] = marked = first
        shared[edge] = np.count_nonzero(last_marked_by[points_of[second]] == first)
    return shared
