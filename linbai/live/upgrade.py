"""Read the header of an earlier format as one of today's. No file is ever rewritten."""

import re
from dataclasses import replace

from linbai.live.header import reserved_columns, saved_problem
from linbai.live.rule import Rule
from linbai.support import codec
from linbai.support.storage import Record
from linbai.support.text import jsonable
from theory import Problem, with_noise
from theory.misfit import Exact
from theory.noise import Proportions

# What a header of format 1 means by leaving a key out.
_ABSENT: Record = {
    "question": {"question": "Best", "settings": {"eps": 0.0}},
    "plain_shares": False,
    "warnings": [],
    "forbidden": [],
    **dict.fromkeys(["confidence", "terms", "planned_sds", "costs"]),
}


def upgrade(header: Record) -> Record:
    """The header in the newest format, with every key present."""
    header = header if header["version"] > 1 else _from_format_1(header)
    header = dict.fromkeys(["book", "denominator", "spend", "search"]) | header
    header = {"limits": [], "is_a_limit": False, "recording": {}, **header}
    header["limits"] = [
        own | {"header": {"recording": {}} | own["header"]} for own in header["limits"]
    ]
    if "planned_eps" in header:
        return header
    # An experiment that began with no test of its formula goes on taking it as exact.
    problem = {"misfit": codec.encode_kind(Exact())} | header["problem"]
    return header | {"problem": problem, "planned_eps": _planned_eps(header), "refuted": []}


def _planned_eps(header: Record) -> float | None:
    """A plan for the best, with one look, kept its eps only in the words of its promise."""
    if not header["promise"]:
        return None
    stated = re.search(r"within (\S+) of the best", header["promise"])
    return header["question"]["settings"]["eps"] or (stated and float(stated[1].replace(",", "")))


def _from_format_1(header: Record) -> Record:
    problem, pilot = _problem(header), header.get("pilot")
    budget = header.get("budget", header["algorithm"]["settings"].get("budget"))
    taken = {*reserved_columns(bool(problem.family)), header["outcome"].casefold()}
    renamed = {f"{name} (setting)" for name in taken}
    has_targets = problem.has_separate_targets
    if pilot and "trials" in pilot:
        pilot = {"arms": list(range(problem.n_arms))} | pilot
    return {
        **_ABSENT,
        **header,
        "version": 2,
        "problem": jsonable(saved_problem(problem)) | {"factors": header.get("factors")},
        "model": "factors" if header.get("factors") else "linear",
        "pilot": pilot,
        "algorithm": vars(_rule(header, problem)),
        "budget": budget if isinstance(budget, int) else None,
        "settings": {
            name.removesuffix(" (setting)") if name.casefold() in renamed else name: values
            for name, values in header["settings"].items()
        },
        "target_settings": {"setting": list(problem.labels)} if has_targets else None,
    }


def _problem(header: Record) -> Problem:
    """Shares were saved as measurements, with their trials beside the problem."""
    problem, trials = Problem(**header["problem"]), header["trials_per_run"]
    if problem.family or not trials:
        return problem
    return with_noise(problem, Proportions(problem.noise_unit, trials, problem.noise.single_df))


def _rule(header: Record, problem: Problem) -> Rule:
    saved = header["algorithm"]
    rule = Rule(
        **saved,
        claim=header.get("claim"),
        learns_noise=header.get("learns_noise", False),
        budget_can_rise=saved["built_in"] and saved["name"] in ("TrackBudget", "Hierarchical"),
    )
    if "claim" in header or not (rule.built_in and "delta" in rule.settings):
        return rule
    # The first release saved no claim, and its methods all took the noise sd as known.
    known_noise = {"learn_noise": False} if rule.name == "TrackConfidence" else {}
    algorithm = replace(rule, settings=rule.settings | known_noise).algorithm(None)
    assert algorithm is not None
    return replace(rule, claim=Rule.of(algorithm, problem, 1).claim)
