"""TrackConfidence: our method for a fixed confidence.

The proofs are in docs/algorithms.md and docs/noise.md.
"""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cache, partial
from itertools import islice
from typing import ClassVar

import numpy as np

from designs import Design
from linbai.algorithms.answering import answer_at, opening_design
from linbai.algorithms.base import FixedConfidence, checked_eps
from linbai.algorithms.batching import Batching, design_space, runs_in
from linbai.algorithms.ours.case import LEAST_GROWTH, StoppingTest
from linbai.algorithms.ours.rounds import LEAST_RUNS, Schedule, exploring_runs
from linbai.inference.failures import REPEATED, failure_streaks
from linbai.inference.ledger import open_ledger
from linbai.protocol import Batch, Context, Observation, Promise, Steps
from theory.characteristic_time import check_margins
from theory.problem import Problem, has_unknown_noise, noise_groups
from theory.questions import Best, Top
from theory.questions.base import Question

_DESIGN_TOL = 0.05
_OPENING_RUNS = 4  # per parameter
_OPENING_TRIALS = 100  # per parameter, for yes/no outcomes, each of which says little
_RULE_OF_THREE = 3  # with fewer runs than this over eps, not even a rate of 0 is known to eps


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
    at most doubles the pulls so far.
    With ``eps`` = 0 and a tie for best, only a horizon stops it.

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
    learn_noise: bool | None = None

    revision: ClassVar[int] = 3
    saved_settings: ClassVar[tuple[str, ...]] = ("delta", "eps")
    resumes_from_data: ClassVar[bool] = True
    reuses_pilot: ClassVar[bool] = True
    _needs_noise_sd: ClassVar[bool] = False
    _takes_family: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        batching = Batching(self.batch_size, self.batch_effects)
        self._set(
            eps=checked_eps(self.question, self.eps),
            batch_size=batching.size,
            batch_effects=batching.effects,
        )
        if self.learn_noise not in (None, True, False):
            raise ValueError(f"learn_noise must be True, False or None, not {self.learn_noise!r}.")

    def _question(self) -> Question:
        return self.question or Best(self.eps)

    def _learns(self, problem: Problem) -> bool:
        if problem.family and self.learn_noise:
            raise ValueError(
                f"With family={problem.family!r}, the noise follows from the rates, which are "
                "always learnt, and from a dispersion, which is not. Leave learn_noise "
                "(--learn-noise) out. To allow for overdispersion, start from a pilot with a row "
                "for each day or batch."
            )
        if has_unknown_noise(problem):
            if self.learn_noise is False:
                raise ValueError(
                    "With learn_noise=False, TrackConfidence needs to know the noise: give "
                    "noise_sd (--noise-sd)."
                )
            return True
        if self.learn_noise is None:
            return problem.noise_df is not None
        return self.learn_noise

    def promise(self, problem: Problem) -> Promise:
        question = self._question().posed(problem)
        model = "the model holds" + " but for a shift in each batch" * self.batch_effects
        if problem.family:
            noise = f"the {problem.family} counts are near enough to normal"
        elif not self._learns(problem):
            return self._promise(problem, question, model)
        elif noise_groups(problem) is not None:
            noise = "each group's noise is Gaussian, with the sd that it had in the pilot"
        elif isinstance(problem.noise_sd, np.ndarray):
            noise = "the noise is Gaussian, with sds in the given ratios"
        else:
            noise = "the noise is Gaussian, whatever its sd"
        return Promise(question, self.delta, assumptions=(model, noise))

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        question = context.pose(self._question())
        batching = Batching(self.batch_size, self.batch_effects)
        check_margins(problem, question)
        batching.check(problem, question)
        shifts = batching.effects
        if isinstance(question, Top) and question.m == 1:
            question = Best(question.eps)
        ledger = open_ledger(problem, question, self.delta, learns=self._learns(problem))
        opening = cache(
            partial(opening_design, context, ledger.problem, question, _DESIGN_TOL, shifts=shifts)
        )
        case = StoppingTest(ledger, question, shifts=shifts)
        schedule = Schedule(batching, _opening_runs(problem, question, context), context._rank)
        begun = schedule.resume(case, list(context.history))
        while True:
            linear, pool = ledger.problem, ledger.pool
            context.note(dimension=problem.rank)
            if pool.counts.any() or pool.earlier:
                context.recommend(answer := answer_at(context, linear, question, case.merits()))
                if not (lack := case.lack(answer)).positions.size:
                    return
                if isinstance(question, Best):  # whose margin i is about target i
                    context.note(**context.notes, survivors=np.r_[answer, lack.positions])
                space = design_space(linear, lack.directions, shifts=shifts)
                design, made = (
                    context.minimax_design(*space, tol=_DESIGN_TOL),
                    runs_in(pool.batches),
                )
                pulls = _pulls_for(design, made + pool.earlier_runs, problem.rank)
                if _leans_on_failures(design, pulls, pool.batches):
                    pulls = max(min(pulls, runs_in(pool.batches[-1:])), LEAST_RUNS * problem.rank)
                pulls = schedule.round_size(pulls)
                counts = exploring_runs(opening(), made, pulls)
                aimed = context.round(design, pulls - int(counts.sum()))
                counts[aimed.indices] += aimed.counts
                runs = Batch.from_counts(counts)
            else:
                context.note(**context.notes, survivors=np.arange(problem.n_targets))
                runs = context.round(opening(), schedule.round_size(schedule.opening_runs))
            for batch in islice(batching.split(linear, runs), len(begun), None):
                begun.append((yield batch))
            schedule.close_round(case, begun)
            begun = []


def _opening_runs(problem: Problem, question: Question, context: Context) -> int:
    each: float = _OPENING_TRIALS if problem.family == "binomial" else _OPENING_RUNS
    if problem.family and question.eps:
        each = max(each, _RULE_OF_THREE / question.eps)
    return math.ceil(each * max(context._rank, 1))


def _pulls_for(design: Design, made: int, rank: int) -> int:
    pulls = min(max(design.value, LEAST_GROWTH * made), made)
    return max(math.ceil(pulls), LEAST_RUNS * rank)


def _leans_on_failures(design: Design, pulls: int, batches: list[Observation]) -> bool:
    """Whether it wants a setting that keeps failing, which more runs are unlikely to cure."""
    failing = failure_streaks(len(design.weights), batches) >= REPEATED
    return bool(design.weights[failing].sum() * pulls >= 0.5)
