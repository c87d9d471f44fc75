"""TrackConfidence: our method for a fixed confidence.

The proofs are in docs/mathematics/track-confidence.md.
"""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cache, partial
from itertools import islice
from typing import ClassVar

import numpy as np

from designs import Design, Ints
from linbai.algorithms.answering import answer_at, opening_design
from linbai.algorithms.base import FixedConfidence, checked, checked_eps, one_of
from linbai.algorithms.frugal import cheapest, relative_costs
from linbai.algorithms.ours.probing import is_probed, probes
from linbai.algorithms.ours.rounds import LEAST_RUNS, Rounds, exploring_runs
from linbai.algorithms.ours.stopping_test import LEAST_GROWTH, StoppingTest
from linbai.algorithms.ours.vigilance import Vigilance
from linbai.inference.batch_fits import batch_fits
from linbai.models import REPEATED, Examination, Layout, Runs
from linbai.protocol import Batch, Context, Promise, Steps
from theory import Best, Problem, Question, Top, check_margins

_DESIGN_TOL = 0.05
_PROBING = 0.3  # runs that test the formula, for each one that follows a design


@dataclass(frozen=True, repr=False)
class TrackConfidence(FixedConfidence):
    """Stop as soon as a target is shown to be within ``eps`` of the best, with error at most δ.

    Before each batch, every target is given a challenger: the leader among the others. The batch's
    own estimate of that challenger's lead moves a mixture of likelihood ratios, and a target is
    ruled out when its mixture reaches 1/δ. The run stops when all but the leader are out. With
    ``eps``, half of δ goes to a second test, that the leader is within ``eps`` of each rival. This
    is valid however batches are chosen, if the model is linear and the noise is sub-Gaussian with
    the known constant ``noise_sd`` or, where it is learnt, Gaussian with any sd. With a family it
    is a normal approximation.

    The first batch follows the XY design, and so does one run in 25 after it. The rest follow the
    certified design that gives every rival the precision that it still seems to lack, and a batch
    at most doubles the pulls so far. In a live experiment on a study with costs, each design is the
    cheapest for its precision.
    With ``eps`` = 0 and a tie for best, only a horizon stops it.

    It does not stop while the noise that its runs show leaves the answer in doubt. On a study,
    nearly a quarter of the runs test the formula. Once they refute it, the search goes on under the
    wider model of the study's ``misfit``. See docs/guarantees.md.

    Parameters
    ----------
    delta : float
    eps : float
        The shortfall that counts as correct, in the reward's units: short for ``Best(eps)``.
    question : one of `linbai.questions`, optional
        Any other question. Each of its margins is then proved by itself, under a union bound.
    batch_size : int, optional
        Make every batch exactly this many runs, such as a plate or a day's work.
    batch_effects : bool
        Compare runs only within a batch, so that a shift between batches changes nothing.
    learn_noise : bool, optional
        Keep δ even if the problem's noise sd is wrong. By default, it does so when that is unknown
        or an estimate. Ratios between arms' sds are trusted, unless they are estimates too.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = TrackConfidence(0.05)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    _: KW_ONLY
    eps: float = 0.0
    question: Question | None = None
    batch_size: int | None = None
    batch_effects: bool = False
    learn_noise: bool | None = checked(one_of, None, choices=(True, False, None))

    revision: ClassVar[int] = 5
    resumes_from_data: ClassVar[bool] = True
    reuses_pilot: ClassVar[bool] = True
    _needs_noise_sd: ClassVar[bool] = False
    _takes_any_noise: ClassVar[bool] = True
    _takes_closed_arms: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        layout = Layout.in_batches(self.batch_size, self.batch_effects)
        self._set(batch_size=layout.size, batch_effects=layout.shifts)
        self._set(eps=checked_eps(self.question, self.eps))

    def _learns(self, problem: Problem) -> bool:
        noise = problem.noise
        if self.learn_noise and problem.family:
            raise ValueError(
                f"With family={problem.family!r}, the rates and their dispersion are always "
                "learnt. Leave learn_noise (--learn-noise) out."
            )
        if self.learn_noise and noise.is_known and not noise.has_joint_law:
            raise ValueError(f"learn_noise cannot go with {noise.describe()}. Leave it out.")
        if self.learn_noise is False and not noise.is_stated:
            raise ValueError(
                "With learn_noise=False, TrackConfidence needs to know the noise: give "
                "noise_sd (--noise-sd)."
            )
        return not noise.is_known if self.learn_noise is None else self.learn_noise

    def promise(self, problem: Problem) -> Promise:
        question = self._question().posed(problem)
        shifts = " but for a shift in each batch" if self.batch_effects else ""
        needs = [f"the model holds{shifts}"]
        if problem.misfit.is_free:
            needs = [f"each setting has one mean{shifts}, whatever it is"]
        elif problem.misfit.is_wide:
            needs = [f"departures from the model are random and of the size seen{shifts}"]
        needs += [f"there is {term.describe()}" for term in problem.covariance]
        if problem.noise.follows_means or self._learns(problem):
            return Promise(question, self.delta, assumptions=(*needs, problem.noise.condition()))
        return self._promise(problem, question, *needs)

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        question = context.pose(self._question())
        layout = Layout.in_batches(self.batch_size, self.batch_effects)
        check_margins(problem, question)
        layout.check(problem, question)
        if isinstance(question, Top) and question.m == 1:
            question = Best(question.eps)
        batches = batch_fits(problem, question, self.delta, learns=self._learns(problem))
        costs = relative_costs(problem, context.costs)
        opening = cache(
            partial(opening_design, context, batches.problem, question, _DESIGN_TOL, layout, costs)
        )
        test = StoppingTest(batches, question, shifts=layout.shifts)
        first = math.ceil(problem.noise.opening_runs(question.eps) * max(context._rank, 1))
        first += math.ceil(first * _PROBING) * is_probed(problem)
        rounds = Rounds(layout, first, context._rank)
        vigilance = Vigilance(question, self.delta, first, self._learns(problem))
        begun = rounds.resume(test, list(context.history))
        while True:
            linear, runs, lack, doubts = batches.problem, batches.runs, None, None
            context.note(dimension=problem.rank)
            if (found := Examination(problem, runs)).has_results and found.is_wide:
                doubts = vigilance.without_the_formula(found)
                context.recommend(doubts.answer)
            elif runs.counts.any() or runs.earlier:
                context.recommend(answer := answer_at(context, linear, question, test.merits()))
                if not (lack := test.lack(answer)).positions.size:
                    doubts = vigilance.about(answer, found)

            if doubts and doubts.left is None:
                return
            if doubts:
                wanted = doubts.batch(
                    rounds.round_size(doubts.runs_wanted(runs, rounds.last_runs)), layout, costs
                )
            elif lack:
                if isinstance(question, Best):  # whose margin i is about target i
                    context.note(**context.notes, survivors=np.r_[answer, lack.positions])
                space = layout.design_space(linear, lack.directions)
                design = cheapest(partial(context.minimax_design, tol=_DESIGN_TOL), *space, costs)
                pulls = _pulls_for(design, runs.made + runs.earlier, problem.rank)
                if _leans_on_failures(design, pulls, runs):
                    pulls = max(min(pulls, rounds.last_runs), LEAST_RUNS * problem.rank)
                pulls = rounds.round_size(pulls)
                counts = exploring_runs(opening(), runs.made, pulls)
                wanted = _round(problem, context, design, runs, pulls, counts)
            else:
                context.note(**context.notes, survivors=np.arange(problem.n_targets))
                pulls, none = rounds.round_size(first), np.zeros(problem.n_arms, dtype=np.int64)
                wanted = _round(problem, context, opening(), runs, pulls, none)
            for batch in islice(layout.split(linear, wanted), len(begun), None):
                begun.append((yield batch))
            rounds.close_round(test, begun)
            begun = []


def _round(
    problem: Problem, context: Context, design: Design, made: Runs, pulls: int, counts: Ints
) -> Batch:
    """The ``counts``, any runs that test the formula, and the rest of the pulls by the design."""
    probing = round(pulls * _PROBING / (1 + _PROBING)) * is_probed(problem)
    probing = max(min(probing, pulls - int(counts.sum()) - problem.rank), 0)
    aimed = context.round(design, pulls - probing - int(counts.sum()))
    counts[aimed.indices] += aimed.counts
    if probing:
        counts += probes(problem, made.totals(problem.n_arms)[0] + counts, probing)
    return Batch.from_counts(counts)


def _pulls_for(design: Design, made: int, rank: int) -> int:
    pulls = min(max(design.value, LEAST_GROWTH * made), made)
    return max(math.ceil(pulls), LEAST_RUNS * rank)


def _leans_on_failures(design: Design, pulls: int, runs: Runs) -> bool:
    """Whether it wants a setting that keeps failing, which more runs are unlikely to cure."""
    failing = runs.failure_streaks(len(design.weights)) >= REPEATED
    return bool(design.weights[failing].sum() * pulls >= 0.5)
