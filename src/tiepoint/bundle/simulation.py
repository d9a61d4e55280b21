"""Samples of a solution's error, where observations share their errors.

The inverse normal matrix takes errors as independent, so thousands of observations promise what no photo keeps. Here
each photo also has a smooth random error field, for whatever the camera model leaves out: a flaw of the lens, a rolling
shutter, the bias of a slanted view. The adjustment absorbs most of such a field, which is what harms it. So the field's
size is found by simulation, as the one that leaves residuals as smooth as the actual ones (indirect inference:
Gouriéroux, Monfort and Renault 1993).
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.bundle.adjust import problem_of
from tiepoint.bundle.covariance import Factor, factor_undamped, gauged_factor, variance_factor_of
from tiepoint.bundle.free_intrinsics import free_terms
from tiepoint.bundle.linearisation import camera_parts
from tiepoint.bundle.noise import fitted_noise
from tiepoint.bundle.options import AdjustOptions
from tiepoint.bundle.problem import BundleProblem
from tiepoint.bundle.propagation import DEGREES, MODES, SAMPLES, Errors, Response, point_covariances, respond
from tiepoint.bundle.unknowns import BOTH_FOCAL_LENGTHS, NO_NODE, POSE_SIZE, TERMS_OF_DIRECTION, FreeTerms
from tiepoint.bundle.weighting import weights_of
from tiepoint.estimation.losses import CAUCHY, Loss
from tiepoint.geometry.lens import FX
from tiepoint.lanes import whole_vectors
from tiepoint.scene.scene import Scene

# The prior on a photo's focal length against its camera's, as a share: focusing from 50 m to 25 m does that to a 50 mm
# lens. The data narrows it wherever it can.
BREATHING_SIGMA = 1e-3


class ErrorSamples(NamedTuple):
    """Along the last axis."""

    poses: Floats  # photos×6×samples: a turn about the world's axes, and a shift of the centre
    lenses: Floats  # photos×terms×samples
    fields: Floats  # photos×2×MODES×samples
    noise: float  # of the independent errors, in sigmas


def sample_errors(scene: Scene, options: AdjustOptions, rng: np.random.Generator) -> ErrorSamples:
    """Under Cauchy's loss at `options.scale`. The scene need not be at the optimum: how far it is counts as error."""
    problem, breathing = _with_breathing(scene, options)
    (factor, _), variance = gauged_factor(problem), variance_factor_of(problem)
    factor_undamped(problem, factor, variance, variance * breathing)

    fields = _random_fields(problem, rng)
    fields *= _field_sizes(respond(problem, Errors(fields, _moves_by(fields, problem, factor))))[:, None, None, None]
    by_noise = math.sqrt(variance) * _by_photo(problem, [factor.draw(rng) for _ in range(SAMPLES)])
    # Reweighting takes the cost's curvature to be the weight w, where for Cauchy's loss in a plane it is w².
    weights = weights_of(problem.loss, fitted_noise(problem)[1])
    offset = _by_photo(problem, [factor.solve(factor.system.descent)]) * weights.sum() / (weights @ weights)
    cameras = _moves_by(fields, problem, factor) + by_noise + offset * rng.choice([-1, 1], SAMPLES)
    lenses = TERMS_OF_DIRECTION[problem.layout.directions].T @ cameras[:, POSE_SIZE:]
    return ErrorSamples(cameras[:, :POSE_SIZE], lenses, fields, math.sqrt(variance))


def sampled_point_covariances(scene: Scene, loss_scale: float | None, samples: ErrorSamples) -> Floats:
    """From the cameras' errors and the points' own observations."""
    problem = _problem(scene, AdjustOptions(scale=loss_scale, fixed_poses=True, free_intrinsics=()))
    terms = np.flatnonzero(samples.lenses.any(axis=(0, 2)))
    layout = problem.layout._replace(directions=terms, jacobian_stride=whole_vectors(POSE_SIZE + len(terms)))
    errors = Errors(samples.fields, np.concatenate([samples.poses, samples.lenses[:, terms]], axis=1))
    covariances = point_covariances(problem, layout, errors, samples.noise)
    covariances[~problem.seen_points] = np.diag([np.inf] * 3)
    return covariances


def _problem(scene: Scene, options: AdjustOptions, terms: FreeTerms | None = None) -> BundleProblem:
    problem = problem_of(scene, options, terms)
    problem.set_loss(Loss(CAUCHY, options.scale or 1.0))
    return problem


