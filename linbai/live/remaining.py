"""What is left of an experiment once some settings are excluded.

Algorithms, fits and intervals see only this smaller problem, with its own numbering.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from designs import Information, Ints
from linbai.inference.rows import within_reach
from linbai.live.state import State
from linbai.protocol import Batch, Observation
from linbai.protocol.messages import part_of
from theory.labels import find_label
from theory.problem import Problem, factors_of, noise_groups, restricted
from theory.questions import BeatsControl
from theory.questions.base import Answer, Question
from theory.questions.distances import Shortlist


@dataclass(frozen=True, eq=False)
class Remaining:
    """``arms`` and ``targets`` are the indices, in the whole problem, of those in ``problem``."""

    whole: Problem
    problem: Problem
    arms: Ints
    targets: Ints

    @property
    def is_whole(self) -> bool:
        """Whether nothing is excluded."""
        return self.problem is self.whole

    @property
    def lacks_a_noise_group(self) -> bool:
        """Whether some group with an estimated sd of its own has no arm left."""
        groups = noise_groups(self.whole)
        return groups is not None and not np.isin(groups, groups[self.arms]).all()

    def question(self, posed: Question) -> Question:
        """A question about the whole, as it applies here."""
        if self.is_whole:
            return posed
        if isinstance(posed, BeatsControl) and posed.position not in self.targets:
            raise ValueError(
                f"Nothing can be compared with the control, {self.whole.labels[posed.position]}, "
                "once it is excluded."
            )
        return posed.narrowed(Shortlist(tuple(self.targets.tolist())))

    def has_choice(self, posed: Question) -> bool:
        """Whether the question could still be answered wrongly."""
        return self.question(posed).ways_to_err(self.problem.n_targets) > 0

    def observation(self, seen: Observation) -> Observation:
        """Without the results at excluded arms, which may be as faulty as their failures."""
        if self.is_whole:
            return seen
        kept = np.isin(seen.indices, self.arms)
        part, earlier = part_of(seen, kept), seen._earlier
        return replace(
            part,
            indices=np.searchsorted(self.arms, part.indices),
            failed=seen.failed + int(seen.counts[~kept].sum()) * (not earlier),
            _lost=np.zeros(kept.sum(), dtype=np.int64) if part._lost is None else part._lost,
            _earlier=within_reach(earlier, self.problem.arms)
            if earlier and len(earlier.rows)
            else earlier,
        )

    def history(self, state: State, *, for_analysis: bool = False) -> list[Observation]:
        """`State.history`, likewise."""
        history = state.history(for_analysis=for_analysis)
        if self.lacks_a_noise_group:  # the pilot's runs there were weighed by an sd with no bound
            history = state.observations()
        return list(map(self.observation, history))

    def in_whole(self, batch: Batch | None) -> Batch | None:
        """The batch, by the whole problem's arms."""
        if batch is None or self.is_whole:
            return batch
        return Batch(self.arms[batch.indices], batch.counts, blocks=batch.blocks)

    def whole_answer(self, answer: Answer | None) -> Answer | None:
        """The answer, by the whole problem's targets."""
        return None if answer is None else tuple(self.targets[list(answer)].tolist())


def remaining_of(state: State, also: Iterable[int] = ()) -> Remaining:
    """After the journal's exclusions, and those of ``also``."""
    whole, out = state.problem, [*state.excluded, *also]
    arms, targets = np.setdiff1d(np.arange(whole.n_arms), out), np.arange(whole.n_targets)
    if not out:
        return Remaining(whole, whole, arms, targets)
    if not whole.has_separate_targets:
        targets = arms
    elif not state.is_linear:
        targets = targets[~factors_of(whole).lost_with(out)]
    else:
        left, gone = ({(row + 0.0).tobytes() for row in whole.arms[at]} for at in (arms, out))
        targets = targets[[(row + 0.0).tobytes() not in gone - left for row in whole.targets]]
    if not (len(arms) and len(targets)):
        raise ValueError("That would exclude every setting, and leave nothing to choose.")
    return Remaining(whole, restricted(whole, arms, targets), arms, targets)


def arms_named(state: State, given: object) -> list[int]:
    """The arms that some indices or labels name."""
    problem, arms = state.problem, []
    for one in np.ravel(np.array(list(given) if isinstance(given, set) else given, dtype=object)):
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
    remaining, question = remaining_of(state, arms), state.header.posed_question
    problem, question = remaining.problem, remaining.question(question)
    if question.ways_to_err(problem.n_targets) < 0:
        raise ValueError(
            f"That would leave {problem.n_targets} settings, too few for {question!r}."
        )
    if not state.is_linear:
        return
    measured = Information.of(problem.arms, np.ones(problem.n_arms))
    if not (known := measured.covers(question.estimands(problem.targets))).all():
        raise ValueError(
            f"Without that setting, no run could place {problem.labels[known.argmin()]}, whose "
            "mean rests on it in this model. Start another experiment with other targets or fewer "
            "terms."
        )


def pilot_doubt(state: State, arms: list[int]) -> str | None:
    """A reused pilot is saved only as what it says of θ, so single runs cannot be taken out."""
    pilot, remaining = state.header.pilot or {}, remaining_of(state, arms)
    if not (pilot.get("reused") and "rows" in pilot):
        return None
    if remaining.lacks_a_noise_group:
        return (
            "That leaves one of the noise groups with no setting, so its sd can no longer be "
            "bounded. The reused pilot's outcomes are set aside, and only its sds still count."
        )
    left = remaining.problem.arms
    if not Information.of(left, np.ones(len(left))).covers(state.problem.arms[arms]).any():
        return None
    return (
        "Any runs that the reused pilot made at that setting still count. If they may be faulty, "
        "start again from a pilot without them."
    )
