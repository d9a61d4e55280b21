import numpy as np

import tiepoint as tp
from tiepoint.report.weak_links import weak_links


def test_the_best_link_across_a_thin_cut_is_named():
    shared = {(0, 1): 400, (0, 2): 5, (1, 2): 300, (1, 3): 8, (2, 3): 20, (3, 4): 500}
    photo_index = np.repeat(list(shared), list(shared.values()), axis=0)
    count = len(photo_index)
    scene = tp.Scene(
        cameras=[tp.Camera("SIMPLE_PINHOLE", 4, 4, [4, 2, 2])], camera_of_photo=[0] * 5, names=list("abcde"),
        cam_from_world=[np.eye(3, 4)] * 5, points=np.ones((count, 3)), pixels=np.ones((2 * count, 2)),
        photo_index=photo_index.ravel(), point_index=np.repeat(range(count), 2),
    )  # fmt: skip
    (link,) = weak_links(scene, np.array(list(shared)))
    assert (link["photos"], link["shared_points"], link["photos_beyond"]) == (["d", "c"], 20, 2)
