"""A study's random terms in words."""

from collections.abc import Iterator, Sequence

import pandas as pd

from linbai.models.mixed.reml import Components
from linbai.models.mixed.terms import RandomTerm
from linbai.studies.grouping import Grouping
from linbai.support.text import in_words, listed, number
from theory import Problem

_CLEAR = 0.05  # a p-value


def as_series(components: Components) -> pd.Series:
    """See `Study.variance_components`."""
    return pd.Series(components.variances, [*components.names, "Residual"], name="variance")


def levels_line(grouping: Grouping) -> str:
    """How many groups each term has, by which a mistyped label shows."""
    sizes = [
        f"{own.name} ({grouping.labels(own.grouped_by).max() + 1:,} levels)"
        for own in grouping.terms
    ]
    return f"Random terms: {listed(sizes, most=len(sizes))}."


def components_line(components: Components, problem: Problem) -> str:
    """Each variance, with any of 0 said to be so."""
    sizes = [
        f"{name} {number(size)}" if size else f"{name} estimated as 0"
        for name, size in as_series(components).items()
    ]
    link = f" on the {family.link_name} scale" if (family := problem.noise.family) else ""
    return f"Variance components{link}, by REML: {listed(sizes, '; ', most=len(sizes))}."


def scope_line(terms: Sequence[RandomTerm], blocks: Sequence[Sequence[str]] = ()) -> str:
    """Whether the answer is about these groups or new ones."""
    if blocks and not terms:
        return "The blocks only shift the outcomes, so the answer is about these ones."
    linked = [own for own in terms if own.factors and own.columns] or terms
    if not (columns := list(dict.fromkeys(name for own in linked for name in own.columns))):
        return "The answer is about the table's own levels, apart from the random terms' effects."
    return (
        f"The answer is about the average over new levels of {in_words(columns)}, like those "
        "in the table, and not about any particular ones."
    )


def findings(grouping: Grouping) -> Iterator[str]:
    """A sentence for each term that was added."""
    for term, p_value in zip(grouping.terms[len(grouping.given) :], grouping.found, strict=True):
        verb = "show" if p_value < _CLEAR else "suggest"
        evidence = f"p = {p_value:.2g}" if p_value > 1e-9 else "p < 1e-9"
        if not term.factors:  # it comes with its interaction, which has the sentence
            continue
        if term.name in term.columns:
            yield (
                f"The data {verb} that runs with the same {term.name} are alike ({evidence}), so "
                f"{term.name} is taken as the unit, with a random effect."
            )
        else:
            yield (
                f"The data {verb} that {':'.join(term.columns)} interacts with the settings "
                f"({evidence}), so {term.name} is a random term."
            )


def assumed_effects(problem: Problem) -> str:
    """What a confidence takes the noise and the groups to be, to follow "given"."""
    if family := problem.noise.family:
        return (
            f"{problem.family} counts whose groups have random effects on the {family.link_name} "
            "scale, by a normal approximation along the tangent at the average rates"
        )
    return (
        "Gaussian noise and Gaussian random effects, with the error in their variances allowed "
        "for approximately"
    )
