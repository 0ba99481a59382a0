"""`minimize`: the same methods, history and verdicts for any smooth function."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np

from gradfit.errors import ConvergenceWarning, DivergenceError, InputError, require_choice
from gradfit.namespace import Floats
from gradfit.optimize.given import Function
from gradfit.optimize.lbfgs import lbfgs
from gradfit.optimize.methods import GD, LBFGS, METHODS, Descent, finite_numbers
from gradfit.optimize.plane import Plane, Surface
from gradfit.optimize.problem import Point, largest_curvature
from gradfit.optimize.run import History, Interrupted, Iterate, Outcome, run
from gradfit.optimize.seeker import WIDEST, Finding, Seeker
from gradfit.optimize.stopping import TOLERANCE, Status, Stop, ending, smaller_rate, why_short

LIMIT = 10_000
TO_THE_MINIMUM = Stop()


class Visit(NamedTuple):
    """The state after `k` updates."""

    k: int
    x: Floats
    cost: float
    gradient: Floats


@dataclass(frozen=True, eq=False)
class Minimum:
    """Where a run ended. It is a local minimum if `status` is `converged`."""

    x: Floats
    cost: float
    status: Status
    verdict: str
    method: str
    distance: float = field(repr=False)
    """From the local minimum: the most that any variable has left, as a share of its way."""
    history: History = field(repr=False)
    optimal_cost: float | None = field(repr=False)
    """The cost at the local minimum, where one was confirmed."""
    evaluations: int = field(repr=False)
    """Calls of f, the checks' included."""
    surface: Surface = field(repr=False)
    """What `plots.contours` draws."""

    @property
    def iterations(self) -> int:
        return len(self.history.cost) - 1


def minimize(
    f: Callable[[Floats], float],
    x0: Any,
    grad: Callable[[Floats], Any] | None = None,
    *,
    method: str | Descent | LBFGS = "auto",
    stop: Stop = TO_THE_MINIMUM,
    callback: Callable[[Visit], object] | None = None,
) -> Minimum:
    """Descend from `x0` to a local minimum of the smooth function `f`.

    Args:
        f: Takes an array shaped like `x0`. Outside its domain it may return NaN or infinity.
        grad: f's gradient, which is checked. Without it, finite differences serve.
        method: `auto`, `gd`, `momentum`, `nesterov`, `adam`, `lbfgs`, or an object with settings.
        stop: When to end, if not at a minimum.
        callback: Called with each `Visit`. A true result stops the run.

    Raises:
        InputError: For bad arguments, or a gradient that is not f's.
        DivergenceError: If the step is too long.
    """
    chosen = _resolve(method, stop)
    with np.errstate(all="ignore"):
        J, start = _pose(f, x0, grad)
        search = _Search(J, start, chosen)

        def watch(k: int, iterate: Iterate) -> object:
            x, cost, gradient = iterate.point
            visit = Visit(k, x.reshape(J.shape).copy(), cost, gradient.reshape(J.shape).copy())
            return callback and callback(visit)

        outcome = search.judged(run(search.iterates(), stop, LIMIT, callback and watch), stop)
        said = search.verdict(outcome, stop)
        if outcome.status == Status.DIVERGED:
            raise DivergenceError(said, outcome.history, search.stable_rate())
        result = search.result(outcome, said)
    if outcome.cause == "interrupt":
        raise Interrupted(result)
    if result.status in (Status.INCOMPLETE, Status.UNBOUNDED):
        warnings.warn(said, ConvergenceWarning, stacklevel=2)
    return result


