"""The random terms that a table might need, and the level at which each is tested."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from designs import Floats, Ints
from linbai.models.clusters import is_nested
from linbai.models.mixed.projection import TermTest
from linbai.models.mixed.terms import RandomTerm
from linbai.studies.grouping import Grouping
from linbai.studies.hints import is_named_like_a_block

# A term that is wrongly left out costs far more than one that is wrongly put in.
LENIENT = 0.25
STRICT = 0.02  # for all the tests together, once the user's own terms involve the settings
STRAY = 0.05  # for a column that only its name marks as a block

# What the levels of each kind of test may sum to.
_BUDGETS = {"factor": 0.75, "slope": 0.5, "pair": 0.3, "setting": 0.5, "unit": 0.75}
_FEW_DF = 3.5  # with fewer, a term is dear to put in, so those tests share one lenient level
_MOST_PAIRED = 6  # factors


class Candidate(NamedTuple):
    """A term, its kind of test, and each run's group and loading."""

    term: RandomTerm
    kind: str
    labels: Ints
    values: Floats | float = 1.0


def candidates_of(grouping: Grouping) -> list[Candidate]:
    """Of those that make the same groups, only the one with the shortest name."""
    varied, blocks = grouping.varied, _block_levels(grouping)
    subsets = [((name,), "factor") for name in varied] + [(varied, "setting")]
    if 2 < len(varied) <= _MOST_PAIRED and not grouping.given:
        subsets[-1:-1] = [(pair, "pair") for pair in combinations(varied, 2)]
    named: list[tuple[tuple[str, ...], str]] = [((name,), "unit") for name in _units(grouping)]
    named += [(outer + own, kind) for outer in blocks for own, kind in subsets]
    distinct: dict[bytes, Candidate] = {}
    for names, kind in named:
        labels = grouping.labels(names)
        if labels.max() + 1 < grouping.count and labels.tobytes() not in distinct:
            term = grouping.term(":".join(names), names)
            distinct[labels.tobytes()] = Candidate(term, kind, labels)
    return [*distinct.values(), *_slopes(grouping, blocks)]


def strays_of(grouping: Grouping) -> Iterator[tuple[RandomTerm, RandomTerm]]:
    """For a table with no groups: each unused column that is named like a block, as a term by
    itself and with the settings.
    """
    for name, groups in () if grouping.blocks or grouping.terms else grouping.unused.items():
        names = (name, *grouping.varied)
        has_repeats = grouping.labels(names).max() + 1 < grouping.count
        if is_named_like_a_block(name) and has_repeats and not grouping.held_by(groups):
            yield grouping.term(name, [name]), grouping.term(":".join(names), names)


def levels_for(
    grouping: Grouping, candidates: list[Candidate], tests: Mapping[int, TermTest]
) -> dict[int, float]:
    """For the candidates, by position, that can be tested at all."""
    kinds = {at: (candidates[at].kind, test.df < _FEW_DF) for at, test in tests.items()}
    counts, few = Counter(kinds.values()), sum(has_few for _, has_few in kinds.values())
    levels = {
        at: min(LENIENT / (few if has_few else 1), _BUDGETS[kind] / counts[kind, has_few])
        for at, (kind, has_few) in kinds.items()
    }
    said = {name for own in grouping.given for name in own.factors}
    # Nobody can name a slope, so one goes with a term that they have named for its factor.
    return {
        at: level
        if not said or (candidates[at].term.slope and said >= {*candidates[at].term.factors})
        else STRICT / len(tests)
        for at, level in levels.items()
    }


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


def _slopes(grouping: Grouping, blocks: list[tuple[str, ...]]) -> Iterator[Candidate]:
    """An effect for each dose in each block would spread a slope's variance too thinly."""
    for columns in blocks:
        groups = grouping.labels(columns)
        for name, amounts in grouping.amounts.items():
            if grouping.factors[name].max() > 1 and name not in grouping.held_by(groups):
                slope = float(np.mean(amounts)), float(np.std(amounts))
                term = RandomTerm(f"{':'.join(columns)}:{name} (slope)", columns, (name,), slope)
                yield Candidate(term, "slope", groups, term.loadings(amounts))
