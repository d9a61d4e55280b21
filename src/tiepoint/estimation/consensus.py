"""The RANSAC loop: draw, solve, score with early rejection, and optimise each new best locally.

Scores are MSAC's (Torr and Zisserman 2000), as a gain: a row earns 1 at zero residual and nothing at the threshold.
A model's `sharpness` makes the gain fall sooner.
Local optimisation follows Lebeda, Matas and Chum (2012), and early rejection Capel's bail-out test (2005).
"""

import math
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.estimation.compiled import BLOCK_ROWS, MAX_SOLUTIONS, CompiledModel, call_evaluate, call_solve
from tiepoint.estimation.losses import GEMAN_MCCLURE, NO_CUTOFF, SQUARED, Loss
from tiepoint.estimation.refinement import call_refine, copy, refiner
from tiepoint.estimation.sampling import clean_chance, draw, draws_needed, prefix_count, ranked_clean_chance, scatter
from tiepoint.estimation.table import gather, new_block, pad, squared_norms
from tiepoint.jit import kernel, uncounted
from tiepoint.jit.simd import splat, store, total, where
from tiepoint.lanes import LANES, lanes, whole_vectors

POOL_ROWS = 8192  # hypotheses are scored on a sample of at most this many rows
_FIRST_LOOK_ROWS = 32
_REJECTION_SIGMAS = 2.0
_LOCAL_ROWS, _LOCAL_ROUNDS, _LOCAL_STEPS = 128, 6, 2
_LOCAL_REACH = 6.0  # in thresholds: a model from a noisy sample misses some of its inliers by this much
_LOCAL_MIN_GROWTH = 1.02
_OVERSIZED_SAMPLE_STEPS = 4
_RUNNER_UP_SHARE, _DRAWS_PER_RUNNER_UP = 0.8, 48
_FITTED_SAMPLE = 1e-3  # of the squared threshold
_WARM_UP_DRAWS = 24
_POOR_MEAN_GAIN = 0.15  # of an inlier, under a model from a noisy sample


class Search(NamedTuple):
    threshold: float
    confidence: float
    max_iterations: int
    min_inliers: int
    sample_size: int
    seed: int


class _Workspace(NamedTuple):
    pool: Floats  # the rows that hypotheses are scored on, in a scattered order
    pooled: int
    sample: Floats
    drawn: Integers
    solutions: Floats
    block: Floats
    squares: Floats  # the residuals of the hypothesis last scored
    rows: Integers
    nearby: Floats
    refine_at: int


def search(
    model: CompiledModel, data: Floats, count: int, order: Integers, is_ranked: bool, options: Search, best: Floats
) -> tuple[float, int]:
    """Replace `best` (which may be NaN) by any model with more gain. Return about how many inliers, and the draws.

    Samples come from the rows in `order`, or from all if it is empty.
    """
    return _allocate_and_search(model, data, count, order, is_ranked, options, best, refiner())


@kernel
def _allocate_and_search(
    model: CompiledModel,
    data: Floats,
    count: int,
    order: Integers,
    is_ranked: bool,
    options: Search,
    best: Floats,
    refine_at: int,
) -> tuple[float, int]:
    pooled, size = min(count, POOL_ROWS), options.sample_size
    work = _Workspace(
        np.empty((len(data), whole_vectors(pooled))),
        pooled,
        np.empty((len(data), whole_vectors(size))),
        np.empty(size, np.intp),
        np.empty((MAX_SOLUTIONS + 1, model.param_count)),  # the last is for local optimisation
        new_block(model, count, False),
        np.empty(whole_vectors(count if len(order) else pooled)),
        np.empty(pooled, np.intp),
        np.empty((len(data), whole_vectors(min(_LOCAL_ROWS + 8 * model.minimal, pooled)))),
        refine_at,
    )
    pad(work.sample, size)
    scatter(work.rows, count, options.seed)
    gather(data, work.rows, pooled, work.pool)
    return _search(model, data, count, order, prefix_count(len(order), size) if is_ranked else 1, options, work, best)


