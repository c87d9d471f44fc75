"""How well some replicates in some groups compare the targets, whatever the true variances are."""

import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property

import numpy as np
import scipy
from scipy import special

from designs import Floats, Information, Ints, NotEstimableError, resolvable
from linbai.models.mixed.terms import RandomTerm, combined
from linbai.models.terms.base import indicators
from linbai.planning.draws import MONTE_CARLO_RISK
from linbai.planning.errors import Errors
from linbai.planning.field import Level
from linbai.planning.groups.structure import Structure
from linbai.planning.looks import Stopping
from linbai.planning.problem import PlanningProblem
from theory import run_scales, split_offset
from theory.problem import factors_of

Counts = tuple[int, ...]  # the sets at each level, and then the replicates in the innermost group

EARLY_SHARE = 0.2  # of δ, for the looks before the last
LEAST_DELTA = 2e-5
_MOST_ARRANGED = 12  # replicates, which any others repeat
_TAIL_DRAWS, _FEWEST_DRAWS, _MOST_DRAWS = 100, 4096, 1_000_000  # of the variances
_EXCEEDANCES, _MOST_ENTRIES = 5000, 1e8  # of the errors: beyond the quantile, and draws × targets


class Precision:
    """For replicates of these ``arms``, each in ``n_small`` blocks of the column ``small``.

    ``unit`` is the noise variance that the pilot's residual corresponds to, and ``reused`` says
    whether the pilot's own runs count. ``arrange`` gives the `orders`, if another outcome has
    chosen them.
    """

    def __init__(
        self,
        planning: PlanningProblem,
        structure: Structure,
        levels: Sequence[Level],
        arms: Ints,
        *,
        small: str,
        n_small: int,
        unit: float,
        reused: bool,
        arrange: Callable[[int], Ints] | None = None,
    ) -> None:
        problem, question = planning.problem, planning.question
        self._planning, self._structure, self._n_small = planning, structure, n_small
        self._arrange = arrange
        self._delta = planning.delta * (1 - EARLY_SHARE * (planning.layout.looks > 1))
        self.components, self._pairs = structure.model.used, question.compares_all_pairs
        self._spreads = (problem.noise_unit / run_scales(problem, arms)) ** 2 / unit
        # With a family, an effect on the link moves each rate by that rate's own variance.
        self._slopes = self._spreads if structure.model.problem.family else np.ones(len(arms))
        rows, wanted = (
            split_offset(problem, own)[0]
            for own in (problem.arms[arms], question.estimands(problem.targets))
        )
        information = Information.of(rows, 1 / self._spreads)
        if not information.covers(wanted).all():
            raise NotEstimableError(
                "One replicate of these settings cannot compare all the targets."
            )
        self._rows, self._points = information.standardise(rows), information.standardise(wanted)
        self._factors, self._arms = factors_of(problem), arms
        closures = [structure.closure(own.columns) for own in structure.grouping.terms]
        self._is_small = np.array([small in own for own in closures], bool)
        # Over (component, count): whether each of that count's sets has effects of its own.
        self._nesting = np.ones((len(closures) + 1, len(levels) + 1), bool)
        for row, own in zip(self._nesting, closures, strict=False):
            row[:] = small in own or [*(level.name in own for level in levels), False]
        if self._delta < LEAST_DELTA:
            raise ValueError(
                f"A plan that counts groups cannot reach a confidence above {1 - LEAST_DELTA:.3%}, "
                "since the variances are estimates. Choose a lower one."
            )
        count = int(np.clip(_TAIL_DRAWS / self._delta, _FEWEST_DRAWS, _MOST_DRAWS))
        self._plausible = self.components.plausible(count, np.random.default_rng(0))
        self._of_pilot = None
        if reused:
            fit = structure.model.fit_table(structure.runs)
            self._of_pilot = fit.shares(relative=question.relative).max(axis=0)
        self.shares, self._arranged = cache(self._shares), cache(self._arrangement)

    @property
    def allowed(self) -> float:
        """The most that the `risk` may be."""
        return self._delta

    @cached_property
    def stopping(self) -> Stopping | None:
        """In normal quantiles. An experiment takes the t quantiles that have the same tails."""
        planning, looks = self._planning, self._planning.layout.looks
        if looks == 1:
            return None
        ways = planning.question.ways_to_err(planning.problem.n_targets) * (looks - 1)
        return Stopping.flat(float(-special.ndtri(EARLY_SHARE * planning.delta / ways)), looks)

    def suffices(self, counts: Counts | None) -> bool:
        """Whether they reach the eps that is asked for, if there is one."""
        return not self._planning.eps or self.risk(counts, self._planning.eps) <= self.allowed

    def _sets(self, counts: Counts) -> Floats:
        """How many independent sets of effects each component has."""
        return np.prod(np.where(self._nesting, np.array(counts, float), 1), axis=1)

    def _shares(self, counts: Counts) -> Floats:
        """What each variance is multiplied by, in the variance of the least precise comparison."""
        if self._n_small > 1:
            return self._shares_in_blocks(counts)
        return self._whole / self._sets(counts)

    def orders(self, replicates: int) -> Ints:
        """How so many replicates are split into their blocks, as `designs.resolvable` gives it."""
        if self._n_small == 1:
            return np.arange(len(self._rows))[None]
        return self._arranged(min(replicates, _MOST_ARRANGED))[0]

    def variance(self, counts: Counts) -> tuple[float, float]:
        """That comparison's, at the pilot's estimates, and its degrees of freedom."""
        found = self._variances(self.components.variances, counts)
        return float(found), self.components.df_of(self.shares(counts))

    def risk(self, counts: Counts | None, eps: float) -> float:
        """The chance of a miss, averaged over the variances that the pilot leaves plausible."""
        errors = np.sqrt(self._variances(self._plausible, counts))
        with np.errstate(divide="ignore"):
            return float(-np.expm1(self._comparisons * special.log_ndtr(eps / errors)).mean())

    def eps(self, counts: Counts) -> float:
        """The least at which that chance is `allowed`."""
        if (
            not (size := float(self._variances(self.components.variances, counts)) ** 0.5)
            < math.inf
        ):
            return math.inf
        root = scipy.optimize.brentq(
            lambda at: self.risk(counts, size * math.exp(at)) - self.allowed, -40, 60, xtol=1e-9
        )
        return size * math.exp(root + 2e-9)

    def _variances(self, components: Floats, counts: Counts | None) -> Floats:
        """With any pilot's runs or, without counts, for those alone."""
        pilots = np.inf if self._of_pilot is None else components @ self._of_pilot
        if counts is None or not np.isfinite(shares := self.shares(counts)).all():
            return pilots + 0 * components[..., 0]
        own = components @ shares
        if self._structure.has_totals_alone:
            # Any dispersion above 1 may be each group's own, which more trials do not shrink.
            more = max(counts[-1] / self._structure.trials - 1, 0)
            own = own + (components[..., -1] - 1).clip(0) * shares[-1] * more
        with np.errstate(divide="ignore"):
            return 1 / (1 / own + 1 / pilots)

    def _loadings(self, term: RandomTerm) -> Floats:
        columns = [list(self._structure.grouping.factors).index(name) for name in term.factors]
        levels = self._factors.arms[self._arms][:, columns].T
        if term.slope:
            amounts = np.asarray(self._factors.values[columns[0]])[levels[0]]
            return (term.loadings(amounts) * self._slopes)[:, None]
        return indicators(combined(levels, len(self._rows))) * self._slopes[:, None]

    @cached_property
    def _errors(self) -> list[Errors]:
        """From each component alone, in one replicate."""
        weights = self._rows.T / self._spreads
        parts = [weights @ self._loadings(own) for own in self._structure.grouping.terms]
        return [self._spread_by(own) for own in (*parts, np.eye(len(weights)))]

    @cached_property
    def _whole(self) -> Floats:
        found = np.array([own.widest**2 for own in self._errors])
        return np.where(found > 1e-18 * found.max(), found, 0)

    def _spread_by(self, matrix: Floats) -> Errors:
        matrix = np.asarray(np.linalg.qr(matrix.T, mode="r")).T
        found = Errors.of(self._points @ matrix, pairs=self._pairs)
        assert found is not None
        return found

    @cached_property
    def _comparisons(self) -> float:
        """How many independent comparisons would need the critical value that these do."""
        question, delta = self._planning.question, self._delta
        ways = question.ways_to_err(len(self._points))
        count = int(min(_EXCEEDANCES / delta, _MOST_ENTRIES / len(self._points)))
        if (
            ways < 2
            or (allowed := int(scipy.stats.binom.ppf(MONTE_CARLO_RISK, count, delta)) - 1) < 0
        ):
            return max(ways, 1)
        rng, critical = np.random.default_rng(0), 0.0
        shapes = {
            own.points.shape: own
            for own, size in zip(self._errors, self._whole, strict=True)
            if size
        }
        for own in shapes.values():
            draws = rng.standard_normal((own.points.shape[1], count), dtype=np.float32)
            critical = max(critical, question.error_quantile(own.points, draws, allowed))
        return float(
            np.clip(math.log1p(-delta) / min(special.log_ndtr(critical), -1e-300), 1, ways)
        )

    def _arrangement(self, replicates: int) -> tuple[Ints, Floats]:
        """The orders and, over (order, arm, feature), the weights that a fit gives to their runs.

        It recovers the information between blocks if those are random.
        """
        if self._arrange:
            orders = self._arrange(replicates)
        else:
            orders = resolvable(self._rows, replicates, self._n_small, self._planning.seed)
        ratio = self.components.ratios[:-1] @ self._is_small if self._is_small.any() else math.inf
        plain, found = self._rows / self._spreads[:, None], []
        for loadings in map(self._block_loadings, orders):
            scaled = loadings / self._spreads[:, None]
            kept = 1 / (np.sum(scaled * loadings, axis=0) + (1 / ratio if ratio else math.inf))
            weights = plain - scaled * kept @ (scaled.T @ self._rows)
            if ratio == math.inf:  # the level is that of the average block
                level = scaled.sum(axis=1)
                weights += np.outer(level, level @ self._rows) / (level @ loadings.sum(axis=1))
            found.append(weights)
        return orders, np.array(found)

    def _block_loadings(self, order: Ints) -> Floats:
        blocks = np.argsort(order) * self._n_small // len(order)
        return indicators(blocks) * self._slopes[:, None]

    def _shares_in_blocks(self, counts: Counts) -> Floats:
        """Replicates take the orders in turn, as they do in the field book."""
        orders, weights = self._arranged(min(math.prod(counts), _MOST_ARRANGED))
        sets = np.indices(counts).reshape(len(counts), -1)
        turns = np.arange(sets.shape[1]) % len(orders)
        uses = np.bincount(turns)
        information = self._rows.T @ np.tensordot(uses, weights, 1)
        if np.linalg.eigvalsh(information)[0] < 1e-9:
            return np.full(len(self._whole), math.inf)
        parts = []
        for term, nesting, is_small in zip(
            self._structure.grouping.terms, self._nesting, self._is_small, strict=False
        ):
            if is_small:
                each = np.array(list(map(self._block_loadings, orders))).mT @ weights
                parts.append(each * uses[:, None, None] ** 0.5)
                continue
            # How often each group has each order is all that its effects depend on.
            groups = combined(sets[nesting], len(turns))
            had = np.bincount(groups * len(uses) + turns, minlength=(groups.max() + 1) * len(uses))
            mixing = np.linalg.qr(had.reshape(-1, len(uses)), mode="r")
            parts.append(np.tensordot(mixing, self._loadings(term).T @ weights, 1))
        parts.append(weights * np.sqrt(np.outer(uses, self._spreads))[..., None])
        solved = (np.linalg.solve(information, np.vstack(own).T) for own in parts)
        return np.array([self._spread_by(own).widest ** 2 for own in solved])
