"""Combinations of settings that are ruled out. Their text is matched, and never evaluated."""

import difflib
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from designs import Ints, call_users
from linbai.formulas.possible import every_combination
from linbai.support.text import listed
from linbai.tables.cells import key, spellings
from linbai.tables.labels import BLANK_LEVEL, as_label, gist
from linbai.tables.numeric import readings

Rule: TypeAlias = str | Mapping[str, Any] | Callable[[Any], ArrayLike]
Forbid: TypeAlias = Rule | Iterable[Rule] | pd.DataFrame
Mask: TypeAlias = NDArray[np.bool_]

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SIGN = r"\s*(==|!=|<=|>=|=|<|>)\s*"
_EXAMPLE = "'base=P2Et, ligand=XPhos' or {'base': 'P2Et', 'ligand': ['XPhos', 'SPhos']}"
_SAME = 1e-11  # relative: two numbers that are one level


class Clause(NamedTuple):
    """One part of a rule, such as ``dose>5``."""

    factor: str
    sign: str
    levels: list[Any]

    def __str__(self) -> str:
        return f"{self.factor}{self.sign}{'|'.join(map(as_label, self.levels))}"


@dataclass(frozen=True, eq=False)
class Forbidden:
    """Which of a study's distinct settings are ruled out, and each rule in words."""

    mask: Mask
    combinations: pd.DataFrame  # those settings, and any other combinations that were looked at
    rules: tuple[str, ...] = ()
    is_text: bool = True  # whether those words, given as rules, rule out the same

    @classmethod
    def of(
        cls, forbid: Forbid | None, distinct: pd.DataFrame, doubts: list[str], *, averages: bool
    ) -> Self:
        """From `from_table`'s argument. ``averages`` reach combinations that are not among them."""
        rules, settings = as_rules(forbid), distinct
        if rules and averages:
            settings = pd.concat([distinct, every_combination(distinct)], ignore_index=True)
        mask, words, is_text = np.zeros(len(settings), dtype=bool), [], True
        for rule in rules:
            if callable(rule):
                own, text, is_text = marked_by(rule, settings), "the function given", False
            else:
                clauses = read_clauses(rule, settings)
                own, text = matching(clauses, settings), ", ".join(map(str, clauses))
                is_text = is_text and _reads_back(text, own, settings)
            if not own.any():
                doubts.append(f"forbid (--forbid) rules out nothing by {text}: no setting is such.")
            mask |= own
            words.append(text)
        return cls(mask[: len(distinct)], settings[mask], tuple(words), is_text)

    def without(self, ids: Ints, kind: str, least: int) -> Ints:
        """Those of these settings that remain, of which there must be ``least``."""
        kept = ids[~self.mask[ids]]
        if len(kept) < min(least, len(ids)):
            left = f"all but one of the {len(ids):,}" if len(kept) else f"all {len(ids):,}"
            raise ValueError(
                f"forbid (--forbid) rules out {left} {kind}, by {self._listed}, so there is "
                "nothing to choose between. To rule out one combination, name all its factors in "
                "one rule."
            )
        return kept

    def line(self, arms: Ints, rows: Ints, ranks: tuple[int, int]) -> str:
        """For the study's summary. ``ranks`` are those of the arms, before and after."""
        words = f"Forbidden: {self.mask[arms].sum():,} of {len(arms):,} settings ({self._listed})."
        if count := self.mask[rows].sum():
            words += f" Their {count:,} runs still inform the fit."
        if ranks[1] < ranks[0]:
            words += (
                f" The rest can estimate only {ranks[1]:,} of the {ranks[0]:,} parameters, which "
                "is enough to compare them."
            )
        return words

    def blame(self) -> str:
        """A sentence to add to an error that the rules may have caused."""
        words = f"This is after forbid (--forbid) ruled out {self._listed}, so try ruling out less."
        return words if self.mask.any() else ""

    @property
    def _listed(self) -> str:
        return listed(list(self.rules), "; ", most=6)


def as_rules(forbid: Any) -> list[Any]:
    """One for each combination that the argument names."""
    if isinstance(forbid, pd.DataFrame):
        return [row.dropna().to_dict() for _, row in forbid.astype(object).iterrows()]
    if isinstance(forbid, pd.Series) and not pd.api.types.is_numeric_dtype(forbid.index):
        return [forbid.to_dict()]  # a row of settings
    if forbid is None or (isinstance(forbid, Mapping) and not forbid):
        return []
    is_list = pd.api.types.is_list_like(forbid) and not isinstance(forbid, Mapping)
    return list(forbid) if is_list else [forbid]


def marked_by(rule: Callable[[Any], Any], settings: pd.DataFrame) -> Mask:
    """It may be written for whole columns or, with ``and`` and ``in``, for one setting."""
    try:
        found = np.asarray(call_users(rule, settings.copy()))
    except ValueError as error:
        if "truth value" not in str(error):
            raise
        found = np.array([call_users(rule, row) for _, row in settings.astype(object).iterrows()])
    if found.shape != (len(settings),) or found.dtype != bool:
        raise ValueError(
            "A function in forbid gets the settings as a DataFrame, and must return True or False "
            "for each row, such as lambda s: (s.dose > 5) & (s.base == 'P2Et')."
        )
    return found


