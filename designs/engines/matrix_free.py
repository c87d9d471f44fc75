"""Newton's method without its matrix, for programs in which thousands of arms matter at once.

The program and its optimality conditions are those of `newton`, with u_j = A(w)⁻¹y_j/f_j. A step
is found by conjugate gradients, and a product with the Newton matrix takes only the maps of
`moments` and a few d × d products. The symmetries of a factorial, exact or nearly so, bunch that
matrix's eigenvalues, so few products are needed.

The constants were tuned together on small factorials, for the fewest products.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from designs.checks import Floats, Ints
from designs.engines.interior_point import reach
from designs.engines.moments import Moments
from designs.linalg import largest, quick_inverse

_MAX_STEPS = 60
_MAX_PRODUCTS = 200  # in one step, each of which keeps two vectors
_NEARLY_DONE = 1e-4  # a gap from which finishing is quicker than starting another method
_OVERDRAFT = 3  # times the budget, which it may then spend as well
_SPREAD = 0.04  # the most weight that a start spreads evenly, to be well inside the region
_CUT = 0.1  # of complementarity in one step
_LAG = 0.007  # complementarity stays above this share of the proven gap, or the iterates jam
_FOCUS = (1.4, 6.0)  # heavy arms and directions get this much more complementarity per share
_TO_BOUNDARY = 0.9  # of the way, for a weight
_STEEPEST_FALL = 0.06  # of the other variables, which are clipped so as not to shorten the step
_PROXIMAL = (0.07, 0.4)  # a·gapᵇ: it bounds the stiffness of binding directions
_DRAG = 0.1  # times the gap: a proximal term on w, against drift among equally good designs
_MOST_OUTLIERS = 150  # stiff directions that the preconditioner takes exactly
_MOST_KEPT = 30_000_000  # entries of those vectors
_WARM_UP_STEPS = 20
_TINY = 1e-30


@dataclass(frozen=True, eq=False)
class Point:
    """A design and multipliers μ, which give the bounds on the optimum up to rounding."""

    weights: Floats
    multipliers: Floats
    upper: float
    lower: float

    @property
    def gap(self) -> float:
        """The relative width."""
        return self.upper / self.lower - 1


def point_at(arms: Moments, directions: Moments, weights: Floats, multipliers: Floats) -> Point:
    """The bounds that these weights and multipliers give, once both sum to 1."""
    weights, multipliers = weights / weights.sum(), multipliers / multipliers.sum()
    inverse = quick_inverse(arms.total(weights))
    f = np.maximum(directions.forms(inverse), _TINY)
    scores = arms.forms(inverse @ directions.total(multipliers / f**2) @ inverse)
    return Point(weights, multipliers, f.max(), 1 / scores.max())


def cold_start(arms: Moments, directions: Moments) -> Point:
    """The multiplicative steps of `warm_up`, by these maps."""
    n = len(arms.rows)
    weights, multipliers = np.full(n, 1 / n), np.ones(len(directions.rows))
    for _ in range(_WARM_UP_STEPS):
        inverse = quick_inverse(arms.total(weights))
        multipliers = multipliers * np.abs(directions.forms(inverse))
        multipliers = multipliers / multipliers.sum() + _TINY
        weights *= np.sqrt(np.abs(arms.forms(inverse @ directions.total(multipliers) @ inverse)))
        weights = weights / weights.sum() + 1e-9 / n
    return point_at(arms, directions, weights, multipliers)


def solve(
    arms: Moments, directions: Moments, start: Point, tol: float, budget: int
) -> tuple[Point, Point, int]:
    """The points with the best upper and lower bounds, and the products left of ``budget``."""
    primal = dual = start
    steps, overdraft = _steps(arms, directions, start), _OVERDRAFT * budget
    while (gap := primal.upper / dual.lower - 1) > tol:
        left = budget + overdraft if gap < _NEARLY_DONE else budget
        if left <= 0 or not (step := next(steps, None)):
            break
        point, budget = step[0], budget - step[1]
        primal = point if point.upper < primal.upper else primal
        dual = point if point.lower > dual.lower else dual
    return primal, dual, budget


def _steps(arms: Moments, directions: Moments, start: Point) -> Iterator[tuple[Point, int]]:
    """Each point, with the products that it took."""
    spread = min(_SPREAD, start.gap + 1e-9)
    n, m = len(start.weights), len(start.multipliers)
    w = (1 - spread) * start.weights + spread / n
    f = np.maximum(directions.forms(quick_inverse(arms.total(w))), _TINY)
    unit = f.max() * (1 + spread)  # of variance, so that the optimal Σw is near 1
    share = np.r_[(1 + _FOCUS[0] * n * w) / (1 + _FOCUS[0]), 1 + _FOCUS[1] * m * start.multipliers]
    share /= share.sum()
    s = unit / f - 1
    z, mu = spread * share[:n] / w, spread * share[n:] / s + (1 - spread) * start.multipliers

    upper, lower, products = np.inf, 0.0, 0
    for _ in range(_MAX_STEPS):
        here = _Linearisation(arms, directions, w, mu, unit)
        mass, f = w.sum(), here.f
        point = Point(
            w / mass, mu / mu.sum(), unit * f.max() * mass, unit * mu.sum() / here.scores.max()
        )
        if not 0 < point.lower < np.inf:
            return
        yield point, products + 4  # the rest of a step costs about as much as four
        upper, lower = min(upper, point.upper), max(lower, point.lower)
        gap, complementarity = max(upper / lower - 1, 1e-12), w @ z + s @ mu
        aim = share * max(_CUT * complementarity, min(complementarity, _LAG * gap))

        give = _PROXIMAL[0] * gap ** _PROXIMAL[1] / (mu + 0.04 * mu.mean())
        outliers = _outliers(1 / (s / mu + give))
        give[outliers] /= 10  # their stiffness costs no products
        stiffness, lack = 1 / (s / mu + give), aim[n:] / mu - (1 / f - 1)
        barrier = (z + _DRAG * gap) / w
        d_w, gain, products = _conjugate_gradients(
            here.product(stiffness, barrier),
            here.preconditioner(stiffness, barrier, outliers),
            here.scores - 1 + aim[:n] / w + here.push(stiffness * lack),
            z / 2 + gap / 5,  # a larger error in an arm's score would show in the lower bound
        )
        d_mu = stiffness * (lack - gain)
        step = reach(w, d_w, _TO_BOUNDARY)
        z = _advance(z, step * ((aim[:n] - z * d_w) / w - z))
        s = _advance(s, step * ((aim[n:] - s * d_mu) / mu - s))
        w, mu = w + step * d_w, _advance(mu, step * d_mu)


class _Linearisation:
    """The derivatives of the constraints 1/f_j(w) ≥ 1. J is their Jacobian."""

    def __init__(
        self, arms: Moments, directions: Moments, w: Floats, mu: Floats, unit: float
    ) -> None:
        self._arms, self._directions, self._w, self._mu = arms, directions, w, mu
        self._inverse = inverse = quick_inverse(arms.total(w))
        self.f = np.maximum(directions.forms(inverse) / unit, _TINY)
        self._slope = 1 / self.f**2 / unit
        self._pressure = inverse @ directions.total(mu * self._slope) @ inverse
        self.scores = arms.forms(self._pressure)

    def push(self, values: Floats) -> Floats:
        """Jᵀ·values."""
        inverse = self._inverse
        return self._arms.forms(inverse @ self._directions.total(values * self._slope) @ inverse)

    def product(
        self, stiffness: Floats, barrier: Floats
    ) -> Callable[[Floats], tuple[Floats, Floats]]:
        """The map from Δw to the Newton matrix times Δw, and J·Δw."""
        arms, directions, inverse = self._arms, self._directions, self._inverse
        response, pressure = (stiffness - 2 * self._mu * self.f) * self._slope, 2 * self._pressure

        def multiply(change: Floats) -> tuple[Floats, Floats]:
            moved = arms.total(change)
            gain = directions.forms(inverse @ moved @ inverse) * self._slope
            inner = pressure @ moved + inverse @ directions.total(response * gain)
            return arms.forms(inner @ inverse) + barrier * change, gain

        return multiply

    def preconditioner(
        self, stiffness: Floats, barrier: Floats, outliers: Ints
    ) -> Callable[[Floats], Floats]:
        """The inverse of a diagonal plus the outliers' part, by Woodbury's identity.

        The diagonal is the Newton matrix's own at equal weights, and otherwise goes as 1/w. That
        keeps the eigenvalues bunched when the weights differ by orders of magnitude.
        """
        scale = 1 / np.sqrt(barrier + 2 * len(self._inverse) / (len(self._w) * self._w))
        columns = self._arms.rows @ (self._inverse @ self._directions.rows[outliers].T)
        columns *= columns
        columns *= scale[:, None]
        columns *= (self._slope * np.sqrt(stiffness))[outliers]
        spectrum, axes = np.linalg.eigh(columns.T @ columns)
        core = (axes / (1 + np.maximum(spectrum, 0))) @ axes.T

        def precondition(residual: Floats) -> Floats:
            scaled = scale * residual
            return scale * (scaled - columns @ (core @ (scaled @ columns)))

        return precondition


def _outliers(stiffness: Floats) -> Ints:
    """The directions that are much stiffer than the rest. Thousands alike do no harm."""
    top = largest(stiffness, _MOST_OUTLIERS + 1)
    rest = stiffness[top].min() if len(top) > _MOST_OUTLIERS else 0
    return top[stiffness[top] > max(4 * rest, 0.002)]


def _conjugate_gradients(
    multiply: Callable[[Floats], tuple[Floats, Floats]],
    precondition: Callable[[Floats], Floats],
    residual: Floats,
    allowed: Floats,
) -> tuple[Floats, Floats, int]:
    """A solution, its image under ``multiply``'s second map, and the products taken.

    Two things set this apart from SciPy's routine. Residuals are kept orthogonal, which saves a
    quarter of the products. And the answer is the running mix of iterates with the least residual:
    the iterates themselves go on to chase changes in w that hardly move the objective.
    """
    n = len(residual)
    residuals, searches = np.empty((2, min(_MAX_PRODUCTS, _MOST_KEPT // n), n), dtype=np.float32)
    solution, direction, image, size = np.zeros(n), np.zeros(n), np.zeros(1), 1.0
    mixed, mixed_image, error = solution, image, residual / allowed
    for count in range(len(residuals)):
        # Correcting the search instead would let the residual's error grow until ``size`` < 0.
        residual = residual - (searches[:count] @ residual.astype(np.float32)) @ residuals[:count]
        search = precondition(residual)
        previous, size = size, float(residual @ search)
        direction = search + size / previous * direction
        product, gain = multiply(direction)
        if not (size > 0 and (curvature := direction @ product) > 0):
            break
        residuals[count], searches[count] = residual / size, search
        step = size / curvature
        solution, image = solution + step * direction, image + step * gain
        residual = residual - step * product

        towards = residual / allowed - error
        part = -(error @ towards) / (towards @ towards)
        error += part * towards
        mixed = mixed + part * (solution - mixed)
        mixed_image = mixed_image + part * (image - mixed_image)
        if np.abs(error).max() < 1:
            break
    return mixed, mixed_image, count + 1


def _advance(values: Floats, change: Floats) -> Floats:
    return np.maximum(values + change, _STEEPEST_FALL * values)
