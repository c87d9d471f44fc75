"""A plan as text: one screen of it, the long form, and the sentences that they share."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from linbai.models.mixed.terms import RandomTerm
from linbai.planning.caveats import REPLAY_CAVEAT
from linbai.planning.comparisons import is_large
from linbai.planning.field import Field
from linbai.planning.result import Plan
from linbai.planning.solution import Screening
from linbai.reporting.profile_text import profile_text
from linbai.reporting.study_text import family_hint, run_name, trial_name
from linbai.studies.command import as_option
from linbai.studies.grounds import despite
from linbai.studies.lifts import lift_text
from linbai.studies.limits import places
from linbai.studies.study import limits_of, reading_of, unpack
from linbai.support import text
from linbai.support.shell import command_line
from theory import BeatsControl, Best, Question
from theory.questions import Improves
from theory.questions.options import as_options, tolerance_option

_BRIEF_ROWS, _FULL_ROWS, _BLOCK_ROWS = 4, 50, 6
_MOST_NAMED = 6  # settings, in a sentence on screening
_DEAR = 2  # times the runs under an exact formula
_JUST_AS_GOOD = 0.05  # a saving over uniform sampling that is too small to mention


def in_brief(plan: Plan) -> str:
    """The answer, the warnings and what to do next."""
    next_steps = (
        f"Next: .{'allocation' if plan._book is None else 'block'}_table() lists the runs, "
        ".report(path) writes a page, .details() has "
        "bounds and simulated budgets for other methods"
    )
    if plan.guaranteed_budget:
        next_steps += ", and lb.Experiment.create(path, subject, plan) runs it"
    return _joined(
        guarantee(plan, brief=True),
        remarks(plan),
        *_cautions(plan),
        text.paragraph(f"{next_steps}."),
    )


def in_full(plan: Plan) -> str:
    """See `Plan.details`."""
    return _joined(guarantee(plan, brief=False), *_cautions(plan), *the_rest(plan))


def without_estimates(plan: Plan) -> str:
    """See `Plan.guarantee_text`."""
    return _joined(guarantee(plan, brief=False), context(plan))


def guarantee(plan: Plan, *, brief: bool) -> str:
    """The promise, and the runs to make."""
    parts = [text.paragraph(f"{plan.kind.capitalize()}: {plan.answer} {plan.assumptions}")]
    if plan.guaranteed_budget:
        parts += _allocation(plan, brief)
    if plan.groups_verdict and (trade := plan.trade_off) is not None:
        others = f"\n{text.table(trade)}" if len(trade) > 1 else ""
        parts.append(text.paragraph(plan.groups_verdict) + others)
    if plan._book is not None and not brief:
        table = plan.block_table()
        what = "runs" if plan.groups else f"{table['block'].max():,} blocks"
        opening = (
            f"The {what} begin as below, in random order. For all of them, see block_table() or "
            "--output."
        )
        parts += [text.paragraph(opening), text.table(table.head(_BLOCK_ROWS))]
    return "\n\n".join(parts)


def remarks(plan: Plan) -> str:
    """What a short summary says of the formula, looks and screening."""
    verdicts = [formula_verdict(plan), looks_verdict(plan), screening_verdict(plan)]
    return _joined(*(text.paragraph(verdict) for verdict in verdicts if verdict))


def the_rest(plan: Plan) -> Iterator[str]:
    """What only the long form has. Each part is computed when it is asked for."""
    yield context(plan)
    if not is_large(unpack(plan.subject)[0]) and plan.complexity is not None:
        yield profile_text(plan.complexity, brief=True)
    yield estimates(plan)


def context(plan: Plan) -> str:
    """Any looks, the other answers, and what the pilot says of the plan."""
    parts = []
    if plan.looks_verdict:
        parts += [text.paragraph(plan.looks_verdict), text.table(plan.boundaries)]
    if len(plan.comparisons) > 1:
        in_runs = "" if plan.costs is None else ", in runs and not in cost"
        parts += [
            f"Other answers to the same question{in_runs}:",
            text.table(plan.comparisons, wrap=46),
        ]
    verdicts = filter(None, [plan.formula_verdict, plan.replay_verdict, plan.screening_verdict])
    return "\n\n".join([*parts, *map(text.paragraph, verdicts)])


def estimates(plan: Plan) -> str:
    """The simulated budgets, or why there are none."""
    rows = plan.estimates_table()
    if rows is None or plan.estimates is None:
        return "\n\n".join(map(text.paragraph, plan._notes))
    note = plan.estimates.attrs["note"]
    if plan.runs_made:
        note += " They are for a fresh experiment, without the runs already made."
    if plan.groups:
        note += " They take each run to be made in groups of its own."
    if plan.costs is not None:
        note += " They count runs, and not cost."
    return f"{text.paragraph(note)}\n\n{text.table(rows)}"


def next_commands(plan: Plan, *, has_table: bool, has_report: bool) -> str:
    """What to do next, on the command line."""
    more = "--details has bounds and other methods' budgets"
    if not plan.guaranteed_budget:
        return text.paragraph(f"Next: 'linbai analyze' gives the answer, and {more}.")
    listed = "the runs" if plan._book is None else "each block's runs"
    table = "" if has_table else f"-o FILE.csv lists {listed}, "
    report = "" if has_report else "--report FILE.html writes a page, "
    opening = f"Next: {table}{report}{'and ' if table or report else ''}{more}."
    if words := _start_words(plan):
        return f"{text.paragraph(f'{opening} To run the plan:')}\n{command_line(words)}"
    return text.paragraph(
        f"{opening} To run the plan, give the same options to 'linbai start trial.jsonl --plan'."
    )


def answer(plan: Plan) -> str:
    """The guarantee in one sentence."""
    at_most = "at most " if plan.looks > 1 else ""
    count, unit = f"{at_most}{plan.guaranteed_budget:,}", run_name(plan.subject)
    if plan.groups:
        counts = [(name, plan.groups[name]) for name in _outermost(plan) or plan.groups]
        unit += " at " + text.in_words(
            [f"{n:,} level{'s' if n > 1 else ''} of {name}" for name, n in counts]
        )
    elif plan.blocks is not None:
        unit += f" in blocks of {plan.blocks.shape[1]:,}"
    if plan.contenders is not None:
        runs = f"After screening by the pilot, {count} new {unit}"
    elif plan.runs_made:
        runs = f"{count} more {unit}, beside the {plan.runs_made:,} already made,"
    else:
        runs = f"{count.capitalize()} {unit}"
    picked = f"{plan.question.noun} {plan.question.describe(text.number(plan.eps))}".strip()
    cost = "" if plan.cost is None else f" They cost {at_most}{text.amount(plan.cost)}."
    promise = f"to pick {picked}, with probability at least {text.percent(plan.confidence)}."
    if isinstance(question := plan.question, Improves):
        promise = (
            f"to select a setting that {question.describe_side()} by "
            f"{lift_text(question, plan.subject)}, with a power of at least "
            f"{text.percent(plan.power or 0)}. The chance of any false win is at most "
            f"{text.percent(1 - plan.confidence)}."
        )
    if limits := [limit.describe() for limit, _ in limits_of(plan.subject)]:
        few = "there is none" if places(plan.question) == 1 else "there are fewer"
        none = f", and the answer may be that {few}" * plan.question.compares_all_pairs
        promise += f" That counts only settings with {text.in_words(limits)}{none}."
    return despite(plan._refuted, f"{runs} are enough {promise}{_in_trials(plan)}{cost}")


def groups_verdict(plan: Plan) -> str | None:
    """For a plan that counts groups, how its runs are laid out, to come before the trade."""
    if (grouped := plan._solution.grouped) is None or (field := plan._solution.best.field) is None:
        return None
    unit, count, size = run_name(plan.subject), grouped.replicates, len(field.arms)
    what = f"{count:,} replicate{'s' if count > 1 else ''} of {size:,} {unit}"
    if field.in_totals:
        what = f"{count:,} {unit} for each of {size:,} settings"
    if field.n_small > 1:
        what += f", each in {field.n_small:,} blocks of "
        what += f"{'up to ' if size % field.n_small else ''}{-(-size // field.n_small):,}"
    outer = field.levels[0] if field.levels else None
    words = f"There {'are' if count > 1 else 'is'} {what}."
    if outer and outer.factors:
        each = plan.guaranteed_budget // grouped.groups[outer.name]
        words = (
            f"Each {outer.name} keeps {text.in_words(list(outer.factors))} constant, and has "
            f"{each:,} of the {unit}."
        )
    elif outer:
        words = f"Each {text.in_words(_outermost(plan))} has {what}."
    if field.whole_plots:
        words += f" Runs with the same {text.in_words(list(field.whole_plots[0]))} stay together."
    elif split := _may_be_whole_plots(field):
        words += (
            f" The order in each {split.columns[-1]} is random. If it has whole plots of "
            f"{text.in_words([*split.factors])}, give random= (--random {split.name}) to keep "
            "those together."
        )
    if outer and len(grouped.trade) > 1:
        words += (
            f" More groups need fewer replicates. To choose, give groups (--groups {outer.name}=N) "
            "or group_costs (--group-costs):"
        )
    return words


def _outermost(plan: Plan) -> list[str]:
    field = plan._solution.best.field
    return [own.name for own in field.levels if not own.within] if field else []


def _may_be_whole_plots(field: Field) -> RandomTerm | None:
    """A term for some of the factors in each innermost group."""
    if not field.levels or field.levels[-1].factors or field.n_small > 1:
        return None
    inner = (own for own in field.terms if field.levels[-1].name in own.columns and not own.slope)
    return next((own for own in inner if 0 < len(own.factors) < len(field.factors)), None)


def formula_verdict(plan: Plan) -> str | None:
    """Where the formula is given up, what that costs and what else could be done."""
    if (exact := plan._if_exact) is None or not plan.guaranteed_budget:
        return None
    unit, is_dear = run_name(plan.subject), plan.guaranteed_budget > _DEAR * exact.guaranteed_budget
    words = f"If the formula were exact, {exact.guaranteed_budget:,} {unit} would do."
    if plan._asked.budget is not None:
        words = f"If the formula were exact, they would reach an eps of {text.number(exact.eps)}."
        is_dear = plan.eps**2 > _DEAR * exact.eps**2
    elif exact.guaranteed_budget >= plan.guaranteed_budget:
        words = f"Taking the formula as exact gives {exact.guaranteed_budget:,} {unit}, no fewer."
    if is_dear:
        words = f"A fixed plan is dear here, as it must measure settings one by one. {words}"
    search = "A sequential search (TrackConfidence, or 'linbai start --confidence')"
    search += "" if plan._asked.budget is None else f" to an eps of {text.number(plan.eps)}"
    if (runs := plan.sequential_runs) is None:
        return f"{words} {search} usually needs far fewer, but no pilot is here to estimate that."
    if runs == np.inf:
        return f"{words} {search} did not stop in simulation."
    return (
        f"{words} {search} would need about {float(f'{runs:.2g}'):,.0f}: an estimate by simulation."
    )


def looks_verdict(plan: Plan) -> str | None:
    """How it stops early, and what it is expected to spend."""
    if plan.looks == 1:
        return None
    _, instance, study = unpack(plan.subject)
    where = "where all the means are equal"
    if instance is not None:
        where = f"at the {'fitted' if study else 'given'} means"
    margin = "the leader's lead over every rival"
    if not isinstance(plan.question, Best):
        margin = "every margin by which the answer is right"
    first = plan.boundaries.iloc[0]
    rule = f"{margin}, plus eps, is at least {first.standard_errors:.3f} standard errors"
    if plan.power:
        rule = (
            f"every setting has won or is futile: it leads the control by "
            f"{first.standard_errors:.3f} standard errors, or trails the lift by "
            f"{first.futility:.3f}"
        )
    if plan.boundaries["standard_errors"][:-1].nunique() > 1:
        rule += ". Later looks ask for less"
    if plan.groups:
        rule += ". Each bar is raised to Student's t, for the groups run so far"
    cost = f", which cost {text.number(plan.expected_cost, 3)}" if plan.expected_cost else ""
    outlook = f"Estimate by simulation: {where}, it averages {plan.expected_runs:,.0f}{cost}."
    if plan._parts:
        outlook = "Every limit must be as clear, by a boundary of its own."
    return (
        f"Look after every {plan.guaranteed_budget // plan.looks:,} {run_name(plan.subject)}, "
        f"{plan.looks} times in all. Stop early if {rule}. {outlook}"
    )


def screening_verdict(plan: Plan) -> str | None:
    """What screening did or, where it could be used, that it is there."""
    problem, _, study = unpack(plan.subject)
    if plan._solution.screening:
        words = _screening_text(plan._solution.screening, plan.question, problem.labels)
        if not plan.guaranteed_budget:
            return words
        return (
            f"{words} If you run this plan only because an analysis was unsettled, the two steps "
            f"together have {text.percent(plan.confidence_after_analysis or 0)} confidence."
        )
    if study is None or not study.has_outcomes or plan.runs_made or plan.power:
        return None
    return (
        "This plan ignores the pilot's means. screen=True (--screen) first drops the settings "
        "that they rule out, which can save many runs. Choose before you look at those means "
        "or both budgets."
    )


def uniform_verdict(plan: Plan) -> str:
    """How the allocation compares with equal replication."""
    if plan.groups:
        return "The runs are spread evenly over the groups."
    if plan._parts:
        return "Each has the runs that the most demanding outcome needs."
    if plan.uniform_saving < _JUST_AS_GOOD:
        return f"Uniform sampling is just as good here (to within {_JUST_AS_GOOD:.0%})."
    if plan.uniform_saving >= 1:
        return "Uniform sampling cannot compare all the settings with so few runs."
    if plan.costs is not None:
        return f"This allocation costs {plan.uniform_saving:.0%} less than uniform sampling."
    return f"This allocation needs {plan.uniform_saving:.0%} fewer runs than uniform sampling."


def replay_verdict(plan: Plan) -> str | None:
    """How the allocation did on the table's own rows."""
    if (replay := plan.replay) is None:
        return None
    opening = "Replayed on the table's own rows, with their averages as the truth, this allocation"
    caveat = f" {REPLAY_CAVEAT}" if replay.high < plan.confidence else ""
    if replay.trials == 1:
        return f"{opening} ends {text.number(replay.mean_regret)} from the best.{caveat}"
    return (
        f"{opening} ends within eps in {replay.success:.1%} of {replay.trials:,} "
        f"trials ({replay.low:.1%} to {replay.high:.1%}).{caveat}"
    )


