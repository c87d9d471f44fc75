"""``linbai design`` for factors whose settings are not listed."""

import functools
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from linbai.cli.common import check_output, refuse_unused, show, show_json, tell_user
from linbai.cli.subjects import Source
from linbai.support.shell import shell_word

_OF_THE_SOURCE = {
    "table",
    "formula",
    "maximize",
    "minimize",
    "candidates",
    "forbid",
    "sheet",
    "encoding",
}
_OF_A_LIST = ("costs", "caps", "constraints", "made", "reuse_pilot", "score", "eps", "proof")
_WHERE = "on a design from factors, which has no list of settings"
_BRIEF_ROWS = 32


def or_from_factors(command: Callable[..., None]) -> Callable[..., None]:
    """Make the design from factors where the flags call for that, and else run the command."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        source = Source(**{field.name: given[field.name] for field in fields(Source)})
        if (factors := _factors(source, given["factors"], given["hard_to_change"])) is None:
            command(**given)
        else:
            _design(source, factors, given)

    return run


def _factors(source: Source, texts: list[str] | None, hard: list[str] | None) -> Any:
    """None if the settings are to be listed."""
    is_asked, is_factorial = bool(texts or hard), source.candidates == "factorial"
    if not (is_asked or (is_factorial and source.table and source.formula)):
        return None
    from linbai.exact.from_text import BadRangeError, can_be_listed, factors_in_table, parse_factors
    from linbai.formulas.random_terms import split_random

    if not (source.formula and (texts or source.table)):
        raise ValueError(
            "A design from factors needs --formula, and a TABLE of levels or --factors, as in "
            "--factors oven=A,B --factors minutes=5..9 --formula '~ oven * minutes'."
        )
    factors, formula = parse_factors(texts or ()), split_random(source.formula)[0]
    if source.table is None:
        refuse_unused("without a TABLE", sheet=source.sheet, encoding=source.encoding)
        is_complete = True
    else:
        try:
            factors, is_complete = factors_in_table(
                source.table, formula, source.sheet, source.encoding, factors
            )
            if not is_asked and can_be_listed(factors, formula):
                return None
        except ValueError as error:
            if is_asked or isinstance(error, BadRangeError):
                raise
            return None  # the table's own reader knows more of what it may hold
    if not (is_factorial or (is_complete and source.candidates is None)):
        raise ValueError(
            "A design from factors may use any combination of their levels, and not only the "
            "listed ones. Give --candidates factorial, and rule out any others with --forbid."
        )
    return factors


def _design(source: Source, factors: Any, given: dict[str, Any]) -> None:
    import linbai as lb

    refuse_unused(_WHERE, **{k: v for k, v in vars(source).items() if k not in _OF_THE_SOURCE})
    refuse_unused(_WHERE, **{name: given[name] for name in _OF_A_LIST})
    refuse_unused(_WHERE, tol=given["tol"] != 1e-6, solver=given["solver"] != "auto")
    if given["runs"] is None:
        raise ValueError(
            "These settings are not listed, since they have a range, a hard factor or too many "
            "combinations, or come from --factors. So the design is of whole runs: give --runs."
        )
    check_output(output := given["output"], ".csv", ".xlsx")
    assert source.formula
    hard = [
        name
        for text in given["hard_to_change"] or ()
        for name in ([text] if text in factors else text.split(","))
    ]
    design = lb.exact_design(
        factors,
        source.formula,
        given["runs"],
        criterion=given["criterion"] or "D",
        forbid=source.forbid,
        block_size=given["block_size"],
        hard_to_change=[name.strip() for name in hard],
        rng=given["seed"],
    )
    if output:
        _write_sheet(design, source, output, "block" in design.table and "block" not in factors)
    if given["as_json"]:
        show_json(design.to_dict())
    else:
        show(design.summary(len(design.table) if given["details"] else _BRIEF_ROWS))


def _write_sheet(design: Any, source: Source, output: Path, has_blocks: bool) -> None:
    """With an empty column for each outcome of the formula."""
    from linbai.formulas.formula import Formula
    from linbai.formulas.random_terms import split_random
    from linbai.tables.writer import write_table

    formula, table = str(source.formula), design.table
    outcomes = [own for own in Formula(split_random(formula)[0]).outcomes if own not in table]
    write_table(table.assign(**dict.fromkeys(outcomes)), output)
    step = "Fill in the results"
    if not outcomes:
        name = "outcome" if "result" in map(str.casefold, table) else "result"
        step = f"Add a column {name!r}"
        formula = f"{name} ~ {formula.rpartition('~')[2].strip()}"
    flag = ""
    if has_blocks and not split_random(formula)[1]:
        if not design.hard_to_change:
            flag = " --block block"
        elif set(design.hard_to_change) <= set(design.left_out):
            flag = " --random block"
    goal = "" if source.maximize or source.minimize else " (with --minimize if less is better)"
    tell_user(
        f"Wrote {output}. {step}, and run{goal}: linbai analyze {shell_word(str(output))} "
        f"--formula {shell_word(formula)}{flag} "
        f"--{'minimize' if source.minimize else 'maximize'}"
    )
