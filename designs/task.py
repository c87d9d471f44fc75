"""A criterion, a region and the runs already made: all that defines an optimal design."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from designs.checks import MAX_RUNS, Floats, as_count, as_positive
from designs.criteria import Criterion, G
from designs.directions import Directions, Listed
from designs.errors import NotEstimableError, RankWarning
from designs.linalg import inverse_root
from designs.program import precondition, scaled
from designs.region import Region
from designs.statement import Statement
from designs.whitening import whiten

_MOST_NAMED = 3


@dataclass(frozen=True, eq=False)
class Task:
    """Minimise the criterion at M = Σ (wᵢ + madeᵢ/budget)·xᵢxᵢᵀ over the region.

    ``rows`` holds the arms, and then any runs made elsewhere. ``made`` has a number for each row.
    """

    criterion: Criterion
    region: Region
    rows: Floats
    targets: Floats
    made: Floats
    statement: Statement
    budget: float = 1.0

    @property
    def name(self) -> str:
        """The criterion's name."""
        return type(self.criterion).__name__

    @property
    def n_arms(self) -> int:
        """How many of the rows can be run."""
        return len(self.region.costs)

    @property
    def is_plain(self) -> bool:
        """Whether it has no caps, constraints or runs already made."""
        return self.region.is_simplex and not self.made.any()

    @property
    def is_minimax(self) -> bool:
        """Whether it is the largest of some variances on the simplex, as in the papers."""
        return isinstance(self.criterion, G) and self.is_plain

    @property
    def is_g_optimal(self) -> bool:
        """Whether it is a minimax task whose directions are its arms."""
        targets = self.criterion.targets
        if not (self.is_minimax and isinstance(targets, Listed)):
            return False
        is_named = self.statement.quantity == "G"
        return targets.rows is self.rows or (is_named and np.array_equal(targets.rows, self.rows))

    @property
    def stated(self) -> Statement:
        """The statement, with the budget where that matters."""
        budget = {"budget": self.budget} if self.made.any() else {}
        return replace(self.statement, limits={**self.statement.limits, **budget})

    def is_proved(self, gap: float, tol: float) -> bool:
        """Whether a bracket with this gap is within ``tol``, even once it is widened."""
        return gap <= tol - 3 * self.criterion.program.allowance

    def in_shares(self) -> "Task":
        """For the engines: on the simplex, a minimax task's costs only rescale its arms."""
        if not (self.is_minimax and self.region.is_priced):
            return self
        scales = 1 / np.sqrt(self.region.costs)
        return minimax_task(self.statement, self.rows, self.criterion.targets, scales)

    @cached_property
    def points(self) -> Floats:
        """The whitened arms, scaled so that shares of the spending weigh them."""
        arms = self.criterion.program.arms[: self.n_arms]
        return arms / np.sqrt(self.region.costs)[:, None] if self.region.is_priced else arms

    @cached_property
    def base(self) -> Floats:
        """Whitened rows whose Gram matrix is what the runs made add to M."""
        used = np.flatnonzero(self.made)
        rows = self.criterion.program.arms[used] * np.sqrt(self.made[used] / self.budget)[:, None]
        return np.asarray(np.linalg.qr(rows, mode="r")) if len(used) else rows

    def restated(self, statement: Statement, directions: Directions) -> "Task":
        """The same task, where its targets are the ``directions`` of some other quantity."""
        stated = replace(statement, limits=self.statement.limits)
        criterion = replace(self.criterion, targets=directions)
        if self.is_minimax:  # directions that know their parts are whitened more accurately
            criterion = replace(criterion, program=precondition(self.rows, directions))
        return replace(self, statement=stated, criterion=criterion)

    def on_budget(self, n: float) -> "Task":
        """The task for ``n`` new runs or, with costs, for ``n`` to spend."""
        budget = self.checked_budget(n)
        return replace(self, budget=budget) if budget else self

    def checked_budget(self, n: float) -> float:
        """A whole number of runs or, with costs, any amount."""
        if not self.region.is_priced:
            return as_count("n", n, least=0)
        amount = as_positive("n, the amount to spend,", n, or_zero=True)
        if amount > MAX_RUNS * self.region.costs.min():
            raise ValueError(f"n={n:g} could buy more runs than the size limit of {MAX_RUNS:,}.")
        return amount

    def root(self, shares: Floats) -> Floats:
        """F with F·Fᵀ = M⁻¹, at shares that leave M invertible."""
        used = np.flatnonzero(shares)
        rows = np.vstack([self.points[used], self.base])
        return inverse_root(rows, np.r_[shares[used], np.ones(len(self.base))])

    def with_made(self, runs: Floats) -> Floats:
        """A number per row: these new runs on the arms, and the runs made."""
        return np.pad(runs, (0, len(self.rows) - self.n_arms)) + self.made

    def value(self, runs: Floats) -> float:
        """The criterion with these new runs, which may be ones that the region forbids."""
        return self.criterion_for(runs).value(self.with_made(runs))

    def estimates(self, runs: Floats) -> bool:
        """Whether these allowed runs, with those made, leave no direction without an estimate."""
        program, total = self.criterion.program, self.with_made(runs)
        if program.length == 0:
            return True
        return bool(program.arms[total > 0].any()) and program.root(total) is not None

    def criterion_for(self, runs: Floats) -> Criterion:
        """Ours, unless these runs use arms that were left out of its span."""
        if runs[self.region.interior.shares == 0].any():
            return self.criterion.posed(self.rows, self.targets)
        return self.criterion


