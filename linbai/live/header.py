"""A journal's first record: the problem, the algorithm and how runs are shown to people."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, Self

from linbai.formulas.terms import Terms
from linbai.live.rule import Rule
from linbai.support import codec
from linbai.support.storage import Record
from linbai.support.text import jsonable
from theory.factors import Factors
from theory.problem import Problem, altered
from theory.questions.base import Question

Columns = dict[str, list[Any]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Header:
    """All that is fixed when an experiment begins. docs/journal.md describes each field."""

    linbai: str
    experiment: str
    seed: int
    solver: str
    problem: Problem
    factors: Record | None
    settings: Columns
    target_settings: Columns | None
    formula: str | None
    terms: Terms | None
    goal: str
    outcome: str
    trials_per_run: int | None
    plain_shares: bool
    algorithm: Rule
    question: Record
    budget: int | None
    confidence: float | None
    promise: str | None
    warnings: list[str]
    pilot: Record | None
    planned_sds: list[float] | None
    costs: list[float] | None
    forbidden: list[str]

    @property
    def sign(self) -> int:
        """An outcome times this is a reward."""
        return 1 if self.goal == "max" else -1

    @cached_property
    def posed_question(self) -> Question:
        """What the experiment is to answer, as it applies to rewards."""
        return codec.decode_setting(self.question).posed(self.problem, self.sign)

    @cached_property
    def sheet_settings(self) -> Columns:
        """The settings, renamed where a sheet has another use for the name."""
        taken = {*reserved_columns(self.problem.family), self.outcome.casefold()}
        return {
            f"{name} (setting)" if name.casefold() in taken else name: values
            for name, values in self.settings.items()
        }

    def setting_of(self, target: int) -> dict[str, Any]:
        """A target's level of each factor."""
        return {name: at[target] for name, at in (self.target_settings or self.settings).items()}

    def saved(self) -> Record:
        """As JSON values."""
        return jsonable(
            {item.name: getattr(self, item.name) for item in fields(self)}
            | {
                "problem": {"arms": self.problem.arms, **self.problem.options()},
                "terms": self.terms and self.terms.saved(),
                "algorithm": asdict(self.algorithm),
            }
        )

    @classmethod
    def restored(cls, saved: Record) -> Self:
        """Undo `saved`."""
        problem = Problem(**saved["problem"])
        if saved["factors"]:
            problem = altered(problem, _factors=Factors.restored(saved["factors"]))
        typed: Record = {
            "problem": problem,
            "terms": saved["terms"] and Terms.restored(saved["terms"]),
            "algorithm": Rule(**saved["algorithm"]),
        }
        return cls(**{item.name: saved[item.name] for item in fields(cls)} | typed)


def reserved_columns(family: str | None) -> list[str]:
    """Those that sheets and exports have, besides the settings and the outcome."""
    return ["run", "experiment", "batch", "arm", "state", *(["trials"] if family else [])]
