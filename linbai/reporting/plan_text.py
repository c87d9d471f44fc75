"""A plan as text: one screen of it, and the rest."""

import shlex
from collections.abc import Iterator

import numpy as np

from linbai.planning.comparisons import is_large
from linbai.planning.result import Plan
from linbai.reporting.profile_text import profile_text
from linbai.studies.command import as_option
from linbai.studies.study import family_hint, reading_of, run_name, unpack
from linbai.support import text
from theory.questions.options import as_options

_BRIEF_ROWS, _FULL_ROWS, _BLOCK_ROWS = 4, 50, 6


def in_brief(plan: Plan) -> Iterator[str]:
    """The answer, the warnings and what to do next."""
    yield guarantee(plan, brief=True)
    yield remarks(plan)
    yield text.paragraph(family_hint(plan.subject))
    yield from _warnings(plan)
    yield text.paragraph(
        "Next: .allocation_table() lists the runs, .report(path) writes a page, .details() has "
        "bounds and simulated budgets for other methods"
        + ", and lb.Experiment.create(path, subject, plan) runs it" * bool(plan.guaranteed_budget)
        + "."
    )


def in_full(plan: Plan) -> Iterator[str]:
    """See `Plan.details`."""
    yield guarantee(plan, brief=False)
    yield text.paragraph(family_hint(plan.subject))
    yield from _warnings(plan)
    yield from the_rest(plan)


def guarantee(plan: Plan, *, brief: bool) -> str:
    """The promise, and the runs to make."""
    parts = [text.paragraph(f"Guaranteed: {plan.answer} {plan.assumptions}")]
    if plan.guaranteed_budget:
        parts += _allocation(plan, brief)
    if plan.blocks is not None and not brief:
        table = plan.block_table()
        opening = (
            f"The {table['block'].max():,} blocks begin as below, in random order. For all of "
            "them, see block_table() or --output."
        )
        parts += [text.paragraph(opening), text.table(table.head(_BLOCK_ROWS))]
    return "\n\n".join(parts)


def remarks(plan: Plan) -> str:
    """What a short summary says of looks and screening."""
    return "\n\n".join(
        map(text.paragraph, filter(None, [plan.looks_verdict, plan.screening_verdict]))
    )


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
        in_runs = ", in runs and not in cost" * (plan.costs is not None)
        parts += [
            f"Other answers to the same question{in_runs}:",
            text.table(plan.comparisons, wrap=46),
        ]
    verdicts = filter(None, [plan.replay_verdict, plan.screening_verdict])
    return "\n\n".join([*parts, *map(text.paragraph, verdicts)])


def estimates(plan: Plan) -> str:
    """The simulated budgets, or why there are none."""
    rows = plan.estimates_table()
    if rows is None or plan.estimates is None:
        return "\n\n".join(map(text.paragraph, plan._notes))
    note = plan.estimates.attrs["note"]
    if plan.runs_made:
        note += " They are for a fresh experiment, without the runs already made."
    note += " They count runs, and not cost." * (plan.costs is not None)
    return f"{text.paragraph(note)}\n\n{text.table(rows)}"


def next_commands(plan: Plan) -> str:
    """What to do next, on the command line."""
    more = "--details has bounds and other methods' budgets"
    if not plan.guaranteed_budget:
        return text.paragraph(f"Next: 'linbai analyze' gives the answer, and {more}.")
    listed = "each block's runs" if plan.blocks is not None else "the runs"
    opening = f"Next: -o FILE.csv lists {listed}, --report FILE.html writes a page, and {more}."
    if words := _start_words(plan):
        return f"{text.paragraph(f'{opening} To run the plan:')}\n{shlex.join(words)}"
    return text.paragraph(
        f"{opening} To run the plan, give the same options to 'linbai start trial.jsonl --plan'."
    )


def _allocation(plan: Plan, brief: bool) -> list[str]:
    rows, counts = plan.allocation_table(), plan.allocation
    if brief and len(rows) == len(counts) and np.ptp(counts) <= 1:
        each = " or ".join(f"{count:,}" for count in np.unique(counts))
        unit = "run" if each == "1" else run_name(plan.subject)
        spread = f"Allocation: {each} {unit} on each of the {len(counts):,} settings."
        return [text.paragraph(f"{spread} {plan.uniform_verdict}")]
    most = _BRIEF_ROWS if brief else _FULL_ROWS
    most += len(rows) == most + 1  # the line that would count it has room for it
    more = f"\n... and {len(rows) - most:,} more settings" * (len(rows) > most)
    opening = f"Allocation: {len(rows):,} of {len(counts):,} settings get runs."
    table = text.table(rows.head(most)) + more
    return [f"{text.paragraph(f'{opening} {plan.uniform_verdict}')}\n{table}"]


def _warnings(plan: Plan) -> Iterator[str]:
    return (text.paragraph(warning, "Warning: ") for warning in plan.warnings)


def _start_words(plan: Plan) -> list[str]:
    """The command that makes this plan again and begins it; none if no table's flags can."""
    problem, _, study = unpack(plan.subject)
    if not (study and (source := reading_of(study).command)) or plan.costs is not study.costs:
        return []
    options: dict[str, object] = dict(as_options(plan.question, problem.labels))
    options |= (
        {"eps": plan.eps} if plan._spend is None else {"budget": text.amount(plan._spend, "")}
    )
    size = None if plan.blocks is None else plan.blocks.shape[1]
    unusual = {
        "confidence": (plan.confidence, 0.95),
        "looks": (plan.looks, 1),
        "block_size": (size, None),
        "seed": (plan.seed, 0),
    }
    options |= {name: value for name, (value, usual) in unusual.items() if value != usual}
    flags = [word for name, value in options.items() for word in as_option(name, value)]
    flags += ["--screen"] * (plan.contenders is not None) + ["--reuse-pilot"] * plan._reuses_pilot
    return ["linbai", "start", "trial.jsonl", *source, "--plan", *flags]
