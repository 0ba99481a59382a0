"""`method="auto"`: choose a start and a solver, and run it to the optimum."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from gradfit.linear.design import Design, Penalty
from gradfit.linear.evidence import Judge
from gradfit.linear.factors import NullSpace, TooRough
from gradfit.linear.ladder import Ladder
from gradfit.linear.lasso import ProximalNewton
from gradfit.linear.losses import Squared
from gradfit.linear.newton import PreconditionedDescent
from gradfit.linear.planner import Rung
from gradfit.linear.polish import needs_polish, polished
from gradfit.linear.preconditioners import Factor, Preconditioner
from gradfit.linear.row_space import AmongRows
from gradfit.namespace import Floats
from gradfit.optimize.problem import Point
from gradfit.optimize.proximal import penalised
from gradfit.optimize.run import Iterate, Outcome, run
from gradfit.optimize.stopping import Stop

LIMIT = 10_000
RANK_WIDTH = 256
"""An L1 fit, which needs no factor of all the columns, finds the rank up to this width."""

Callback = Callable[[int, Iterate], object]


@dataclass(frozen=True)
class Solution:
    """How a run ended, with θ for the columns as given."""

    outcome: Outcome
    method: str
    evidence: str
    null: NullSpace | None = None
    runaway: Floats | None = None
    advice: tuple[str, ...] = ()
    stable_rate: float | None = None
    best: Point | None = None
    """The optimum, if another method was measured against it."""
    factor: Factor | None = None
    """The Hessian's own factor, if the run happened to make one in float64 from every row."""

    @property
    def theta(self) -> Floats:
        return self.outcome.point.theta


def optimum(
    design: Design,
    penalty: Penalty,
    stop: Stop = Stop(),  # noqa: B008
    callback: Callback | None = None,
    start: Floats | None = None,
) -> Solution:
    chosen = solver(design, penalty, stop)
    with design.threads():
        return chosen.solution(run(chosen.iterates(start), stop, LIMIT, callback))


def solver(design: Design, penalty: Penalty, stop: Stop) -> "Smooth | Sparsifying":
    return (Sparsifying if penalty.l1 else Smooth)(design, penalty, stop)


def _judge(design: Design, stop: Stop) -> Judge:
    thorough = design.shape.small and stop.tol is None and stop.rule == "optimal"
    return Judge(design, stop.threshold if stop.rule == "optimal" else stop.goal, thorough)


