"""A run that advances only when the check hands it rewards."""

from typing import Any

import numpy as np

from designs import Floats, Ints
from linbai.protocol import Algorithm, Context, Observation, conduct_of
from linbai.protocol.driver import Driver
from theory import Instance
from theory.claims.claim import confirm

_MOST_BATCHES = 1000


class FollowedFarEnoughError(Exception):
    """The run goes on, but the check leaves it here."""


class Recording:
    """One run of an algorithm, and what it shows of itself.

    A proof's steps follow from its confidence event whatever the rewards are. So when ``probing``,
    a check may bend them to land just either side of a threshold.

    Attributes
    ----------
    place : str
        Where the run has got to, for messages.
    standing : ndarray or None
        The targets that it may be recommending now; None for any.
    """

    def __init__(
        self, instance: Instance, algorithm: Algorithm, rng: np.random.Generator, *, probing: bool
    ) -> None:
        self.instance, self.rng, self.probing = instance, rng, probing
        self.means = instance.means / instance.noise_unit
        self.place, self.batches = "at the start", 0
        self.standing: Ints | None = None
        conduct = conduct_of(algorithm)
        self._context = Context(instance.problem, rng.spawn(1)[0], limit=conduct.most_pulls)
        self._driver = Driver(algorithm, conduct, instance.problem, self._context)
        self._batch = self._driver.advance(None)

    def expect(self, condition: Any, fault: str) -> None:
        """End the check with a violation unless the condition is met."""
        confirm(bool(condition), f"{self.place}, {fault}.")

    def arms_of(self, targets: Ints | slice) -> Ints:
        """The arms that measure these targets, for a rule under which every target is an arm."""
        assert self.instance.problem.target_arms is not None
        return self.instance.problem.target_arms[targets]

    def noted(self, name: str) -> Any:
        """What the algorithm says of its next batch. It need not say anything."""
        return self._context.notes.get(name)

    def expect_noted(self, name: str, due: Any, what: str) -> None:
        """If it notes this number or set, that must be right."""
        if (told := self.noted(name)) is not None:
            told, due = (np.sort(each).tolist() if np.ndim(each) else each for each in (told, due))
            self.expect(told == due, f"it has {told} as {what}, where the rule gives {due}")

    def counts(self) -> Ints:
        """Each arm's pulls in the next batch, which must exist."""
        if self.batches >= _MOST_BATCHES:
            raise FollowedFarEnoughError
        self.expect(self._batch is not None, "it has stopped, where the rule goes on")
        self.expect_recommendation()
        assert self._batch is not None
        counts = np.zeros(len(self.means), dtype=np.int64)
        np.add.at(counts, self._batch.indices, self._batch.counts)
        return counts

    def draw(self, counts: Ints, *, centred: bool = False) -> Floats:
        """Each arm's average reward. ``centred`` leaves the means out, so that any arm may lead."""
        noise = self.rng.normal(size=len(counts)) / np.sqrt(np.maximum(counts, 1))
        return noise if centred else self.means + noise

    def deliver(self, averages: Floats) -> None:
        """Answer the batch."""
        batch = self._batch
        assert batch is not None
        sums = averages[batch.indices] * batch.counts * self.instance.noise_unit
        self._context.spent += batch.total
        self.batches += 1
        self._batch = self._driver.advance(Observation(batch.indices, batch.counts, sums))

    def hold_recommendation(self) -> None:
        """It must have one now, and keep it until `standing` is set again."""
        named = self._context.recommendation
        self.expect(named is not None, "it has no recommendation")
        self.standing = np.array([named])

    def expect_recommendation(self) -> None:
        """It must be recommending one of `standing`."""
        if self.standing is not None:
            named = self._context.recommendation
            self.expect(
                named in self.standing.tolist(),
                f"it recommends target {named}, where the rule gives {self.standing.tolist()}",
            )

    def expect_end(self, answers: Ints) -> None:
        """It must have stopped, with one of these targets."""
        self.place, self.standing = f"after {self.batches} batches", answers
        self.expect(self._batch is None, "it pulls again, where the rule stops")
        self.expect_recommendation()
