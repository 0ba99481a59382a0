"""Limited-memory BFGS: descent that learns the curvature from its own recent steps."""

from collections import deque
from collections.abc import Iterator, Sequence

from gradfit.namespace import Floats
from gradfit.optimize.line_search import line_search
from gradfit.optimize.problem import Point, Problem, Solve, dot, norm

Secant = tuple[Floats, Floats, float]
"""A step s, the change of gradient y that it caused, and s·y."""


def inverse_hessian_times(g: Floats, secants: Sequence[Secant], solve: Solve) -> Floats:
    """H⁻¹g, where H is the preconditioner corrected so that Hs = y for the recent steps."""
    if not secants:
        return solve(g)
    alphas = []
    for s, y, sy in reversed(secants):
        alphas.append(dot(s, g) / sy)
        g = g - alphas[-1] * y
    _, y, sy = secants[-1]
    z = solve(g) * (sy / dot(y, solve(y)))
    for (s, y, sy), alpha in zip(secants, reversed(alphas), strict=True):
        z += (alpha - dot(y, z) / sy) * s
    return z


def lbfgs(J: Problem, here: Point, solve: Solve | None = None, memory: int = 20) -> Iterator[Point]:
    """θ ← θ − t H⁻¹∇J(θ): the points after `here`, until rounding hides any lower one."""
    first_length = norm(here.gradient) or 1.0
    solve = solve or (lambda g: g / first_length)
    secants: deque[Secant] = deque(maxlen=memory)
    measured = here
    while True:
        there = line_search(J, here, -inverse_hessian_times(here.gradient, secants, solve))
        if there is None:
            if not secants:
                return
            here = measured
            secants.clear()
            continue
        yield (measured := there)
        s, y = there.theta - here.theta, there.gradient - here.gradient
        if (sy := dot(s, y)) > 0:
            secants.append((s, y, sy))
            there = _line_minimum(here, there, s, y, sy)
            if norm(there.gradient) < 1e-8 * norm(measured.gradient):  # the optimum, it seems
                yield (measured := (there := J.at(there.theta)))
        here = there


def _line_minimum(here: Point, there: Point, s: Floats, y: Floats, sy: float) -> Point:
    """Where the cost is a parabola along the step, its lowest point comes without evaluation.

    Going on from there makes every line search exact, as in conjugate gradients.
    """
    slope = dot(there.gradient, s)
    misfit = abs(there.cost - here.cost - (slope - sy / 2))
    if misfit > 1e-3 * sy + 1e-13 * abs(here.cost):
        return there
    t = min(-slope / sy, 3.0)
    # Erring high, so that the next step is not refused for the parabola's fault.
    cost = there.cost + t * slope + t * t * sy / 2 + 4 * misfit * abs(t) * (1 + abs(t)) ** 2
    return Point(there.theta + t * s, cost, there.gradient + t * y)
