"""The choice between solving the reduced system exactly and iteratively."""

from tiepoint.bundle.cholesky import MAX_FACTOR_GIGABYTES, Cholesky, envelope_of
from tiepoint.bundle.conjugate_gradients import ConjugateGradients
from tiepoint.bundle.system import System

SOLVERS = ("auto", "cholesky", "iterative")
Solver = Cholesky | ConjugateGradients

# In tile products, the unit of the factorisation's work.
NEGLIGIBLE_WORK = 1_000_000  # about ten milliseconds
WORK_OF_OBSERVATION = 6  # in the rest of an iteration
WORK_OF_ENTRY = 0.02  # of a block, in one step of conjugate gradients
# Conjugate gradients need more steps the longer the matrix is beside the width of its band.
STEPS_PER_BANDWIDTH, MAX_USUAL_STEPS = 10, 200


def choose_solver(system: System, name: str, observation_count: int) -> Solver:
    """Exact steps save iterations, so they are taken unless they would cost more than all else together."""
    envelope = envelope_of(system)
    bandwidths = len(envelope.first) ** 2 / max(2 * envelope.tile_count, 1)
    iterative_work = min(STEPS_PER_BANDWIDTH * bandwidths, MAX_USUAL_STEPS) * WORK_OF_ENTRY * system.blocks.size
    affordable = NEGLIGIBLE_WORK + WORK_OF_OBSERVATION * observation_count + iterative_work
    fits = envelope.gigabytes <= MAX_FACTOR_GIGABYTES / 4
    if name == "cholesky" or (name == "auto" and fits and envelope.tile_products <= affordable):
        return Cholesky(system, envelope)
    return ConjugateGradients(system)
