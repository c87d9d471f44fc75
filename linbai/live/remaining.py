"""What is left of an experiment once some settings are excluded.

Algorithms, fits and intervals see only this smaller problem, with its own numbering.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral

import numpy as np

from designs import Floats, Information, Ints
from linbai.algorithms.base import keeps_off_closed_arms
from linbai.algorithms.ours.static import narrowed
from linbai.live.book import Grouped
from linbai.live.grouped_fit import GroupedFit, fitted_in_groups, runs_in_groups, with_pilot
from linbai.live.results import as_cells
from linbai.live.state import State
from linbai.models import REPEATED, Estimates, Examination, Model, Runs, TooWideError
from linbai.models.linear import within_reach
from linbai.protocol import Algorithm, Batch
from theory import Answer, BeatsControl, Problem, Question, Shortlist
from theory.labels import find_label
from theory.problem import factors_of, open_arms, restricted, with_closed_arms, without_members


@dataclass(frozen=True, eq=False)
class Remaining:
    """``arms`` and ``targets`` are the indices, in the whole problem, of those in ``problem``.

    The arms include any that are excluded but whose results still count. Those are closed.
    """

    state: State
    problem: Problem
    arms: Ints
    targets: Ints

    @property
    def model(self) -> Model:
        """The experiment's model, of this problem."""
        return self.state.header.model(self.problem)

    @property
    def runnable(self) -> Ints:
        """The arms that are not excluded."""
        return self.arms[open_arms(self.problem)]

    @property
    def costs(self) -> Floats | None:
        """What one run of each arm costs."""
        costs = self.state.header.costs
        return None if costs is None else np.array(costs, dtype=float)[self.arms]

    @property
    def is_whole(self) -> bool:
        """Whether nothing is excluded."""
        return self.problem is self.state.problem

    @property
    def lacks_a_noise_group(self) -> bool:
        """Whether some group with an estimated sd of its own has no arm left."""
        return len(self.problem.noise.dfs) < len(self.state.problem.noise.dfs)

    @property
    def has_choice(self) -> bool:
        """Whether the experiment's question could still be answered wrongly."""
        own = self.question(self.state.header.posed_question)
        return own.ways_to_err(self.problem.n_targets) > 0

    def question(self, posed: Question) -> Question:
        """A question about the whole, as it applies here."""
        if self.is_whole:
            return posed
        if isinstance(posed, BeatsControl) and posed.position not in self.targets:
            raise ValueError(
                "Nothing can be compared with the control, "
                f"{self.state.problem.labels[posed.position]}, once it is excluded."
            )
        return posed.narrowed(Shortlist(tuple(self.targets.tolist())))

    def observation(self, seen: Runs) -> Runs:
        """Without the results that are set aside."""
        if self.is_whole:
            return seen
        part = seen.part(kept := np.isin(seen.indices, self.arms))
        return replace(
            part,
            indices=np.searchsorted(self.arms, part.indices),
            failed=seen.failed + (0 if seen.earlier else int(seen.counts[~kept].sum())),
            lost=0 * part.indices if part.lost is None else part.lost,
            summary=None if seen.summary is None else within_reach(seen.summary, self.problem.arms),
            behind_summary=seen.behind_summary and self.observation(seen.behind_summary),
        )

    def pilot(self, *, for_analysis: bool = False) -> list[Runs]:
        """Any that is reused. One that only screened the targets has no part in the choice among
        them, but an analysis may use it.
        """
        pilot = self.state.header.pilot
        # The pilot's runs in a noise group that is gone were weighed by an sd with no bound.
        if pilot is None or self.lacks_a_noise_group or not (pilot.reused or for_analysis):
            return []
        return [self.observation(pilot.as_runs(self.state.sign))]

    def batches(self) -> list[Runs]:
        """The results of each batch issued."""
        return list(map(self.observation, self.state.observations()))

    def runs(self) -> Runs:
        """All that the answer may rest on."""
        return Runs.of(*self.pilot(), *self.batches())

    def single_runs(self) -> Runs:
        """The new runs one by one, after any pilot that an analysis may use."""
        batches = map(self.state.each_run, range(len(self.state.issued)))
        return Runs.of(*self.pilot(for_analysis=True), *map(self.observation, batches))

    def examination(self, *, for_analysis: bool = False) -> Examination:
        """Of those runs or, for an analysis, of any screening pilot's too."""
        pilot = self.pilot(for_analysis=for_analysis)
        return self.state.remembered(
            f"examination with {len(pilot)} pilots",
            lambda: Examination(
                self.problem,
                Runs.of(*pilot, *self.batches()),
                is_refuted="formula" in self.state.header.refuted,
            ),
        )

    def estimates(self, found: Examination, rng: np.random.Generator) -> Estimates:
        """By the experiment's model, or by the wider one if what was ``found`` calls for that."""
        if found.problem.misfit.widens and found.has_results and found.is_wide:
            with suppress(TooWideError):  # there is then no confidence, but still a leader
                return found.wide
        return self.model.fit(self.runs(), rng)

    def screened(self) -> tuple[Problem, Question, Shortlist | None]:
        """The problem and the question that the runs are to settle, after any screening."""
        question, setting = (
            self.question(self.state.header.posed_question),
            self.state.rule.built_in_setting,
        )
        among, include = (tuple(setting(name) or ()) for name in ("among", "include"))
        # A screening says nothing of averages that have changed since.
        is_screened = among and not self.state.unaveraged
        if shortlist := Shortlist(among, include).within(self.targets) if is_screened else None:
            return *narrowed(self.problem, question, shortlist), shortlist
        return self.problem, question, None

    def in_whole(self, batch: Batch | None) -> Batch | None:
        """The batch, by the whole problem's arms."""
        if batch is None or self.is_whole:
            return batch
        if batch.items is not None:
            return Batch._on_items(self.arms[batch.indices], batch.items)
        return Batch(self.arms[batch.indices], batch.counts, blocks=batch.blocks)

    def whole_answer(self, answer: Answer | None) -> Answer | None:
        """The answer, by the whole problem's targets."""
        return None if answer is None else tuple(self.targets[list(answer)].tolist())


