"""Random terms that a table needs, though nobody named them. The method is in docs/groups.md."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

from designs import Ints
from linbai.models import LinearModel, Runs
from linbai.models.clusters import is_nested
from linbai.models.mixed.model import KNOWN_KINDS, MixedModel, about_own_means, grouped_runs
from linbai.models.mixed.projection import TermTest
from linbai.models.mixed.reml import NotConvergedError, obstacles, reml
from linbai.studies.grouping import MAX_TERMS, Grouping
from theory.misfit import Misfit

# A term that is wrongly left out costs far more than one that is wrongly put in.
LENIENT = 0.25
STRICT = 0.02  # for all the tests together, once the user has named random terms

# What the levels of each kind of test may sum to.
_BUDGETS = {"factor": 0.75, "pair": 0.3, "setting": 0.5, "unit": 0.75}
_FEW_DF = 3.5  # with fewer, a term is dear to put in, so those tests share one lenient level
_MOST_PAIRED = 6  # factors


class _Candidate(NamedTuple):
    names: tuple[str, ...]
    kind: str
    labels: Ints


def with_found_terms(
    model: LinearModel, runs: Runs, grouping: Grouping, misfit: Misfit
) -> tuple[LinearModel, Runs, Grouping]:
    """The model with each term that the runs call for. The clearest is added first."""
    if not misfit.widens:
        return model, runs, grouping
    candidates = list(
        {own.labels.tobytes(): own for own in reversed(_candidates(grouping))}.values()
    )
    if (
        not candidates
        or model.problem.covariance
        or not isinstance(model.problem.noise, KNOWN_KINDS)
    ):
        return model, runs, grouping
    names = [own.name for own in grouping.terms]
    # A wrong formula would pass for an interaction with the blocks.
    entries = about_own_means(model, runs, names)
    if entries is None or obstacles(entries):
        entries = grouped_runs(model, runs, names)
    if not (entries.scale and entries.df > 1):
        return model, runs, grouping
    found, fit = reml(entries, model.components if isinstance(model, MixedModel) else None)
    levels = None
    while len(grouping.terms) < MAX_TERMS:
        tests = {at: test for at, own in enumerate(candidates) if (test := fit.test(own.labels))}
        levels = levels or _levels(candidates, tests, is_strict=bool(grouping.given))
        shown = [at for at in tests if tests[at].p_value < levels.get(at, 0)]
        if not shown:
            break
        at = min(shown, key=lambda at: (tests[at].p_value / levels[at], -tests[at].F))
        chosen, levels[at] = candidates[at], 0
        term = grouping.term(":".join(chosen.names), chosen.names)
        wider = fit.runs.grouped_by({**fit.runs.groupings, term.name: chosen.labels})
        # A term that cannot be told from the others is left for them to stand in for.
        with suppress(NotConvergedError):
            if not obstacles(wider):
                found, fit = reml(wider, found)
                grouping = grouping.with_term(term, tests[at].p_value)
    if not grouping.found:
        return model, runs, grouping
    runs = grouping.added_to(runs)
    return MixedModel.fitted(model, runs, found.names, found), runs, grouping


def _levels(
    candidates: list[_Candidate], tests: dict[int, TermTest], *, is_strict: bool
) -> dict[int, float]:
    if is_strict:
        return dict.fromkeys(tests, STRICT / max(len(tests), 1))
    kinds = {at: (candidates[at].kind, test.df < _FEW_DF) for at, test in tests.items()}
    counts, few = Counter(kinds.values()), sum(has_few for _, has_few in kinds.values())
    return {
        at: min(LENIENT / (few if has_few else 1), _BUDGETS[kind] / counts[kind, has_few])
        for at, (kind, has_few) in kinds.items()
    }


def _candidates(grouping: Grouping) -> list[_Candidate]:
    """Those with the shortest names come first."""
    varied = tuple(name for name, own in grouping.factors.items() if own.any())
    subsets = [((name,), "factor") for name in varied] + [(varied, "setting")]
    if 2 < len(varied) <= _MOST_PAIRED and not grouping.given:
        subsets[-1:-1] = [(pair, "pair") for pair in combinations(varied, 2)]
    named: list[tuple[tuple[str, ...], str]] = [((name,), "unit") for name in _units(grouping)]
    named += [(outer + own, kind) for outer in _block_levels(grouping) for own, kind in subsets]
    found = (_Candidate(names, kind, grouping.labels(names)) for names, kind in named)
    return [own for own in found if own.labels.max() + 1 < grouping.count]


def _block_levels(grouping: Grouping) -> list[tuple[str, ...]]:
    """Each level of their nesting, the cells of crossed ones, and any column that holds them."""
    levels = [own[:depth] for own in grouping.blocks for depth in range(1, len(own) + 1)]
    levels += [tuple(dict.fromkeys(name for own in grouping.blocks for name in own))] * bool(levels)
    if not grouping.are_ordered:
        levels += [own[depth:] for own in grouping.blocks for depth in range(1, len(own))]
    for blocks in map(grouping.labels, grouping.blocks):
        levels += [(name,) for name, own in grouping.unused.items() if is_nested(blocks, own)]
    levels += [own.columns for own in grouping.terms if own.columns]
    return [own for own in dict.fromkeys(levels) if grouping.labels(own).any()]


def _units(grouping: Grouping) -> Iterator[str]:
    """Unused columns that split a setting, or a factor's level, into groups."""
    for name, groups in grouping.unused.items():
        if (held := grouping.held_by(groups)) and groups.max() > grouping.labels(held).max():
            yield name