def estimates_table(plan: Plan) -> pd.DataFrame | None:
    """The simulated budgets, with their intervals in words."""
    if (found := plan.estimates) is None:
        return None
    intervals = map(_budget_interval, found.budget_low.values, found.budget_high.values)
    return pd.DataFrame(
        {
            "method": found.algorithm.values,
            "estimated runs": found.budget.values,
            "95% interval": list(intervals),
        }
    )


def _budget_interval(low: float, high: float) -> str:
    if low == np.inf:
        return "refused every budget tried"
    return f"{low:,.0f} or more" if high == np.inf else f"{low:,.0f} to {high:,.0f}"


def _in_trials(plan: Plan) -> str:
    study = unpack(plan.subject)[2]
    if not study or (study.trials_per_run or 1) == 1:
        return ""
    unit = trial_name(study)
    return (
        f" A run is {study.trials_per_run:,} {unit}, so that is {plan.guaranteed_trials:,} "
        f"{unit} in all."
    )


def _screening_text(screening: Screening, question: Question, labels: tuple[str, ...]) -> str:
    """What was dropped, and what is left to decide."""
    (among, include), count = screening.shortlist, len(labels)

    def named(targets: tuple[int, ...]) -> str:
        return text.listed([labels[at] for at in targets], "; ", most=_MOST_NAMED)

    if not among:
        return f"The pilot settles it. The answer is: {named(include)}."
    if isinstance(question, BeatsControl):  # which is run, but is no candidate
        among, count = tuple(at for at in among if at != question.position), count - 1
    words = f"The pilot rules out {count - len(among) - len(include):,} of the {count:,} settings"
    if include:
        words += f", and puts {len(include):,} in the answer: {named(include)}"
    words += f". The new runs alone must decide among the other {len(among):,}: {named(among)}."
    if screening.confirmed is not None:
        words += (
            " You may also make no runs, under the same guarantee, since the pilot already "
            f"confirms this answer to within {text.number(question.eps)}: "
            f"{named(screening.confirmed)}."
        )
    return words


