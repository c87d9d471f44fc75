"""From factors and a formula to a table of runs."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from designs import NotEstimableError, RankWarning, as_count, numerics
from linbai.exact.bound import Bound
from linbai.exact.columns import Columns, with_own_limit
from linbai.exact.criterion import NAMES, Criterion
from linbai.exact.factors import Between, checked_names, position, read_factors
from linbai.exact.improving import is_whole
from linbai.exact.layout import Layout, count_whole_plots
from linbai.exact.region import Region, read_rules
from linbai.exact.result import ExactDesign
from linbai.exact.search import Search
from linbai.exact.space import Space
from linbai.exact.spreading import spread_left_out
from linbai.formulas.formula import Formula
from linbai.formulas.random_terms import columns_in, split_random
from linbai.studies.forbidden import Forbid, Mask
from linbai.studies.nuisance import as_names
from linbai.support.checks import warn_of
from linbai.support.seeds import Rng, as_seed
from linbai.support.text import in_words, listed
from linbai.tables.cells import key

MAX_RUNS = 2000

_LOOSE = 0.05  # a certified bound that is further below the searched one says little


@numerics()
def exact_design(
    factors: Mapping[str, Iterable[Any] | Between],
    formula: str,
    runs: int,
    *,
    criterion: str = "D",
    forbid: Forbid | None = None,
    block_size: int | None = None,
    hard_to_change: str | Sequence[str] | None = None,
    rng: Rng = None,
) -> ExactDesign:
    """Choose the settings of a fixed number of runs, without listing the candidates.

    Parameters
    ----------
    factors : mapping
        From each name to a list of levels, or to `Between`. Levels that are numbers count as
        amounts, unless the formula says ``C(name)``. At most 200 factors.
    formula : str
        The model to be fitted, as in `from_table`, with at most 300 parameters. Any outcome on its
        left is ignored. It runs as Python, so use only a formula that you trust.
    runs : int
        At most 2,000.
    criterion : {"D", "A", "I"}
        Estimate the coefficients together, estimate each well on average, or predict well on
        average over the allowed settings.
    forbid : dict, str, callable or a list of them, optional
        Combinations that cannot be run, as in `from_table`, such as ``"oven=A, minutes>8"``.
    block_size : int, optional
        The most runs in a block. If it does not divide ``runs``, the blocks differ by one run.
    hard_to_change : str or sequence of str, optional
        Factors that are held through each block, which is then a whole plot with a random effect.
        Without ``block_size``, the number of whole plots is chosen for you.
    rng : int or Generator, optional

    Returns
    -------
    ExactDesign
        Its ``table`` has the runs in a random order. See docs/exact-designs.md.

    Raises
    ------
    NotEstimableError
        If the runs or the whole plots are too few for the formula.

    Examples
    --------
    >>> design = exact_design({"dose": Between(0, 10)}, "~ dose + I(dose^2)", 6, rng=0)
    >>> sorted(design.table.dose), round(design.efficiency, 4)
    ([0.0, 0.0, 5.0, 5.0, 10.0, 10.0], 1.0)
    """
    names = checked_names(factors)
    runs = _checked_runs(runs)
    generator = np.random.default_rng(as_seed(rng))
    if not isinstance(criterion, str) or (criterion := criterion.upper()) not in NAMES:
        raise ValueError(
            f"criterion must be 'D', 'A' or 'I' for a design from factors, not {criterion!r}."
        )
    size = None if block_size is None else as_count("block_size", block_size, least=2)
    hard = [
        position(own, names, "hard_to_change") for own in as_names("hard_to_change", hard_to_change)
    ]
    if (has_blocks := bool(size or hard)) and "block" in map(key, names):
        raise ValueError("A factor is named 'block', as the column of blocks will be. Rename it.")
    with with_own_limit():
        model = _model(formula, names, has_blocks)
        rules, read = read_rules(forbid, read_factors(factors, model))
        columns = Columns.of(model, read)
    space = Space.of(Region(columns.factors, rules), columns, has_interior=criterion != "D")
    named = sorted(set(columns.positions.values()))
    doubts = space.region.doubts() + [
        f"The factor {names[at]!r} has the one level {read[at].values[0]!r}, so its effect cannot "
        "be estimated."
        for at in named
        if len(read[at]) == 1 and not space.is_modelled[at]
    ]
    layout = _layout(space, runs, size, np.isin(np.arange(len(names)), hard), doubts)

    aim = Criterion.named(criterion, space)
    bound = Bound(space, aim, layout)
    places = Search(space, aim, layout, bound, generator).run()
    rows = space.rows(places)
    if not is_whole(information := rows.T @ layout.weighed(rows) / runs):
        raise NotEstimableError(
            f"No design was found in which {runs:,} runs estimate all {space.rank:,} parameters. "
            f"Give more runs{', or another block_size' if has_blocks else ''}."
        )
    bound.tighten(rows)
    loss, is_certified = float(aim.loss(information)), bound.certified >= bound.searched - _LOOSE

    order = layout.shuffled(generator)
    places = spread_left_out(space, layout, places, generator)[order]
    blocks = {"block": pd.factorize(layout.blocks[order])[0] + 1} if has_blocks else {}
    settings = {own.name: own.shown(at) for own, at in zip(columns.factors, places.T, strict=True)}
    _warn_of_dependence(space)
    warn_of(doubts)
    return ExactDesign(
        table=pd.DataFrame(blocks | settings),
        criterion=criterion,
        value=math.exp(loss),
        efficiency=min(1.0, math.exp((bound.certified if is_certified else bound.searched) - loss)),
        is_certified=bool(is_certified),
        lower_bound=math.exp(bound.certified),
        model_matrix=pd.DataFrame(space.columns.as_written(places), columns=columns.names),
        hard_to_change=tuple(names[at] for at in hard),
        left_out=tuple(name for at, name in enumerate(names) if at not in named),
        _n_blocks=len(layout.sizes),
    )


def _checked_runs(runs: object) -> int:
    if isinstance(runs, int | float) and runs > MAX_RUNS:
        raise ValueError(
            f"runs={runs:,.0f} is past the size limit of {MAX_RUNS:,} for a design from factors. "
            "Make a smaller design, and run it several times."
        )
    return as_count("runs", runs, most=MAX_RUNS)


def _model(formula: str, names: list[str], has_blocks: bool) -> Formula:
    """A random term for the blocks belongs to the analysis, and is passed over."""
    fixed, random = split_random(formula)
    passed = ["block"] if has_blocks else None
    if others := [own for own in random if list(map(key, columns_in(own))) != passed]:
        raise ValueError(
            f"A design's formula takes no random term, but this has {others[0]}. Give block_size "
            "or, for whole plots, hard_to_change."
        )
    written = Formula(fixed)
    if "block" in set(map(key, written.variables)) - set(map(key, names)):
        raise ValueError("Leave block out of a design's formula. For blocks, give block_size.")
    outcomes = set(map(key, written.outcomes))
    return Formula(fixed, [name for name in names if key(name) not in outcomes])


def _layout(space: Space, runs: int, size: int | None, is_hard: Mask, doubts: list[str]) -> Layout:
    """Or the reason why none can estimate the model."""
    rank, n_blocks = space.rank, -(-runs // (size or runs))
    if runs < rank:
        raise NotEstimableError(
            f"runs={runs:,} is fewer than the formula's {rank:,} parameters. Give at least "
            f"{rank:,} runs, or leave out some terms."
        )
    if not is_hard.any():
        if n_blocks > 1 and runs < rank + n_blocks - 1:
            raise NotEstimableError(
                f"runs={runs:,} is fewer than the {rank + n_blocks - 1:,} parameters of the "
                f"formula and of {n_blocks:,} blocks. Give more runs, or a larger block_size."
            )
        return Layout.of(runs, n_blocks, is_hard)
    hard, between = np.flatnonzero(is_hard).tolist(), space.constant_within(is_hard).shape[1]
    names = in_words([space.region.factors[at].name for at in hard])
    if size is None:
        n_blocks = count_whole_plots(
            runs, rank, between, math.lcm(*(len(space.axes[at].nodes) for at in hard))
        )
    if n_blocks < between:
        most = (runs - 1) // between  # which leaves a plot to spare
        remedy = f"a block_size of at most {most:,}" if most > 1 else "more runs"
        raise NotEstimableError(
            f"{runs:,} runs in blocks of {size:,} make too few whole plots for {names}: "
            f"{n_blocks:,}, where the formula has {between:,} parameters that only whole plots "
            f"can estimate. Give {remedy}."
        )
    if n_blocks == between:
        doubts.append(
            f"The {n_blocks:,} whole plots are as many as the parameters of {names}, with the "
            "intercept. None is left to estimate the plots' variance, so the analysis cannot tell "
            "those effects from chance. Use more whole plots."
        )
    return Layout.of(runs, n_blocks, is_hard)


def _warn_of_dependence(space: Space) -> None:
    lost = [name for at, name in enumerate(space.columns.names) if at not in space.kept]
    if lost:
        warnings.warn(
            f"At the allowed settings, {listed(lost)} cannot be told from the formula's earlier "
            f"columns. The design is for the other {space.rank:,}.",
            RankWarning,
            stacklevel=5,
        )
