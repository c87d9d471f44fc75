"""TrackConfidence: our method for a fixed confidence. The proof is in docs/algorithms.md."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from designs import Floats
from linbai.algorithms.answering import (
    FAIR_RANKING,
    answer_at,
    opening_design,
    pooled_merits,
    prior_means,
)
from linbai.algorithms.base import FixedConfidence, checked_eps
from linbai.inference.fit import fit_batch
from linbai.inference.pool import Pool
from linbai.inference.stopping import MixtureEvidence, MixtureRule
from linbai.protocol import Batch, Context, Observation, Promise, Steps
from theory.characteristic_time import check_margins
from theory.problem import Problem
from theory.questions import Best
from theory.questions.base import Question

_DESIGN_TOL = 0.05
_LEAST_GROWTH, _MOST_GROWTH = 0.15, 3.0  # a batch, relative to the pulls so far


@dataclass(frozen=True, repr=False)
class TrackConfidence(FixedConfidence):
    """Stop as soon as a target is shown to be within ``eps`` of the best, with error at most δ.

    Each batch gives, from its own data, an estimate of the leader's lead over each rival. Their
    precision-weighted sum is a martingale, and the run stops when a mixture of likelihood ratios
    has reached (|Z| − 1)/δ against every rival. This is valid however batches are chosen, if the
    model is linear and the noise is sub-Gaussian with the known constant ``noise_sd``.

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
    """

    _: KW_ONLY
    eps: float = 0.0
    question: Question | None = None

    revision: ClassVar[int] = FAIR_RANKING
    saved_settings: ClassVar[tuple[str, ...]] = ("delta", "eps")
    resumes_from_data: ClassVar[bool] = True
    reuses_pilot: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(eps=checked_eps(self.question, self.eps))

    def _question(self) -> Question:
        return self.question or Best(self.eps)

    def promise(self, problem: Problem) -> Promise:
        return self._promise(problem, self._question().posed(problem))

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        question, pool = context.pose(self._question()), Pool(problem.n_arms, context.history)
        check_margins(problem, question)
        rule = MixtureRule(problem, question, self.delta)
        fits = [fit_batch(problem, observation) for observation in context.history]
        while True:
            if pool.counts.any() or pool.earlier:
                means = pooled_merits(problem, question, pool, self._rules(context))
                context.recommend(answer := answer_at(context, problem, question, means))
                evidence = rule.weigh(fits, answer)
                if not evidence.unresolved.size:
                    return
                context.note(dimension=problem.rank)
                if isinstance(question, Best):  # whose margin i is about target i
                    context.note(**context.notes, survivors=np.r_[answer, evidence.unresolved])
                rows, offsets = question.margins(
                    prior_means(problem, question, pool)[:, None], answer
                )
                leads = np.maximum(rows[:, 0] + offsets / problem.noise_sd, 0)
                batch = _next_batch(
                    problem, context, evidence, leads, context.spent + pool.earlier_runs
                )
            else:
                context.note(dimension=problem.rank, survivors=np.arange(problem.n_targets))
                design = opening_design(context, problem, question, _DESIGN_TOL)
                batch = context.round(design, 4 * max(problem.rank, 1))
            observation: Observation = yield batch
            pool.add(observation)
            fits.append(fit_batch(problem, observation))


def _next_batch(
    problem: Problem, context: Context, evidence: MixtureEvidence, leads: Floats, made: int
) -> Batch:
    """Precisions add across batches, so the value of this design is the number of pulls lacking."""
    # A margin that no batch could estimate counts as having had one pull.
    precision = np.maximum(evidence.precision, 1 / np.maximum(evidence.scale, 1e-100) ** 2)
    # Hoping for a lead one standard error larger avoids overshooting on an unlucky estimate.
    needed = evidence.precision_needed(leads + 1 / np.sqrt(precision))
    lacking = np.clip(needed - precision, _LEAST_GROWTH * precision, _MOST_GROWTH * precision)
    unresolved = evidence.unresolved
    directions = evidence.margins.rows[unresolved] * np.sqrt(lacking[unresolved, None])
    design = context.minimax_design(problem.arms, directions, tol=_DESIGN_TOL)
    pulls = min(max(design.value, _LEAST_GROWTH * made), _MOST_GROWTH * made)
    return context.round(design, max(math.ceil(pulls), 2 * problem.rank))