@uncounted
def _search(
    model: CompiledModel,
    data: Floats,
    count: int,
    order: Integers,
    prefixes: int,
    options: Search,
    work: _Workspace,
    best: Floats,
) -> tuple[float, int]:
    size, limit = options.sample_size, options.threshold**2
    steps = model.sample_steps or (_OVERSIZED_SAMPLE_STEPS if size > model.minimal else 0)
    # A fresh hypothesis competes with the best fresh one: it would seldom beat one that has been optimised.
    best_gain, best_fresh_gain, best_inliers, runners_up = 0.0, 0.0, 0.0, 1
    floor = options.min_inliers * work.pooled / count * _POOR_MEAN_GAIN
    hopeless = draws_needed(clean_chance(float(options.min_inliers), count, size), options.confidence)
    needed, iteration, counter, prefix = hopeless, 0, 0, 0
    # The first few draws overtake each other quickly, so only the best of them is optimised.
    is_warming_up, is_recalled, found = math.isnan(best[0]), not math.isnan(best[0]), 0
    while True:
        if is_recalled:
            copy(best, work.solutions[0])
        for index in range(1 if is_recalled else found):
            params = work.solutions[index]
            if steps and not is_recalled:
                fitted = Loss(SQUARED, 1.0, NO_CUTOFF, limit * _FITTED_SAMPLE)
                call_refine(work.refine_at, (model, params, work.sample, size, fitted, steps, 1e-6))
            # A runner-up may lie in a deeper basin, so some of them are optimised too.
            rival = best_fresh_gain * (_RUNNER_UP_SHARE if runners_up * _DRAWS_PER_RUNNER_UP < iteration else 1.0)
            bar = rival if rival > floor else floor
            gain, inliers = score(model, params, work.pool, work.pooled, limit, bar, work.block, work.squares)
            if gain <= rival:
                continue
            if gain > best_fresh_gain:
                best_fresh_gain = gain
            else:
                runners_up += 1
            if model.freedom and not is_warming_up:
                gain, inliers = _optimise(model, params, limit, gain, inliers, work)
            if gain > best_gain:
                best_gain, best_inliers, chance = gain, inliers, clean_chance(inliers, work.pooled, size)
                copy(params, best)
                if len(order):
                    score(model, params, data, count, limit, 0.0, work.block, work.squares)
                    chance = ranked_clean_chance(work.squares, limit, order, prefixes, size)
                needed = draws_needed(chance, options.confidence)
        is_done = iteration >= options.max_iterations or iteration >= needed or iteration > hopeless
        is_recalled = is_warming_up and best_gain > 0 and (is_done or iteration >= _WARM_UP_DRAWS)
        if is_recalled:
            is_warming_up, best_gain, best_fresh_gain = False, 0.0, 0.0
        elif is_done:
            return best_inliers * count / work.pooled, iteration
        else:
            prefix = prefix - 1 if prefix else prefixes - 1
            counter = draw(data, order, len(order) >> prefix or count, options.seed, counter, work.drawn, work.sample)
            found = call_solve(model.solver, (model.constants, work.sample, work.solutions))
            iteration += 1


@uncounted
def score(
    model: CompiledModel, params: Floats, data: Floats, count: int, limit: float, bar: float, block: Floats, out: Floats
) -> tuple[float, float]:
    """The gain and the number of inliers, with squared residuals in `out`; zeros once the gain cannot reach `bar`."""
    gains = inliers = splat(0.0, LANES)
    first, rows = 0, _FIRST_LOOK_ROWS * model.block_rows // BLOCK_ROWS
    while first < count:
        last = min(first + rows, count)
        call_evaluate(model.evaluator, (model.constants, params, data, first, last, block, False))
        for row in range(first, last, LANES):
            squares = squared_norms(model.residual_size, block, row - first, lanes(data, len(data) - 1, row))
            store(out, row, squares)
            gains += where(squares <= limit, (limit - squares) / (limit + squares * model.sharpness), 0.0)
            inliers += where(squares <= limit, splat(1.0, LANES), 0.0)
        expected = bar * last / count
        if total(gains) < expected - _REJECTION_SIGMAS * math.sqrt(expected * (1 - last / count)) and last < count:
            return 0.0, 0.0
        first, rows = last, min(last, model.block_rows)
    return total(gains), total(inliers)


@uncounted
def _optimise(
    model: CompiledModel, params: Floats, limit: float, gain: float, inliers: float, work: _Workspace
) -> tuple[float, float]:
    """Refit to some of the rows near the model for as long as that raises its gain."""
    trial, loss = work.solutions[MAX_SOLUTIONS], Loss(GEMAN_MCCLURE, math.sqrt(limit), NO_CUTOFF, 0.0)
    for _ in range(_LOCAL_ROUNDS):
        chosen = row = 0
        while row < work.pooled and chosen < work.nearby.shape[1]:
            work.rows[chosen] = row
            chosen += work.squares[row] <= limit * _LOCAL_REACH**2
            row += 1
        if chosen <= model.minimal + 1:
            break
        gather(work.pool, work.rows, chosen, work.nearby)
        copy(params, trial)
        call_refine(work.refine_at, (model, trial, work.nearby, chosen, loss, _LOCAL_STEPS, 1e-3))
        before = gain
        trial_gain, trial_inliers = score(model, trial, work.pool, work.pooled, limit, 0.0, work.block, work.squares)
        if trial_gain > gain:
            gain, inliers = trial_gain, trial_inliers
            copy(trial, params)
        if trial_gain < before * _LOCAL_MIN_GROWTH:
            break
    return gain, inliers
