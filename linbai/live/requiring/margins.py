"""The claims on each outcome that an answer within limits rests on, and how doubtful each is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from designs import Floats, Ints
from linbai.inference.risks import NONE
from linbai.live.recommendation import fitting_stream, ranking_of
from linbai.live.remaining import Remaining, remaining_of
from linbai.live.requiring.exact import exact_means
from linbai.live.state import State
from linbai.models import Estimates
from linbai.studies.limits import places
from theory import Answer, BeatsControl, Question
from theory.questions.base import Margins
from theory.questions.dividing import Dividing


@dataclass(frozen=True)
class _Within(BeatsControl):
    """Which targets are at most ``allowance`` behind the control?"""

    allowance: float = 0.0

    @property
    def cut(self) -> float:
        return -self.allowance

    def reference(self, means: Floats) -> float:
        return super().reference(means) + self.cut

    def margins(self, targets: Floats, answer: Answer) -> Margins:
        rows, offsets = super().margins(targets, answer)
        offsets[self.position] = 0  # which is no claim about θ
        return Margins(rows, offsets)


class Claims(NamedTuple):
    """For each target: ``ahead`` less ``behind``, plus a constant, is at least 0. Its estimate,
    with eps, is in ``values``.
    """

    ahead: Ints
    behind: Ints
    values: Floats
    errors: Floats

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """All of them, in order."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def scores(self) -> Floats:
        """In standard errors, and 0 for what is unknown."""
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = np.where(
                (self.errors == 0) & (self.values == 0), np.inf, self.values / self.errors
            )
        return np.nan_to_num(scores, nan=0.0, posinf=np.inf, neginf=-np.inf)

    def part(self, kept: np.ndarray) -> Self:
        """Only these."""
        return type(self)(*(own[kept] for own in self))


@dataclass(frozen=True, eq=False)
class Outcome:
    """One outcome of an experiment. Its ``question`` is the main one, or else its limit."""

    remaining: Remaining
    question: Question
    estimates: Estimates

    @cached_property
    def means(self) -> Floats:
        """Those to compare, with NaN for the unknown."""
        return self.estimates.comparable(relative=self.question.relative)

    @property
    def passes(self) -> np.ndarray:
        """Which targets seem to be on the right side of a level or a control, or on a limit."""
        if self.remaining.state.header.is_a_limit:
            return self.means >= self.question.reference(self.means)
        return np.isin(np.arange(len(self.means)), self.question.answer(self.means))

    def claims(self, sides: np.ndarray) -> Claims:
        """That each target is on the side where ``sides`` puts it."""
        question, everyone = self.question, np.arange(len(sides))
        anchor = question.position if isinstance(question, BeatsControl) else NONE
        errors = (
            self.estimates.targets()[1]
            if anchor == NONE
            else self.estimates.leads(anchor, everyone)[1]
        )
        rows, offsets = question.margins(self.means[:, None], tuple(np.flatnonzero(sides).tolist()))
        ahead, behind = np.where(sides, everyone, anchor), np.where(sides, anchor, everyone)
        return Claims(ahead, behind, rows[:, 0] + offsets, errors)

    def leads(self, leader: int | None) -> Claims:
        """That each target is at most eps ahead of the leader. Without one, none can be claimed."""
        everyone = np.arange(len(self.means))
        if leader is None:
            return Claims(
                everyone, everyone, np.full(len(everyone), -np.inf), np.ones(len(everyone))
            )
        leads, errors = self.estimates.leads(leader, everyone)
        return Claims(np.full(len(everyone), leader), everyone, leads + self.question.eps, errors)


def outcomes_of(state: State, *, doubting: bool = False) -> list[Outcome]:
    """The main one, and then each limit's. ``doubting``, a formula that is only in doubt is given
    up too.
    """
    found = []
    for view, limit in zip([state, *state.views], [None, *state.header.limits], strict=True):
        remaining = remaining_of(view)
        question = remaining.question(view.header.posed_question)
        if limit and isinstance(question, BeatsControl):
            fields = {"_index": question.position, "allowance": limit.limit.allowance}
            question = _Within(question.control, question.eps, **fields)  # type: ignore[arg-type]
        found.append(Outcome(remaining, question, _estimates(remaining, doubting)))
    return found


def _estimates(remaining: Remaining, doubting: bool) -> Estimates:
    rng = fitting_stream(remaining.state)
    if exact := exact_means(remaining):
        return exact
    if not remaining.model.is_guaranteed:
        return remaining.model.fit(remaining.runs(), rng)
    found = remaining.examination()
    if doubting and found.has_results:
        is_doubted = found.problem.misfit.widens and found.can_depart and found.doubts_formula
        return replace(found, is_refuted=True).wide if is_doubted else found.estimates
    return remaining.estimates(found, rng)


def seem_to_meet(outcomes: Sequence[Outcome]) -> np.ndarray:
    """Which targets pass every limit at the estimates."""
    return np.all([own.passes for own in outcomes[1:]], axis=0)


def seeming_answer(outcomes: Sequence[Outcome]) -> Answer:
    """The answer at the estimates, among the targets that seem to meet every limit."""
    main = outcomes[0]
    merits = main.estimates.merits(relative=main.question.relative)
    ranking = ranking_of(main.remaining.state, merits)
    return main.question.answer(merits, ranking[seem_to_meet(outcomes)[ranking]])


def claims_of(outcomes: Sequence[Outcome], answer: Answer) -> list[Claims]:
    """For each outcome. A target in the answer needs them all, and any other just its surest."""
    main, *limits = outcomes
    is_in = np.isin(np.arange(len(main.means)), answer)
    every = [_of_the_question(main, answer, is_in), *([own.claims(is_in)] for own in limits)]
    surest = np.argmax([np.min([own.scores for own in each], axis=0) for each in every], axis=0)
    return [
        Claims.joined(own.part((is_in | (surest == at)) & (own.errors != 0)) for own in each)
        for at, each in enumerate(every)
    ]


def _of_the_question(main: Outcome, answer: Answer, is_in: np.ndarray) -> list[Claims]:
    """To be left out of a ranking on the main outcome, a target must trail a full answer."""
    if isinstance(main.question, Dividing):
        return [main.claims(is_in)]
    leaders = answer if len(answer) == places(main.question) else [None]
    leads = map(main.leads, leaders)
    return [own._replace(errors=np.where(is_in, 0, own.errors)) for own in leads]
