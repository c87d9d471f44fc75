"""What a journal keeps of its algorithm, so that reading it needs none of the algorithm's code."""

import inspect
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from linbai.algorithms.catalogue import built_in_named
from linbai.protocol import Algorithm, conduct_of, promise_of
from linbai.support import codec
from linbai.support.storage import Record
from theory import Problem


@dataclass(frozen=True)
class Rule:
    """An algorithm at one revision, and what it declared."""

    name: str
    revision: Any
    settings: Record
    built_in: bool
    claim: str | None  # what its stopping shows, to end "The answer is ..."
    learns_noise: bool  # whether its guarantee survives a wrong noise sd
    budget_can_rise: bool

    @classmethod
    def of(cls, algorithm: Algorithm, problem: Problem, sign: int) -> Self:
        """Its claim is put in the problem's labels and the user's sign."""
        claim = None
        if (promise := promise_of(algorithm, problem)) and promise.shown:
            claim = replace(promise, question=promise.question.posed(problem, sign)).claim
        has_one_scale = problem.noise.has_joint_law and not problem.noise.follows_means
        return cls(
            **codec.encode(algorithm),
            built_in=type(algorithm) is built_in_named(type(algorithm).__name__),
            claim=claim,
            learns_noise=bool(promise and promise.noise_sd is None and has_one_scale),
            budget_can_rise=conduct_of(algorithm).budget_can_rise,
        )

    def built_in_setting(self, name: str, default: Any = None) -> Any:
        """The default for a user's own algorithm, whose settings may mean anything."""
        return self.settings.get(name, default) if self.built_in else default

    def is_followed_by(self, algorithm: Algorithm) -> bool:
        """Whether the algorithm, and any that it wraps, still has this revision."""
        return codec.same_rule(vars(self), algorithm)

    def algorithm(self, own: Algorithm | None) -> Algorithm | None:
        """Today's code for it: a built-in one with its settings, or else ``own``."""
        if not self.built_in:
            return own
        if kind := built_in_named(self.name):
            with suppress(KeyError, codec.MismatchError):
                return codec.decode(vars(self), kind)
        raise ValueError(
            f"This experiment uses a newer {self.name} than this release has. Upgrade linbai."
        )

    def check(self, own: Algorithm) -> None:
        """Refuse another algorithm, or other settings. A new revision keeps only its arguments."""
        settings = self.settings
        if not self.is_followed_by(own):
            kept = settings.keys() & {"budget", *inspect.signature(type(own)).parameters}
            settings = {name: settings[name] for name in kept if hasattr(own, name)}
        try:
            codec.check_same({"name": self.name, "settings": settings}, own)
        except codec.MismatchError as cause:
            raise ValueError(
                f"This experiment uses {self.name} with the settings {self.settings}, not "
                f"{own!r}: {cause}. Pass the same algorithm."
            ) from None


class Handover(NamedTuple):
    """A change of rule, after so many ``batches``."""

    before: Rule
    after: Rule
    batches: int
    diverged: bool  # the revision was the same, but the code no longer gave the saved batches
    begins_again: bool  # if not, it goes on from the results
    linbai: str  # the release that made it

    def describe(self) -> str:
        """What changed, and how the experiment went on."""
        before, after = self.before.revision, self.after.revision
        if self.diverged:
            cause = "no longer gave the batches in the journal, though its revision was the same"
        elif before == after:
            cause = "holds an algorithm whose revision changed"
        else:
            cause = f"changed from revision {before} to {after}"
        if not self.batches:
            return f"Handover before the first batch: {self.after.name} {cause}."
        effect = "goes on from the results"
        if self.begins_again:
            effect = "begins again on any budget left, and earlier results count in the analysis"
        return (
            f"Handover after batch {self.batches:,}: {self.after.name} {cause}. The new rule "
            f"{effect}."
        )