def read_clauses(rule: Any, settings: pd.DataFrame) -> list[Clause]:
    """The parts of a rule that is text or a mapping, with levels as these settings have them."""
    if isinstance(rule, str):
        return _parsed(rule, settings)
    if not (isinstance(rule, Mapping) and rule):
        raise ValueError(f"Each rule of forbid must be like {_EXAMPLE}, not {rule!r:.100}.")
    clauses = []
    for name, given in rule.items():
        column = settings[_factor(str(name), settings)]
        levels = given if pd.api.types.is_list_like(given) else [given]
        clauses.append(Clause(str(column.name), "=", [_level(one, column) for one in levels]))
    return clauses


def _parsed(text: str, settings: pd.DataFrame) -> list[Clause]:
    """A comma ends a clause only before another sign, since a label such as 1,4-dioxane has one."""
    names = "|".join(re.escape(str(name)) for name in settings)
    start = rf"(?:`[^`]+`|{names}|(?:(?!\sand\s)[^,&=<>!])+?)"
    clauses: dict[tuple[str, str], list[Any]] = {}
    for part in re.split(rf"\s*(?:,|&+|\sand\s)\s*(?={start}{_SIGN.replace('(', '(?:')})", text):
        if not (found := re.fullmatch(rf"\s*({start}){_SIGN}(.*?)\s*", part, re.S)):
            raise ValueError(
                f"forbid (--forbid) cannot read {text!r}. Write factor=level, with a comma before "
                f"each further factor, as in {_EXAMPLE.partition(' or ')[0]}."
            )
        column, sign = settings[_factor(found[1].strip("`"), settings)], found[2].replace("==", "=")
        levels = [_bound(found[3], column)] if sign in _ORDERS else _levels(found[3], column)
        clauses.setdefault((str(column.name), sign), []).extend(levels)
    return [Clause(*both, levels) for both, levels in clauses.items()]


def _reads_back(text: str, mask: Mask, settings: pd.DataFrame) -> bool:
    with suppress(ValueError):
        return np.array_equal(matching(_parsed(text, settings), settings), mask)
    return False


def matching(clauses: list[Clause], settings: pd.DataFrame) -> Mask:
    """The settings that meet every clause."""
    mask = np.ones(len(settings), dtype=bool)
    for factor, sign, levels in clauses:
        if sign in _ORDERS:
            values = settings[factor].astype(float).to_numpy()
            mask &= _ORDERS[sign](values[:, None], levels).all(axis=1)
        else:
            mask &= settings[factor].isin(levels).to_numpy() == (sign == "=")
    return mask


def _factor(name: str, settings: pd.DataFrame) -> str:
    names = [str(column) for column in settings]
    if found := [own for own in names if own == name] or [
        own for own in names if key(name) in spellings(own)
    ]:
        return found[0]
    raise ValueError(
        f"forbid (--forbid) names {name!r}, which is not a factor of the formula."
        f"{_near(name, names)} Its factors are: {listed(names)}."
    )


def _levels(text: str, column: pd.Series) -> list[Any]:
    """One level, or several with | or commas between."""
    for parts in ([text], text.split("|")):
        with suppress(ValueError):
            return [_level(part.strip(), column) for part in parts]
    parts = text.split("|") if "|" in text else text.split(",")
    return [_level(part.strip(), column) for part in parts]


def _level(given: Any, column: pd.Series) -> Any:
    """The level as the table has it. Letter case matters only where it parts two levels."""
    levels = column.drop_duplicates().tolist()
    text = BLANK_LEVEL if given is None or given == "" or given != given else as_label(given)
    texts, values = [as_label(level) for level in levels], [value for value, _ in readings(text)]
    for matches in (
        lambda level, own: own in (text, text.strip("'\"")),
        lambda level, own: gist(own) == gist(text.strip("'\"")),
        lambda level, own: (
            not isinstance(level, str)
            and any(abs(value - level) <= _SAME * abs(value) for value in values)
        ),
    ):
        found = [level for level, own in zip(levels, texts, strict=True) if matches(level, own)]
        if len(found) == 1:
            return found[0]
    raise ValueError(
        f"forbid (--forbid): {column.name} has no level {text!r}.{_near(text, texts)} Its levels "
        f"are: {listed(texts)}."
    )


def _bound(text: str, column: pd.Series) -> float:
    values = {value for value, _ in readings(text)}
    if len(values) > 1 and "," not in text:  # typed at a keyboard, 1.250 has a decimal point
        values = {float(text)}
    if len(values) != 1 or any(isinstance(level, str) for level in column.unique()):
        raise ValueError(
            f"forbid (--forbid) can use < and > only between a numeric factor and a plain number, "
            f"and not for {column.name} and {text!r}."
        )
    return values.pop()


def _near(text: str, choices: list[str]) -> str:
    folded = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(text.casefold(), folded, n=3)
    return f" Did you mean {' or '.join(repr(folded[one]) for one in near)}?" if near else ""
