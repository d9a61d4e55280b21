"""The RANSAC loop: draw, solve, score with early rejection, and optimise each new best locally.

Scores are MSAC's (Torr and Zisserman 2000), as a gain: a row earns 1 at zero residual and nothing at the threshold.
Local optimisation follows Lebeda, Matas and Chum (2012), and early rejection Capel's bail-out test (2005).
"""

import math
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.estimation.compiled import (
    BLOCK_ROWS,
    LANES,
    MAX_SOLUTIONS,
    CompiledModel,
    call_evaluate,
    call_solve,
    lanes,
    padded,
)
from tiepoint.estimation.losses import GEMAN_MCCLURE, SQUARED
from tiepoint.estimation.refinement import NO_CUTOFF, Loss, copy, refine
from tiepoint.estimation.sampling import clean_chance, draw, draws_needed, prefix_count, ranked_clean_chance, scatter
from tiepoint.estimation.table import gather, new_block, squared_norms
from tiepoint.jit import jitable, kernel
from tiepoint.simd import splat, store, total, where

POOL_ROWS = 8192  # hypotheses are scored on a sample of at most this many rows
_FIRST_LOOK_ROWS = 32
_REJECTION_SIGMAS = 2.0
_LOCAL_ROWS, _LOCAL_ROUNDS, _LOCAL_STEPS = 128, 6, 2
_LOCAL_REACH = 3.0  # in thresholds: a model from a noisy sample misses some of its inliers by this much
_LOCAL_MIN_GROWTH = 1.02
_OVERSIZED_SAMPLE_STEPS = 4


class Search(NamedTuple):
    threshold: float
    confidence: float
    max_iterations: int
    min_inliers: int
    sample_size: int
    seed: int


@kernel
def search(
    model: CompiledModel, data: Floats, count: int, order: Integers, is_ranked: bool, options: Search, best: Floats
) -> tuple[float, int]:
    """Replace `best`, unless it is better, by the model with the highest gain. Return that gain and the draws made.

    Samples come from the rows in `order`, or from all if it is empty. `best` may be NaN.
    """
    size, limit = options.sample_size, options.threshold**2
    rows = np.empty(count if count < POOL_ROWS else POOL_ROWS, np.intp)
    pooled = len(rows)
    pool, sample = np.empty((len(data), padded(pooled))), np.empty((len(data), padded(size)))
    scatter(rows, count, options.seed)
    gather(data, rows, pooled, pool)
    block, squares = new_block(model, count, False), np.empty(padded(count if len(order) else pooled))
    solutions, drawn = np.empty((MAX_SOLUTIONS, model.param_count)), np.empty(size, np.intp)
    prefixes = prefix_count(len(order), size) if is_ranked else 1
    steps = model.sample_steps or (_OVERSIZED_SAMPLE_STEPS if size > model.minimal else 0)

    # A fresh hypothesis competes with the best fresh one: it would seldom beat one that has been optimised.
    best_gain, best_fresh_gain = 0.0, 0.0
    floor = options.min_inliers * pooled / count / 4
    hopeless = draws_needed(clean_chance(float(options.min_inliers), count, size), options.confidence)
    needed, iteration, counter = hopeless, 0, 0
    copy(best, solutions[0])
    found = 0 if math.isnan(best[0]) else 1
    while True:
        for index in range(found):
            params = solutions[index]
            if steps and iteration:
                refine(model, params, sample, size, Loss(SQUARED, 1.0, NO_CUTOFF), steps, 1e-6)
            bar = best_fresh_gain if best_fresh_gain > floor else floor
            gain, inliers = score(model, params, pool, pooled, limit, bar, block, squares)
            if gain <= best_fresh_gain:
                continue
            best_fresh_gain = gain
            gain, inliers = _optimise_locally(model, params, pool, pooled, limit, gain, inliers, block, squares, rows)
            if gain <= best_gain:
                continue
            best_gain = gain
            copy(params, best)
            chance = clean_chance(inliers, pooled, size)
            if len(order):
                score(model, params, data, count, limit, 0.0, block, squares)
                chance = ranked_clean_chance(squares, limit, order, prefixes, size)
            needed = draws_needed(chance, options.confidence)
        if iteration >= options.max_iterations or iteration >= needed or iteration > hopeless:
            return best_gain, iteration
        among = len(order) >> (prefixes - 1 - iteration % prefixes) if len(order) else count
        counter = draw(drawn, size, among, options.seed, counter)
        for index in range(size if len(order) else 0):
            drawn[index] = order[drawn[index]]
        gather(data, drawn, size, sample)
        found = call_solve(model.solver, (model.constants, sample, solutions))
        iteration += 1


@jitable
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
            gains += where(squares <= limit, 1.0 - squares * (1 / limit), 0.0)
            inliers += where(squares <= limit, splat(1.0, LANES), 0.0)
        expected = bar * last / count
        if total(gains) < expected - _REJECTION_SIGMAS * math.sqrt(expected * (1 - last / count)) and last < count:
            return 0.0, 0.0
        first, rows = last, min(last, model.block_rows)
    return total(gains), total(inliers)


@jitable
def _optimise_locally(
    model: CompiledModel,
    params: Floats,
    pool: Floats,
    count: int,
    limit: float,
    gain: float,
    inliers: float,
    block: Floats,
    squares: Floats,
    rows: Integers,
) -> tuple[float, float]:
    """Refit to some of the rows near the model for as long as that raises its gain."""
    capacity = min(_LOCAL_ROWS + 8 * model.minimal, count)
    nearby, trial = np.empty((len(pool), padded(capacity))), np.empty(model.param_count)
    loss = Loss(GEMAN_MCCLURE, math.sqrt(limit), NO_CUTOFF)
    for _ in range(_LOCAL_ROUNDS):
        chosen = row = 0
        while row < count and chosen < capacity:
            rows[chosen] = row
            chosen += squares[row] <= limit * _LOCAL_REACH**2
            row += 1
        if chosen <= model.minimal:
            break
        gather(pool, rows, chosen, nearby)
        copy(params, trial)
        refine(model, trial, nearby, chosen, loss, int(_LOCAL_STEPS), 1e-3)
        before, (trial_gain, trial_inliers) = gain, score(model, trial, pool, count, limit, 0.0, block, squares)
        if trial_gain > gain:
            gain, inliers = trial_gain, trial_inliers
            copy(trial, params)
        if trial_gain < before * _LOCAL_MIN_GROWTH:
            break
    return gain, inliers
