"""One allocation, fixed in advance, and one fit."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from designs import Design, Information, Ints, apportion, as_count, as_vector, pivots
from linbai.algorithms.answering import FAIR_RANKING, answer_at, merits, opening_design
from linbai.algorithms.base import ROUND_TOL, FixedBudget
from linbai.inference.fit import fit_batch
from linbai.inference.pool import Pool
from linbai.protocol import Batch, Context, Steps
from linbai.protocol.messages import EarlierRuns
from theory.features import standard_features
from theory.problem import Problem
from theory.questions.base import Question
from theory.questions.best import asked
from theory.questions.distances import Shortlist

_NAMED = ("uniform", "g", "xy")


@dataclass(frozen=True, repr=False)
class Static(FixedBudget):
    """Pull one design, fit by least squares, and recommend the best estimate.

    Parameters
    ----------
    budget : int
    design : {"xy", "g", "uniform"}, array_like, Design or Plan
        A named design, or a number per arm. Counts that sum to ``budget``, such as a plan's
        allocation, are pulled as they stand; other numbers are taken as proportions. "uniform"
        gives the runs left over to arms chosen at random, such that the fit is possible.
    question : one of `linbai.questions`, optional
        What to answer; by default, which target is best.
    among : sequence of int, optional
        Choose only among these targets, as a screened plan does.
    include : sequence of int
        Other targets, which are put in the answer whatever the runs say.
    """

    _: KW_ONLY
    design: Any = "xy"
    question: Question | None = None
    among: Sequence[int] | None = None
    include: Sequence[int] = ()

    revision: ClassVar[int] = FAIR_RANKING
    saved_settings: ClassVar[tuple[str, ...]] = ("budget", "design")
    resumes_from_data: ClassVar[bool] = True
    reuses_pilot: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        asked(self.question)
        self._set(
            among=None if self.among is None else _indices("among", self.among),
            include=_indices("include", self.include),
        )
        listed = [*(self.among or ()), *self.include]
        if len(set(listed)) < len(listed) or (not self.among and (listed or self.among == ())):
            raise ValueError(
                "among must name at least one target, and it and include must name none twice."
            )
        if isinstance(self.design, str):
            if self.design not in _NAMED:
                raise ValueError(
                    f"design must be one of {_NAMED} or an allocation, not {self.design!r}."
                )
            return
        given = self.design.round(self.budget) if isinstance(self.design, Design) else self.design
        given = getattr(given, "allocation", given)
        shares = as_vector("design", given, np.size(given), "arm")
        if shares.min(initial=0) < 0 or not shares.any():
            raise ValueError("design must hold no negative number, and at least one positive.")
        self._set(design=tuple(shares.tolist()))

    def _question(self) -> Question:
        return self.question or super()._question()

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        question, pool = context.pose(self._question()), Pool(problem.n_arms, context.history)
        shortlist = Shortlist(tuple(self.among), tuple(self.include)) if self.among else None
        if shortlist:
            problem, question = narrowed(problem, question, shortlist)
        if not context.spent:
            context.note(dimension=problem.rank)
            pool.add((yield self._batch(problem, question, context, pool.earlier)))
        fit = fit_batch(problem, pool.observation(), recurring=True)
        means = merits(
            fit,
            problem.targets,
            self._rules(context),
            failed=pool.failed,
            relative=question.relative,
        )
        answer = answer_at(context, problem, question, means)
        context.recommend(shortlist.answer(answer) if shortlist else answer)

    def _batch(
        self, problem: Problem, question: Question, context: Context, earlier: EarlierRuns | None
    ) -> Batch:
        if isinstance(self.design, tuple):
            return self._given(problem, question, earlier)
        self._require_budget(problem.rank, f"the model has {problem.rank} parameters")
        if self.design == "xy":
            return context.round(opening_design(context, problem, question, ROUND_TOL), self.budget)
        if self.design == "g":
            return context.round(context.g_design(problem.arms, tol=ROUND_TOL), self.budget)
        return Batch.from_counts(uniform_counts(problem, self.budget, context.rng))

    def _given(self, problem: Problem, question: Question, earlier: EarlierRuns | None) -> Batch:
        shares = as_vector("design", self.design, problem.n_arms, "arm")
        exact = shares.sum() == self.budget and (shares % 1 == 0).all()
        batch = Batch.from_counts(shares if exact else apportion(shares, self.budget))
        rows = np.vstack([problem.arms[batch.indices], *([earlier.rows] if earlier else [])])
        information = Information.of(rows, np.ones(len(rows)))
        if not information.covers(question.estimands(problem.targets)).all():
            raise ValueError(
                f"This allocation of {self.budget} runs cannot compare all the targets. "
                "Give more arms a share, or use design='xy'."
            )
        return batch

    def __repr__(self) -> str:
        design = self.design if isinstance(self.design, str) else "<allocation>"
        question = f", question={self.question!r}" if self.question else ""
        among = f", among=<{len(self.among)} targets>" if self.among else ""
        return f"Static(budget={self.budget}, design={design!r}{question}{among})"


def narrowed(
    problem: Problem, question: Question, shortlist: Shortlist
) -> tuple[Problem, Question]:
    """The problem and the posed question that a shortlist leaves."""
    if (last := max(shortlist.among + shortlist.include)) >= problem.n_targets:
        raise ValueError(
            f"among or include names target {last}, but the targets are numbered 0 to "
            f"{problem.n_targets - 1}."
        )
    return problem.among(shortlist.among), question.narrowed(shortlist)


def _indices(name: str, targets: Sequence[int]) -> tuple[int, ...]:
    return tuple(
        as_count(f"each index in {name}", at, least=0) for at in np.ravel(targets).tolist()
    )


def uniform_counts(problem: Problem, budget: int, rng: np.random.Generator) -> Ints:
    """Equal replication. With fewer runs than arms, a random subset that spans."""
    each, extra = divmod(budget, problem.n_arms)
    priority = rng.random(problem.n_arms)
    if each == 0:
        priority[pivots(standard_features(problem).arms * (1 + priority[:, None]))] += 1
    counts = np.full(problem.n_arms, each, dtype=np.int64)
    counts[np.argsort(-priority)[:extra]] += 1
    return counts