def minimax_task(
    statement: Statement, arms: Floats, directions: Directions, scales: Floats | None = None
) -> Task:
    """The largest variance of these directions, with no limits. ``scales`` multiply the arms."""
    criterion, rows = G(precondition(arms, directions, scales), directions), scaled(arms, scales)
    region = Region.simplex(len(arms))
    return Task(criterion, region, rows, directions.rows, np.zeros(len(arms)), statement)


def posed_task(
    kind: type[Criterion],
    rows: Floats,
    targets: Floats,
    made: Floats,
    region: Region,
    statement: Statement,
    labels: Sequence[str] | None,
) -> Task:
    """Whiten on the arms that can be used, and refuse a model that they cannot estimate."""
    n_arms, criterion = len(region.costs), kind.posed(rows, targets)
    rank, usable = criterion.program.rank, made > 0
    usable[:n_arms] |= region.interior.shares > 0
    if not usable.all() and (own := whiten(rows[usable])).rank < rank:
        if not kind.takes_targets or own.outside(criterion.targets.rows).any():
            lost = np.flatnonzero(own.outside(rows) & ~usable)
            raise NotEstimableError(_why_inestimable(region, lost, own.rank, rank, labels))
        criterion = kind.posed(rows[usable], targets)
        program = replace(criterion.program, arms=criterion.program.whitening.apply(rows))
        criterion = replace(criterion, program=program)
    if not kind.takes_targets and rank < rows.shape[1]:
        warnings.warn(
            f"The arms have rank {rank} in {rows.shape[1]} columns, so {kind.__name__} is taken on "
            f"their span: it uses the {rank} eigenvalues of the information that are not zero. To "
            "choose the coefficients yourself, drop the redundant columns.",
            RankWarning,
            stacklevel=5,
        )
    return Task(criterion, region, rows, targets, made, statement)


def _why_inestimable(
    region: Region, lost: np.ndarray, rank: int, needed: int, labels: Sequence[str] | None
) -> str:
    by_caps = region.caps[lost] == 0
    cause = "caps" if by_caps.all() else "caps and constraints" if by_caps.any() else "constraints"
    names = "; ".join(labels[arm] if labels else f"arm {arm}" for arm in lost[:_MOST_NAMED])
    more = f" and {len(lost) - _MOST_NAMED:,} more" if len(lost) > _MOST_NAMED else ""
    return (
        f"The {cause} leave the model inestimable: the arms that may be run span {rank} of its "
        f"{needed} dimensions. Allow some weight on one of those that add to them ({names}{more}), "
        "or use a smaller model."
    )