def _with_breathing(scene: Scene, options: AdjustOptions) -> tuple[BundleProblem, Floats]:
    """Photos that share an fx and an fy each get a small zoom of their own. Also its precision, by node."""
    terms, cameras = free_terms(scene.cameras, options.free_intrinsics, options.shared_lenses), scene.camera_of_photo
    breathes = terms.directions[:, FX] & ~terms.own[:, FX]
    is_copied = (breathes & (np.bincount(cameras, minlength=len(breathes)) > 1))[cameras]
    originals = np.r_[np.arange(len(breathes)), cameras[is_copied]]  # the priors still name these
    terms, breathes = FreeTerms._make(each[originals] for each in terms), breathes[originals]
    terms.directions[breathes, BOTH_FOCAL_LENGTHS] = terms.own[breathes, BOTH_FOCAL_LENGTHS] = True
    scene = replace(
        scene,
        cameras=[scene.cameras[each] for each in originals],
        camera_of_photo=np.where(is_copied, len(scene.cameras) - 1 + is_copied.cumsum(), cameras),
        camera_ids=None,
        cam_from_rig=None if scene.frame_of_photo is None else scene.mountings[originals],
    )
    unknowns = (problem := _problem(scene, options, terms)).unknowns
    is_zoom = breathes[:, None] & (unknowns.directions == BOTH_FOCAL_LENGTHS) & (unknowns.column_node > NO_NODE)
    precisions, sigmas = np.zeros(unknowns.free.shape), BREATHING_SIGMA * scene.lenses[np.nonzero(is_zoom)[0], FX]
    precisions[unknowns.column_node[is_zoom], unknowns.column_entry[is_zoom]] = sigmas**-2
    return problem, precisions


def _random_fields(problem: BundleProblem, rng: np.random.Generator) -> Floats:
    """In equal parts a photo's own, its lens's, and one that it shares with the photos next to it in order.

    Modes fall with their degree, as those of a smooth function do.
    """
    scene, lens_nodes = problem.current.start, problem.unknowns.shared_node
    lens_nodes = np.where(lens_nodes > NO_NODE, lens_nodes, -1 - np.arange(len(lens_nodes)))
    shape, lenses = (len(lens_nodes), 2, MODES, SAMPLES), np.unique(lens_nodes, return_inverse=True)[1]
    fields, passing = rng.standard_normal(shape), rng.standard_normal(shape) / math.sqrt(3)
    fields += rng.standard_normal((lenses.max() + 1, *shape[1:]))[lenses]
    for shift in -1, 0, 1:
        fields += np.roll(passing, shift, axis=0)
    sides = np.array([max(camera.width, camera.height) for camera in scene.cameras])[scene.camera_of_photo]
    return fields * (sides[:, None] / np.maximum(DEGREES, 1) ** 2)[:, None, :, None]


def _field_sizes(response: Response) -> Floats:
    """By how much each photo's field must be multiplied to leave as much in the residuals' modes as there is.

    What cannot be ruled out counts: a field that noise would hide, and one that a photo happens to absorb better than
    the others do.
    """
    ridges = 1e-9 * np.trace(response.grams, axis1=1, axis2=2)[:, None, None] + 1e-300
    whitening = np.linalg.inv(np.linalg.cholesky(response.grams + ridges * np.eye(MODES)))[:, None]
    actual = np.square(whitening @ response.actual_moments[..., None]).sum(axis=(1, 2, 3))
    simulated = np.square(whitening @ response.moments).sum(axis=(1, 2, 3)) / SAMPLES + 1e-300
    return np.sqrt(np.maximum(actual / simulated, actual.sum() / simulated.sum()))


def _moves_by(fields: Floats, problem: BundleProblem, factor: Factor) -> Floats:
    """How far the fields move each photo and its lens."""
    unmoved = np.zeros((len(fields), POSE_SIZE + len(problem.layout.directions), SAMPLES))
    by_photo, (count, width) = respond(problem, Errors(fields, unmoved)).descents, factor.system.free.shape
    descents = np.zeros((count + 1, width, SAMPLES))  # with a last row for NO_NODE
    for nodes, columns in camera_parts(problem.layout, np.arange(len(fields))):
        np.add.at(descents[:, : columns.stop - (columns.start or 0)], nodes, by_photo[:, columns])
    return _by_photo(problem, [factor.solve(each) for each in np.moveaxis(descents[:-1], 2, 0)])


def _by_photo(problem: BundleProblem, steps: list[Floats]) -> Floats:
    """Steps of the nodes as photos×columns×steps."""
    photos, by_node = np.arange(problem.current.start.photo_count), np.stack(steps, axis=2)
    by_photo = np.zeros((len(photos), POSE_SIZE + len(problem.layout.directions), len(steps)))
    for nodes, columns in camera_parts(problem.layout, photos):
        own = by_photo[:, columns]
        own += by_node[nodes, : own.shape[1]] * (nodes > NO_NODE)[:, None, None]
    return by_photo
