"""A data set made ready for the solvers: checked, surveyed, centred and planned for."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gradfit.data.dataset import Dataset
from gradfit.data.sources import CACHE_ENTRIES, Source
from gradfit.data.threads import serial_blas
from gradfit.errors import InputError
from gradfit.linear.factors import SINGLE_LIMIT, NullSpace, TooRough, inverse_root
from gradfit.linear.losses import Huber, Softmax, Squared
from gradfit.linear.objective import Objective
from gradfit.linear.planner import MODEST_WIDTH, Plan, Rung, Shape, plan
from gradfit.linear.survey import LARGEST, Moments, moments, unusable_value
from gradfit.linear.targets import NO_WEIGHT, Baseline, Encoded, baseline
from gradfit.namespace import Floats
from gradfit.optimize.problem import Point

SURVEY_ROWS = 3000


@dataclass(frozen=True)
class Penalty:
    """l1·|w|₁ + l2/2·|w|²."""

    l1: float = 0.0
    l2: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.l1 or self.l2)


@dataclass(frozen=True)
class Design:
    """The solvers' θ has the intercept of the centred columns; `as_given` undoes that."""

    dataset: Dataset
    given: Source
    """The rows with X as it was given."""
    J: Objective
    """The unpenalised objective on the centred columns."""
    columns: Moments
    baseline: Baseline
    shape: Shape
    standardize: bool
    surveyed: Source | None
    """The source of J, if `columns` come from all of its rows."""

    @cached_property
    def outputs(self) -> int:
        return len(self.baseline.mean)

    @property
    def mass(self) -> float:
        """What the objective's weights add up to: 1 for the mean cost."""
        return self.J.factor * self.baseline.total

    @cached_property
    def magnitude(self) -> Floats:
        """The root mean square of each column as given, the intercept's included."""
        return self._as_divisor(self.columns.rms)

    @property
    def spread(self) -> Floats:
        """The root mean square of each column of X about J's centre."""
        return self.columns.sd if self.J.intercept else self.columns.rms

    @cached_property
    def scale(self) -> Floats:
        """What standardising divides each column by."""
        return self._as_divisor(self.spread)

    @cached_property
    def penalised(self) -> Floats:
        """A column that turns θ into the w that the penalty sees: zero for the intercept."""
        weight = self.scale.copy() if self.standardize else np.ones(self.J.size)
        weight[: self.J.intercept] = 0
        return weight[:, None]

    def _as_divisor(self, sizes: Floats) -> Floats:
        """With 1 for the intercept, and in place of zero."""
        whole = np.zeros(self.J.size)
        whole[self.J.intercept :] = sizes
        return np.asarray(whole + (whole == 0))

    @cached_property
    def unit(self) -> Floats:
        """For each output, what distances in the predictor are relative to."""
        loss, spread, mean = self.J.loss, self.baseline.spread, self.baseline.mean
        if loss.linked:
            return np.ones(self.outputs)
        if not spread.all():  # a constant target has only its size to go by
            spread = np.where(spread > 0, spread, abs(mean) + (mean == 0))
        return np.minimum(spread, loss.reach)

    @property
    def origin(self) -> Floats:
        """The model that ignores X."""
        theta = np.zeros((self.J.size, self.outputs))
        theta[: self.J.intercept] = self.baseline.intercept
        return theta

    def objective(self, penalty: Penalty) -> Objective:
        return replace(self.J, l2=penalty.l2 * self.penalised**2) if penalty.l2 else self.J

    def l1(self, penalty: Penalty) -> Floats:
        """The strength for each entry of θ."""
        return penalty.l1 * self.penalised * np.ones(self.outputs)

    def charge(self, penalty: Penalty, theta: Floats) -> float:
        """The penalty's part of the cost."""
        if not penalty:
            return 0.0
        w = self.penalised * theta
        return float(penalty.l1 * abs(w).sum() + penalty.l2 / 2 * np.vdot(w, w))

    def plan(self, penalty: Penalty) -> Plan:
        shape = self._under_ridge(penalty.l2) if penalty.l2 else self.shape
        chosen = plan(shape)
        if chosen.rungs[0] == Rung("single") and self._looks_collinear():
            return plan(shape._replace(collinear=True))
        return chosen

    def _under_ridge(self, l2: float) -> Shape:
        variances = (self.scale[self.J.intercept :] / self.penalised[self.J.intercept :, 0]) ** 2
        variances = variances[self.columns.sd > 0]
        most, least = variances.max(initial=0), variances.min(initial=np.inf)
        faint, uneven = bool(self.mass * most > 1e3 * l2), bool(most > 100 * least)
        return self.shape._replace(ridge=True, faint=faint, stiff=faint and uneven)

    def _looks_collinear(self) -> bool:
        """On a few rows, so that a Gram matrix of them all is not made in float32 in vain."""
        step = self.shape.rows // (8 * self.J.size) | 1
        if step < 7 or not (self.shape.can_thin and self.shape.dense):
            return False
        H = self.J.thinned(step).hessian(None).matrix
        if self.J.intercept:
            H = H - np.outer(H[0], H[0] / H[0, 0])
        seen = H.diagonal() > 0.01 * self.mass * self.scale**2  # which a rare column is not
        try:
            inverse_root(H[seen][:, seen], 3 * SINGLE_LIMIT)
        except TooRough:
            return True
        return False

    def threads(self) -> AbstractContextManager[object]:
        """Only the factor of a large dense matrix is worth waking BLAS's threads for."""
        shape = self.shape
        large_factor = shape.dense and min(shape.rows, shape.columns * shape.classes) > 2000
        return nullcontext() if large_factor else quiet_blas(self.given)

    def with_loss(self, loss: Squared | Huber) -> "Design":
        J = replace(self.J, loss=loss)
        return replace(self, J=J, shape=self.shape._replace(quadratic=J.quadratic))

    def as_given(self, theta: Floats) -> Floats:
        """θ, or a stack of them, with the intercept of the columns as they were given."""
        if not self.J.intercept:
            return theta
        theta = theta.copy()
        theta[..., 0, :] -= self.columns.mean.dot(theta[..., 1:, :])
        return theta

    def centred(self, theta: Floats) -> Floats:
        """The inverse of `as_given`."""
        return 2 * theta - self.as_given(theta)

    def as_seen(self, theta: Floats) -> Floats:
        """θ as given, or a stack of them, in the coordinates that a textbook method steps in."""
        return self.centred(theta) * self.scale[:, None] if self.standardize else theta

    def point_as_given(self, point: Point) -> Point:
        gradient = point.gradient
        if self.J.intercept:
            gradient = gradient.copy()
            gradient[1:] += self.columns.mean[:, None] * gradient[0]
        return Point(self.as_given(point.theta), point.cost, gradient)

    def null_space(self, vectors: Floats) -> NullSpace:
        """Spanned by `vectors`, in the norm of the standardised coefficients of all the rows."""
        if not vectors.size:
            return NullSpace.none(self.J.size)
        exact = self if self.shape.small else replace(self, columns=moments(self.given))
        scale = exact.scale.copy()
        scale[: self.J.intercept] = 0
        upper = np.linalg.qr(vectors * scale[:, None]).R
        return NullSpace(np.linalg.solve(upper.T, vectors.T).T, scale)

    def unidentified(self, null: NullSpace) -> list[int]:
        """The rows of θ, as given, that can change while no prediction does."""
        if not null.axes.size:
            return []
        axes = null.axes * self.scale[:, None]
        axes[abs(axes) < 1e-7] = 0  # mere rounding, which a large mean would magnify
        axes = self.as_given(axes / self.scale[:, None]) * self.scale[:, None]
        return list(np.flatnonzero(np.linalg.norm(axes, axis=1) > 1e-5))

    def evaluate(self, J: Objective, theta: Floats) -> Point:
        """The first full pass, which also shows that no value is NaN, infinite or huge."""
        point = J.at(theta)
        expected = self.mass * self.magnitude[:, None] * (self.unit + abs(self.baseline.mean))
        if not (point.cost < np.inf and abs(point.gradient / expected).max() < LARGEST**0.8):
            raise unusable_value(self.dataset)
        return point


