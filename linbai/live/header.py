"""A journal's first record: the problem, the algorithm and how runs are shown to people."""

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from linbai.formulas.terms import Terms
from linbai.live.book import Book, Grouped
from linbai.live.entries import restored_entries
from linbai.live.recording import Recording
from linbai.live.rule import Rule
from linbai.models import FactorModel, LinearModel, Model, Runs, terms as term_kinds
from linbai.models.runs import Elsewhere
from linbai.models.score_model import ScoreModel
from linbai.studies.limits import Limit
from linbai.support import codec
from linbai.support.storage import Record
from linbai.support.text import jsonable
from theory import Problem, Question, misfit as misfit_kinds, noise as noise_kinds
from theory.factors import Factors
from theory.problem import with_factors, with_misfit

Columns = dict[str, list[Any]]

_SIGNS = {"max": 1, "min": -1}
_MODELS = {kind.name: kind for kind in (LinearModel, FactorModel, ScoreModel)}


class Pilot(NamedTuple):
    """Runs from before the experiment. Their ``outcomes`` belong to ``rows`` or else ``arms``."""

    reused: bool  # if not, it only screened the targets
    runs: int
    outcomes: list[float]
    rows: list[list[float]] | None = None
    arms: list[int] | None = None
    trials: list[float] | None = None
    best_outcome: float = math.nan  # with a family, neither of these is used
    best_setting: str = ""
    entries: Record | None = None  # those behind the rows, for a wider model than the formula
    elsewhere: Record | None = None  # runs at settings that are not arms

    def as_runs(self, sign: int) -> Runs:
        """With rewards in place of the outcomes."""
        rewards = sign * np.array(self.outcomes, dtype=float)
        if self.rows is None:
            runs = Runs.pilot(self.runs, self.arms or (), self.trials, rewards)
            if self.elsewhere is None:
                return runs
            rest = Elsewhere(**{name: np.array(own) for name, own in self.elsewhere.items()})
            return replace(runs, elsewhere=rest._replace(sums=sign * rest.sums))
        runs = Runs.pilot(self.runs, summary=np.column_stack([self.rows, rewards]))
        if self.entries is None:
            return runs
        return replace(runs, behind_summary=restored_entries(sign, **self.entries))


class Search(NamedTuple):
    """What `linbai.find_best` adds to an experiment."""

    arguments: Record  # those that a call must share to resume it, each as a digest
    items: list[int] | None  # their indices, in the random order by which runs number them


class Required(NamedTuple):
    """A limit, and the header of an experiment that had its outcome alone."""

    limit: Limit
    header: "Header"


