"""TrackConfidence: our method for a fixed confidence.

The proofs are in docs/algorithms.md and docs/noise.md.
"""

import math
from dataclasses import KW_ONLY, dataclass
from itertools import islice
from typing import ClassVar

import numpy as np

from designs import Design, Floats
from linbai.algorithms.answering import answer_at, opening_design, pooled_merits, prior_means
from linbai.algorithms.base import FixedConfidence, checked_eps
from linbai.algorithms.batching import Batching, design_space, runs_in
from linbai.inference.failures import REPEATED, failure_streaks
from linbai.inference.ledger import Ledger, open_ledger
from linbai.inference.stopping import MixtureEvidence
from linbai.protocol import Context, Observation, Promise, Steps
from linbai.protocol.messages import side_by_side
from theory.characteristic_time import check_margins
from theory.problem import Problem, has_unknown_noise, noise_groups
from theory.questions import Best
from theory.questions.base import Question

# From this revision on, it learns a noise that is in doubt, and failures stop the batches' growth.
LEARNT_NOISE = 3

_DESIGN_TOL = 0.05
_LEAST_GROWTH, _MOST_GROWTH = 0.15, 3.0  # a batch, relative to the pulls so far
_OPENING_RUNS, _LEAST_RUNS = 4, 2  # per parameter, in the first round and in any other
_OPENING_TRIALS = 100  # per parameter, for yes/no outcomes, each of which says little
_RULE_OF_THREE = 3  # with fewer runs than this over eps, not even a rate of 0 is known to eps


@dataclass(frozen=True, repr=False)
class TrackConfidence(FixedConfidence):
    """Stop as soon as a target is shown to be within ``eps`` of the best, with error at most δ.

    Each batch gives, from its own data, an estimate of the leader's lead over each rival. Their
    precision-weighted sum is a martingale, and the run stops when a mixture of likelihood ratios
    has reached (|Z| − 1)/δ against every rival. This is valid however batches are chosen, if the
    model is linear and the noise is sub-Gaussian with the known constant ``noise_sd`` or, where it
    is learnt, Gaussian with any sd. With a family it is a normal approximation.

    The first batch follows the XY design. Each later one is the certified design that gives every
    rival the precision that it still seems to lack, and at most quadruples the pulls so far.
    With ``eps`` = 0 and a tie for best, only a horizon stops it.

    Parameters
    ----------
    delta : float
    eps : float
        The shortfall that counts as correct, in the reward's units: short for ``Best(eps)``.
    question : one of `linbai.questions`, optional
        Any other question. Its margins take the place of the leads, and its ways to err that of
        |Z| − 1.
    batch_size : int, optional
        Make every batch exactly this many runs, such as a plate or a day's work.
    batch_effects : bool
        Compare runs only within a batch, so that a shift between batches changes nothing.
    learn_noise : bool, optional
        Keep δ even if the problem's noise sd is wrong. By default, it does so when that is unknown
        or an estimate. Ratios between arms' sds are trusted, unless they are estimates too.
    """

    _: KW_ONLY
    eps: float = 0.0
    question: Question | None = None
    batch_size: int | None = None
    batch_effects: bool = False
    learn_noise: bool | None = None

    revision: ClassVar[int] = LEARNT_NOISE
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

    def _learns(self, problem: Problem, rules: int) -> bool:
        if problem.family and self.learn_noise:
            raise ValueError(
                f"With family={problem.family!r}, the noise follows from the rates, which are "
                "always learnt. Leave learn_noise (--learn-noise) out."
            )
        if has_unknown_noise(problem):
            if self.learn_noise is False:
                raise ValueError(
                    "With learn_noise=False, TrackConfidence needs to know the noise: give "
                    "noise_sd (--noise-sd)."
                )
            return True
        if self.learn_noise is None:
            return problem.noise_df is not None and rules >= LEARNT_NOISE
        return self.learn_noise

    def promise(self, problem: Problem) -> Promise:
        question = self._question().posed(problem)
        rules = self.revision if isinstance(self.revision, int) else LEARNT_NOISE
        model = "the model holds" + " but for a shift in each batch" * self.batch_effects
        if problem.family:
            noise = f"the {problem.family} counts are near enough to normal"
        elif not self._learns(problem, rules):
            return self._promise(problem, question, model)
        elif noise_groups(problem) is not None:
            noise = "each group's noise is Gaussian, with the sd that it had in the pilot"
        elif isinstance(problem.noise_sd, np.ndarray):
            noise = "the noise is Gaussian, with sds in the given ratios"
        else:
            noise = "the noise is Gaussian, whatever its sd"
        return Promise(question, self.delta, assumptions=(model, noise))

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        question, rules = context.pose(self._question()), self._rules(context)
        batching = Batching(self.batch_size, self.batch_effects)
        check_margins(problem, question)
        batching.check(problem, question)
        ledger = open_ledger(problem, question, self.delta, learns=self._learns(problem, rules))
        schedule = _Schedule(batching, _opening_runs(problem, question, context), context._rank)
        begun = schedule.resume(ledger, list(context.history))
        while True:
            linear, pool = ledger.problem, ledger.pool
            if pool.counts.any() or pool.earlier:
                means = pooled_merits(linear, question, pool, rules)
                context.recommend(answer := answer_at(context, linear, question, means))
                rule = ledger.rule()
                evidence = rule.weigh(ledger.fits, answer)
                if not evidence.unresolved.size:
                    return
                context.note(dimension=problem.rank)
                if isinstance(question, Best):  # whose margin i is about target i
                    context.note(**context.notes, survivors=np.r_[answer, evidence.unresolved])
                rows, offsets = question.margins(
                    prior_means(linear, question, pool)[:, None], answer
                )
                leads = np.maximum(rows[:, 0] + offsets / linear.noise_unit, 0) / rule.noise_ratio
                if batching.effects:  # or the rounding error of a shift could tip a tied design
                    leads = leads.astype(np.float32).astype(float)
                design = _next_design(linear, context, evidence, leads, batching)
                pulls = _pulls_for(design, context.spent + pool.earlier_runs, problem.rank)
                if rules >= LEARNT_NOISE and _leans_on_failures(design, pulls, pool.batches):
                    pulls = max(min(pulls, runs_in(pool.batches[-1:])), _LEAST_RUNS * problem.rank)
            else:
                context.note(dimension=problem.rank, survivors=np.arange(problem.n_targets))
                design = opening_design(
                    context, linear, question, _DESIGN_TOL, shifts=batching.effects
                )
                pulls = schedule.opening_runs
            runs = context.round(design, schedule.round_size(pulls))
            for batch in islice(batching.split(linear, runs), len(begun), None):
                begun.append((yield batch))
            schedule.close_round(ledger, begun)
            begun = []


