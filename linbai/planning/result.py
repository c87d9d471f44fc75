"""The result of planning. Its wording is in `linbai.reporting.plan_text`."""

from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from designs import Floats, Ints, read_only
from linbai.algorithms import Static
from linbai.planning.books import book_of_blocks
from linbai.planning.caveats import Replay
from linbai.planning.comparisons import affordable_tol
from linbai.planning.estimates import Estimator, average_runs, sequential_runs
from linbai.planning.layouts import blocks_alias
from linbai.planning.problem import PlanningProblem
from linbai.planning.profile import complexity
from linbai.planning.solution import MAX_BLOCKED_RUNS, Solution
from linbai.studies.intervals import after_an_analysis
from linbai.studies.study import Study, arm_table, fitted_truth, sign_of, unpack, with_columns
from linbai.support import codec, text
from theory import BeatsControl, Best, Instance, Problem, Question
from theory.problem import factors_of
from theory.questions import Improves

if TYPE_CHECKING:
    import xarray as xr

_SEQUENTIAL_HORIZON = 10  # times the plan's runs


@dataclass(frozen=True, eq=False, repr=False)
class Plan(text.Readable):
    """What `plan` returns. Print it for a summary, and see `details` for the rest.

    Attributes
    ----------
    guaranteed_budget : int
        With these runs, least squares answers the `question` to within ``eps`` with probability
        at least ``confidence``, in the sense of `kind`. Runs already made are not included. With
        looks, it is the most that can be spent. With a family, a run is one trial or one unit of
        exposure.
    eps, confidence : float
    allocation : ndarray, shape (n_arms,)
        The runs for each arm.
    runs_made : int
    uniform_saving : float
        An estimate of the share of equal replication's runs, or of its cost, that this saves.
    comparisons : DataFrame
        Other answers, each with its ``kind``, ``runs`` and ``promise``.
    replay : Replay or None
        The allocation tried on the table's own rows.
    assumptions : str
    warnings : tuple of str
    seed : int
    subject : Problem, Instance or Study
    costs : ndarray, shape (n_arms,), or None
        What one run of each arm costs.
    """

    guaranteed_budget: int
    eps: float
    confidence: float
    allocation: Ints
    runs_made: int
    uniform_saving: float
    comparisons: pd.DataFrame
    replay: Replay | None
    assumptions: str
    warnings: tuple[str, ...]
    seed: int
    subject: Problem | Instance | Study
    costs: Floats | None = None
    _asked: PlanningProblem = field(kw_only=True)
    _solution: Solution = field(kw_only=True)
    _estimator: Estimator | None = field(default=None, kw_only=True)
    _notes: tuple[str, ...] = field(default=(), kw_only=True)  # on what was skipped
    _refuted: tuple[str, ...] = field(default=(), kw_only=True)  # and assumed all the same
    _if_exact: "Plan | None" = field(default=None, kw_only=True)
    _parts: tuple["Plan", ...] = field(default=(), kw_only=True)  # the main outcome's, and limits'
    # The flags and values that ask for its layout again; None if it has costs that no flag gave.
    _options: list[tuple[str, object]] | None = field(default=None, kw_only=True)

    @property
    def kind(self) -> str:
        """Its standing: "guaranteed" by a theorem, "calibrated" over groups or departures of the
        size seen, or "not guaranteed", where the data refute what ``misfit="none"`` assumes.
        """
        if self._refuted:
            return "not guaranteed"
        sized = (own._asked.problem.misfit.pilot_sizes for own in (self, *self._parts))
        is_calibrated = any(sized) or self._solution.grouped
        return "calibrated" if is_calibrated else "guaranteed"

    @property
    def exact_formula_budget(self) -> int | None:
        """Where the formula is given up, the runs that the plan would have if it were exact."""
        return self._if_exact.guaranteed_budget if self._if_exact else None

    @cached_property
    def sequential_runs(self) -> float | None:
        """Where the formula is given up, about how many runs `TrackConfidence` would average.

        It is an estimate from a few simulated searches at the fitted means, found on first use.
        """
        _, instance, study = unpack(self.subject)
        if not (study and instance and self._if_exact and self.guaranteed_budget):
            return None
        most = _SEQUENTIAL_HORIZON * (self.guaranteed_budget + self.runs_made)
        return sequential_runs(study, self.question, self._asked.delta, most, self.seed)

    @property
    def confidence_after_analysis(self) -> float | None:
        """For a screened plan that is run only if `analyze` leaves the question unsettled, the
        confidence of the two steps together.
        """
        if not self._solution.screening:
            return None
        # A test for a win spends none of its false wins on screening, so it shares none.
        return (
            round(2 * self.confidence - 1, 12) if self.power else after_an_analysis(self.confidence)
        )

    @property
    def question(self) -> Question:
        """What the plan answers, at its eps. `simulate` can score by it."""
        return self._asked.question.with_eps(self.eps)

    @property
    def cost(self) -> float | None:
        """What the new runs and groups cost, or with looks the most; None without costs."""
        of_groups = self._solution.grouped.cost if self._solution.grouped else 0.0
        return None if self.costs is None else float(self.allocation @ self.costs) + of_groups

    @property
    def expected_cost(self) -> float | None:
        """The cost of `expected_runs`."""
        return self.cost and self.cost * (self.expected_runs / self.guaranteed_budget)

    @property
    def contenders(self) -> Ints | None:
        """The indices of the targets that screening kept; None for a plan without it."""
        if self._solution.screening is None:
            return None
        among, include = self._solution.screening.shortlist
        control = self.question.position if isinstance(self.question, BeatsControl) else None
        return np.array(sorted({*among, *include} - {control}), dtype=np.int64)

    @property
    def looks(self) -> int:
        """The number of equal parts in which the runs are made."""
        return len(stopping.boundary) if (stopping := self._solution.best.stopping) else 1

    @property
    def power(self) -> float | None:
        """For `Improves`, the least chance of selecting a given target that is better by the lift.
        The ``confidence`` is then that of no false win.
        """
        return self._asked.power if isinstance(self.question, Improves) else None

    @property
    def boundaries(self) -> pd.DataFrame:
        """A row per ``look``, with the ``runs`` made by then.

        It stops there if every margin of the answer, such as the leader's lead over a rival, is at
        least so many ``standard_errors`` once eps is added. ``lead`` is the margin, in the
        outcome's units and without eps, that is enough for the least precise comparison.

        For `Improves`, a target wins if it leads the control by so many ``standard_errors``. It is
        futile if it trails the lift by ``futility`` of them, or leads by less than ``futile_lead``.
        """
        found, looks = self._solution, np.arange(1, self.looks + 1)
        boundaries, futility = found.best.stopping or ((0.0,), None)
        widest = found.best.errors.widest if found.best.errors else 0.0
        errors = widest * found.solved.problem.noise_unit * np.sqrt(self.looks / looks)
        table = pd.DataFrame(
            {
                "look": looks,
                "runs": looks * (self.guaranteed_budget // self.looks),
                "standard_errors": np.array(boundaries) * found.raised,
                "lead": np.maximum(boundaries * errors - (0 if futility else self.eps), 0),
            }
        )
        if futility is None:
            return table
        return table.assign(futility=futility, futile_lead=self.eps - futility * errors)

    @cached_property
    def expected_runs(self) -> float:
        """The average that it spends at the means given or fitted, or else where all are equal.

        With looks this is an estimate by simulation, found on first use. With limits it is the cap.
        """
        if self.looks == 1 or self._parts:
            return float(self.guaranteed_budget)
        (_, truth, study), problem = unpack(self.subject), self._asked.problem
        if study and truth:
            truth = fitted_truth(study)
        truth = truth or Instance.from_problem(problem, np.zeros(problem.dim))
        return average_runs(truth, self.algorithm, self.seed, sign_of(self.subject))

    @property
    def groups(self) -> dict[str, int] | None:
        """For a plan that counts groups, the new levels of each grouping column.

        A nested column is counted within each group that holds it.
        """
        return dict(self._solution.grouped.groups) if self._solution.grouped else None

    @property
    def replicates(self) -> int | None:
        """For such a plan, the replicates in each outermost group, such as a site in a year."""
        return self._solution.grouped.replicates if self._solution.grouped else None

    @property
    def trade_off(self) -> pd.DataFrame | None:
        """For such a plan, other numbers of outermost groups, with the ``replicates`` and ``runs``
        that each needs, and any ``cost``. For a budget, it has the ``eps`` that each reaches.
        """
        return self._solution.grouped.trade.copy() if self._solution.grouped else None

    @cached_property
    def _book(self) -> pd.DataFrame | None:
        """A row per run, without its setting."""
        best, problem = self._solution.best, self._asked.problem
        if laid := best.field:
            done, settings = laid.counts[0], factors_of(problem).arms
            parts = [laid.book(settings, self.seed, done * look) for look in range(self.looks)]
        elif best.blocks is not None:
            lay_out = partial(book_of_blocks, in_totals=bool(problem.family), alias=self._alias)
            parts = [lay_out(best.blocks, self.seed, look) for look in range(self.looks)]
        else:
            return None
        book = pd.concat(parts, ignore_index=True)
        if self.looks > 1:
            book.insert(0, "look", np.arange(len(book)) // len(parts[0]) + 1)
        return book

    @property
    def _alias(self) -> str:
        return blocks_alias(unpack(self.subject)[2]) if self._asked.layout.is_default else ""

    @cached_property
    def blocks(self) -> Ints | None:
        """The arm of each run, over (block, place in it), in random order. None without blocks, or
        if they differ in size.
        """
        if (book := self._book) is None or "block" not in book:
            return None
        trials = book.get("trials", pd.Series(1, book.index))
        sizes = trials.groupby(book["block"]).sum()
        if sizes.nunique() > 1 or self.guaranteed_budget > MAX_BLOCKED_RUNS:
            return None
        order = np.argsort(book["block"].to_numpy(), kind="stable")
        arms = np.repeat(book["arm"].to_numpy()[order], trials.to_numpy()[order])
        return read_only(arms.reshape(len(sizes), -1))

    def block_table(self) -> pd.DataFrame:
        """The field book: a row per run, in the random order in which to make them.

        It has each run's ``block`` and its ``order`` there, both from 1, and its setting. A plan
        that counts groups has a column for each grouping. Where blocks resolve into complete
        replicates, it has the ``replicate`` and the ``plot``, and with looks the ``look``. With a
        family, a row is all the ``trials`` of one setting in a block.
        """
        if (book := self._book) is None:
            raise ValueError("This plan has no blocks. For them, give block_size (--block-size).")
        settings = arm_table(self.subject)
        table = with_columns(settings.iloc[book["arm"]].reset_index(drop=True), **book)
        return table[[*book, *table.columns[: settings.shape[1]]]]

    @cached_property
    def estimates(self) -> "xr.Dataset | None":
        """Simulated budgets, found on first use; None without θ, or if they were turned off.

        Over ``algorithm``: ``budget``, ``budget_low`` and ``budget_high`` (inf where the confidence
        was not reached). Over (``algorithm``, ``point``): each budget ``tried``, with its
        ``trials``, ``success``, ``success_low`` and ``success_high``.
        """
        return self._estimator() if self._estimator else None

    @cached_property
    def complexity(self) -> "xr.Dataset | None":
        """The profile of `linbai.complexity` at this eps, found on first use.

        It is None without θ, with a family, and for any question but the best.
        It covers at most 12 of the nested models, and is certified to 2% on large problems.
        """
        problem, instance, study = unpack(self.subject)
        if instance is None or problem.family or self._parts or not isinstance(self.question, Best):
            return None
        spaced = np.geomspace(1, len(problem.dims), 11).round().astype(int) - 1
        dims = (
            problem.dims
            if len(problem.dims) <= 12
            else {*np.array(problem.dims)[spaced], instance.intrinsic_dim or problem.dim}
        )
        return complexity(study or instance, dims=dims, eps=self.eps, tol=affordable_tol(problem))

    @property
    def algorithm(self) -> Static:
        """The algorithm that runs this allocation, in simulation or live."""
        if self._parts and not self.runs_made:
            raise ValueError(
                "An algorithm sees one outcome, so it would ignore this plan's limits. Run it "
                "by Experiment.create(path, study, plan)."
            )
        if self.runs_made:
            raise ValueError(
                "This plan counts on runs already made, which a new experiment would not use. "
                "Run it by Experiment.create(..., plan, reuse_pilot=True), or plan without them."
            )
        return self._static()

    def _static(self) -> Static:
        if not self.guaranteed_budget:
            raise ValueError(
                "This plan needs no new runs, so there is nothing to run. For the answer, see "
                "lb.analyze ('linbai analyze')."
            )
        found, best = self._solution, self._solution.best
        among, include = found.screening.shortlist if found.screening else (None, ())
        is_statics_own = isinstance(self.question, Best) and self.looks == 1
        return Static(
            self.guaranteed_budget,
            design=self.allocation,
            question=None if is_statics_own else self.question,
            among=among,
            include=include,
            looks=self.looks,
            blocks=None if best.blocks is None else best.blocks.tolist(),
            **(best.stopping.settings(found.raised) if best.stopping else {}),
        )

    @property
    def answer(self) -> str:
        """The guarantee in one sentence."""
        return _wording().answer(self)

    @property
    def looks_verdict(self) -> str | None:
        """How it stops early, and what it is expected to spend."""
        return _wording().looks_verdict(self)

    @property
    def screening_verdict(self) -> str | None:
        """What screening did or, where it could be used, that it is there."""
        return _wording().screening_verdict(self)

    @property
    def groups_verdict(self) -> str | None:
        """For a plan that counts groups, how its runs are laid out."""
        return _wording().groups_verdict(self)

    @property
    def formula_verdict(self) -> str | None:
        """Where the formula is given up, what that costs and what else could be done."""
        return _wording().formula_verdict(self)

    @property
    def guaranteed_trials(self) -> int | None:
        """For proportions, the budget in their trials, such as visits."""
        study = unpack(self.subject)[2]
        size = study.trials_per_run if study else None
        return size and self.guaranteed_budget * size

    @property
    def uniform_verdict(self) -> str:
        """How this allocation compares with equal replication."""
        return _wording().uniform_verdict(self)

    @property
    def replay_verdict(self) -> str | None:
        """The replay in words."""
        return _wording().replay_verdict(self)

    def allocation_table(self) -> pd.DataFrame:
        """The settings that get runs, with their ``runs``, most first, and with costs the ``cost``
        of those. The index is the arm.
        """
        order = np.argsort(-self.allocation, kind="stable")[: np.count_nonzero(self.allocation)]
        cost = {} if self.costs is None else {"cost": self.allocation * self.costs}
        return arm_table(self.subject, runs=self.allocation, **cost).iloc[order]

    def estimates_table(self) -> pd.DataFrame | None:
        """The estimates for reading."""
        return _wording().estimates_table(self)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, under the attributes' names. This runs any estimates."""
        names = ["guaranteed_budget", "eps", "confidence", "allocation", "guaranteed_trials"]
        names += ["runs_made", "uniform_saving", "comparisons", "estimates", "assumptions"]
        names += ["warnings", "seed", "cost", "expected_cost", "costs", "contenders", "looks"]
        names += ["boundaries", "expected_runs", "blocks", "kind", "exact_formula_budget"]
        names += ["sequential_runs", "confidence_after_analysis", "groups", "replicates"]
        names += ["trade_off", "power"]
        problem, study = self._asked.problem, unpack(self.subject)[2]
        extras = {
            "labels": problem.arm_labels,
            "noise_sd": problem.noise_sd,
            "noise_df": problem.noise_df,
            "replay": self.replay and asdict(self.replay),
            "untested": study.untested if study else {},
            "notes": [*self._notes, *filter(None, [_wording().family_hint(self.subject)])],
            "question": codec.plain(self.question),
            "family": problem.family,
        }
        return text.jsonable({name: getattr(self, name) for name in names} | extras)

    def report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page for a colleague. This runs any estimates."""
        from linbai.reporting.page import write_report

        write_report(self, path)

    def details(self) -> str:
        """The long form: other answers, the papers' bounds, the complexities and the estimates.

        This runs any estimates.
        """
        return _wording().in_full(self)

    def guarantee_text(self) -> str:
        """The guarantee, the allocation and the other answers, without the estimates."""
        return _wording().without_estimates(self)

    def estimates_text(self) -> str:
        """The estimates, or why there are none."""
        return _wording().estimates(self)

    def __str__(self) -> str:
        return _wording().in_brief(self)


def _wording() -> Any:
    """The module that words a plan. It imports this one, so it is imported on first use."""
    from linbai.reporting import plan_text

    return plan_text
