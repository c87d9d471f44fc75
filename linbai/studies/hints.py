"""Signs, in a table's names and layout, that it means something other than what was asked for."""

import re
from collections.abc import Iterator
from itertools import permutations

import numpy as np
import pandas as pd

from linbai.formulas.formula import Formula
from linbai.formulas.settings import group_ids, numeric_columns
from linbai.studies.nuisance import Nuisance
from linbai.tables.cells import Table, is_unnamed, key, quoted
from linbai.tables.numeric import looks_numeric

_BLOCK_WORDS = re.compile(
    r"(block|blk|bloc|rep|repl|replicate|replication|field|plate|batch|site|loc|location)s?"
)
# These are blocks as labels, and quantities as numbers.
_BLOCK_WORDS_IF_LABELS = re.compile(r"row|col|column|day|date|week|year|session|env|environment")
_LABEL_WORDS = re.compile(
    r"variety|var|cultivar|cv|gen|geno|genotype|entry|line|clone|hybrid|strain|accession|breed"
    r"|family|species|treatment|treat|trt|group|arm|variant|version|page|design|type|kind|brand"
    r"|supplier|vendor|operator|machine|method|recipe|mix|formulation|catalyst|ligand|solvent"
    r"|reagent|diet|feed|drug|product|material|medium|condition|category|class|label|id|code"
)
_MEASURE_WORDS = re.compile(
    r"(trait|variable|measure|measurement|metric|parameter|analyte|endpoint|outcome|response"
    r"|phenotype|indicator|attribute|characteristic)s?"
)
_COST_WORDS = re.compile(r"\b(costs?|prices?)\b")
_COUNTERS = {"no", "nr", "num", "number", "id", "code", "f"}


def refuse_wide_table(table: Table, outcomes: list[str]) -> None:
    """Refuse unnamed numbers beside the outcome, and doubt columns named like its replicates."""
    position = table.find(outcomes[0]) if outcomes else None
    if position is None:
        return
    headers, used = list(map(str, table.cells.columns)), {table.find(name) for name in table.used}
    remedy = "Give each result a row of its own, with its settings repeated"

    def holds_results(at: int) -> bool:
        return (
            at not in used
            and table.cells.iloc[:1000, at].astype(object).map(looks_numeric).mean() >= 0.5
        )

    after = position + 1
    if after < len(headers) and is_unnamed(headers[after]) and holds_results(after):
        raise ValueError(
            f"{table.name} looks wide: there are numbers with no header beside {outcomes[0]!r}. "
            f"If they are replicates: {remedy.lower()}. If not, give that column a name."
        )
    stems = [re.sub(r"[\W_]*(rep\w*?)?[\W_]*\d+\)?$", "", key(header)) for header in headers]
    twins = [
        headers[at]
        for at, stem in enumerate(stems)
        if stem == stems[position] and not is_unnamed(headers[at]) and holds_results(at)
    ]
    if twins:
        table.doubts.append(
            f"{table.name} may be wide: only {outcomes[0]!r} is used, and not {', '.join(twins)}. "
            f"If those are replicates: {remedy.lower()}."
        )


def is_named_like_a_block(name: str) -> bool:
    """Such as "site", "Rep no." or "day"."""
    word = _meaning(name)
    return bool(_BLOCK_WORDS.fullmatch(word) or _BLOCK_WORDS_IF_LABELS.fullmatch(word))


def is_named_like_a_measure(name: str) -> bool:
    """Such as "trait" or "variable", as in a table with a row for each thing measured."""
    return bool(_MEASURE_WORDS.fullmatch(_meaning(re.sub(r"(?i)[\W_]*name$", "", name))))