@dataclass
class _Schedule:
    """Which batches make a round. With a batch size, no outcome affects that, so that a resumed
    experiment groups its history as it was grouped when the runs were chosen.
    """

    batching: Batching
    opening_runs: int
    rank: int
    done: int = 0

    def round_size(self, wanted: int) -> int:
        """The runs of the next round."""
        return self._length() * self.batching.size if self.batching.size else wanted

    def close_round(self, ledger: Ledger, batches: list[Observation]) -> None:
        """Enter a round's results."""
        ledger.add(side_by_side(batches))
        self.done += len(batches)

    def resume(self, ledger: Ledger, history: list[Observation]) -> list[Observation]:
        """Enter the whole rounds, and return the batches of one that is under way."""
        if history and history[0]._earlier:
            ledger.add(history.pop(0))
        while len(history) >= self.done + (length := self._length()):
            self.close_round(ledger, history[self.done : self.done + length])
        return history[self.done :]

    def _length(self) -> int:
        if not self.batching.size:
            return 1
        least = _LEAST_RUNS * max(self.rank, 1) if self.done else self.opening_runs
        return self.batching.round_length(self.done, least)


def _opening_runs(problem: Problem, question: Question, context: Context) -> int:
    each: float = _OPENING_TRIALS if problem.family == "binomial" else _OPENING_RUNS
    if problem.family and question.eps:
        each = max(each, _RULE_OF_THREE / question.eps)
    return math.ceil(each * max(context._rank, 1))


def _next_design(
    problem: Problem, context: Context, evidence: MixtureEvidence, leads: Floats, batching: Batching
) -> Design:
    """Precisions add across batches, so the value of this design is the number of pulls lacking."""
    # A margin that no batch could estimate counts as having had one pull.
    precision = np.maximum(evidence.precision, 1 / np.maximum(evidence.scale, 1e-100) ** 2)
    # Hoping for a lead one standard error larger avoids overshooting on an unlucky estimate.
    needed = evidence.precision_needed(leads + 1 / np.sqrt(precision))
    lacking = np.clip(needed - precision, _LEAST_GROWTH * precision, _MOST_GROWTH * precision)
    unresolved = evidence.unresolved
    directions = evidence.margins.rows[unresolved] * np.sqrt(lacking[unresolved, None])
    space = design_space(problem, directions, shifts=batching.effects)
    return context.minimax_design(*space, tol=_DESIGN_TOL)


def _pulls_for(design: Design, made: int, rank: int) -> int:
    pulls = min(max(design.value, _LEAST_GROWTH * made), _MOST_GROWTH * made)
    return max(math.ceil(pulls), _LEAST_RUNS * rank)


def _leans_on_failures(design: Design, pulls: int, batches: list[Observation]) -> bool:
    """Whether it wants a setting that keeps failing, which more runs are unlikely to cure."""
    failing = failure_streaks(len(design.weights), batches) >= REPEATED
    return bool(design.weights[failing].sum() * pulls >= 0.5)
