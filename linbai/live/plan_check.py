"""A plan tests its assumptions on its own runs, and finds what would still meet its promise.

The method is in docs/mathematics/wider-model.md.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy
from scipy import special

from designs import Floats, Ints
from linbai.algorithms import Static
from linbai.algorithms.answering import wider_estimates
from linbai.algorithms.ours.sharpening import (
    MANY_MARGINS,
    needs_a_failing_arm,
    runs_to_reach,
    sharpening,
)
from linbai.inference.risks import Risks
from linbai.live.alerts import unplanned_rate_warning, unplanned_runs
from linbai.live.limits import MAX_BATCH
from linbai.live.remaining import Remaining
from linbai.live.state import State
from linbai.models import Examination, Layout, Runs, TooWideError, WideEstimates
from linbai.protocol import Batch
from theory import Answer, Question

PLAN_LEVEL = 0.03  # of the test of the formula. The noise's three tests each have half of it.

_DOUBTFUL_RISK = 3  # in units of δ
_GOOD_FIT = 0.5  # a p-value from which the wider model's other answer is put down to noise
_MOST_WEIGHED = 1000  # settings, for which the wider model is fitted without any such doubt
SETTLED_SHARE = 0.1  # of δ, for the margins whose leads already leave no doubt
_WATCHED_SHARE = 0.002  # the same in sizing further runs, after which the leads will have moved
_DRAWS = 20_000
_SAFETY = 1.04  # on the standard errors wanted, beside the error in the noise's size
_FEW_MARGINS = 50  # with more, the further runs come in stages, each of which settles some
_OWN_VARIANCE = 1.5  # times the common one, from which a variance rests on one setting's runs
_FEW_DF = 15
_STAGE = 0.4  # of the runs so far


@dataclass(frozen=True, eq=False)
class PlanCheck:
    """For a plan whose issued runs are all in."""

    remaining: Remaining

    @property
    def _state(self) -> State:
        return self.remaining.state

    @cached_property
    def _question(self) -> Question:
        return self.remaining.screened()[1].with_eps(self._state.header.planned_eps or 0.0)

    @property
    def _delta(self) -> float:
        return 1 - (self._state.header.confidence or 0.95)

    @cached_property
    def found(self) -> Examination:
        """Its runs, examined for the choice that they are to make."""
        remaining, batches = self.remaining, range(len(self._state.issued))
        singles = Runs.of(*(remaining.observation(self._state.each_run(at)) for at in batches))
        problem, is_refuted = remaining.screened()[0], "formula" in self._state.header.refuted
        return Examination(problem, remaining.runs(), (), PLAN_LEVEL, singles, is_refuted)

    @cached_property
    def departs(self) -> bool:
        """Whether the answer must allow for departures: the formula is given up or refuted, or they
        would put its answer at risk while it is in doubt, or they would make that answer wrong.
        """
        found, misfit = self.found, self.found.problem.misfit
        if not found.can_depart or found.refutes_formula or misfit.is_wide:
            return found.can_depart
        if not misfit.widens or found.formula_p is None or found.formula_p >= _GOOD_FIT:
            return False
        if not found.doubts_formula and found.problem.n_arms > _MOST_WEIGHED:
            return False
        with suppress(TooWideError):
            risks = Risks.of(
                found.wide, self._question, self._question.answer(found.narrow.marginals.means)
            )
            is_risky = found.doubts_formula and risks.total > _DOUBTFUL_RISK * self._delta
            return is_risky or bool((risks.values < 0).any())
        return False

    @cached_property
    def surprises(self) -> list[str]:
        """Clauses on whatever else the runs show that the plan did not allow for."""
        return ["a rate is noisier than was planned for"] * bool(
            unplanned_rate_warning(self._state)
        )

    @cached_property
    def is_as_planned(self) -> bool:
        """Whether the runs are those planned, and refute nothing that the plan assumed."""
        state, found = self._state, self.found
        is_assumed = found.problem.misfit.is_free or not self.departs
        return is_assumed and not (
            found.noise.faults
            or self.surprises
            or unplanned_runs(state)
            or state.raised_budget
            or state.header.refuted
        )

    @cached_property
    def _risks(self) -> Risks | None:
        """Those of the answer at the estimates; None if there is no model to have them from."""
        if not self.found.has_results:
            return None
        try:
            estimates = self._with_its_df(self.found.wide if self.departs else self.found.narrow)
        except TooWideError:
            return None
        means = estimates.comparable(relative=self._question.relative)
        answer = self._question.answer(np.where(np.isnan(means), -np.inf, means))
        return Risks.of(estimates, self._question, answer)

    def _with_its_df(self, estimates: WideEstimates) -> WideEstimates:
        return estimates

    def passes(self, question: Question, among: Ints, answer: Answer) -> bool:
        """Whether an answer, by positions ``among`` some targets, passes this look's boundary."""
        problem, runs = self.remaining.problem, self.remaining.runs()
        if len(among) < problem.n_targets:
            problem = problem.among(among)
        static = self._state.rule.algorithm(None)
        assert isinstance(static, Static)
        return static._is_clear(problem, question, runs, answer, wider_estimates(problem, runs))

    @property
    def answer(self) -> Answer | None:
        """By the whole problem's targets, where it may differ from least squares'."""
        return None if self.is_as_planned else self._answer_at_the_estimates

    @property
    def _answer_at_the_estimates(self) -> Answer | None:
        if self._risks is None:
            return None
        shortlist, answer = self.remaining.screened()[2], self._risks.answer
        return self.remaining.whole_answer(shortlist.answer(answer) if shortlist else answer)

    @cached_property
    def eps_reached(self) -> float:
        """What the standard errors guarantee among the comparisons that are still in doubt."""
        if self.is_as_planned:
            return self._question.eps
        if self._risks is None or not self._risks.estimates.df:
            return math.inf
        risks = _in_doubt(self._risks, SETTLED_SHARE * self._delta)
        if risks.estimates.unknown[risks.rows()[0]].any() and not risks.estimates.unknown.all():
            return math.inf
        return largest_error(risks, (1 - SETTLED_SHARE) * self._delta)

    @property
    def is_met(self) -> bool:
        """Whether the promise holds, in the light of its own runs."""
        if self.eps_reached <= self._question.eps:
            return True
        looks = self._state.rule.built_in_setting("looks", 1)
        ended_early = len(self._state.issued) < looks and not self._state.raised_budget
        return ended_early and self._risks is not None and self._risks.are_small(self._delta, looks)

    @cached_property
    def runs_to_finish(self) -> int | None:
        """The further runs that should meet it; None if it is met, or if no runs would."""
        if self.is_met or self._risks is None:
            return None
        runs, layout, (risks, wanted) = self.found.runs, self._layout, self._aim
        if needs_a_failing_arm(self._risks, runs):
            return None
        needed = runs_to_reach(risks, wanted, layout, max(runs.made // 4, 1))
        if needed is None:
            return None
        needed = max(math.ceil(needed / max(1 - runs.failed / max(runs.made, 1), 0.1)), 2)
        return layout.groups_for(needed) * layout.size if layout.size else needed

    def next_batch(self, left: int) -> Batch | None:
        """The next of those runs, by the whole problem's arms, within a budget of so many."""
        layout, pulls = self._layout, min(self.runs_to_finish or 0, left)
        if not self._state.header.in_totals:
            pulls = min(pulls, MAX_BATCH)
        if not pulls or self._risks is None:
            return None
        risks, wanted = self._aim
        is_staged = len(wanted) > _FEW_MARGINS and pulls > self.found.runs.made
        if is_staged:
            pulls = max(math.ceil(_STAGE * self.found.runs.made), layout.size or 1)
        elif self._least_df < _FEW_DF:  # the first of them will show the noise far better
            pulls = min(pulls, 3 * self.found.runs.made)
        if not (pulls := pulls - pulls % (layout.size or 1)):
            return None
        return self._laid_out(sharpening(risks, pulls, layout, None if is_staged else wanted))

    def _laid_out(self, batch: Batch) -> Batch | None:
        """In blocks like the plan's, and by the whole problem's arms."""
        if (layout := self._layout).size:
            blocks = layout.blocks(self.remaining.problem, batch)
            batch = Batch(blocks.ravel(), 1, blocks=np.arange(blocks.size) // layout.size)
        return self.remaining.in_whole(batch)

    @property
    def _layout(self) -> Layout:
        blocks = self._state.rule.built_in_setting("blocks")
        return Layout(len(blocks[0]), shifts=True) if blocks else Layout()

    @property
    def _least_df(self) -> float:
        """Those behind the least certain of the variances that the further runs are sized by."""
        assert self._risks is not None
        noise = self.found.repeats
        own = noise.residuals.dfs[noise.ratios > _OWN_VARIANCE]
        return max(min(self._risks.estimates.df, own.min(initial=math.inf)), 2)

    @cached_property
    def _aim(self) -> tuple[Risks, Floats]:
        """Some comparisons, and the standard errors that they should have."""
        assert self._risks is not None
        risks = _in_doubt(self._risks, _WATCHED_SHARE * self._delta)
        tail = (1 - SETTLED_SHARE) * self._delta / len(risks.values)
        critical = -special.ndtri(tail) * (_SAFETY + 1 / math.sqrt(self._least_df))
        if self._question.compares_all_pairs:  # since the lead may pass to a rival
            risks = risks.with_rivals_paired()
        return risks, np.full(len(risks.values), self._question.eps / critical)


def _in_doubt(risks: Risks, settled: float) -> Risks:
    """Without the surest margins, whose risks sum to ``settled``. The least sure always stays."""
    order = np.argsort(-risks.values / np.maximum(risks.errors, 1e-300), kind="stable")
    sure = int(np.searchsorted(risks.chances[order].cumsum(), settled))
    return risks.part(order[min(sure, len(order) - 1) :])


def largest_error(risks: Risks, delta: float) -> float:
    """The 1 − δ quantile of the largest error of these margins: simulated, or by a union bound."""
    df, widest = min(risks.estimates.df, 1e9), float(risks.errors.max())
    if not widest:
        return 0.0

    def excess(value: float) -> float:
        return replace(risks, values=0 * risks.values + value * widest).total - delta

    most = -special.stdtrit(df, delta / len(risks.values)) * 1.001
    by_union = widest * scipy.optimize.brentq(excess, 0, most) if excess(0) > 0 else 0.0
    if not 1 < len(risks.values) <= MANY_MARGINS or delta * _DRAWS < 200:
        return by_union
    (targets, rows), rng = risks.rows(), np.random.default_rng(0)
    sizes, axes = np.linalg.eigh(rows @ risks.estimates.covariance(targets, targets) @ rows.T)
    errors = rng.standard_normal((_DRAWS, len(sizes))) @ (axes * np.sqrt(sizes.clip(0))).T
    largest = errors.max(axis=1) / np.sqrt(rng.chisquare(df, _DRAWS) / df)
    return min(by_union, float(np.quantile(largest, 1 - delta)))
