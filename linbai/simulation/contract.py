"""The contract that every algorithm must keep, built in or a user's own."""

from itertools import count
from typing import Any

import numpy as np
import scipy

from designs import numerics
from linbai.protocol import Algorithm
from linbai.protocol.conduct import conduct_of, in_unit
from linbai.protocol.driver import ProtocolError, require_algorithm
from linbai.protocol.promise import promise_of
from linbai.simulation.trial import Outcome, Trial
from theory import Best, Instance

_UNIT = 2.0**-10  # a power of two changes no digit, so results must agree exactly
_ARMS = np.array([[1.0, 0, 0], [0, 1, 0], [0, 0, 1], [0.3, 0.3, 0]])


class ContractError(AssertionError, ValueError):
    """An algorithm failed `check_algorithm`."""


@numerics()
def check_algorithm(algorithm: Algorithm, *, horizon: int = 10_000_000, rng: int = 0) -> None:
    """Test an algorithm on small instances (four arms, three features), and raise if it fails.

    It must keep its ``budget``, repeat under a seed, find the best arm when gaps are ten times the
    noise, favour no index in a tie, and give the same result when the reward's unit changes. For
    that last test, dataclass fields that hold a question, or are named ``eps``, ``prior_sd`` or
    ``theta_bound``, are rescaled. Runs are cut off at ``horizon`` samples or after a few
    hundred batches. A level or a control picks no winner, so it has no test of ties. One that
    promises a proved confidence of finding the exact best must seldom stop in a tie.

    Parameters
    ----------
    algorithm : object
        Anything that `simulate` can run.
    horizon : int
        The most samples in one run.
    rng : int
        The seed.

    Raises
    ------
    ContractError
        Naming the rule that was broken.

    Examples
    --------
    >>> from linbai.algorithms import Static
    >>> check_algorithm(Static(40))
    """
    require_algorithm(algorithm)

    def trials(
        instance: Instance,
        number: int,
        subject: Any = algorithm,
        batches: int = 300,
        first: int = 0,
    ) -> list[Outcome]:
        setup, outcomes = Trial(instance, subject, rng, horizon), []
        for trial in range(first, first + number):
            steps = count()
            try:
                outcomes.append(setup.run(trial, lambda *_, steps=steps: next(steps) >= batches))
            except ProtocolError as error:
                raise ContractError(str(error)) from error
        return outcomes

    def require(kept: bool, rule: str) -> None:
        if not kept:
            raise ContractError(f"{type(algorithm).__name__} {rule}")

    close_call = Instance(_ARMS, [0.5, 0.52, 0.3])
    reference = _decisions(trials(close_call, 12))
    require(
        reference == _decisions(trials(close_call, 12)),
        "does not repeat under a seed. Take all randomness from context.rng, and keep no state "
        "between runs.",
    )

    for best in range(3):
        wins = [outcome.correct for outcome in trials(Instance(_ARMS, 15 * np.eye(3)[best]), 10)]
        require(
            sum(wins) >= 9,
            f"found the best arm of an easy instance in only {sum(wins)} of 10 runs.",
        )

    # Equal means on different arms; then two copies of one arm, whose estimates can tie exactly.
    # Both orders are run, since model selection may rightly prefer an arm for its features.
    ties = [(_ARMS, [1, 1, -2]), (_ARMS[[0, 0, 1, 2]], [1, -2, -2])]
    for arms, theta in ties if conduct_of(algorithm).question.compares_all_pairs else []:
        tied = [Instance(arms[order], theta) for order in ([0, 1, 2, 3], [1, 0, 2, 3])]
        outcomes = trials(tied[0], 40, batches=60) + trials(tied[1], 40, batches=60, first=40)
        picks = np.bincount([outcome.recommended for outcome in outcomes], minlength=2)[:2]
        require(
            bool(picks.any()) and scipy.stats.chisquare(picks).pvalue > 1e-5,
            f"favours an index in a tie: two equally good arms were picked {picks[0]} and "
            f"{picks[1]} times. Break ties with context.argmax.",
        )
        # A tie of distinct arms is the limit of instances where either answer is wrong.
        if arms is _ARMS and (delta := _promised_error(algorithm, tied[0])):
            stops = sum(outcome.stopped for outcome in outcomes)
            require(
                scipy.stats.binom.sf(stops - 1, len(outcomes), min(2 * delta, 1)) > 1e-6,
                f"promises an error of at most {delta:g}, but named a winner in {stops} of "
                f"{len(outcomes)} exact ties. Its stopping rule is too bold.",
            )

    for unit in (_UNIT, 1 / _UNIT):
        rescaled = Instance(_ARMS, np.asarray(close_call.theta) * unit, noise_sd=unit)
        require(
            reference == _decisions(trials(rescaled, 12, in_unit(algorithm, unit))),
            "gives another result when the reward's unit changes. Divide rewards by "
            "problem.noise_unit.",
        )


def _promised_error(algorithm: Algorithm, instance: Instance) -> float | None:
    """δ, if stopping is meant to prove the exact best."""
    promise = promise_of(algorithm, instance.problem)
    return promise.delta if promise and promise.shown and promise.question == Best() else None


def _decisions(outcomes: list[Outcome]) -> list[tuple[int, int]]:
    return [(outcome.recommended, outcome.samples) for outcome in outcomes]
