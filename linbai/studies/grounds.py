"""What a confidence rests on, in words that analyses, plans and experiments share."""

from collections.abc import Iterable, Iterator, Sequence

from linbai.models import Examination
from linbai.support.text import listed, number
from theory import Problem
from theory.text import span

GAUSSIAN, AS_SEEN = "independent Gaussian noise", "noise like that seen"

_MOST_NAMED = 6
_NOISE_FAULTS = {
    "larger": "is larger than was assumed",
    "unequal": "differs between settings",
    "heavy": "has rare large values",
}


def holds(problem: Problem, formula: str | None, given: str, *, is_wide: bool) -> str:
    """The kind of a statement and what it is ``given`` besides, to follow "This holds"."""
    model = f"the model {formula}" if formula else "the linear model"
    if is_wide and not problem.misfit.is_free:
        return (
            f"on average over departures from {model} of the size seen, which is calibrated but "
            f"is no theorem for every truth, given {given}"
        )
    unproved = ". That is calibrated, and has no proof" if given == AS_SEEN else ""
    if problem.misfit.is_free:
        return f"for every set of means, whatever the formula, given {given}{unproved}"
    return f"whatever the true effects are, given {model} and {given}{unproved}"


def despite(refuted: Sequence[str], statement: str) -> str:
    """A headline, with any assumption of its own that the data refute put first."""
    if not refuted:
        return statement
    assumed = " and ".join(
        "the formula" if one == "formula" else "the noise assumed" for one in refuted
    )
    return (
        f"The data refute {assumed}, so this does not hold: {statement[0].lower()}{statement[1:]}"
    )


def about_successes(labels: Iterable[str], failed: Iterable[int], runs: Iterable[int]) -> str:
    """For runs of which some failed, with the settings that fail most often first."""
    rows = sorted(zip(labels, failed, runs, strict=True), key=lambda row: -row[1] / row[2])
    rates = [f"{label} {lost / made:.0%} ({lost:,} of {made:,})" for label, lost, made in rows]
    return (
        "Every mean and confidence here is about the runs that succeed, which flatters a setting "
        f"whose poor runs fail. Failure rates: {listed(rates, '; ', most=_MOST_NAMED)}."
    )


def noise_seen(faults: Sequence[str]) -> str:
    """Such as "the noise differs between settings"."""
    return f"the noise {' and '.join(_NOISE_FAULTS[fault] for fault in faults)}"


def departure_size(found: Examination) -> str:
    """How far a typical setting is from the formula."""
    link = f" on the {family.link_name} scale" if (family := found.problem.noise.family) else ""
    return f"about {number(found.departure_sd, 2)}{link}"


def allowances(found: Examination, working: Problem) -> Iterator[str]:
    """A sentence for each way in which a table's model was widened, to give the ``working`` one."""
    if found.is_wide and not found.problem.misfit.is_free:
        size = departure_size(found)
        yield f"The data refute the formula, so departures of {size} are allowed for."
        if found.repeats.is_confounded:
            remedy = (
                " If the events are independent, misfit='any' is sharper." if working.family else ""
            )
            yield f"Without repeats, part of that may be noise, so it is counted as both.{remedy}"
    if found.noise.faults:
        sds = "" if working.noise.sd is None else f", with an sd of {span(working.noise.sd)}"
        yield f"{noise_seen(found.noise.faults).capitalize()}, and that is allowed for{sds}."