@dataclass(frozen=True, eq=False, kw_only=True)
class Header:
    """All that is fixed when an experiment begins. docs/journal.md describes each field."""

    linbai: str
    experiment: str
    seed: int
    solver: str
    problem: Problem
    model: type[Model]
    settings: Columns
    target_settings: Columns | None
    formula: str | None
    terms: Terms | None
    goal: str
    outcome: str
    denominator: str | None
    plain_shares: bool
    algorithm: Rule
    question: Record
    budget: int | None
    confidence: float | None
    promise: str | None
    planned_eps: float | None
    refuted: list[str]
    warnings: list[str]
    pilot: Pilot | None
    planned_sds: list[float] | None
    costs: list[float] | None
    forbidden: list[str]
    book: Book | None
    spend: float | None
    search: Search | None
    recording: Recording
    limits: Sequence[Required] = ()
    is_a_limit: bool = False  # whether it is the header of one of those

    @property
    def item_order(self) -> list[int] | None:
        """The index of the item that each of the runs' numbers stands for, if there are items."""
        return self.search.items if self.search else None

    @property
    def grouped(self) -> Grouped | None:
        """What it keeps of a plan that counts groups."""
        return self.book.grouped if self.book else None

    @property
    def sign(self) -> int:
        """An outcome times this is a reward."""
        return _SIGNS[self.goal]

    @property
    def in_totals(self) -> bool:
        """Whether a run is a row of many trials, whose result is their events or a measurement."""
        return bool(self.problem.family or self.recording.measure)

    @property
    def cuts_rows(self) -> bool:
        """Whether a setting's trials take several rows, since a measurement needs their scatter."""
        headers = [self, *(own.header for own in self.limits)]
        return self.in_totals and any(own.recording.measure for own in headers)

    @cached_property
    def result_columns(self) -> list[str]:
        """Those to fill in: each outcome, after any column that it alone is out of."""
        names = [self.outcome]
        for _, own in self.limits:
            names += [own.denominator or ""] * own.recording.is_apart + [own.outcome]
        return list(dict.fromkeys(names))

    @cached_property
    def posed_question(self) -> Question:
        """What the experiment is to answer, as it applies to rewards."""
        return codec.decode_setting(self.question).posed(self.problem, self.sign)

    @cached_property
    def sheet_settings(self) -> Columns:
        """The settings, renamed where a sheet has another use for the name."""
        taken = {*reserved_columns(self.in_totals), self.outcome.casefold()}
        return {
            f"{name} (setting)" if name.casefold() in taken else name: values
            for name, values in self.settings.items()
        }

    @cached_property
    def own_trials(self) -> str | None:
        """The table's own name for a row's trials, where a sheet can have a column for it."""
        taken = [*reserved_columns(self.in_totals), *self.result_columns, *self.sheet_settings]
        name = self.denominator or "("
        return None if name[0] == "(" or name.casefold() in map(str.casefold, taken) else name

    @cached_property
    def own_failures(self) -> str | None:
        """The table's column of failures, if its trials were those plus the successes."""
        found = re.fullmatch(rf"\({re.escape(self.outcome)} \+ (.+)\)", self.denominator or "")
        return found[1] if found else None

    def setting_of(self, target: int) -> dict[str, Any]:
        """A target's level of each factor."""
        return {name: at[target] for name, at in (self.target_settings or self.settings).items()}

    def saved(self) -> Record:
        """As JSON values."""
        return jsonable(
            {item.name: getattr(self, item.name) for item in fields(self)}
            | {
                "problem": saved_problem(self.problem),
                "model": self.model.name,
                "pilot": self.pilot and self.pilot._asdict(),
                "search": self.search and self.search._asdict(),
                "recording": self.recording._asdict(),
                "limits": [own._asdict() | {"header": it.saved()} for own, it in self.limits],
                "terms": self.terms and self.terms.saved(),
                "algorithm": asdict(self.algorithm),
                "book": self.book and self.book.saved(self.sign),
            }
        )

    @classmethod
    def restored(cls, saved: Record) -> Self:
        """Undo `saved`."""
        typed: Record = {
            "problem": _restored_problem(**saved["problem"]),
            "model": _MODELS[saved["model"]],
            "pilot": saved["pilot"] and Pilot(**saved["pilot"]),
            "search": saved["search"] and Search(**saved["search"]),
            "recording": Recording(**saved["recording"]),
            "limits": [
                Required(Limit(*map(own.get, Limit._fields)), cls.restored(own["header"]))
                for own in saved["limits"]
            ],
            "terms": saved["terms"] and Terms.restored(saved["terms"]),
            "algorithm": Rule(**saved["algorithm"]),
            "book": saved["book"] and Book.restored(_SIGNS[saved["goal"]], **saved["book"]),
        }
        return cls(**{item.name: saved[item.name] for item in fields(cls)} | typed)


def saved_problem(problem: Problem) -> Record:
    """Its features and labels, with its noise and each term of its covariance named by kind."""
    arguments = problem.options().items()
    return {
        "arms": problem.arms,
        **{name: value for name, value in arguments if name not in problem.noise.options()},
        "noise": codec.encode_kind(problem.noise),
        "covariance": list(map(codec.encode_kind, problem.covariance)),
        "factors": problem._factors and problem._factors.saved(),
        "misfit": codec.encode_kind(problem.misfit),
    }


def _restored_problem(
    noise: Record,
    covariance: list[Record],
    factors: Record | None,
    misfit: Record,
    **arguments: Any,
) -> Problem:
    problem = Problem(
        **arguments,
        noise=codec.decode_kind(noise, noise_kinds),
        covariance=[codec.decode_kind(term, term_kinds) for term in covariance],
    )
    problem = with_misfit(problem, codec.decode_kind(misfit, misfit_kinds))
    return with_factors(problem, Factors.restored(factors) if factors else None)


def reserved_columns(in_totals: bool) -> list[str]:
    """Those that sheets and exports have, besides the settings and the outcome."""
    return ["run", "experiment", "batch", "arm", "state", *(["trials"] if in_totals else [])]
