"""Read the header of an earlier format as one of today's. No file is ever rewritten."""

from dataclasses import replace

from linbai.live.header import reserved_columns
from linbai.live.rule import Rule
from linbai.support.storage import Record
from theory.problem import Problem

# What a header of format 1 means by leaving a key out.
_ABSENT: Record = {
    "question": {"question": "Best", "settings": {"eps": 0.0}},
    "plain_shares": False,
    "warnings": [],
    "forbidden": [],
    **dict.fromkeys(["confidence", "terms", "factors", "pilot", "planned_sds", "costs"]),
}


def upgrade(header: Record) -> Record:
    """The header in the newest format, with every key present."""
    if header["version"] > 1:
        return header
    problem, budget = header["problem"], header["algorithm"]["settings"].get("budget")
    budget = header.get("budget", budget)
    taken = {*reserved_columns(problem.get("family")), header["outcome"].casefold()}
    renamed = {f"{name} (setting)" for name in taken}
    labels = Problem(**problem).labels if "targets" in problem else None
    return {
        **_ABSENT,
        **header,
        "version": 2,
        "algorithm": vars(_rule(header)),
        "budget": budget if isinstance(budget, int) else None,
        "settings": {
            name.removesuffix(" (setting)") if name.casefold() in renamed else name: values
            for name, values in header["settings"].items()
        },
        "target_settings": labels and {"setting": list(labels)},
    }


def _rule(header: Record) -> Rule:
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
    return replace(rule, claim=Rule.of(algorithm, Problem(**header["problem"]), 1).claim)
