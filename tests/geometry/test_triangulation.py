import numpy as np

from tiepoint.geometry.triangulation import UNUSED, Sightings, triangulate_tracks


def triangulate(centres, targets):
    """`targets[t, p]` is what photo p sees in track t."""
    tracks, photos = targets.shape[:2]
    rays = (targets - centres).reshape(-1, 3)
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    photo = np.tile(np.arange(photos, dtype=np.int32), tracks)
    points, owner = triangulate_tracks(
        Sightings(np.arange(tracks + 1) * photos, photo, rays, np.full(len(rays), 1e-3), centres), 1.0
    )
    return points.reshape(tracks, 2, 3), owner.reshape(tracks, photos)


def test_exact_points_are_recovered_despite_wrong_rays(rng):
    centres, truth = rng.normal(size=(7, 3)) + 4e6, rng.normal([0, 0, 10], 1, (50, 3)) + 4e6
    targets = np.repeat(truth[:, None], 7, axis=1)
    targets[:, 3] += 1
    points, owner = triangulate(centres, targets)
    np.testing.assert_allclose(points[:, 0], truth, atol=1e-6, rtol=0)
    assert (owner[:, 3] == UNUSED).all()
    assert (np.delete(owner, 3, axis=1) == 2 * np.arange(50)[:, None]).all()


def test_two_points_joined_by_a_false_match_are_parted(rng):
    targets = np.array([[[0, 0, 9.0]] * 4 + [[2, 1, 9.0]] * 3])
    points, _ = triangulate(rng.normal(size=(7, 3)), targets)
    np.testing.assert_allclose(sorted(points[0].tolist()), targets[0, [0, -1]], atol=1e-9)


def test_no_point_is_made_behind_the_cameras_or_without_parallax():
    centres = np.array([[0, 0, 0], [1, 0, 0.0]])
    points, owner = triangulate(centres, np.array([[[0, 0, 900.0]] * 2, [[-1, 0, 5], [2, 0, 5]]]))
    assert np.isnan(points).all()
    assert (owner == UNUSED).all()