class Smooth:
    """The solver for no penalty, or l2 alone."""

    def __init__(self, design: Design, penalty: Penalty, stop: Stop) -> None:
        self.design, self.J, self.plan = design, design.objective(penalty), design.plan(penalty)
        self.ladder = Ladder(design, self.J, self.plan.rungs)
        self.descent = PreconditionedDescent(self.ladder, _judge(design, stop))

    def iterates(self, start: Floats | None) -> Iterator[Iterate]:
        design, judge = self.design, self.descent.judge
        here, M = self._first_point(start)
        for k, iterate in enumerate(self.descent.iterates(here, M)):
            point, M = design.point_as_given(iterate.point), self.descent.M
            finished = iterate.distance <= judge.goal and judge.thorough and self.J.quadratic
            if finished and isinstance(M, Factor) and needs_polish(design, M, point):
                if k == 0:
                    yield Iterate(point, iterate.distance, provisional=True)
                yield Iterate(polished(design, self.J, M, point), iterate.distance)
                return
            yield Iterate(point, *iterate[1:])

    def _first_point(self, start: Floats | None) -> tuple[Point, Preconditioner | None]:
        """`start`, or else the optimum of the sample that the first preconditioner comes from."""
        design, J = self.design, self.J
        if start is not None:
            return design.evaluate(J, design.centred(start)), None
        if self.plan.among_rows:
            problem, goal = AmongRows(design, J), self.descent.judge.goal
            near = _prelude(problem.iterates(), goal / (2 if J.quadratic else 4), 500)
            return design.evaluate(J, problem.among_columns(near.point.theta)), None
        M = self.ladder.at(design.origin) if self.ladder.rung.step > 1 else None
        if M is None or self.ladder.rung.step == 1:
            return design.evaluate(J, design.origin), M
        first = design.evaluate(J.thinned(self.ladder.rung.step), design.origin)
        if J.quadratic:
            return design.evaluate(J, first.theta - M.solve(first.gradient)), M
        theta = self._sample_optimum(first, M)
        if theta is not None and (here := J.at(theta)).cost < first.cost:
            return here, None
        return design.evaluate(J, design.origin), M

    def _sample_optimum(self, first: Point, M: Preconditioner) -> Floats | None:
        """None if the sample has none within easy reach, as when it is separable."""
        rung = self.ladder.rung
        design = replace(self.design, J=self.design.J.thinned(rung.step))
        ladder = Ladder(design, self.J.thinned(rung.step), [rung._replace(step=1)])
        ladder.null = self.ladder.null
        # Nothing is gained by coming closer than the sample's optimum is to the true one.
        close = 0.3 * (self.J.size * rung.step / design.shape.rows) ** 0.5
        descent = PreconditionedDescent(ladder, Judge(design, 0.0, thorough=False))
        with suppress(TooRough):
            if (found := _prelude(descent.iterates(first, M), close, 15)).cause == "rule":
                return found.point.theta
        return None

    def solution(self, outcome: Outcome) -> Solution:
        rung, M = self.ladder.rung, self.descent.M
        exact = self.J.quadratic and rung.step == 1 and rung.kind in ("double", "qr")
        name = "L-BFGS among the rows" if self.plan.among_rows else _name(rung, self.J.quadratic)
        return Solution(
            outcome,
            f"{name}, since {self.plan.reason}",
            self.descent.evidence,
            self.ladder.null,
            self.descent.runaway,
            factor=M if exact and isinstance(M, Factor) else None,
        )


def _prelude(iterates: Iterator[Iterate], tol: float, limit: int) -> Outcome:
    """A run that only finds a start, and so has no result to save from Ctrl-C."""
    outcome = run(iterates, Stop(tol=tol), limit)
    if outcome.cause == "interrupt":
        raise KeyboardInterrupt
    return outcome


def _name(rung: Rung, quadratic: bool) -> str:
    if rung.kind == "diagonal":
        return "L-BFGS under a diagonal preconditioner"
    if rung.kind == "kernel":
        return "L-BFGS under a factor of the rows' products"
    if rung.kind == "classes":
        return "L-BFGS under a factor for each class"
    if rung.step > 1:
        return f"L-BFGS under a factor from 1 row in {rung.step}"
    if not quadratic:
        return "L-BFGS under a factor of the Hessian"
    return "QR with refinement" if rung.kind == "qr" else "the normal equation with refinement"


class Sparsifying:
    """The solver for any penalty with l1."""

    def __init__(self, design: Design, penalty: Penalty, stop: Stop) -> None:
        self.design, self.J = design, design.objective(penalty)
        self.l1 = design.l1(penalty)
        self.newton = ProximalNewton(design, self.J, _judge(design, stop))

    def iterates(self, start: Floats | None) -> Iterator[Iterate]:
        design = self.design
        here = design.evaluate(self.J, design.origin if start is None else design.centred(start))
        for iterate in self.newton.iterates(here, self.l1):
            yield Iterate(design.point_as_given(penalised(iterate.point, self.l1)), *iterate[1:])

    def solution(self, outcome: Outcome) -> Solution:
        design, null = self.design, None
        if design.shape.columns <= RANK_WIDTH and outcome.cause != "interrupt":
            flat = design.with_loss(Squared())
            flat = replace(flat, shape=flat.shape._replace(classes=1))
            ladder = Ladder(flat, flat.J, flat.plan(Penalty()).rungs)
            ladder.at(flat.origin)
            null = ladder.null
        return Solution(outcome, "proximal Newton on a working set", self.newton.evidence, null)
