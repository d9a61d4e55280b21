"""The choice between solving the reduced system exactly and iteratively."""

from tiepoint.bundle.cholesky import Cholesky, envelope_of
from tiepoint.bundle.conjugate_gradients import ConjugateGradients
from tiepoint.bundle.system import System

SOLVERS = ("auto", "cholesky", "iterative")
Solver = Cholesky | ConjugateGradients

# In tile products, the unit of the factorisation's work.
WORK_OF_OBSERVATION = 8  # in the rest of an iteration
WORK_OF_BLOCK = 150  # over a typical run of conjugate gradients


def choose_solver(system: System, name: str, observation_count: int) -> Solver:
    """Exact steps save iterations, so they are taken unless they would cost more than all else together."""
    envelope = envelope_of(system)
    affordable = WORK_OF_OBSERVATION * observation_count + WORK_OF_BLOCK * len(system.blocks)
    if name == "cholesky" or (name == "auto" and envelope.tile_products <= affordable):
        return Cholesky(system, envelope)
    return ConjugateGradients(system)