def _resolve(method: str | Descent | LBFGS, stop: Stop) -> Descent | LBFGS | None:
    """A method's settings, or None for `auto`."""
    if not isinstance(stop, Stop):
        raise InputError(f"stop is {stop!r}, but it must be a Stop, such as Stop(max_iter=100).")
    if not isinstance(method, Descent | LBFGS):
        require_choice("method", method, ("auto", *METHODS))
        if method == "auto":
            return None
        method = METHODS[method]()
    if getattr(method, "batch_size", None) is not None:
        raise InputError("A function has no rows to take in batches. Leave batch_size out.")
    if not (isinstance(method.start, str) and method.start == "zeros"):
        raise InputError("minimize starts from x0. Leave the method's start out.")
    if isinstance(method, GD) and method.rate is None and method.schedule is None:
        return replace(method, schedule="search")  # no one rate suits a curvature that changes
    return method


def _pose(f: Any, x0: Any, grad: Any) -> tuple[Function, Point]:
    if not callable(f) or not (grad is None or callable(grad)):
        raise InputError("f must be a function of x, and so must grad if it is given.")
    x = finite_numbers("x0", x0)
    J = Function(f, grad, x)
    start = J.at(x.ravel())
    if not isfinite(start.cost):
        raise InputError(f"f(x0) is {start.cost}. Start from a point where f is finite.")
    if len(bad := np.flatnonzero(~np.isfinite(start.gradient))):
        raise InputError(
            f"The slope along {J.name(bad[0])} is {start.gradient[bad[0]]} at x0. "
            "Start from a point where f is smooth."
        )
    J.check_gradient(start)
    # A start such as zero can hide a wrong term, so look again after one step.
    if not J.estimated:
        J.check_gradient(next(lbfgs(J, start), start))
    return J, start


