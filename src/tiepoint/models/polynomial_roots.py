"""The real roots of a polynomial of degree ten, isolated by its Sturm sequence and finished by Newton's method."""

from tiepoint.arrays import Floats
from tiepoint.jit import inlined, jitable
from tiepoint.jit.intrinsics import scratch
from tiepoint.jit.simd import Vector, mask_bits, splat, where
from tiepoint.lanes import LANES, lanes, put

DEGREE, _TERMS = 10, 11
_MAX_DEPTH = 14  # each level splits an interval in eight
_NEWTON_STEPS = 40


@jitable
def real_roots(coefficients: Floats, roots: Floats) -> int:
    """Write the roots of the polynomial in `coefficients[0]`, lowest power first, to `roots[0]`; return how many."""
    recurrence = scratch(_TERMS, 3)
    _sturm_recurrence(coefficients, recurrence)
    # Intervals are split evenly in u, where x = u / (1 - |u|), which brings the whole line within (-1, 1).
    pending, brackets, cuts = scratch(16, 4), scratch(2, 16), scratch(2, LANES)
    for cut in range(LANES):
        cuts[0, cut] = 1e-12 - 1
    put(cuts, 1, 0, _sign_changes(recurrence, _unfolded(lanes(cuts, 0, 0))))
    pending[0, 0], pending[0, 1], pending[0, 2], pending[0, 3] = 1e-12 - 1, 1 - 2e-12, cuts[1, 0], 0.0
    waiting, count = 1, 0
    while waiting:
        waiting -= 1
        low, high, before, depth = pending[waiting, 0], pending[waiting, 1], pending[waiting, 2], pending[waiting, 3]
        width = (high - low) / LANES
        for cut in range(LANES):
            cuts[0, cut] = low + width * (cut + 1)
        put(cuts, 1, 0, _sign_changes(recurrence, _unfolded(lanes(cuts, 0, 0))))
        for cut in range(LANES):
            end, inside = cuts[0, cut], before - cuts[1, cut]
            if inside >= 1 and waiting + count < DEGREE:
                if (inside == 1 and depth >= 1) or depth == _MAX_DEPTH:
                    brackets[0, count], brackets[1, count] = end - width, end
                    count += 1
                else:
                    pending[waiting, 0], pending[waiting, 1] = end - width, end
                    pending[waiting, 2], pending[waiting, 3] = before, depth + 1
                    waiting += 1
            before = cuts[1, cut]
    for spare in range(count, 16):
        brackets[0, spare] = brackets[1, spare] = 0.0
    for first in range(0, count, LANES):
        low_x, high_x = _unfolded(lanes(brackets, 0, first)), _unfolded(lanes(brackets, 1, first))
        put(roots, 0, first, _solve_brackets(coefficients, low_x, high_x))
    return count


@inlined
def _unfolded(u: Vector) -> Vector:
    return u / (1.0 - _size(u))


@jitable
def _sturm_recurrence(coefficients: Floats, recurrence: Floats) -> None:
    """Write (a, b, c) for each degree d, where the sequence obeys f[d] = (a x + b) f[d-1] - c f[d-2], with c > 0."""
    sequence = scratch(_TERMS, _TERMS)
    for power in range(_TERMS):
        sequence[DEGREE, power] = coefficients[0, power] / coefficients[0, DEGREE]
    for power in range(DEGREE):
        sequence[DEGREE - 1, power] = sequence[DEGREE, power + 1] * (power + 1) / DEGREE
    for d in range(DEGREE, 1, -1):
        lead = sequence[d - 1, d - 1]  # ±1
        a = sequence[d, d] * lead
        b = (sequence[d, d - 1] - a * sequence[d - 1, d - 2]) * lead
        for power in range(d - 1):
            shifted = a * sequence[d - 1, power - 1] if power else 0.0
            sequence[d - 2, power] = shifted + b * sequence[d - 1, power] - sequence[d, power]
        c = abs(sequence[d - 2, d - 2])
        for power in range(d - 1):
            sequence[d - 2, power] /= c
        recurrence[d, 0], recurrence[d, 1], recurrence[d, 2] = a, b, c
    recurrence[1, 0], recurrence[1, 1], recurrence[0, 0] = sequence[1, 1], sequence[1, 0], sequence[0, 0]


@inlined
def _sign_changes(recurrence: Floats, x: Vector) -> Vector:
    previous, current = splat(recurrence[0, 0], LANES), x * recurrence[1, 0] + recurrence[1, 1]
    changes = where(previous * current < 0.0, splat(1.0, LANES), 0.0)
    for d in range(2, _TERMS):
        previous, current = current, (x * recurrence[d, 0] + recurrence[d, 1]) * current - previous * recurrence[d, 2]
        changes = where(previous * current < 0.0, changes + 1.0, changes)
    return changes


@inlined
def _value_and_slope(coefficients: Floats, x: Vector) -> tuple[Vector, Vector]:
    value, slope = splat(coefficients[0, DEGREE], LANES), splat(0.0, LANES)
    for power in range(DEGREE - 1, -1, -1):
        value, slope = value * x + coefficients[0, power], slope * x + value
    return value, slope


@jitable
def _solve_brackets(coefficients: Floats, low: Vector, high: Vector) -> Vector:
    """Newton's method, which bisects where a step would leave the bracket."""
    at_low, _ = _value_and_slope(coefficients, low)
    x = where(low > 0.0, low, high)  # the end nearer zero, since the other may be very far
    for _ in range(_NEWTON_STEPS):
        value, slope = _value_and_slope(coefficients, x)
        is_low = value * at_low > 0.0
        low, high = where(is_low, x, low), where(is_low, high, x)
        ahead = x - value / slope
        middle = (low * (1.0 + _size(high)) + high * (1.0 + _size(low))) / (2.0 + _size(low) + _size(high))
        ahead = where((ahead >= low) & (ahead <= high), ahead, middle)
        moving, x = mask_bits(_size(ahead - x) > 1e-10 * _size(x)), ahead
        if not moving:
            break
    return x


@inlined
def _size(x: Vector) -> Vector:
    return where(x < 0.0, 0.0 - x, x)