@dataclass(frozen=True, eq=False)
class RemainingInGroups(Remaining):
    """For a plan that counts groups. Once there are results, its model has the plan's terms."""

    grouped: Grouped

    @property
    def model(self) -> Model:
        return fit.model if (fit := self.fit()) else super().model

    @property
    def runs_per_set(self) -> int:
        """Those that one more outermost group would be issued."""
        field = self.grouped.field
        return int(np.isin(field.arms, self.runnable).sum()) * math.prod(field.counts[1:])

    @property
    def sets_done(self) -> int:
        """The outermost groups issued so far."""
        return sum(step.batch["sets"] for step in self.state.issued if step.batch)

    @property
    def is_failing(self) -> bool:
        """Whether some setting's runs keep failing."""
        streaks = Runs.of(*self.batches()).failure_streaks(len(self.arms))
        return bool(streaks[open_arms(self.problem)].max() >= REPEATED)

    def fit(self, *, for_analysis: bool = False) -> GroupedFit | None:
        """None while there is no result. An analysis may use a pilot that only screened."""
        pilot = self.grouped.pilot if self.pilot(for_analysis=for_analysis) else None

        def fitted() -> GroupedFit | None:
            runs = self._new_runs()
            runs = with_pilot(self.observation(pilot), runs) if pilot else runs
            if not len(runs.indices):
                return None
            is_refuted = "formula" in self.state.header.refuted
            return fitted_in_groups(
                self.problem, runs, self.grouped.components, is_refuted=is_refuted
            )

        return self.state.remembered(f"fit of {len(self.arms)} arms, {bool(pilot)}", fitted)

    def runs(self) -> Runs:
        return fit.runs if (fit := self.fit()) else super().runs()

    def single_runs(self) -> Runs:
        return self.runs()

    def examination(self, *, for_analysis: bool = False) -> Examination:
        fit = self.fit(for_analysis=for_analysis)
        return fit.found if fit else super().examination(for_analysis=for_analysis)

    def _new_runs(self) -> Runs:
        if not self.state.issued:
            return Runs.of()
        return self.observation(runs_in_groups(self.state, self.grouped)).with_results()


def remaining_of(state: State) -> Remaining:
    """After the journal's exclusions, with every result that still counts."""
    left, closed = runnable_of(state), _with_results(state, state.sound)
    if not closed or state.header.search:  # whose model has no arm that is not a target
        return left
    whole, arms = state.problem, np.union1d(left.arms, closed)
    if whole.has_separate_targets:
        whole = without_members(whole, state.unaveraged) if state.unaveraged else whole
        problem = restricted(whole, arms, left.targets)
    else:
        problem = restricted(whole, arms, arms).among(np.searchsorted(arms, left.targets))
    problem = with_closed_arms(problem, np.searchsorted(arms, closed).tolist())
    return replace(left, problem=problem, arms=arms)


def remaining_for(state: State, algorithm: Algorithm) -> Remaining:
    """What an algorithm sees. Only some can learn from an arm without asking for it again."""
    return remaining_of(state) if keeps_off_closed_arms(algorithm) else runnable_of(state)


def _with_results(state: State, arms: set[int]) -> list[int]:
    """Those of the arms that have a result, in the journal or among a pilot's entries."""
    if not arms:
        return []
    seen = {state.run_arms[run - 1] for run, value in state.results.items() if value is not None}
    if (pilot := state.header.pilot) and pilot.arms and pilot.trials:
        seen.update(arm for arm, count in zip(pilot.arms, pilot.trials, strict=True) if count)
    return sorted(arms & seen)


