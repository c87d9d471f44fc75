"""One allocation, fixed in advance, and one fit at each look."""

import copy
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np

from designs import Design, Information, Ints, apportion, as_count, as_positive, as_vector, pivots
from linbai.algorithms.answering import (
    fitted_answer,
    opening_design,
    wider_answer,
    wider_estimates,
)
from linbai.algorithms.base import ROUND_TOL, FixedBudget, checked
from linbai.inference.risks import Risks
from linbai.inference.wins import verdict
from linbai.models import (
    Examination,
    Layout,
    LinearModel,
    Runs,
    WideEstimates,
    fit_runs,
    linearised,
)
from linbai.models.leads import estimates
from linbai.protocol import Batch, Context, Steps
from theory import Answer, Problem, Question, Shortlist, asked, standard_features

_NAMED = ("uniform", "g", "xy")
_USUAL_LEVEL = 0.05  # of false wins
_RANGE_DELTA = 0.005  # sets how wide a range of rates the standard errors at a look allow for


def _indices(name: str, targets: Sequence[int]) -> tuple[int, ...]:
    return tuple(
        as_count(f"each index in {name}", at, least=0) for at in np.ravel(targets).tolist()
    )


def _per_look(name: str, given: Any) -> float | tuple[float, ...]:
    if np.ndim(given):
        return tuple(as_vector(name, given, len(given), "look").tolist())
    return as_positive(name, given, or_zero=True)


def at_look(given: float | Sequence[float], look: int) -> float:
    """A boundary at this look, counted from 1. Further runs have the last."""
    return float(np.ravel(given)[:look][-1])