class _Search:
    """A method's run, measured against the minimum that the default method finds from it."""

    def __init__(self, J: Function, start: Point, method: Descent | LBFGS | None) -> None:
        self.J, self.start, self.method = J, start, method
        self._travel = np.zeros_like(start.theta)
        self._seeker = Seeker(J, start)
        if method is not None:
            self._seeker.finish(LIMIT)
        if isinstance(method, Descent) and method.rate is None:
            curvature = max(self._curvature(start), self._curvature(self._bottom or start))
            self.method = replace(method, rate=method.safe_rate(curvature, start.gradient))

    @property
    def _finding(self) -> Finding:
        return self._seeker.finding

    @property
    def _bottom(self) -> Point | None:
        return self._finding.point if self._finding.kind == "minimum" else None

    def _curvature(self, point: Point) -> float:
        curvature = abs(largest_curvature(self.J, point.theta))
        return curvature if 0 < curvature < inf else 1.0

    def stable_rate(self) -> float | None:
        if self._bottom is None or not isinstance(self.method, Descent):
            return None
        return self.method.stable_rate(self._curvature(self._bottom))

    def _points(self) -> Iterator[Point]:
        method, J, x = self.method, self.J, self.start.theta
        if not isinstance(method, Descent):
            return self._seeker.points() if method is None else method.points(J, x)
        assert method.rate is not None
        return method.points(J, x, method.rate, method.schedule or "fixed")

    def iterates(self) -> Iterator[Iterate]:
        recent = self.start.theta, self.start.theta
        for k, here in enumerate(self._points()):
            if k > 1 and all(np.array_equal(here.theta, x) for x in recent):
                return  # at rest
            recent = recent[1], here.theta
            self._travel = np.fmax(self._travel, abs(here.theta - self.start.theta))
            if self.method and k >= 64 and k.bit_count() == 1 and self._finding.kind != "falling":
                self._look_again(here)  # the method may be bound for another minimum
            endless = self._finding.kind == "unbounded" and here.cost < self._finding.point.cost
            yield Iterate(here, self._distance(here.theta), unbounded=endless)

    def _look_again(self, here: Point) -> None:
        if isfinite(here.cost) and not self._distance(here.theta) < 1e-4:
            self._seeker = Seeker(self.J, here, self._travel)
            self._seeker.finish(LIMIT)

    def _distance(self, x: Floats) -> float:
        _, bottom, blur, _ = self._finding
        if blur is None:
            return inf
        way = np.maximum(self._travel, abs(bottom.theta - self.start.theta))
        # A variable that has next to no way to go is there once the cost cannot tell.
        return float((abs(x - bottom.theta) / np.maximum(way, blur / TOLERANCE)).max())

    def judged(self, outcome: Outcome, stop: Stop) -> Outcome:
        """The outcome in the light of what lies around the point where the run ended."""
        here, _, status, cause, history = outcome
        if cause == "diverged":
            return outcome._replace(status=Status.UNBOUNDED) if here.cost == -inf else outcome
        if status != Status.CONVERGED and cause != "interrupt":
            self.J.check_gradient(here)
            if cause != "unbounded" and (self.method is not None or cause != "rounding"):
                self._look_again(here)
        distance = self._distance(here.theta)
        if distance <= stop.goal:
            status = Status.CONVERGED
        elif self._finding.kind == "unbounded":
            status = Status.UNBOUNDED
        distances = np.append(history.distance[:-1], distance)
        if history.theta is not None:
            distances = np.array([self._distance(x) for x in history.theta])
        return Outcome(here, distance, status, cause, replace(history, distance=distances))

    def verdict(self, outcome: Outcome, stop: Stop) -> str:
        ended, finding = ending(outcome.status, len(outcome.history.cost) - 1), self._finding
        leader = self.J.name(finding.component)
        match outcome.status:
            case Status.CONVERGED:
                return f"{ended} to a local minimum, confirmed by f rising on every side."
            case Status.UNBOUNDED:
                way = f" along {leader}" if finding.kind == "unbounded" else ""
                return (
                    f"Unbounded: f keeps falling{way}, so the descent has no minimum to reach. "
                    "Check f's signs, add a penalty, or start elsewhere."
                )
            case Status.DIVERGED:
                cure = smaller_rate(self.stable_rate(), "the method 'auto'")
                return f"{ended}: the step is too long, so f grows or leaves its domain. {cure}"
        ended = f"{ended}, {why_short(outcome.cause, stop)}"
        if outcome.distance < inf:
            hint = " It may be a saddle or a maximum, which the method 'auto' leaves."
            return (
                f"{ended}, short of a local minimum by {outcome.distance:.2g} of the way (cost "
                f"{outcome.point.cost:.8g}; the minimum's is {finding.point.cost:.8g})."
                f"{hint * (outcome.cause == 'rounding' and outcome.distance > 0.01)}"
            )
        doubt = {
            "flat": f"f is level along {leader} or ends there, so this may be a plateau, a flat "
            "valley or the edge of its domain. Start elsewhere, or fix that variable",
            "too wide": f"that takes a matrix of the variables, and there are over {WIDEST:,}",
        }.get(finding.kind, "lower points kept turning up, and may do so for ever")
        return f"{ended}. No minimum was confirmed: {doubt}."

    def result(self, outcome: Outcome, verdict: str) -> Minimum:
        here, bottom, J, method = outcome.point, self._bottom, self.J, self.method
        end = (bottom or here).theta
        names = [J.name(k) for k in range(min(end.size, 2))]
        plane = Plane.through(
            self.start.theta, end, self.start.gradient, names, "minimum" if bottom else "end"
        )

        def costs(points: Floats) -> Floats:
            return np.array([J.value(x) for x in plane.origin + points @ plane.axes])

        name = "L-BFGS with surveys of the curvature" if method is None else method.name
        if isinstance(method, Descent):
            name += ", line search" if method.schedule == "search" else f", rate {method.rate:.3g}"
        return Minimum(
            x=here.theta.reshape(J.shape),
            cost=here.cost,
            status=outcome.status,
            verdict=verdict,
            method=name,
            distance=outcome.distance,
            history=outcome.history,
            optimal_cost=bottom and bottom.cost,
            evaluations=J.evaluations,
            surface=Surface(plane, costs, plane.project(end)[0], bottom is not None),
        )
