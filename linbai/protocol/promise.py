"""What an algorithm guarantees, and on which assumptions."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from designs import as_positive, as_probability
from linbai.protocol.conduct import declaration
from linbai.support.text import number, percent
from theory import Problem, Question, asked


@dataclass(frozen=True)
class Promise:
    """What ``algorithm.promise(problem)`` returns, if the algorithm has a guarantee to offer.

    Parameters
    ----------
    question : one of `linbai.questions`
        The recommendation is a right answer to this,
    delta : float
        except with this probability.
    noise_sd : float, optional
        The bound on the noise that the proof takes as known, if it needs one.
    assumptions : sequence of str
        What else the proof needs, each as a clause that can follow "if".
    eventually : bool
        It holds only from some point on, which the algorithm cannot know.
    shown : bool
        Stopping shows it, so that a live experiment may state it then. If not, it holds of the
        procedure as planned, which a run may have cut short.
    proved : bool
        If not, δ only tunes a rule of thumb. The text and `doubts` say so, and nothing is
        ``shown``.

    Examples
    --------
    >>> import linbai as lb
    >>> print(lb.algorithms.RAGE(0.05).promise(lb.Problem([[1], [2]], noise_sd=3)))
    The answer is the best with 95% confidence, if the model holds and the noise sd is at most 3.
    """

    question: Question
    delta: float
    _: KW_ONLY
    noise_sd: float | None = None
    assumptions: tuple[str, ...] = ("the model holds",)
    eventually: bool = False
    shown: bool = True
    proved: bool = True

    def __post_init__(self) -> None:
        given = self.assumptions
        vars(self).update(
            question=asked(self.question),
            delta=as_probability("delta", self.delta),
            noise_sd=None if self.noise_sd is None else as_positive("noise_sd", self.noise_sd),
            assumptions=(given,) if isinstance(given, str) else tuple(given),
            shown=self.shown and self.proved,
        )

    @property
    def claim(self) -> str:
        """The guarantee and its conditions, to end "The answer is ..."."""
        noise = [f"the noise sd is at most {number(self.noise_sd)}"] if self.noise_sd else []
        *others, last = [*self.assumptions, *noise] or [""]
        conditions = f"{', '.join(others)} and {last}" if others else last
        answer = self.question.describe(number(self.question.eps))
        if self.eventually:
            answer += " from some point on,"
        level = f"{percent(1 - self.delta)} confidence"
        if not self.proved:
            even_if = f", even if {conditions}" if conditions else ""
            return f"meant to be {answer} with a nominal {level}, which has no proof{even_if}."
        return f"{answer} with {level}{', if ' if conditions else ''}{conditions}."

    def doubts(self, problem: Problem) -> list[str]:
        """What is already known to stand between this problem and a guarantee, in plain words."""
        doubts = []
        if not self.proved:
            doubts.append(
                f"This method's {percent(1 - self.delta)} confidence is nominal: its stopping rule "
                "has no proof, and it may be wrong more often than that. For a guarantee, give it "
                "threshold='proved' if it takes one, or use TrackConfidence."
            )
        if self.noise_sd is not None and problem.noise_df is not None:
            doubts.append(
                "This method's confidence assumes that the noise sd is known, but it is the "
                f"pilot's estimate, {problem.noise_unit:.4g}. To be safe, give a noise_sd "
                "(--noise-sd) that is surely not too small, or use TrackConfidence, which learns "
                "the noise."
            )
        return doubts

    def __str__(self) -> str:
        return f"The answer is {self.claim}"


def promise_of(algorithm: Any, problem: Problem) -> Promise | None:
    """What the algorithm declares. A subclass with a ``run`` of its own inherits no promise."""
    for kind in type(algorithm).__mro__:
        if "promise" in vars(kind):
            promise = declaration(algorithm, "promise", problem)
            return promise if isinstance(promise, Promise) else None
        if "run" in vars(kind):
            break
    return None