def quiet_blas(source: Source) -> AbstractContextManager[object]:
    """Keeps BLAS on one thread between passes too, where its idle spinning would slow them."""
    several_blocks = source.entries > CACHE_ENTRIES / 2 and not source.on_device
    return serial_blas() if several_blocks else nullcontext()


def survey(
    dataset: Dataset,
    encoded: Encoded,
    *,
    intercept: bool,
    standardize: bool,
    summed: bool,
) -> Design:
    """Look at as few rows as will do."""
    source, loss, _, has_offset = encoded
    if source.shape[1] + intercept == 0:
        raise InputError("There are no features and no intercept, so there is nothing to fit.")
    base = baseline(source, loss, has_offset)
    if base.total == 0:
        raise InputError(NO_WEIGHT)
    if not np.isfinite(base.sd + base.intercept).all():
        raise unusable_value(dataset)
    shape = Shape(
        *source.shape,
        source.entries,
        source.in_memory,
        source.can_thin,
        quadratic=isinstance(loss, Squared),
        classes=loss.classes if isinstance(loss, Softmax) else 1,
        levels=max(map(len, dataset.categories), default=0),
        on_device=source.on_device,
        sparse=source.sparse,
        inferred=dataset.tabular and source.shape[1] <= MODEST_WIDTH,
    )
    # Unless they define the problem, rough moments will do, so long as every column varies.
    step = (shape.rows // SURVEY_ROWS) | 1
    rough = source.can_thin and shape.dense and not (standardize or shape.small) and step > 1
    columns = moments(source.thinned(step)) if rough else None
    exact = columns is None or not (columns.sd > 0).all()
    columns = moments(source) if exact or columns is None else columns
    _require_usable(dataset, columns, base)
    if loss.linked and intercept and not standardize:
        # A mean this small may be one outlier's doing, and then lies far from every other row.
        columns = columns._replace(mean=columns.mean * (abs(columns.mean) > 0.3 * columns.sd))
    centre, shift, shifted = columns.mean if intercept else None, columns.shift, source
    if intercept and shift is not None:
        # Folding a large offset into the intercept would cancel the digits that matter.
        centre, shifted = columns.mean - shift, source.with_X(lambda X: X.shifted(shift))
    # Centring late saves a copy of each block and costs two digits, which a small fit would miss.
    needs_every_digit = shape.small and shape.quadratic
    near = not (centre is None or needs_every_digit or np.any(abs(centre) > 10 * columns.sd))
    J = Objective(shifted, loss, intercept, 1.0 if summed else 1 / base.total, centre, near=near)
    return Design(dataset, source, J, columns, base, shape, standardize, shifted if exact else None)


def _require_usable(dataset: Dataset, columns: Moments, base: Baseline) -> None:
    sizes = np.concatenate([columns.rms, np.hypot(base.mean, base.sd)])
    if not sizes.max() < LARGEST:
        raise unusable_value(dataset)
    if (tiny := (sizes > 0) & (sizes < 1 / LARGEST)).any():
        names, first = dataset.schema.names, int(tiny.argmax())
        what = f"Column {names[first]}" if first < len(names) else "The target"
        raise InputError(f"{what} is below {1 / LARGEST:g} throughout. Give it in larger units.")