def doubtful_settings(settings: pd.DataFrame, model: Formula, by: list[str]) -> Iterator[str]:
    """Blocks among the settings that are chosen ``by``, and labels that were read as amounts."""
    amounts = numeric_columns(settings)
    for name in model.variables:
        is_amount = name in amounts
        if is_amount and (settings[name] % 1).any():
            continue
        word = _meaning(name)
        is_block = _BLOCK_WORDS.fullmatch(word) or (
            not is_amount and _BLOCK_WORDS_IF_LABELS.fullmatch(word)
        )
        if is_block and len(model.variables) > 1 and name in (by or [name]):
            yield (
                f"{name!r} is in the formula, so it is a setting to choose. If it only says where "
                f"or when a run was made, take it out of the formula and give block= (--block "
                f"{name})."
            )
        elif is_amount and _LABEL_WORDS.fullmatch(word) and _are_serial(settings[name]):
            yield (
                f"{name!r} holds whole numbers, so it is fitted as an amount, with a slope. If "
                f"they only name its levels, write C({quoted(name)})."
            )


def costs_in_the_dot(model: Formula, written: Formula) -> Iterator[str]:
    """Columns named like a cost that the formula, as ``written``, takes in only by its dot."""
    for name in model.variables:
        if name not in written.named and _COST_WORDS.search(key(name).replace("_", " ")):
            yield (
                f"The dot in the formula takes {name!r} for a setting to choose. If it is what a "
                f"run costs, give cost= (--cost {name}), or leave it out with '. - {quoted(name)}'."
            )


def doubtful_blocks(nuisance: Nuisance, settings: pd.DataFrame) -> Iterator[str]:
    """Measurements that were read as blocks, and nested blocks that were given as crossed."""
    blocks = nuisance.blocks
    for name, column in blocks.items():
        levels = column.cat.categories
        if all(map(looks_numeric, levels)) and not _BLOCK_WORDS.fullmatch(_meaning(str(name))):
            fractional = any(isinstance(level, float) for level in levels)
            if fractional or (column.value_counts() == 1).mean() > 0.25:
                yield (
                    f"The block {name!r} holds numbers, and each of its {len(levels):,} values is "
                    f"taken as a label. If it is a measurement, give covariates= (--covariates "
                    f"{name}) instead."
                )
    which = group_ids(settings)
    for outer, inner in permutations(blocks, 2):
        layout = pd.DataFrame({"outer": blocks[outer], "inner": blocks[inner], "setting": which})
        sizes = layout.groupby(["outer", "inner"], observed=True).size()
        is_replicate = not layout.duplicated(
            ["outer", "setting"]
        ).any() and layout.outer.value_counts().min() > 0.8 * (which.max() + 1)
        reuses_labels = len(sizes) > max(layout.inner.nunique(), layout.outer.nunique())
        if is_replicate and reuses_labels and sizes.median() > 1:
            yield (
                f"The blocks {outer!r} and {inner!r} are fitted as crossed, so a {inner} has the "
                f"same effect in every {outer}. If {inner} is numbered afresh within each {outer}, "
                f"they are nested: give --block {outer}:{inner} instead."
            )


def beyond_the_pilot(model: Formula, own: pd.DataFrame, settings: pd.DataFrame) -> Iterator[str]:
    """Splines that must be extended."""
    for name in set(model.columns_in("bs", "ns", "cr", "cs")) & set(numeric_columns(own)):
        low, high = own[name].min(), own[name].max()
        if outside := int((~settings[name].between(low, high)).sum()):
            yield (
                f"{outside:,} settings have {name} outside the pilot's range, {low:g} to {high:g}. "
                "The spline is extended there, which is a guess."
            )


def _meaning(name: str) -> str:
    """A header's last word, apart from a counter: "block" for "Block no." and "subBlock2"."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return ([word for word in words if word not in _COUNTERS] or words or [""])[-1]


def _are_serial(values: pd.Series) -> bool:
    """Whether whole numbers look counted off, and not measured out as 0, 50 and 100 would be."""
    levels = np.unique(values)
    return len(levels) > 2 and bool(np.diff(levels).min() == 1)