def _allocation(plan: Plan, brief: bool) -> list[str]:
    rows, counts = plan.allocation_table(), plan.allocation
    if brief and len(rows) == len(counts) and np.ptp(counts) <= 1:
        each = " or ".join(f"{count:,}" for count in np.unique(counts))
        unit = "run" if each == "1" else run_name(plan.subject)
        spread = f"Allocation: {each} {unit} on each of the {len(counts):,} settings."
        return [text.paragraph(f"{spread} {plan.uniform_verdict}")]
    most = _BRIEF_ROWS if brief else _FULL_ROWS
    most += len(rows) == most + 1  # the line that would count it has room for it
    more = f"\n... and {len(rows) - most:,} more settings" if len(rows) > most else ""
    opening = f"Allocation: {len(rows):,} of {len(counts):,} settings get runs."
    table = text.table(rows.head(most)) + more
    return [f"{text.paragraph(f'{opening} {plan.uniform_verdict}')}\n{table}"]


def _cautions(plan: Plan) -> list[str]:
    warnings = [text.paragraph(warning, "Warning: ") for warning in plan.warnings]
    return [text.paragraph(family_hint(plan.subject)), *warnings]


def _joined(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs))


def _start_words(plan: Plan) -> list[str]:
    """The command that makes this plan again and begins it; none if no table's flags can."""
    problem, _, study = unpack(plan.subject)
    if not (study and (source := reading_of(study).command)) or plan._options is None:
        return []
    options: dict[str, object] = dict(as_options(plan.question, problem.labels))
    options |= (
        tolerance_option(plan.question)
        if plan._asked.budget is None
        else {"budget": text.amount(plan._asked.budget, "")}
    )
    unusual = {
        "confidence": (plan.confidence, 0.95),
        "looks": (plan.looks, 1),
        "seed": (plan.seed, 0),
    }
    options |= {name: value for name, (value, usual) in unusual.items() if value != usual}
    options |= {"power": plan.power} if plan.power else {}
    flags = [word for name, value in options.items() for word in as_option(name, value)]
    flags += [word for name, value in plan._options for word in as_option(name, value)]
    if plan.contenders is not None:
        flags.append("--screen")
    if plan._solution.reuses_pilot:
        flags.append("--reuse-pilot")
    return ["linbai", "start", "trial.jsonl", *source, "--plan", *flags]