@dataclass(frozen=True, repr=False)
class Static(FixedBudget):
    """Pull one design, fit by least squares, and recommend the best estimate.

    On a study whose formula the runs refute, the estimates allow for departures from it.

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
    looks : int
        Spend the budget in so many equal parts, each with the same design.
    boundary : float or sequence of float, optional
        Stop after a part if every margin of the answer, with its eps, is this many standard errors
        above 0. Give one number, or one for each look. `linbai.plan` finds those that keep a
        guarantee. For `Improves` it is the lead that wins, at the last look too, and by default
        keeps false wins within 5%.
    futility : float or sequence of float, optional
        For `Improves`: stop after a part if every target has won, or trails the lift by this many
        standard errors.
    blocks : sequence of sequence of int, optional
        The arms of each block of one part, in place of ``design``. Each block has a free effect.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = Static(200)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    _: KW_ONLY
    design: Any = "xy"
    question: Question | None = None
    among: Sequence[int] | None = checked(_indices, None)
    include: Sequence[int] = checked(_indices, ())
    looks: int = checked(as_count, 1)
    boundary: float | Sequence[float] | None = checked(_per_look, None)
    futility: float | Sequence[float] | None = checked(_per_look, None)
    blocks: Sequence[Sequence[int]] | None = None

    revision: ClassVar[int] = 4
    resumes_from_data: ClassVar[bool] = True
    reuses_pilot: ClassVar[bool] = True
    _takes_any_noise: ClassVar[bool] = True
    _tests: ClassVar[bool] = True
    _is_restricted: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        asked(self.question)
        listed = [*(self.among or ()), *self.include]
        if len(set(listed)) < len(listed) or (not self.among and (listed or self.among == ())):
            raise ValueError(
                "among must name at least one target, and it and include must name none twice."
            )
        self._check_parts()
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

    def _check_parts(self) -> None:
        if self.looks > self.budget:
            raise ValueError(f"There are more looks ({self.looks:,}) than runs ({self.budget:,}).")
        if self.budget % self.looks:
            raise ValueError(f"A budget of {self.budget:,} is not {self.looks:,} equal parts.")
        for name, given in [("boundary", self.boundary), ("futility", self.futility)]:
            if isinstance(given, tuple) and len(given) != self.looks:
                raise ValueError(f"{name} has {len(given)} numbers, for {self.looks:,} looks.")
        if self.futility is not None and not self._question().is_a_test:
            raise ValueError("futility is for question=Improves(control, lift).")
        if self.blocks is not None:
            self._set(blocks=tuple(_indices("blocks", block) for block in self.blocks))
            if (runs := sum(map(len, self.blocks))) * self.looks != self.budget:
                raise ValueError(
                    f"blocks holds {runs:,} runs, but a part of the budget is "
                    f"{self.budget // self.looks:,}."
                )

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        question, runs = context.pose(self._question()), Runs.of(*context.history)
        shortlist = Shortlist(tuple(self.among), tuple(self.include)) if self.among else None
        if shortlist:
            problem, question = narrowed(problem, question, shortlist)
        if (self.boundary is not None or question.is_a_test) and not problem.noise.is_stated:
            raise ValueError("A boundary is in standard errors, so it needs noise_sd (--noise-sd).")
        part = None
        while True:
            if runs.n_batches:
                decide = self._tested if question.is_a_test else self._estimated
                answer, is_clear = decide(problem, question, runs, context)
                context.recommend(shortlist.answer(answer) if shortlist else answer)
                if is_clear or runs.n_batches >= self.looks:
                    return
            context.note(dimension=problem.rank)
            part = part or self._part(problem, question, context, runs)
            runs = Runs.of(runs, (yield part))

    def _estimated(
        self, problem: Problem, question: Question, runs: Runs, context: Context
    ) -> tuple[Answer, bool]:
        if wide := wider_estimates(problem, runs):
            answer = wider_answer(context, wide, question)
        else:
            answer = fitted_answer(context, problem, question, runs, recurring=True)
        is_early = runs.n_batches < self.looks
        return answer, is_early and self._is_clear(problem, question, runs, answer, wide)

    def _tested(
        self, problem: Problem, question: Question, runs: Runs, _: Context | None = None
    ) -> tuple[Answer, bool]:
        tail = _USUAL_LEVEL / max(question.ways_to_err(problem.n_targets), 1) / self.looks
        win = problem.noise.critical(tail) if self.boundary is None else self.boundary
        bars = win, np.inf if self.futility is None else self.futility
        return verdict(problem, question, runs, *(at_look(own, runs.n_batches) for own in bars))

    def _is_clear(
        self,
        problem: Problem,
        question: Question,
        runs: Runs,
        answer: Answer,
        wide: WideEstimates | None,
    ) -> bool:
        """Whether the boundary is passed, also by any noise or departures that the runs show."""
        if self.boundary is None:
            return False
        boundary = at_look(self.boundary, runs.n_batches)
        if not (wide or self._passes(problem, question, runs, answer, boundary)):
            return False
        found = Examination(problem, runs)
        if wide is None and (found.is_wide or not found.noise.faults):
            return not found.is_wide
        risks = Risks.of(wide or found.narrow, question, answer)
        return bool((risks.values >= boundary * risks.errors).all())

    def _passes(
        self, problem: Problem, question: Question, runs: Runs, answer: Answer, boundary: float
    ) -> bool:
        linear = linearised(problem, runs, _RANGE_DELTA)
        if question.relative or runs.blocks is None:
            fit = fit_runs(linear, runs, recurring=linear is problem)
        else:  # a limit's level is that of the average block
            fit = LinearModel(linear).fit(runs).fit
        rows, offsets = question.margins(linear.targets, answer)
        leads, errors = estimates(fit, rows)
        margins = leads + offsets / linear.noise_unit
        return bool(np.isfinite(errors).all() and (margins >= boundary * errors).all())

    def _part(self, problem: Problem, question: Question, context: Context, made: Runs) -> Batch:
        runs = self.budget // self.looks
        if self.blocks is not None:
            Layout(shifts=True).check(problem, question)
            numbers = np.repeat(np.arange(len(self.blocks)), list(map(len, self.blocks)))
            return Batch(list(chain(*self.blocks)), 1, blocks=numbers)
        if isinstance(self.design, tuple):
            return self._given(problem, question, made, runs)
        self._require_budget(problem.rank * self.looks, f"the model has {problem.rank} parameters")
        linear = linearised(problem, Runs.of())
        if self.design == "xy":
            design = opening_design(context, linear, question, ROUND_TOL, Layout())
            return context.round(design, runs)
        if self.design == "g" and isinstance(linear.noise_sd, np.ndarray):
            design = context.minimax_design(linear.weighted_arms, linear.arms, tol=ROUND_TOL)
            return context.round(design, runs)
        if self.design == "g":
            return context.round(context.g_design(problem.arms, tol=ROUND_TOL), runs)
        return Batch.from_counts(uniform_counts(problem, runs, context.rng))

    def _given(self, problem: Problem, question: Question, made: Runs, runs: int) -> Batch:
        shares = as_vector("design", self.design, problem.n_arms, "arm") / self.looks
        exact = shares.sum() == runs and (shares % 1 == 0).all()
        batch = Batch.from_counts(shares if exact else apportion(shares, runs))
        rows = problem.arms[np.r_[batch.indices, made.with_results().indices]]
        if made.summary is not None:
            rows = np.vstack([rows, made.summary[:, :-1]])
        known = Information.of(rows, np.ones(len(rows))).covers(question.estimands(problem.targets))
        if not (self._is_restricted or known.all()):
            raise ValueError(
                f"This allocation of {runs} runs cannot compare all the targets. "
                "Give more arms a share, or use design='xy'."
            )
        return batch

    def _restricted(self, arms: Ints, targets: Ints) -> Self:
        """For the problem that has only these arms and targets, by their new indices."""
        twin, place = copy.copy(self), {int(arm): at for at, arm in enumerate(arms)}
        kept = Shortlist(tuple(self.among or ()), tuple(self.include)).within(targets)
        twin._set(
            among=kept and kept.among, include=kept.include if kept else (), _is_restricted=True
        )
        if isinstance(self.design, tuple):
            shares = tuple(self.design[arm] for arm in arms)
            twin._set(design=shares if any(shares) else (1.0,) * len(arms))
        if self.blocks is not None:
            blocks = [tuple(place[arm] for arm in block if arm in place) for block in self.blocks]
            twin._set(blocks=tuple(blocks) if any(blocks) else None)
        return twin

    def __repr__(self) -> str:
        design = self.design if isinstance(self.design, str) else "<allocation>"
        question = f", question={self.question!r}" if self.question else ""
        among = f", among=<{len(self.among)} targets>" if self.among else ""
        looks = f", looks={self.looks}" if self.looks > 1 else ""
        for name, given in [("boundary", self.boundary), ("futility", self.futility)]:
            if given is not None:
                shown = ", ".join(f"{own:.4g}" for own in np.ravel(given))
                looks += f", {name}=[{shown}]" if np.ndim(given) else f", {name}={shown}"
        layout = f"blocks=<{len(self.blocks)} blocks>" if self.blocks else f"design={design!r}"
        return f"Static(budget={self.budget}, {layout}{question}{among}{looks})"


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


def uniform_counts(problem: Problem, budget: int, rng: np.random.Generator) -> Ints:
    """Equal replication. With fewer runs than arms, a random subset that spans."""
    each, extra = divmod(budget, problem.n_arms)
    priority = rng.random(problem.n_arms)
    if each == 0:
        priority[pivots(standard_features(problem).arms * (1 + priority[:, None]))] += 1
    counts = np.full(problem.n_arms, each, dtype=np.int64)
    counts[np.argsort(-priority)[:extra]] += 1
    return counts