def runnable_of(state: State, also: Sequence[int] = ()) -> Remaining:
    """Only the arms that can still be run, after the journal's exclusions and those of ``also``."""
    whole, out = state.problem, [*state.excluded, *also]
    arms, targets = np.setdiff1d(np.arange(whole.n_arms), out), np.arange(whole.n_targets)
    grouped = state.header.grouped
    kind = partial(RemainingInGroups, grouped=grouped) if grouped else Remaining
    if not out:
        return kind(state, whole, arms, targets)
    if whole.has_separate_targets:
        targets = targets[~state.header.model(whole).lost_with(out)]
    else:
        targets = arms
    if not (len(arms) and len(targets)):
        raise ValueError("That would exclude every setting, and leave nothing to choose.")
    if unaveraged := [*state.unaveraged, *leaving_averages(state, also)]:
        whole = without_members(whole, unaveraged)
    return kind(state, restricted(whole, arms, targets), arms, targets)


def leaving_averages(state: State, arms: Sequence[int]) -> list[int]:
    """Those that an exclusion takes out of averages. That needs the features of the rest."""
    if not (found := _in_averages(state, arms)):
        return []
    factors = factors_of(state.problem)
    return found if factors.members or not factors.unrunnable().any() else []


def still_averaged(state: State) -> list[int]:
    """The excluded arms that some remaining target averages over all the same."""
    return _in_averages(state, sorted({*state.excluded} - {*state.unaveraged}))


def _in_averages(state: State, arms: Sequence[int]) -> list[int]:
    if not (arms and state.problem.has_separate_targets):
        return []
    factors = factors_of(state.problem)
    kept = np.flatnonzero(~factors.lost_with([*state.excluded, *arms]))
    return factors.restricted(slice(None), kept).in_averages(list(arms)) if kept.size else []


def arms_named(state: State, given: object) -> list[int]:
    """The arms that some indices or labels name."""
    problem, arms = state.problem, []
    for one in as_cells(given):
        if isinstance(one, str):
            arms.append(_labelled(problem.arm_labels, one))
        elif (
            isinstance(one, Integral)
            and not isinstance(one, bool)
            and 0 <= int(one) < problem.n_arms
        ):
            arms.append(int(one))
        else:
            raise ValueError(
                f"{one!r} is no setting. Give a label, or an arm from 0 to {problem.n_arms - 1}."
            )
    return arms


def _labelled(labels: tuple[str, ...], text: str) -> int:
    """A bare number is an arm's, unless it could also be a level of another setting."""
    if not (text.isascii() and text.isdigit() and int(text) < len(labels)):
        return find_label(labels, text, "setting")
    try:
        named = find_label(labels, text, "setting")
    except ValueError:
        return int(text)
    if named != int(text):
        raise ValueError(
            f"{text} could be {labels[named]}, or arm {text}, which is {labels[int(text)]}. Give "
            "the label in full, or the arm as a number (--arm)."
        )
    return named


def check_exclusion(state: State, arms: list[int]) -> None:
    """Refuse one that would leave the question without an answer."""
    remaining, question = runnable_of(state, arms), state.header.posed_question
    problem, question = remaining.problem, remaining.question(question)
    if question.ways_to_err(problem.n_targets) < 0:
        raise ValueError(
            f"That would leave {problem.n_targets} settings, too few for {question!r}."
        )
    if (unknown := remaining.model.unplaceable(question)).any():
        raise ValueError(
            f"Without that setting, no run could place {problem.labels[unknown.argmax()]}, whose "
            "mean rests on it in this model. Start another experiment with other targets or fewer "
            "terms."
        )


def pilot_doubt(state: State, arms: list[int], *, faulty: bool) -> str | None:
    """A reused pilot is saved only as what it says of θ, so single runs cannot be taken out."""
    pilot, remaining = state.header.pilot, runnable_of(state, arms)
    if not (pilot and pilot.reused and pilot.rows):
        return None
    counted = _with_results(state, state.sound - {*arms} if faulty else state.sound | {*arms})
    groups = state.problem.noise.at(np.union1d(remaining.arms, counted).astype(np.int64)).dfs
    if len(groups) < len(state.problem.noise.dfs):
        return (
            "That leaves one of the noise groups with no setting, so its sd can no longer be "
            "bounded. The reused pilot's outcomes are set aside, and only its sds still count."
        )
    left = remaining.problem.arms
    if not (
        faulty and Information.of(left, np.ones(len(left))).covers(state.problem.arms[arms]).any()
    ):
        return None
    return (
        "Any runs that the reused pilot made at that setting still count. If they may be faulty, "
        "start again from a pilot without them."
    )
