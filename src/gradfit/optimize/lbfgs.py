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
    while True:
        there = line_search(J, here, -inverse_hessian_times(here.gradient, secants, solve))
        if there is None:
            if not secants:
                return
            secants.clear()
            continue
        yield there
        s, y = there.theta - here.theta, there.gradient - here.gradient
        if (sy := dot(s, y)) > 0:
            secants.append((s, y, sy))
        here = there
