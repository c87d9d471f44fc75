"""A study in words, and the names of what it counts."""

from collections.abc import Iterator

from linbai.studies.grounds import allowances
from linbai.studies.grouping_text import components_line, findings, levels_line, scope_line
from linbai.studies.study import (
    Study,
    assessment_of,
    components_of,
    grouping_of,
    limits_of,
    reading_of,
    unpack,
)
from linbai.support.text import listed, number, paragraph
from theory import Instance, Problem
from theory.noise import Proportions

_MOST_NAMED = 6


def study_text(study: Study, *, with_best: bool, with_preface: bool) -> str:
    """What was read, the size of the model, and the checks that could not be run."""
    problem, instance, assessment = study.problem, study.instance, assessment_of(study)
    reading = reading_of(study)
    targets = f" and {problem.n_targets:,} target{'s' * (problem.n_targets > 1)}"
    targets *= problem.has_separate_targets
    lines = [
        f"{'Maximise' if study.goal == 'max' else 'Minimise'} {study.formula}",
        *map(paragraph, filter(None, [with_preface * reading.preface, *reading.lines])),
        f"{problem.n_arms:,} settings{targets}, {problem.rank} parameters, "
        f"{problem.noise.summary()}",
    ]
    for limit, own in limits_of(study):
        lines.append(paragraph(f"Limit: {limit.describe()}; {own.problem.noise.summary()}"))
    if with_best and instance is not None and not limits_of(study):
        fitted = study.sign * instance.target_means[instance.best]
        mean = number(fitted.clip(*problem.noise.possible_means))
        tie = "" if instance.min_gap else ", in a tie"
        has_more_terms = (grouping := grouping_of(study)) and grouping.refutes_given
        by = " by the formula" if assessment.problem.misfit.is_wide or has_more_terms else ""
        lines.append(f"Fitted best{by}: {problem.labels[instance.best]}{tie} ({mean})")
    lines += map(paragraph, _groups(study))
    if assessment.found and assessment.problem.misfit.widens:
        lines += map(paragraph, allowances(assessment.found, assessment.problem))
    lines += map(paragraph, filter(None, [family_hint(study), _untested(study.untested)]))
    return "\n".join(lines)


def _groups(study: Study) -> Iterator[str]:
    """Any random terms: where they came from, their sizes, and what the answer is then about."""
    if (grouping := grouping_of(study)) and (components := components_of(study)):
        yield from findings(grouping)
        yield levels_line(grouping)
        yield components_line(components, study.problem)
        yield scope_line(grouping.terms)


def family_hint(subject: Problem | Instance | Study) -> str:
    """For yes/no outcomes that were read without a family; otherwise empty."""
    if not isinstance(unpack(subject)[0].noise, Proportions):
        return ""
    return (
        "Hint: this takes the worst-case rate of 50%. With family='binomial' (--family binomial), "
        "the noise follows the rates, which needs far fewer trials where they are low or high."
    )


def trial_name(study: Study | None) -> str:
    """The plural for what its outcomes are out of."""
    name = (reading_of(study).denominator if study else None) or ""
    return name if name.isalpha() and name.endswith("s") else "trials"


def run_name(subject: Problem | Instance | Study) -> str:
    """The plural for what a budget counts."""
    problem, _, study = unpack(subject)
    if problem.family == "poisson" and trial_name(study) == "trials":
        return "units of exposure"
    return trial_name(study) if problem.family else "runs"


def _untested(untested: dict[str, str]) -> str:
    """A sentence for each reason."""
    reasons: dict[str, list[str]] = {}
    for name, reason in untested.items():
        reasons.setdefault(reason, []).append(name)
    return " ".join(
        f"Not tested, as {reason}: {listed(names, most=_MOST_NAMED)}."
        for reason, names in reasons.items()
    )
